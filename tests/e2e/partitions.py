"""A partition of three control-plane nodes, as the scenarios check it."""

from uuid import uuid4

from tests.e2e.writer import writing
from tests.support.programs import eventually, run

ALL = ("cp1", "cp2", "cp3")


def addresses(live):
    return {node["name"]: node["address"] for node in live.status()["nodes"]}


def reaches(live, node, other):
    return live.ssh(node, f"sudo ping -c 2 -i 0.2 -W 1 {addresses(live)[other]} >/dev/null; echo $?") == "0"


def holders(live):
    address = live.status()["endpoint"].removeprefix("https://").removesuffix(":8443")
    return [node for node in ALL if f" {address}/" in live.ssh(node, "ip -o address")]


def is_healed(live):
    files = "sudo find /etc/systemd /var/lib/provisioner -name 'fault.*' -o -name 'provisioner-fault*'"
    for node in ALL:
        assert live.ssh(node, f"sudo nft list tables netdev; {files}") == ""
        eventually(
            lambda node=node: live.ssh(node, "systemctl is-active keepalived; :") == "active", node, 60
        )
    status = live.status()
    assert (status["state"], status["fault"], status["tolerates"]) == ("ready", None, 1), status["notes"]
    assert holders(live) == [status["api_holder"]]


def takes_a_write(live, node):
    """Whether the node's own API server, which must answer the host, can store an object."""
    server = f"https://{addresses(live)[node]}:6443"
    own = ("--kubeconfig", live.folder / "kubeconfig", "--server", server, "--request-timeout", "10s")
    assert "gitVersion" in run("kubectl", *own, "get", "--raw", "/version").stdout
    return run("kubectl", *own, "create", "configmap", f"direct-{uuid4()}", status=None).returncode == 0


def check_partition(live, node, *choice):
    """Cut `node` off under a stream of writes, and heal. Returns the longest gap between two writes."""
    rest = [other for other in ALL if other != node]
    with writing(live) as writer:
        [found] = live.json("partition", live.name, *choice)
        assert (found["state"], found["fault"]["partitioned"]) == ("degraded", [node])
        assert not takes_a_write(live, node)
        writer.wait_for(20)
        assert [reaches(live, rest[0], other) for other in (node, rest[1])] == [False, True]
        eventually(lambda: live.status()["etcd"]["leader"] in rest, "the rest has etcd's leader", 60)
        [holder] = holders(live)
        assert holder in rest
        assert live.status()["api_holder"] == holder
        assert "provisioner heal" in live.deploy(status=2).stderr
        live.cli("heal", live.name)
        writer.wait_for(5)
    writer.check_nothing_is_lost()
    is_healed(live)
    assert holders(live) == [holder]
    assert takes_a_write(live, node)
    return writer.longest_gap
