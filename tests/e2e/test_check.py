"""`provisioner check`, on a good cluster and on broken ones."""

import hashlib
import io
import json
import signal
import tarfile
from contextlib import contextmanager
from functools import partial

from tests.support.programs import PROVISIONER, background, eventually, every_second

BASIC = ["status", "api", "pods", "logs", "exec", "pod-network", "service", "dns", "egress"]


def inventory(live):
    kinds = "namespaces,persistentvolumes,pods,services,ingresses"
    found = live.get(kinds, "-A")["items"]
    names = [(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]) for each in found]
    return {name for name in names if name[1] != "kube-system"}


def check(live, status=0):
    """Each result by its check's name. The check must leave the cluster as it was."""
    before = inventory(live)
    found = live.json("check", live.name, status=status)
    print(json.dumps(found, indent=1))
    assert inventory(live) == before
    assert all(list(each) == ["check", "result", "message"] for each in found)
    return {each["check"]: each for each in found}


def having(found, result):
    return [name for name, each in found.items() if each["result"] == result]


@contextmanager
def bare_sandbox_image(live, node, archive):
    """Has the node's settings name an image that, like upstream's pause, has no shell and no libraries.

    containerd is not restarted, so only the check reads the new name.
    """

    def pack(files):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
            for name, data in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                tar.addfile(entry, io.BytesIO(data))
        return packed.getvalue()

    layer, name, file = pack({"pause": b"-"}), "example.test/bare:1", "/etc/containerd/config.toml"
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    documents = {
        "config": {"architecture": "amd64", "os": "linux", "rootfs": rootfs},
        "manifest.json": [{"Config": "config", "RepoTags": [name], "Layers": ["layer"]}],
    }
    archive.write_bytes(pack({"layer": layer} | {n: json.dumps(d).encode() for n, d in documents.items()}))
    live.cli("load-image", live.name, archive, "--node", node)
    live.ssh(node, f"""sudo sed -i.old "s,^sandbox = .*,sandbox = '{name}'," {file} && grep {name} {file}""")
    yield
    live.ssh(node, f"sudo mv {file}.old {file}")


def test_a_good_cluster_passes_with_a_tainted_node_and_no_shell_in_the_image(cluster, tmp_path):
    cluster.kubectl("taint", "node", "worker1", "mine=yes:NoSchedule")
    with bare_sandbox_image(cluster, "worker1", tmp_path / "bare.tar"):
        found = check(cluster)
    cluster.kubectl("taint", "node", "worker1", "mine-")
    assert having(found, "passed") == [*BASIC, "cleanup"]
    assert having(found, "skipped") == ["volume", "load-balancer", "ingress", "metrics", "network-policy"]
    assert found["pods"]["message"] == "a pod runs on each of 2 nodes"


def play_provisioner_and_load_balancer(live, folder, address):
    """The lab has neither, so this gives each claim a folder, and each LoadBalancer a node's address."""
    for each in live.get("persistentvolumeclaims,services", "-A")["items"]:
        metadata, spec = each["metadata"], each["spec"]
        if spec.get("type") == "LoadBalancer":
            patch = json.dumps({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}})
            target = ["service", metadata["name"], "-n", metadata["namespace"], "--subresource=status"]
            live.kubectl("patch", *target, "-p", patch, status=None)
        elif each["status"].get("phase") == "Pending":
            made = {"pv.kubernetes.io/provisioned-by": "kubernetes.io/host-path"}
            volume = {key: spec[key] for key in ("storageClassName", "accessModes")} | {
                "capacity": spec["resources"]["requests"],
                "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
                "hostPath": {"path": folder},
                "persistentVolumeReclaimPolicy": "Retain",
            }
            named = {"name": f"pvc-{metadata['uid']}", "annotations": made}
            document = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": named, "spec": volume}
            live.kubectl("create", "-f", "-", input=json.dumps(document), status=None)


