import io
import json
import subprocess
import tarfile
from dataclasses import replace

import pycdlib
import pytest
import yaml

from provisioner.guest import kubeadm, node_files, seed
from provisioner.kube import node_labels
from tests.support.plans import REQUEST, plan
from tests.support.programs import HOSTILE

EMULATED = replace(REQUEST, accel="tcg")


def documents(found, index=0):
    files = node_files.node_files(found, found.nodes[index], None, {"ca.key": b"secret"})
    return {d["kind"]: d for d in yaml.safe_load_all(files["/etc/kubernetes/kubeadm-config.yaml"])}


def test_kvm_keeps_kubeadms_defaults_and_emulation_stretches_them():
    assert documents(plan())["ClusterConfiguration"]["scheduler"] == {"extraArgs": [], "extraEnvs": []}
    assert "patches" not in documents(plan())["InitConfiguration"]
    slow = documents(plan(request=EMULATED))
    assert {"name": "election-timeout", "value": "10000"} in slow["ClusterConfiguration"]["etcd"]["local"][
        "extraArgs"
    ]
    assert slow["InitConfiguration"]["timeouts"]["controlPlaneComponentHealthCheck"] == "12m"


def test_overrides_replace_our_flag_and_may_repeat_their_own():
    theirs = [
        {"name": "leader-elect-retry-period", "value": "1s"},
        *({"name": "v", "value": v} for v in "12"),
    ]
    found = plan(request=EMULATED, kubeadm={"ClusterConfiguration": {"scheduler": {"extraArgs": theirs}}})
    merged = documents(found)["ClusterConfiguration"]["scheduler"]["extraArgs"]
    assert merged[-3:] == theirs
    assert [entry["name"] for entry in merged[:-3]] == [
        "leader-elect-lease-duration",
        "leader-elect-renew-deadline",
    ]


def test_extra_names_join_ours():
    assert kubeadm.merge({"certSANs": ["a"]}, {"certSANs": ["b", "a"]}) == {"certSANs": ["a", "b"]}


def test_phases_that_the_file_skips_join_ours():
    found = plan(kubeadm={"InitConfiguration": {"skipPhases": ["addon/kube-proxy"]}})
    assert documents(found)["InitConfiguration"]["skipPhases"] == ["kubelet-finalize", "addon/kube-proxy"]


@pytest.mark.parametrize("baked", [True, False])
def test_only_a_stock_image_gets_cloud_inits_later_stages(baked):
    found = plan()
    made = seed.Seed("id", "a", "a.x", found.nodes[0].address, found.addresses, "u", [], "", "", baked=baked)
    stages = yaml.safe_load(made.documents()["user-data"])
    assert [stages.get(f"cloud_{stage}_modules") for stage in ("config", "final")] == [
        [] if baked else None
    ] * 2


def test_free_text_stays_text():
    found = plan(
        kubeadm={"ClusterConfiguration": {"apiServer": {"extraArgs": {"note": HOSTILE + "\n---\n"}}}}
    )
    *_, flag = documents(found)["ClusterConfiguration"]["apiServer"]["extraArgs"]
    assert flag["value"] == HOSTILE + "\n---\n"


def test_a_worker_gets_no_balancer():
    found = plan(workers=1)
    files = node_files.node_files(found, found.nodes[1], None, {})
    assert not [path for path in files if "pki" in path or "haproxy" in path]
    assert list(documents(found, 1)) == ["JoinConfiguration"]


def test_without_a_pod_network_ranges_are_left_to_kubernetes():
    found = plan(network={"cni": "none"})
    assert documents(found)["ClusterConfiguration"]["controllerManager"]["extraArgs"] == []
    assert not [path for path in node_files.node_files(found, found.nodes[0], None, {}) if "cni" in path]


@pytest.mark.parametrize("request_", [REQUEST, EMULATED])
def test_the_archive_is_repeatable_its_keys_private_and_its_scripts_valid(request_):
    found = plan(request=request_)
    files = node_files.node_files(found, found.nodes[0], "http://mirror.test", {"ca.key": b"secret"})
    assert node_files.archive(files) == node_files.archive(dict(files))
    with tarfile.open(fileobj=io.BytesIO(node_files.archive(files))) as tar:
        assert tar.getmember("etc/provisioner/pki/ca.key").mode == 0o600
        scripts = [tar.extractfile(entry).read() for entry in tar if entry.mode == 0o755]
    assert [subprocess.run(["sh", "-n"], input=script).returncode for script in scripts] == [0, 0, 0]
    assert json.loads(files["/etc/cni/net.d/10-provisioner.conflist"])["plugins"][0]["type"] == "ptp"


