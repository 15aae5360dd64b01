"""Which IPv6 ranges a cluster gets, and what may not change about them."""

import itertools
from dataclasses import replace
from ipaddress import IPv6Network
from uuid import UUID

import pytest

from provisioner import ClusterSpec, ConflictError, RefusedError
from provisioner.config.model.capacity import MAX_NODES
from provisioner.plan import demand
from provisioner.plan.model.records import NodeRecord, Origin, Role
from provisioner.plan.model.seen import Route6, SeenNetwork
from provisioner.plan.network import dual_stack
from provisioner.plan.network.renumbering import renumbering
from provisioner.state.folder import Folder
from provisioner.state.model import State
from tests.support.plans import HOST, REQUEST, deployed, plan, replan

DUAL = {"ip_family": "dual"}
GIVEN = {**DUAL, "cidr6": "fd00:1::/64", "pods6": "fd00:2::/56", "services6": "fd00:3::/112"}
OTHER = replace(REQUEST, uuid=UUID(int=2))


def routed(*ranges, host=HOST):
    return replace(host, routes6=tuple(Route6(IPv6Network(each), "wg0") for each in ranges))


def stopped_network(cidr):
    network = SeenNetwork("theirs", UUID(int=9), "virbr9", (), False, ranges6=(IPv6Network(cidr),))
    return replace(HOST, networks=(network,))


def test_a_cluster_has_no_ipv6_unless_it_asks():
    found = plan()
    assert (found.record.ipv6, found.nodes[0].address6, found.to_json()["cidr6"]) == (None, None, None)


def test_auto_gives_many_clusters_unique_local_ranges_that_are_all_apart():
    plans = []
    for number in range(30):
        request = replace(REQUEST, uuid=UUID(int=number))
        plans.append(plan(demand.with_networks(HOST, plans), request, name=f"c{number}", network=DUAL))
    ranges = [each for found in plans for each in found.record.ipv6.by_key.values()]
    assert all(each.subnet_of(IPv6Network("fd00::/8")) for each in ranges)
    assert not any(first.overlaps(second) for first, second in itertools.combinations(ranges, 2))
    assert [each.prefixlen for each in ranges[:3]] == [64, 56, 112]


def test_a_name_gets_the_same_ranges_again_and_the_stored_spec_has_them():
    found = plan(network=DUAL)
    assert found.record.ipv6 == plan(request=OTHER, network=DUAL).record.ipv6
    assert ClusterSpec.as_deployed(found.spec.to_json()).network.ranges6 == found.record.ipv6.by_key
    assert ClusterSpec(**found.spec.to_json()).network.ranges6 == found.record.ipv6.by_key


@pytest.mark.parametrize("key", ["cidr6", "pods6", "services6"])
@pytest.mark.parametrize("rival", ["route", "stopped network", "neighbour's pods"])
def test_auto_avoids_what_is_taken(key, rival):
    taken = plan(network=DUAL).record.ipv6.by_key[key].supernet(new_prefix=56)
    host = {
        "route": routed(taken),
        "stopped network": stopped_network(taken),
        "neighbour's pods": deployed(
            plan(request=OTHER, name="other", network={**DUAL, "pods6": str(taken)})
        ),
    }[rival]
    assert not any(each.overlaps(taken) for each in plan(host, network=DUAL).record.ipv6.by_key.values())


def test_auto_avoids_the_ranges_that_the_file_gives():
    site = plan(network=DUAL).record.ipv6.cidr.supernet(new_prefix=48)
    ranges = plan(network={**DUAL, "pods6": str(site)}).record.ipv6
    assert (ranges.pods, ranges.cidr.overlaps(site), ranges.services.overlaps(site)) == (site, False, False)


def test_a_host_with_no_free_range_is_refused():
    with pytest.raises(ConflictError, match="leave no unique local IPv6 range free"):
        plan(routed("fd00::/9", "fd80::/9"), network=DUAL)


@pytest.mark.parametrize(
    ("host", "party"),
    [
        (routed("fd00:1::/48"), "fd00:1::/48 of the host's route on wg0"),
        (stopped_network("fd00:1::/64"), "fd00:1::/64 of libvirt network theirs"),
        (deployed(plan(request=OTHER, name="other", network=GIVEN)), "fd00:1::/64 of cluster other"),
    ],
)
def test_a_subnet_that_is_taken_is_refused_and_loses_a_race(host, party):
    with pytest.raises(ConflictError, match=party) as refusal:
        plan(host, network=GIVEN)
    assert "`cidr6: auto`" in refusal.value.hint
    assert party in dual_stack.rival(plan(network=GIVEN).record, host)


def test_a_cluster_is_not_its_own_rival():
    done = plan(network=GIVEN)
    host = deployed(done)
    host = replace(host, routes6=(Route6(done.record.ipv6.cidr, host.networks[0].bridge),))
    assert dual_stack.rival(done.record, host) is None


