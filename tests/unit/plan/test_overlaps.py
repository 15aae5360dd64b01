"""Ranges that hide the host's networks, and hosts on which few ranges are free."""

import re
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner import ConflictError
from provisioner.plan.model.seen import Route
from provisioner.plan.network import addresses
from tests.support.plans import HOST, REQUEST, deployed, plan, replan, spec

PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")


def routing(*ranges, device="tun0"):
    return replace(HOST, routes=tuple(Route(IPv4Network(each), device) for each in ranges))


def suggested(warnings):
    return dict(re.findall(r"set network\.(\w+) to (\S+), which is free", "\n".join(warnings)))


def test_ranges_that_hide_nothing_get_no_warning_and_keep_their_defaults():
    done = plan(routing("192.168.1.0/24", "172.17.0.0/16"))
    assert done.warnings == ()
    assert (str(done.spec.network.pods), str(done.spec.network.services)) == ("10.244.0.0/16", "10.96.0.0/12")


def test_a_range_that_covers_the_lan_is_named_with_it_and_with_a_free_range():
    done = plan(routing("10.100.4.0/22", device="eth0"))
    assert done.warnings == (
        "network.services: 10.96.0.0/12 overlaps 10.100.4.0/22 of the host's route on eth0, which the cluster"
        " may not reach; set network.services to 10.224.0.0/12, which is free",
    )
    assert str(done.spec.network.services) == "10.96.0.0/12"


def test_a_server_behind_the_gateway_is_named_and_avoided():
    servers = {IPv4Address("10.244.9.9"): "the proxy", IPv4Address("10.255.0.53"): "the host's name server"}
    [warning] = plan(request=replace(REQUEST, servers=servers)).warnings
    assert warning.startswith("network.pods: 10.244.0.0/16 overlaps 10.244.9.9 of the proxy,")
    assert suggested([warning]) == {"pods": "10.254.0.0/16"}


def test_auto_takes_no_subnet_that_holds_a_server():
    usual = plan().record.cidr
    assert plan(request=replace(REQUEST, servers={usual[80]: "the mirror"})).record.cidr != usual


def test_a_long_list_of_routes_is_cut_short():
    [warning] = plan(routing(*(f"10.244.{number}.0/24" for number in range(30)))).warnings
    assert "10.244.3.0/24 of the host's route on tun0 and 26 more, which" in warning


def test_a_deployed_cluster_keeps_its_ranges_and_is_told_what_a_change_takes():
    done = plan()
    again = replan(done, host=deployed(done, routing("10.244.0.0/24")))
    assert again.changes == ()
    [warning] = again.warnings
    assert "run `provisioner cleanup test1` and then set network.pods to 10.255.0.0/16" in warning


def test_a_smaller_range_is_suggested_if_it_holds_the_nodes():
    host = routing("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/18", "192.168.96.0/19", "198.18.0.0/15")
    host = replace(host, routes=(*host.routes, *routing("100.64.0.0/10").routes))
    assert suggested(plan(host, workers=31).warnings)["pods"] == "192.168.64.0/19"
    assert "pods" not in suggested(warnings := plan(host, workers=32).warnings)
    assert "set network.pods to a range that it need not reach" in "".join(warnings)


@pytest.mark.parametrize(
    "network", [{}, {"cidr": "192.168.7.0/24"}, {"cidr": "10.244.0.0/24", "pods": "10.1.0.0/16"}]
)
@pytest.mark.parametrize("subnets", [None, IPv4Network("10.77.0.0/16")])
@pytest.mark.parametrize("further", [(), ("100.64.0.0/10",), ("198.18.0.0/15",)])
def test_behind_a_vpn_one_remedy_makes_the_cluster_and_its_builder_fit(network, subnets, further):
    host = routing(*PRIVATE, *further)
    with pytest.raises(ConflictError, match="of the host's route on tun0") as caught:
        plan(host, replace(REQUEST, subnets=subnets), network=network)
    if "write `cidr: auto`" in caught.value.hint:
        network = network | {"cidr": "auto"}
    request = replace(REQUEST, subnets=IPv4Network(re.search(r"`--subnets (\S+)`", caught.value.hint)[1]))

    done = plan(host, request, network=network)
    assert addresses.free_subnet(deployed(done, host), "builder", request.subnets, ()) != done.record.cidr
    network = network | suggested(done.warnings)
    assert plan(host, request, network=network).warnings == spec(network=network).warnings == ()


def test_routes_that_leave_nothing_free_must_give_way():
    with pytest.raises(ConflictError) as caught:
        plan(routing("0.0.0.0/2", "64.0.0.0/2", "128.0.0.0/2", "192.0.0.0/2"))
    assert caught.value.hint.startswith("take a private /23 out of the host's routes")


ROUTES = st.builds(
    lambda second, prefix: IPv4Network((f"10.{second}.0.0", prefix), strict=False),
    st.integers(0, 255),
    st.integers(8, 24),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(ROUTES, max_size=12))
def test_the_suggested_ranges_can_be_taken_alone_or_together(routes):
    host = routing(*routes)
    ranges = suggested(plan(host).warnings)
    assert plan(host, network=ranges).warnings == ()
    for key, spare in ranges.items():
        assert suggested(plan(host, network={key: spare}).warnings).keys() == ranges.keys() - {key}
