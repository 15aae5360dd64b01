from rich.progress import Progress

from provisioner import Event
from provisioner.cli.progress import _Board


def test_a_nodes_line_ends_by_its_state_whatever_it_says_and_goes_with_the_next_phase():
    steps = Progress()
    board = _Board(steps, Progress())
    board(Event("node", "Ready", "a", node="cp1", state="working"))
    board(Event("node", "any words", "a", node="worker1", state="done"))
    board(Event("node", "off", "b", node="cp1", state="done"))
    assert [task.finished for task in steps.tasks] == [False, True, True]
    board(Event("phase", "addons", "a"))
    assert [task.description.strip() for task in steps.tasks] == ["a cp1: Ready", "b cp1: off", "a: addons"]