def test_a_subnet_that_was_taken_since_stops_only_a_network_that_is_down():
    done = plan(network=GIVEN)
    host = routed("fd00:1::/48", host=deployed(done))
    assert replan(done, host=host, network=GIVEN).changes == ()
    with pytest.raises(ConflictError, match="route on wg0"):
        replan(done, host=replace(host, networks=(replace(host.networks[0], active=False),)), network=GIVEN)


def test_a_pod_range_that_hides_a_route_gets_a_warning():
    [warning] = plan(routed("fd00:2:0:7::/64"), network=GIVEN).warnings
    assert warning.startswith(
        "network.pods6: fd00:2::/56 overlaps fd00:2:0:7::/64 of the host's route on wg0"
    )


@pytest.mark.parametrize("network", [DUAL, GIVEN])
def test_auto_means_as_deployed_and_a_new_node_gets_both_addresses(network):
    done = plan(network=GIVEN)
    assert replan(done, network=network).changes == ()
    grown = replan(done, network=network, workers=1)
    assert [str(node.address6) for node in grown.nodes] == ["fd00:1::10", "fd00:1::11"]
    assert [str(leaver.address6) for leaver in replan(grown, network=network).leaving] == ["fd00:1::11"]


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ({}, DUAL, "network.ip_family cannot be changed: it is ipv4"),
        (DUAL, {}, "network.ip_family cannot be changed: it is dual"),
        (GIVEN, {**GIVEN, "cidr6": "fd00:9::/64"}, "network.cidr6 cannot be changed: it is fd00:1::/64"),
        (GIVEN, {**GIVEN, "pods6": "fd00:9::/56"}, "network.pods6 cannot be changed"),
        (GIVEN, {**GIVEN, "services6": "fd00:9::/112"}, "network.services6 cannot be changed"),
    ],
)
def test_neither_the_families_nor_the_ranges_can_change(before, after, cause):
    with pytest.raises(RefusedError, match=cause):
        replan(plan(network=before), network=after)


def test_the_largest_cluster_has_an_address_and_a_pod_subnet_for_each_node():
    ranges = plan(network=GIVEN).record.ipv6
    nodes, subnets = ({make(slot) for slot in range(MAX_NODES)} for make in (ranges.node, ranges.pod_subnet))
    assert len(nodes - {ranges.gateway, ranges.api, ranges.ingress}) == len(subnets) == MAX_NODES
    assert not any(node in ranges.for_load_balancers for node in nodes)
    assert all(subnet.subnet_of(ranges.pods) for subnet in subnets)


def test_a_clone_renames_the_sources_addresses_and_keeps_those_of_pods_and_services(tmp_path):
    source = plan(network=GIVEN)
    record, nodes = source.record, (NodeRecord("cp1", Role.CONTROL_PLANE, 0, "a"),)
    origin = Origin(record.uuid, "test1", record.cidr, "kvm", "normal", "key", nodes, ipv6=record.ipv6)
    request = replace(OTHER, origin=origin, image=None)
    clone = plan(deployed(source), request, name="copy", network={**GIVEN, "cidr6": "auto"})
    own, kept = clone.record.ipv6, "fd00:2::10 fd00:3::a fd00:1::1000"
    text = f"--node-ip={source.nodes[0].address},fd00:1::10 [fd00:1::2]:8443 {kept}"
    wanted = f"--node-ip={clone.nodes[0].address},{own.node(0)} [{own.api}]:8443 {kept}"
    assert renumbering(origin, clone.record)(text) == wanted
    assert (own.cidr != record.ipv6.cidr, own.pods) == (True, record.ipv6.pods)
    state = State(uuid=request.uuid, name="copy", uris=(), origin=origin)
    (folder := Folder(tmp_path)).write(state)
    assert folder.state_of(request.uuid).origin == origin


def test_the_presets_get_both_families():
    def releases(cni="builtin", **keys):
        return plan(network={**GIVEN, "cidr": "10.5.0.0/24", "cni": cni}, **keys).releases

    assert releases("flannel")[0].values == ({"podCidr": "10.244.0.0/16"}, {"podCidrv6": "fd00:2::/56"})
    assert releases("cilium")[0].values[1] == {"ipv6": {"enabled": True}}
    assert releases("calico")[0].values[1]["installation"]["calicoNetwork"] == {
        "nodeAddressAutodetectionV6": {"kubernetes": "NodeInternalIP"},
        "ipPools": [
            {"cidr": "10.244.0.0/16", "encapsulation": "VXLAN"},
            {"cidr": "fd00:2::/56", "encapsulation": "VXLAN", "natOutgoing": "Enabled"},
        ],
    }
    pool = releases(addons=["metallb"])[1].objects[0]
    assert pool["spec"]["addresses"] == ["10.5.0.200-10.5.0.254", "fd00:1::1000/120"]
    assert len(plan(network={"cni": "calico"}).releases[0].values) == 1
