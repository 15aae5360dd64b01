import json

import pytest

from provisioner import ConfigError
from provisioner.config.presets import PRESETS
from provisioner.guest import digests
from tests.support.plans import plan

NETWORK = {"cidr": "10.5.0.0/24", "pods": "10.77.0.0/16"}


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_is_pinned_and_has_the_clusters_values(name):
    kind = PRESETS[name].kind
    network = NETWORK | {"cni": name if kind == "cni" else "builtin"}
    releases = plan(addons=[name], network=network, workers={"count": 2, "extra_disks": [1]}).releases
    text = json.dumps([(release.values, release.objects) for release in releases])
    assert all(release.source.version for release in releases if release.source.chart)
    assert ("30080" in text) == (kind == "ingress")
    assert ("10.77.0.0/16" in text) == (name in ("flannel", "calico"))
    assert ("10.5.0.200-10.5.0.254" in text) == (name == "metallb")


def test_the_pod_network_comes_first_and_takes_the_users_values():
    network = {"cni": "cilium"}
    assert [each.name for each in plan(addons=["local-path"], network=network).releases] == [
        "cilium",
        "local-path",
    ]
    first, _ = plan(addons=["local-path", {"preset": "cilium", "values": {"a": 1}}], network=network).releases
    assert (first.pod_network, first.values[-1]) == (True, {"a": 1})


def test_metallb_gets_no_address_that_a_node_may_have():
    with pytest.raises(ConfigError, match=r"not within 10\.5\.0\.200-10\.5\.0\.254"):
        plan(addons=[{"preset": "metallb", "addresses": "10.5.0.190-10.5.0.210"}], network=NETWORK)


def test_the_balancers_lead_the_ingress_address_to_node_ports_within_the_clusters_range():
    kubeadm = {"ClusterConfiguration": {"apiServer": {"extraArgs": {"service-node-port-range": "2000-2050"}}}}
    found = plan(addons=["traefik"], network=NETWORK, kubeadm=kubeadm)
    files = "".join(digests.balancer_files(found, found.nodes[0]).values())
    assert all(text in files for text in ("10.5.0.3/32", "bind :80", "10.5.0.10:2049", "10.5.0.10:2050"))
    with pytest.raises(ConfigError, match="within 2000-2050"):
        plan(addons=[{"preset": "nginx", "node_ports": [31080, 31443]}], kubeadm=kubeadm)


@pytest.mark.parametrize(
    ("keys", "controllers"),
    [
        ({}, 1),
        ({"control_plane": {"count": 3}}, 1),
        ({"control_plane": {"count": 1, "schedulable": True}}, 2),
        ({"more": {"name": "more", "count": 4}}, 2),
        ({"more": {"name": "more", "count": 1, "taints": ["gpu:NoSchedule"]}}, 1),
        ({"more": {"name": "more", "count": 1, "taints": ["gpu:PreferNoSchedule"]}}, 2),
    ],
)
def test_rooks_csi_pods_request_nothing_and_each_controller_has_a_node(keys, controllers):
    keys = dict(keys)
    workers = [{"name": "disks", "count": 1, "extra_disks": [1]}, *filter(None, [keys.pop("more", None)])]
    operator, _ = plan(addons=["rook-ceph"], workers=workers, **keys).releases
    requests = {
        f"csi{driver}{part}Resource": "" for driver in ("RBD", "CephFS") for part in ("Provisioner", "Plugin")
    }
    assert operator.values == ({"csi": {"provisionerReplicas": controllers, **requests}},)
