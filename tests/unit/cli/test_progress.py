from rich.progress import Progress

from provisioner import Event
from provisioner.cli.progress import _Board, _Roster, _Several


def test_a_nodes_line_ends_by_its_state_whatever_it_says_and_goes_with_the_next_phase():
    steps = Progress()
    board = _Board(steps, Progress())
    board(Event("node", "Ready", "a", node="cp1", state="working"))
    board(Event("node", "any words", "a", node="worker1", state="done"))
    board(Event("node", "off", "b", node="cp1", state="done"))
    assert [task.finished for task in steps.tasks] == [False, True, True]
    board(Event("phase", "addons", "a"))
    assert [task.description.strip() for task in steps.tasks] == ["a cp1: Ready", "b cp1: off", "a: addons"]


def test_each_of_several_clusters_has_one_line_until_it_ends():
    steps = Progress()
    roster = _Roster(_Board(steps, Progress()))
    for cluster in ("a", "b", "c"):
        roster(Event("phase", "boot", cluster, "boot", description="start the VMs"))
        roster(Event("node", "up", cluster, "boot", "cp1", state="done"))
    roster(Event("phase", "ready", "a", "ready"))
    roster(Event("info", "ready", "c", state="done"))
    assert [task.description for task in steps.tasks] == ["a: ready", "b: boot: cp1: up"]


def test_a_warning_about_the_file_is_shown_once_and_one_about_a_cluster_for_each():
    shown = []
    several = _Several(shown.append)
    for cluster in ("a", "b"):
        several(Event("warning", "1 CPU is slow", cluster, "plan"))
        several(Event("warning", "the saved memory was damaged", cluster, "resume"))
    assert [(event.cluster, event.phase) for event in shown] == [
        ("a", "plan"),
        ("a", "resume"),
        ("b", "resume"),
    ]