def test_the_seed_routes_every_other_slot_and_keeps_text_as_text():
    found = plan(workers=1, network={"cidr": "10.5.0.0/24"})
    node, routes = found.nodes[1], seed.pod_routes(found.addresses, found.spec.network.pods, 1)
    made = seed.Seed(
        "id", "1", "1.x", node.address, found.addresses, "no", [HOSTILE], "pub", "private", routes
    )
    disk, read = io.BytesIO(), {}
    seed.write_iso(made, disk)
    iso = pycdlib.PyCdlib()
    iso.open_fp(disk)
    for name in ("user-data", "network-config"):
        with iso.open_file_from_iso(rr_path=f"/{name}") as file:
            read[name] = yaml.safe_load(file.read())
    [user] = read["user-data"]["users"]
    assert (read["user-data"]["hostname"], user["name"], user["ssh_authorized_keys"]) == (
        "1",
        "no",
        [HOSTILE],
    )
    vias = {route["to"]: route["via"] for route in read["network-config"]["ethernets"]["eth0"]["routes"]}
    assert (len(vias), vias["10.244.189.0/24"], "10.244.1.0/24" in vias) == (190, "10.5.0.199", False)
    assert "private" not in repr(made)


def test_marks_that_we_set_are_removed_and_those_of_others_stay():
    theirs = {"key": "theirs", "effect": "NoSchedule"}
    current = {"metadata": {"resourceVersion": "1", "labels": {"theirs": "1"}}, "spec": {"taints": [theirs]}}
    marked = plan(workers={"count": 1, "labels": {"a": "1"}, "taints": ["t:NoExecute"]}).nodes[1]
    patch = node_labels.patch_for(marked, current)
    patch["metadata"]["labels"]["theirs"] = "1"
    assert node_labels.patch_for(marked, patch) is None
    undo = node_labels.patch_for(plan(workers=1).nodes[1], patch)
    assert (undo["metadata"]["labels"], undo["spec"]["taints"]) == ({"a": None}, [theirs])


@pytest.mark.parametrize(("count", "checked"), [(1, False), (3, True)])
def test_a_lone_api_server_is_never_cut_off_for_being_slow(count, checked):
    found = plan(control_plane=count)
    config = node_files.balancer_files(found, found.nodes[0])["/etc/haproxy/haproxy.cfg"]
    assert (b"shutdown-sessions" in config) == checked


def test_a_mirrors_path_and_login_stay_within_their_lines():
    login = {"url": "https://m.test/v2/team", "username": "ana", "password": HOSTILE}
    found = plan(registry_mirrors={"a.test:5000": login})
    files = node_files.live_files(found, found.nodes[0], None)
    hosts = files["/etc/containerd/certs.d/a.test:5000/hosts.toml"].decode()
    assert ("override_path" in hosts, len(hosts.splitlines())) == (True, 6)


def every_file(request):
    found = plan(request=request, workers=1, etcd={"count": 1})
    return {node.name: node_files.node_files(found, node, None, {}) for node in found.nodes}


def test_the_normal_pace_gives_the_same_files_under_emulation_as_under_kvm():
    assert every_file(replace(EMULATED, pace="normal")) == every_file(REQUEST)


def test_the_slow_pace_under_kvm_stretches_timings_and_does_nothing_for_emulation():
    def text(request):
        nodes = every_file(request).values()
        return "".join(path + data.decode() for files in nodes for path, data in files.items())

    slow, emulated = text(replace(REQUEST, pace="slow")), text(EMULATED)
    for stretched in (
        "leader-elect-lease",
        "heartbeat-interval",
        "startupProbe",
        "advert_int 3",
        "timeout connect 10s",
    ):
        assert stretched in slow
    for measure in ("TimerSlack", "GOGC", "ECDSA", "250m", "watch-progress", "count-metric", "log-level"):
        assert measure in emulated
        assert measure not in slow


def test_the_kubelet_of_an_etcd_vm_takes_extra_arguments():
    unit = every_file(REQUEST)["etcd1"]["/etc/systemd/system/kubelet.service.d/standalone.conf"]
    assert unit.endswith(b" $KUBELET_EXTRA_ARGS\n")
