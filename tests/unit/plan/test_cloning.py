from dataclasses import replace
from ipaddress import IPv4Network
from uuid import UUID

from provisioner.plan.model.records import NodeRecord, Origin, Role
from provisioner.plan.network.renumbering import renumbering
from tests.support import plans

NODES = (NodeRecord("cp1", Role.CONTROL_PLANE, 0, "a"), NodeRecord("worker1", Role.WORKER, 4, "b"))
ORIGIN = Origin(UUID(int=9), "lab", IPv4Network("10.1.0.0/22"), "kvm", "normal", "key", NODES)


def plan():
    request = replace(plans.REQUEST, origin=ORIGIN, image=None)
    return plans.plan(request=request, name="my-lab", workers=1, network={"cidr": "10.2.0.0/24"})


def test_a_clones_nodes_keep_their_slots_and_need_neither_an_image_nor_kubeadm():
    found = plan()
    assert [(str(node.address), str(node.pods)) for node in found.nodes] == [
        ("10.2.0.10", "10.244.0.0/24"),
        ("10.2.0.14", "10.244.4.0/24"),
    ]
    assert (found.needs_image, found.founders, found.discard) == (False, (), ())


def test_only_the_sources_own_addresses_and_names_are_replaced():
    rename = renumbering(ORIGIN, plan().record)
    others = "10.1.0.100 110.1.0.10 10.1.0.11 other-lab.k8s.internal"
    text = f"https://10.1.0.2:8443,10.1.0.14 10.1.0.1 api.lab.k8s.internal {others}"
    assert rename(text) == f"https://10.2.0.2:8443,10.2.0.14 10.2.0.1 api.my-lab.k8s.internal {others}"
    assert rename(rename(text)) == rename(text)
