"""Three control-plane nodes, from a file with only a name."""

import re
import time

import pytest

from tests.e2e.partitions import check_partition
from tests.e2e.writer import writing
from tests.support.programs import eventually, virsh

ALL = ("cp1", "cp2", "cp3")


def test_the_default_cluster_has_kubeadms_own_timings(ha, figure):
    figure(f"three control-plane nodes were deployed in {ha.deploy_seconds:.0f} s")
    manifests = ha.ssh("cp3", "sudo sh -c 'cat /etc/kubernetes/manifests/*'")
    assert "--leader-elect=true" in manifests
    stretched = ("leader-elect-", "election-timeout", "heartbeat-interval", "healthcheck-timeout", "GOGC")
    assert [word for word in stretched if word in manifests] == []
    patches = ha.ssh("cp3", "ls /etc/kubernetes/patches").split()
    assert patches == ["corednsdeployment.json", "etcd-founders+json.json"]


def test_the_default_cluster_can_take_one_failure(ha):
    ha.consists_of(*ALL)
    status = ha.status()
    assert (status["tolerates"], status["etcd"]["leader"] in ALL) == (1, True)
    address = status["endpoint"].removeprefix("https://").removesuffix(":8443")
    assert [node for node in ALL if f" {address}/" in ha.ssh(node, "ip -o address")] == [status["api_holder"]]
    for component in ("kube-scheduler", "kube-controller-manager"):
        assert ha.get("lease", "-n", "kube-system", component)["spec"]["holderIdentity"][:3] in ALL
    assert ha.get("secrets", "-n", "kube-system")["items"] == []

    ha.ssh(status["api_holder"], "sudo pkill -STOP -x haproxy")
    eventually(lambda: ha.status()["api_holder"] not in (None, status["api_holder"]), "the address has moved")
    assert f"haproxy on {status['api_holder']} does not answer" in ha.status()["notes"]
    ha.ssh(status["api_holder"], "sudo pkill -CONT -x haproxy")
    eventually(lambda: ha.is_ready, "haproxy answers again")


@pytest.mark.parametrize("victim", ["the holder of the API address", "etcd's leader"])
def test_no_acknowledged_write_is_lost_with(ha, victim, figure):
    status = ha.status()
    node = status["api_holder"] if "holder" in victim else status["etcd"]["leader"]
    with writing(ha) as writer:
        ha.cli("kill", ha.name, "--node", node)
        writer.wait_for(40)
    roles = f"address on {status['api_holder']}, etcd's leader {status['etcd']['leader']}"
    figure(f"without {node} ({roles}), the longest gap between writes was {writer.longest_gap:.1f} s")
    writer.check_nothing_is_lost()
    status = ha.status()
    assert (status["state"], status["tolerates"]) == ("degraded", 0)
    assert node not in (status["api_holder"], status["etcd"]["leader"])

    survivor = next(other for other in ALL if other != node)
    assert "quorum" in ha.cli("replace", ha.name, survivor, "--yes", status=2).stderr
    ha.cli("start", ha.name)
    status = ha.status()
    assert (status["state"], status["tolerates"]) == ("ready", 1), status["notes"]


def test_no_acknowledged_write_is_lost_in_a_partition(ha, figure):
    node = ha.status()["api_holder"]
    gap = check_partition(ha, node, "--node", node)
    figure(f"with the holder of the API address cut off, the longest gap between writes was {gap:.1f} s")


@pytest.mark.long
def test_it_comes_back_from_a_power_cut(ha, figure):
    ha.kubectl("create", "configmap", "survivor", "--from-literal=balance=42")
    ha.cli("kill", ha.name)
    started = time.monotonic()
    ha.cli("start", ha.name)
    figure(f"three control-plane nodes started after a power cut in {time.monotonic() - started:.0f} s")
    assert ha.get("configmap", "survivor")["data"] == {"balance": "42"}
    ha.consists_of(*ALL)


@pytest.mark.long
def test_three_members_are_restored_from_one_backup(ha):
    ha.check_backup_and_restore()
    ha.consists_of(*ALL)


@pytest.mark.long
def test_certificates_are_renewed_one_node_at_a_time_with_the_api_answering(ha, figure):
    def leaves():
        listed = ha.json("certs", ha.name)
        return {(each["node"], each["path"]): each["expires"] for each in listed if not each["authority"]}

    before = leaves()
    with writing(ha) as writer:
        progress = ha.cli("certs", ha.name, "--renew", "--yes").stderr
        writer.wait_for(3)
    writer.check_nothing_is_lost()
    figure(f"while certificates were renewed, the longest gap between writes was {writer.longest_gap:.1f} s")
    steps = re.findall(r"(cp\d): (stop|start) ", progress)
    assert steps == [(node, step) for node in ALL for step in ("stop", "start")]
    after = leaves()
    assert [key for key in before if after[key] <= before[key]] == []
    ha.consists_of(*ALL)


@pytest.mark.long
def test_control_plane_nodes_are_resized_with_the_api_answering(ha, figure):
    boots = ha.boot_ids(*ALL)
    ha.edit(control_plane={"count": 3, "cpus": 2, "memory": "2560MiB", "disk": "24GiB"})
    with writing(ha) as writer:
        print(ha.deploy("--yes").stdout)
        writer.wait_for(3)
    writer.check_nothing_is_lost()
    figure(f"while they were resized, the longest gap between writes was {writer.longest_gap:.1f} s")
    assert not set(boots) & set(ha.boot_ids(*ALL))
    for node in ALL:
        assert f"{2560 << 10} KiB" in virsh("dominfo", f"ha.{node}")
        assert int(ha.ssh(node, "findmnt -bno SIZE /")) > 22 << 30
    assert not [node for node in ha.get("nodes")["items"] if node["spec"].get("unschedulable")]
    ha.consists_of(*ALL)


def test_a_destroyed_first_node_is_replaced(ha):
    ha.kubectl("create", "configmap", "ledger", "--from-literal=balance=42")
    ha.snapshot("base")
    before = ha.status()
    ha.ssh("cp1", "touch old-disk; sync")
    assert "snapshot base holds it" in ha.cli("replace", ha.name, "cp1", "--yes", status=2).stderr
    ha.cli("snapshot", "delete", ha.name, "--label", "base")
    virsh("destroy", "ha.cp1")
    virsh("undefine", "ha.cp1")
    assert "provisioner replace ha cp1" in ha.deploy(status=2).stderr
    assert "--yes" in ha.cli("replace", ha.name, "cp1", status=2).stderr

    ha.killed_at("taken out of etcd", "replace", ha.name, "cp1", "--yes")
    print(ha.cli("replace", ha.name, "cp1", "--yes").stdout)
    ha.consists_of(*ALL)
    after = ha.status()
    assert after["nodes"] == before["nodes"]
    assert after["etcd"]["members"][0]["id"] != before["etcd"]["members"][0]["id"]
    assert "old-disk" not in ha.ssh("cp1", "ls")
    assert ha.get("configmap", "ledger")["data"] == {"balance": "42"}
