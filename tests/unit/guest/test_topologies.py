"""What each node is told of the others."""

from dataclasses import replace
from unittest.mock import Mock
from uuid import UUID

import pytest
import yaml

from provisioner.guest import digests, kubeadm, variables
from provisioner.kube import coredns, kube_proxy
from provisioner.plan.model.records import Role
from tests.support.plans import REQUEST, plan, replan

HAPROXY, KEEPALIVED = "/etc/haproxy/haproxy.cfg", "/etc/keepalived/keepalived.conf"


def node(found, name):
    return next(node for node in found.nodes if node.name == name)


def files(found, name):
    return digests.balancer_files(found, node(found, name))


def kubeadm_input(found, name):
    return variables.kubeadm_input(found, node(found, name), {})


def config(found, name):
    return {d["kind"]: d for d in yaml.safe_load_all(kubeadm_input(found, name)["kubeadm_configuration"])}


def peers(found, name):
    return files(found, name)[KEEPALIVED].partition("unicast_peer {")[2].partition("}")[0].split()


def test_only_the_nodes_of_a_new_cluster_initialise():
    first = plan(control_plane=3)
    assert [kubeadm_input(first, name)["kubeadm_action"] for name in ("cp1", "cp2")] == ["init", "init"]
    again = replan(first, control_plane=3, lost=["cp1"], request={"replace": frozenset({"cp1"})})
    assert list(config(again, "cp1")) == ["JoinConfiguration"]
    assert "controlPlane" in config(again, "cp1")["JoinConfiguration"]
    assert kubeadm_input(again, "cp1")["kubeadm_action"] == "join-control-plane"


def test_an_election_is_among_the_clusters_own_nodes_and_a_leaver_takes_part_until_it_is_gone():
    first = plan(control_plane=3, workers=1)
    others = [str(node.address) for node in first.control_plane[1:]]
    assert peers(first, "cp1") == peers(replan(first, workers=1), "cp1") == others
    assert "check_unicast_src" in files(first, "cp1")[KEEPALIVED]
    assert digests.of_balancers(first) == digests.of_balancers(replan(first, control_plane=3))
    assert digests.of_balancers(first) != digests.of_balancers(replan(first, control_plane=5))
    neighbour = plan(request=replace(REQUEST, uuid=UUID(int=2)), name="other", control_plane=3)
    assert not set(peers(neighbour, "cp1")) & set(others)


def test_dedicated_vms_take_the_duties_off_the_control_plane():
    tuned = {"ClusterConfiguration": {"etcd": {"local": {"extraArgs": {"snapshot-count": "5"}}}}}
    found = plan(control_plane=2, etcd=3, load_balancer=2, kubeadm=tuned)
    assert "load_balancer_servers" not in variables.of_node(found, node(found, "cp1"), None, "")
    assert files(found, "lb1")[HAPROXY].count("\n    server cp") == 2
    assert peers(found, "lb1") == [str(found.having(Role.LOAD_BALANCER)[1].address)]
    [(where, etcd)] = config(found, "cp1")["ClusterConfiguration"]["etcd"].items()
    assert (where, len(etcd["endpoints"])) == ("external", 3)
    assert flags(found, "etcd2")["snapshot-count"] == "5"


def flags(found, name):
    return {
        f["name"]: f["value"]
        for f in config(found, name)["ClusterConfiguration"]["etcd"]["local"]["extraArgs"]
    }


def test_a_replaced_etcd_member_knows_those_that_join_before_it():
    first = plan(etcd=5)
    assert flags(first, "etcd1")["initial-cluster-state"] == "new"
    again = replan(first, etcd=5, request={"replace": frozenset({"etcd2", "etcd4"})})
    assert flags(again, "etcd2")["initial-cluster-state"] == "existing"
    assert [flags(again, name)["initial-cluster"].count("=") for name in ("etcd2", "etcd4")] == [4, 5]


def test_a_kubelet_that_signs_for_itself_is_not_verified():
    def verified(**overrides):
        server = config(plan(kubeadm=overrides), "cp1")["ClusterConfiguration"]["apiServer"]
        return {"name": "kubelet-certificate-authority", "value": f"{kubeadm.PKI}/ca.crt"} in server[
            "extraArgs"
        ]

    assert verified()
    assert not verified(KubeletConfiguration={"serverTLSBootstrap": False})


@pytest.mark.parametrize(("nodes", "deleted"), [(["cp1", "cp1"], 1), (["cp1", "cp2"], 0), (["cp1"], 0)])
def test_coredns_is_moved_only_if_all_of_it_is_on_one_node(nodes, deleted):
    pods = {f"dns-{n}": {"metadata": {}, "spec": {"nodeName": node}} for n, node in enumerate(nodes)}
    api = Mock(named=Mock(return_value=pods))
    coredns.spread(api)
    assert api.delete.call_count == deleted


@pytest.mark.parametrize(
    ("image", "behind"),
    [("kube-proxy:v1.34.9", True), ("kube-proxy:v1.34.10", False), ("kube-proxy:mine", False), (None, False)],
)
def test_only_an_older_stock_kube_proxy_is_behind(image, behind):
    found = image and {
        "spec": {"template": {"spec": {"containers": [{"image": f"registry.example/{image}"}]}}}
    }
    assert kube_proxy.is_behind(Mock(get=Mock(return_value=found)), "1.34.10") is behind
