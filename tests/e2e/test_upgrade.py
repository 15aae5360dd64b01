"""From 1.33.4 to 1.34.3."""

import pytest

from tests.e2e.live import pod_spec
from tests.e2e.writer import writing
from tests.support.programs import PROVISIONER, background, eventually, virsh

OLD, NEW = "1.33.4", "1.34.3"


def diary():
    """A Deployment on the worker's disk, which gains a line each time its pod starts."""
    spec = pod_spec(
        "echo started >>/data/log; exec sleep 999999",
        volumes=[{"name": "data", "hostPath": {"path": "/srv/diary"}}],
        nodeSelector={"kubernetes.io/hostname": "worker1"},
    )
    spec["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    labels = {"app": "diary"}
    template = {"metadata": {"labels": labels}, "spec": spec}
    body = {"selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "diary"}, "spec": body}


def versions(live):
    return [node["kubernetes"] for node in live.status()["nodes"]]


def images(live):
    pods = live.get("pods", "-n", "kube-system")["items"]
    used = (container["image"] for pod in pods for container in pod["spec"]["containers"])
    return {image.rpartition(":")[2] for image in used if "/kube-" in image}


def older_than_the_kubelet(live, node):
    """The control plane's processes that the node's kubelet did not start, and so may yet replace."""
    by_age = live.ssh(node, "ps -e -o comm= --sort start_time").split()
    return {"etcd", "kube-apiserver", "kube-controller", "kube-scheduler"} & set(
        by_age[: by_age.index("kubelet")]
    )


def check_upgraded(live):
    status = live.status()
    assert not [node for node in status["nodes"] if older_than_the_kubelet(live, node["name"])]
    assert (status["state"], status["kubernetes"], set(versions(live))) == ("ready", NEW, {NEW})
    eventually(lambda: images(live) == {f"v{NEW}"}, "kube-proxy has been rolled out")
    assert not [node for node in live.get("nodes")["items"] if node["spec"].get("unschedulable")]
    assert all("<serial>node-image" not in virsh("dumpxml", node["vm"]) for node in status["nodes"])
    live.has_not_drifted()


def test_a_workload_and_its_data_outlive_an_upgrade_even_one_that_is_killed(own):
    live = own("aging", kubernetes=OLD, workers=1)
    live.deploy()
    keep_a_diary(live)
    live.snapshot("old")
    upgrade_straight_through(live)
    live.cli("snapshot", "restore", live.name, "--label", "old")
    assert (live.status()["kubernetes"], versions(live)) == (OLD, [OLD, OLD])
    upgrade_with_a_kill(live)


def keep_a_diary(live):
    live.create(diary())
    eventually(lambda: live.running("default", "diary"), "the diary runs")
    live.kubectl("exec", "deployment/diary", "--", "sh", "-c", "echo precious >/data/note")


def diary_starts(live):
    """How often its pod has started, once that runs. The note must still be there."""
    read = "exec", "deployment/diary", "--", "cat", "/data/note", "/data/log"
    eventually(lambda: live.kubectl(*read, status=None), "the diary runs")
    note, *starts = live.kubectl(*read).split()
    assert note == "precious"
    return len(starts)


def upgrade_straight_through(live):
    starts = diary_starts(live)
    assert "before cp1" in live.cli("upgrade", live.name, NEW, "--node", "worker1", status=2).stderr
    assert "--yes" in live.cli("upgrade", live.name, NEW, status=2).stderr
    print("upgrade", live.json("upgrade", live.name, NEW, "--yes", timeout=3 * 3600)["phases"])
    check_upgraded(live)
    assert diary_starts(live) == starts + 1
    assert len(list((live.folder / "backups").iterdir())) == 1
    assert "downgraded" in live.deploy(status=2).stderr


def upgrade_with_a_kill(live):
    starts = diary_starts(live)
    live.edit(kubernetes="1.34")
    with background(*PROVISIONER, "deploy", "cluster.yml", "--yes", cwd=live.home) as job:
        job.wait_for("cp1: run kubeadm upgrade")
        manifest = "sudo grep image: /etc/kubernetes/manifests/kube-apiserver.yaml || :"
        job.wait_until(lambda: NEW in live.ssh("cp1", manifest), "the API server is being replaced")
        job.kill()
    assert live.status()["state"] == "incomplete"
    live.cli("upgrade", live.name, NEW, "--node", "cp1", "--yes")
    assert older_than_the_kubelet(live, "cp1") == set()
    assert versions(live) == [NEW, OLD]
    assert "not yet at 1.34.3: worker1" in live.status()["warnings"][0]
    # As it would be had the last old control-plane node been removed, and never upgraded.
    live.kubectl("set", "image", "-n", "kube-system", "ds/kube-proxy", f"*=registry.k8s.io/kube-proxy:v{OLD}")
    live.deploy("--yes")
    check_upgraded(live)
    assert diary_starts(live) == starts + 1


@pytest.mark.long
def test_three_control_plane_nodes_upgrade_with_the_api_answering(own, figure):
    live = own("trio", kubernetes=OLD, control_plane=3)
    live.deploy()
    with writing(live) as writer:
        done = live.json("upgrade", live.name, NEW, "--yes", timeout=3 * 3600)
        writer.wait_for(3)
    seconds = sum(phase["seconds"] for phase in done["phases"])
    figure(f"three were upgraded in {seconds:.0f} s; writes paused for {writer.longest_gap:.1f} s at most")
    writer.check_nothing_is_lost()
    check_upgraded(live)
    live.consists_of("cp1", "cp2", "cp3")


@pytest.mark.long
def test_a_vm_of_etcd_is_upgraded_with_its_cluster(own):
    live = own("tiered", kubernetes=OLD, etcd=1)
    live.deploy()
    live.kubectl("create", "configmap", "precious", "--from-literal=a=1")
    live.cli("upgrade", live.name, NEW, "--yes", timeout=3 * 3600)
    assert older_than_the_kubelet(live, "etcd1") == set()
    assert live.ssh("etcd1", "kubelet --version") == f"Kubernetes v{NEW}"
    assert live.status()["state"] == "ready"
    assert live.get("configmap", "precious")["data"] == {"a": "1"}
