"""Who comes, stays and goes, and what etcd's quorum allows."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner import ClusterSpec, ConflictError, NotFoundError, RefusedError
from provisioner.plan.model.layout import can_answer
from provisioner.plan.model.records import Role
from tests.support.plans import plan, replan

ZONES = ["a", "b", "c"]


def steps(found):
    return [f"{c.action} {c.name}" for c in found.changes if c.kind in ("node", "vm")]


def replacing(*names):
    return {"replace": frozenset(names), "wake": False}


def test_a_name_alone_gives_three_control_plane_nodes():
    spec = ClusterSpec(name="test1")
    assert (spec.control_plane.count, spec.warnings) == (3, ())


def test_a_large_layout_spreads_evenly_and_keeps_every_address_apart():
    found = plan(control_plane=5, etcd=5, load_balancer=2, workers=50, zones=ZONES)
    assert len({node.address for node in found.nodes}) == len({node.pods for node in found.nodes}) == 62
    spread = {role: sorted(Counter(node.zone for node in found.having(role)).values()) for role in Role}
    assert list(spread.values()) == [[1, 2, 2], [16, 17, 17], [1, 2, 2], [1, 1]]
    assert all(node.labels["topology.kubernetes.io/zone"] == node.zone for node in found.nodes)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from([1, 3, 5]), st.integers(0, 7), st.integers(0, 4)), min_size=2, max_size=5
    )
)
def test_through_any_edits_nodes_keep_their_places_and_each_pool_stays_even(edits):
    def keys(servers, workers, gpus):
        pools = [{"name": "gpu", "count": gpus}, {"name": "worker", "count": workers}]
        return {"control_plane": servers, "workers": pools, "zones": ZONES}

    before = plan(**keys(*edits[0]))
    for edit in edits[1:]:
        after = replan(before, **keys(*edit))
        old, new = ({node.name: node.place for node in each.nodes} for each in (before, after))
        assert all(new[name] == old[name] for name in old.keys() & new.keys())
        assert {each.name for each in after.leaving} == old.keys() - new.keys()
        assert len({place.slot for place in (old | new).values()}) == len(old | new)
        for pool in ("cp", "gpu", "worker"):
            counts = [sum(n.startswith(pool) and p.zone == zone for n, p in new.items()) for zone in ZONES]
            assert max(counts) - min(counts) <= 1
        before = after


def test_new_zones_spread_the_nodes_again():
    again = replan(plan(control_plane=3, zones=["a", "b"]), control_plane=3, zones=ZONES)
    assert ([node.zone for node in again.nodes], steps(again)) == (ZONES, [])


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"control_plane": 4}, "control_plane.count: 4 nodes survive no more failures than 3"),
        ({"etcd": 2}, "etcd.count: 2 nodes"),
        ({"zones": ["a", "b"]}, "losing the zone a stops the cluster: it holds 2, and etcd needs 2 of its 3"),
        ({"control_plane": 5, "zones": ["a", "b"]}, "it holds 3"),
        ({"control_plane": 4, "zones": ["a", "b"]}, "it holds 2, and etcd needs 3"),
        ({"etcd": 1, "zones": ZONES}, "it holds 1"),
        ({"control_plane": 5, "zones": ZONES}, None),
        ({"control_plane": 2, "etcd": 3, "zones": ZONES}, None),
    ],
)
def test_a_layout_that_survives_less_than_it_seems_gets_a_warning(keys, warning):
    warnings = ClusterSpec(name="test1", **keys).warnings
    assert warning in " ".join(warnings) if warning else warnings == ()


def test_a_pool_that_takes_anothers_place_comes_before_the_other_goes():
    again = replan(plan(workers=1), workers={"name": "new", "count": 1})
    assert steps(again) == ["create test1.new1", "join new1", "remove worker1", "delete test1.worker1"]


def test_a_range_that_cannot_hold_both_at_once_is_refused():
    network = {"pods": "10.244.0.0/23"}
    with pytest.raises(RefusedError, match="new1 has no room until others have left"):
        replan(plan(workers=1, network=network), workers={"name": "new", "count": 1}, network=network)


def test_a_size_changes_in_place():
    again = replan(
        plan(control_plane=3, workers=1),
        control_plane={"count": 3, "cpus": 4},
        workers={"count": 1, "disk": 30},
    )
    assert steps(again) == [f"resize test1.{name}" for name in ("cp1", "cp2", "cp3", "worker1")]


def test_a_dead_member_goes_first_and_is_not_started():
    again = replan(plan(control_plane=5), off=["cp4"], lost=["cp5"], control_plane=1)
    assert {each.name: each.early for each in again.leaving} == {
        "cp2": False,
        "cp3": False,
        "cp4": True,
        "cp5": True,
    }
    assert not [step for step in steps(again) if step.startswith("start")]


def test_members_that_are_off_are_started_where_it_takes_their_votes():
    again = replan(plan(control_plane=3), off=["cp1", "cp2", "cp3"])
    assert steps(again)[:3] == [f"start test1.cp{number}" for number in (1, 2, 3)]


@pytest.mark.parametrize(
    ("count", "state", "reason"),
    [
        (3, {"lost": ["cp2", "cp3"], "control_plane": 1}, "etcd has no quorum: it needs 2 of 3"),
        (3, {"off": ["cp3"], "request": replacing("cp2")}, "without cp2, etcd would lose its quorum"),
        (3, {"off": ["cp2", "cp3"], "request": replacing("cp2")}, "no quorum"),
        (5, {"off": ["cp5"], "request": replacing("cp2")}, "no new member while another is down: cp5"),
        (1, {"request": replacing("cp1")}, "only copy"),
        (3, {"request": replacing("cp1", "cp2", "cp3")}, "only copy"),
    ],
)
def test_a_step_that_etcd_would_not_survive_is_refused(count, state, reason):
    with pytest.raises(RefusedError, match=reason):
        replan(plan(control_plane=count), **{"control_plane": count, **state})


def test_the_only_api_server_is_not_replaced():
    with pytest.raises(RefusedError, match="no other control-plane node"):
        replan(plan(etcd=3), etcd=3, request=replacing("cp1"))


def test_a_replaced_node_keeps_its_place_joins_and_wakes_nobody():
    keys = {"control_plane": 3, "workers": 1, "zones": ZONES}
    first = plan(**keys)
    again = replan(first, lost=["cp1"], off=["worker1"], request=replacing("cp1"), **keys)
    assert steps(again) == ["remove cp1", "create test1.cp1", "join cp1"]
    assert (again.nodes[0].place, again.founder) == (first.nodes[0].place, None)


def test_a_removal_that_has_begun_is_finished_even_if_the_file_is_put_back():
    again = replan(plan(workers=1), workers=1, request={"leaving": frozenset({"worker1"})})
    assert steps(again) == ["remove worker1", "delete test1.worker1", "create test1.worker1", "join worker1"]


def test_a_young_cluster_that_loses_its_first_node_starts_over():
    state = {"initialised": True}
    again = replan(plan(control_plane=3), ready=False, lost=["cp1"], request=state, control_plane=3)
    assert ([vm.record.name for vm in again.discard], again.founded) == (["cp2", "cp3"], False)


def test_what_stands_in_the_way_is_named():
    first = plan(workers=2)
    with pytest.raises(ConflictError, match="worker2 would be removed, and the snapshot calm holds it"):
        replan(first, workers=1, request={"held": {"worker2": ("calm",)}})
    with pytest.raises(ConflictError, match="provisioner replace test1 worker1 worker2"):
        replan(first, workers=2, lost=["worker1", "worker2"], request=replacing("worker1"))
    with pytest.raises(NotFoundError, match="the nodes are: cp1, worker1, worker2"):
        replan(first, workers=2, request=replacing("worker3"))


def test_a_cluster_answers_with_a_quorum_a_server_and_a_balancer():
    every = [Role.CONTROL_PLANE, *[Role.ETCD] * 3, Role.LOAD_BALANCER]
    assert [can_answer(every, every[:n] + every[n + 1 :]) for n in range(5)] == [
        False,
        True,
        True,
        True,
        False,
    ]
    assert not can_answer([Role.CONTROL_PLANE] * 3, [Role.CONTROL_PLANE])
