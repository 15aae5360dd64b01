"""The watch on a node's services."""

from types import SimpleNamespace

import pytest

from provisioner.guest.units import UnitWatch, up_to_last_error

GATE = 'E0101 00:00:00.1   7 run.go:72] "command failed" err="unrecognized feature gate: Old"'


def verdicts(*looks):
    """Each look gives the kubelet's restarts and state."""
    answers = (
        "NRestarts=0 Id=containerd.service ActiveState=active  "
        f"NRestarts={restarts} Id=kubelet.service ActiveState={state} "
        for restarts, state in looks
    )
    watch = UnitWatch(SimpleNamespace(ask=lambda *_, **__: next(answers), run=lambda *_, **__: "Error: no"))
    return [watch.crashing() for _ in looks]


def test_three_restarts_while_watching_end_the_wait():
    assert verdicts((7, "active"), (9, "activating"), (10, "active")) == [
        None,
        None,
        ("kubelet", "Error: no"),
    ]


def test_a_unit_that_systemd_has_given_up_on_ends_the_wait():
    assert verdicts((0, "failed"), (0, "active"), (0, "failed"), (0, "failed"))[2:] == [
        None,
        ("kubelet", "Error: no"),
    ]


@pytest.mark.parametrize(
    ("lines", "last"),
    [
        ([GATE, "Flag --a has been deprecated"], GATE.partition("] ")[2]),
        (["Error: unknown flag: --nope", "Usage:", "  kubelet [flags]"], "Error: unknown flag: --nope"),
        (["[ALERT] (1) : cannot bind", "[ALERT] (1) : Fatal errors found"], "[ALERT] (1) : cannot bind"),
        (["starting", "gone"], "gone"),
    ],
)
def test_the_log_ends_with_the_programs_own_error(lines, last):
    assert up_to_last_error("\n".join(lines)).splitlines()[-1] == last


@pytest.mark.parametrize("indent", ["", "\t"])
def test_an_error_of_several_lines_is_folded_into_one(indent):
    lines = [
        'E0101 00:00:00.1 7 run.go:72] "command failed" err=<',
        f"{indent}bad label",
        f"{indent}see help",
        " >",
    ]
    assert (
        up_to_last_error("\n".join([*lines, "I0101 again"])) == '"command failed" err="bad label; see help"'
    )
