"""The runner, with made-up phases."""

from types import SimpleNamespace

import pytest

from provisioner import Change, GuestError, ProvisionerError
from provisioner.deploy.phase import Phase
from provisioner.deploy.runner import run_phases
from provisioner.deploy.sequence import PHASES
from provisioner.session.reporter import Reporter
from provisioner.waiting import Deadline

CHANGE = Change("create", "vm", "test1.cp1")


@pytest.fixture
def run():
    events, plans = [], []
    report = Reporter("test1", Deadline(), events.append)
    return SimpleNamespace(
        report=report, events=events, plans=plans, replan=lambda: plans.append(1), changed=False, worked=set()
    )


def phase(name, *changes, **fields):
    return Phase(name, f"do {name}", lambda _: (change for change in changes), **fields)


def shown(run):
    return [event.message for event in run.events if event.kind == "phase"]


def listed(run):
    return [(each.name, each.skipped, each.changes) for each in run.report.phases]


def test_a_phase_without_work_is_listed_but_neither_run_nor_shown(run):
    run_phases(run, [phase("idle", CHANGE, has_work=lambda _: False), phase("busy")])
    assert [str(event) for event in run.events] == ["test1: busy (do busy)"]
    assert listed(run) == [("idle", True, ()), ("busy", False, ())]
    assert not run.changed


def test_a_quiet_phase_is_shown_once_it_changes_or_says_something_but_not_for_a_warning(run):
    def talk(run):
        run.report.say("starting", "cp1")
        yield from ()

    def warn(run):
        run.report.warn("no resolver")
        yield from ()

    quiet = [Phase("talks", "", talk, quiet=True), Phase("warns", "", warn, quiet=True)]
    run_phases(run, [phase("idle", quiet=True), phase("changes", CHANGE, quiet=True), *quiet])
    assert [(event.kind, event.message) for event in run.events] == [
        ("phase", "changes"),
        ("phase", "talks"),
        ("node", "starting"),
        ("warning", "no resolver"),
    ]
    assert [skipped for _, skipped, _ in listed(run)] == [True, False, False, True]


def test_a_phase_that_fails_keeps_the_changes_that_it_began(run):
    def fail(_):
        yield CHANGE
        raise GuestError("it broke")

    with pytest.raises(GuestError, match="cluster test1, phase boot: it broke"):
        run_phases(run, [Phase("boot", "", fail), phase("later")])
    assert listed(run) == [("boot", False, (CHANGE,))]
    assert run.changed


@pytest.mark.parametrize("has_work", [False, True])
def test_a_repeat_and_a_new_plan_follow_only_a_phase_that_had_work(run, has_work):
    keys, shrink = phase("keys"), phase("shrink", has_work=lambda _: has_work, outdates_plan=True)
    run_phases(run, [keys, shrink, keys.again_after(shrink)])
    assert shown(run) == (["keys", "shrink", "keys"] if has_work else ["keys"])
    assert len(run.report.phases) == 2 + has_work
    assert len(run.plans) == has_work


def test_the_names_in_json_are_those_of_the_first_release():
    released = (
        "backup network expose keys image retire upgrade machines host-dns boot configure before-kubeadm etcd"
        " control-plane join pod-network shrink resize ready addons after-deploy"
    )
    assert [each.name for each in PHASES if not each.extra] == released.split()
    assert {each.name for each in PHASES} == {*released.split(), "attest", "reconfigure", "settings"}


def test_an_error_in_the_test_for_work_names_the_phase(run):
    with pytest.raises(ProvisionerError, match="phase addons"):
        run_phases(run, [phase("addons", has_work=lambda _: 1 / 0)])


def test_a_repeat_follows_its_own_phase_and_not_another_of_that_name(run):
    keys, idle = phase("keys"), phase("retire", has_work=lambda _: False)
    run_phases(run, [phase("retire"), idle, keys.again_after(idle)])
    assert shown(run) == ["retire"]