def test_a_volume_and_a_load_balancer_are_tried_and_the_retained_volume_is_removed(cluster):
    folder, address = "/tmp/volume", cluster.status()["nodes"][1]["address"]
    for node in ("cp1", "worker1"):
        cluster.ssh(node, f"mkdir -m 777 {folder}")
    default = {"name": "lab", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
    cluster.create(kind | {"metadata": default, "provisioner": "lab.test/folders"})
    cluster.kubectl("create", "service", "loadbalancer", "mine", "--tcp=81")
    play = partial(play_provisioner_and_load_balancer, cluster, folder, address)
    play()
    with every_second(play):
        found = check(cluster)
    cluster.kubectl("delete", "storageclass/lab", "service/mine")
    assert having(found, "passed") == [*BASIC, "volume", "load-balancer", "cleanup"]


def test_a_node_without_its_pod_routes_is_named(cluster):
    cluster.ssh("worker1", "ip route save root 10.244.0.0/16 dev eth0 >routes")
    cluster.ssh("worker1", "sudo ip route flush root 10.244.0.0/16 dev eth0")
    found = check(cluster, status=1)
    cluster.ssh("worker1", "sudo ip route restore <routes")
    assert having(found, "failed") == ["pod-network"]
    assert found["pod-network"]["message"].startswith("worker1 has no route to the pods of cp1;")
    assert found["dns"] == {
        "check": "dns",
        "result": "skipped",
        "message": "the check `pod-network` has failed",
    }


def test_coredns_scaled_to_0_is_named_and_the_next_step_brings_it_back(cluster):
    cluster.kubectl("-n", "kube-system", "scale", "deployment", "coredns", "--replicas=0")
    eventually(lambda: not cluster.get("pods", "-A", "-l", "k8s-app=kube-dns")["items"], "CoreDNS has gone")
    found = check(cluster, status=1)
    assert having(found, "failed") == ["dns"]
    cause, _, step = found["dns"]["message"].partition("\nnext: ")
    assert cause.startswith("CoreDNS is scaled to 0;")
    cluster.kubectl(*step.split("`")[1].split()[1:])
    cluster.await_shop()


def test_an_interrupted_check_leaves_nothing_even_while_an_aggregated_api_is_down(cluster):
    spec = {"group": "gone.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec["service"] = {"namespace": "shop", "name": "gone"}
    kind = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    cluster.create(kind | {"metadata": {"name": "v1.gone.test"}, "spec": spec})
    before = inventory(cluster)
    with background(*PROVISIONER, "check", cluster.name) as job:
        job.wait_for("checking logs")
        job.signal(signal.SIGINT, group=True)
        job.end(130)
    assert inventory(cluster) == before
    cluster.kubectl("delete", "apiservice", "v1.gone.test")


def test_a_killed_checks_namespace_is_cleared_but_not_a_running_ones_or_a_users(cluster):
    cluster.kubectl("create", "namespace", "provisioner-check-0123abcd")
    before = inventory(cluster)
    cluster.killed_at("checking logs", "check", cluster.name)
    [left] = [name for kind, _, name in inventory(cluster) - before if kind == "Namespace"]

    with background(*PROVISIONER, "check", cluster.name) as first:
        first.wait_for("checking logs")
        first.signal(signal.SIGSTOP)
        with background(*PROVISIONER, "check", cluster.name) as second:
            second.wait_for("waiting for another command on this cluster: `check`")
            first.signal(signal.SIGCONT)
            assert f"what an earlier check left: {left}" in first.end()
            assert "earlier check" not in second.end()
    assert inventory(cluster) == before


def test_the_ingress_is_tried_and_a_node_that_is_off_is_named(cluster):
    # The lab's chart has one version.
    on_cp1 = {"nodeSelector": {"kubernetes.io/hostname": "cp1"}}
    cluster.deploy_with(addons=[{"preset": "traefik", "version": "1.0.0", "values": on_cp1}])
    assert check(cluster)["ingress"]["result"] == "passed"

    cluster.cli("kill", cluster.name, "--node", "worker1")
    found = check(cluster, status=1)
    assert "worker1 is off" in found["status"]["message"]
    assert {"pods", "logs", "exec", "pod-network", "egress", "cleanup"} <= set(having(found, "passed"))

    cluster.cli("kill", cluster.name)
    lines = cluster.cli("check", cluster.name, status=1).stdout.splitlines()
    assert lines[0].split(maxsplit=2) == ["failed", "status", "the cluster is stopped"]
    assert {line.split()[0] for line in lines[2:]} == {"skipped"}
