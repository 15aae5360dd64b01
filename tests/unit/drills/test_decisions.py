"""The arguments of `degrade`, the side that gets the API address, and each node's rules."""

from dataclasses import replace
from datetime import timedelta

import pytest

from provisioner import ConfigError, NetworkFault, RefusedError
from provisioner.guest.faults import rules
from provisioner.plan.model.seen import Power
from provisioner.plan.network import faults
from provisioner.plan.network.faults import Drill, Rules
from tests.support import plans


def cluster_of(off=(), **keys):
    [cluster] = plans.deployed(plans.plan(**keys)).clusters
    nodes = (replace(n, power=Power.OFF) if n.record.name in off else n for n in cluster.nodes)
    return replace(cluster, nodes=tuple(nodes))


@pytest.mark.parametrize(
    ("typed", "milliseconds"),
    [
        *[
            (each, 100)
            for each in ("100ms", " 100 MS ", "0.1s", ".1s", "100000us", "100\N{NO-BREAK SPACE}msec")
        ],
        ("250\N{MICRO SIGN}s", 0.25),
        ("60s", 60_000),
        (timedelta(milliseconds=1.5), 1.5),
        ("0", 0),
    ],
)
def test_a_delay_is_read_as_typed(typed, milliseconds):
    assert faults.impairment(typed, "1%").delay_ms == milliseconds


@pytest.mark.parametrize(("typed", "percent"), [("5%", 5), ("0.5 %", 0.5), ("99.9999%", 99.9999), ("0%", 0)])
def test_a_loss_is_read_as_typed(typed, percent):
    assert faults.impairment("1ms", typed).loss_percent == percent


@pytest.mark.parametrize(
    ("delay", "loss", "cause"),
    [
        (None, None, "neither a delay nor a loss"),
        ("0ms", "0%", "neither a delay nor a loss"),
        ("100", None, 'the delay "100" has no unit; write 100ms'),
        (100, None, "has no unit"),
        ("1,5s", None, "has a comma"),
        ("61s", None, "from 1us to 60s"),
        ("0.1us", None, "from 1us to 60s"),
        *[(each, None, "must be a time") for each in ("", "-5ms", "5m", "1e3ms", "5ms; reboot", "9" * 9999)],
        (timedelta(seconds=-1), None, "must be a time"),
        (None, "5", "write 5% for percent"),
        (None, 0.5, "has no unit"),
        (None, "1,5%", "has a comma"),
        (None, "150%", "below 100%"),
        (None, "100%", "`provisioner partition` drops every packet"),
        (None, "0.00001%", "at least 0.0001%"),
        *[(None, each, "must be a percentage") for each in ("", "-1%", "nan%", "5%%", "5ms")],
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_delay_or_loss_is_explained(delay, loss, cause):
    with pytest.raises(ConfigError) as error:
        faults.impairment(delay, loss)
    assert cause in error.value.cause


APART = {"control_plane": 2, "etcd": {"count": 3}, "load_balancer": {"count": 2}}


@pytest.mark.parametrize(
    ("keys", "chosen", "standby", "answers"),
    [
        ({"control_plane": 3}, "cp1", "cp1", True),
        ({"control_plane": 3}, "cp1 cp3", "cp2", True),
        ({"control_plane": 5}, "cp1 cp2", "cp1 cp2", True),
        ({"control_plane": 2}, "cp1", "cp1", False),
        ({"control_plane": 3, "off": ["cp2"]}, "cp1 cp2", "cp3", False),
        ({"control_plane": 3, "off": ["cp2", "cp3"]}, "cp1", "cp2 cp3", False),
        ({"workers": 1}, "cp1", "", True),
        ({"workers": 1}, "worker1", "", True),
        (APART, "lb1", "lb1", True),
        (APART, "lb1 cp1 etcd1 etcd2", "lb2", True),
        (APART, "lb1 lb2", "", False),
        (APART, "lb1 etcd1 etcd2", "lb2", False),
    ],
)
def test_the_api_address_goes_to_the_side_that_can_serve(keys, chosen, standby, answers):
    cluster = cluster_of(**keys)
    drill = faults.partition(Drill(), cluster, chosen.split())
    plan = plans.plan(**{key: value for key, value in keys.items() if key != "off"})
    places = {node.name: node.place for node in plan.nodes}
    assert [
        n for n in places if faults.rules_for(n, drill, places, plan.addresses).standby
    ] == standby.split()
    assert faults.can_answer(drill, cluster) is answers


def test_on_a_bridge_the_rules_name_the_macs_of_the_range():
    bridge = {"name": "br0", "gateway": "192.0.2.1", "range": "192.0.2.100-192.0.2.150"}
    plan = plans.plan(workers=1, network={"bridge": {**bridge, "cidr": "192.0.2.0/24"}})
    places = {node.name: node.place for node in plan.nodes}
    own, peer = (f"52:54:c0:00:02:{node.address.packed[-1]:x}" for node in plan.nodes)
    drill = Drill(NetworkFault(partitioned=("cp1",)))
    assert faults.rules_for("cp1", drill, places, plan.addresses) == Rules(own, (peer,))


def test_one_node_has_no_link_to_break():
    with pytest.raises(RefusedError, match="two nodes or more"):
        faults.partition(Drill(), cluster_of(), ["cp1"])
    with pytest.raises(RefusedError, match="has one node"):
        faults.degrade(Drill(), cluster_of(), ["cp1"], NetworkFault(delay_ms=1))


def test_under_a_delay_a_deploy_may_do_all_but_change_the_nodes():
    drill = Drill(NetworkFault(degraded=("cp1",), delay_ms=0.25, loss_percent=1.5))
    faults.refuse_partitioned(drill, "a")
    faults.refuse_new_members(drill, "a", [])
    with pytest.raises(RefusedError) as error:
        faults.refuse_new_members(drill, "a", ["worker2", "worker2"])
    assert error.value.cause == (
        "worker2 cannot be added, replaced or removed while the links of cp1 have 0.25ms of delay"
        " and 1.5% loss each way"
    )


def test_netem_and_nft_get_the_amounts_in_their_own_units():
    wanted = Rules("own", impaired=("peer",), delay_ms=100, loss_percent=0.07)
    assert "netem delay 100000us " in rules.queues(wanted, "eth0")
    assert "ether saddr peer numgen random mod 1000000 < 700 drop" in rules.ruleset(wanted, "eth0")
