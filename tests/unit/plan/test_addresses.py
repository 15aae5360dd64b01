from dataclasses import replace
from ipaddress import IPv4Network
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner import ConflictError
from provisioner.plan.model import names
from provisioner.plan.model.seen import Route
from provisioner.plan.network.addresses import Addresses
from tests.support.plans import HOST, REQUEST, deployed, plan

LABELS = st.from_regex(r"[ab1]([ab1-]{0,4}[ab1])?", fullmatch=True)


def test_a_host_in_192_168_gets_a_subnet_from_another_private_range():
    host = replace(HOST, routes=(Route(IPv4Network("192.168.0.0/16"), "eth0"),))
    assert plan(host).record.cidr.subnet_of(IPv4Network("172.16.0.0/12"))


def test_auto_avoids_the_pod_range():
    request = replace(REQUEST, subnets=IPv4Network("10.244.0.0/15"))
    assert plan(request=request).record.cidr.subnet_of(IPv4Network("10.245.0.0/16"))


def test_a_neighbours_subnet_is_refused_with_its_name():
    first = plan(name="first")
    with pytest.raises(ConflictError, match=f"overlaps {first.record.cidr} of cluster first"):
        plan(deployed(first), replace(REQUEST, uuid=UUID(int=2)), network={"cidr": str(first.record.cidr)})


def test_many_clusters_get_distinct_subnets_bridges_and_macs():
    host, plans = HOST, []
    for number in range(140):
        plans.append(plan(host, replace(REQUEST, uuid=UUID(int=number)), name=f"c{number}", workers=1))
        host = deployed(plans[-1], host)
    assert len({names.bridge(each.record.cidr) for each in plans}) == 140
    assert max(len(names.bridge(each.record.cidr)) for each in plans) <= 15
    assert len({names.mac(node.address) for each in plans for node in each.nodes}) == 280


@pytest.mark.parametrize("prefix", range(16, 28))
def test_every_slot_lies_inside_the_subnet_and_clear_of_what_is_reserved(prefix):
    layout = Addresses(IPv4Network(f"172.20.0.0/{prefix}"))
    last = layout.slots(IPv4Network("10.0.0.0/8")) - 1
    assert (
        layout.gateway < layout.api < layout.ingress < layout.node(0) <= layout.node(last) < layout.cidr[-2]
    )


@settings(derandomize=True, database=None)
@given(st.sets(st.tuples(LABELS, LABELS), min_size=2, max_size=30))
def test_no_two_nodes_share_a_vm_name(pairs):
    assert len({names.vm(*pair) for pair in pairs}) == len(pairs)
