import os
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support", "tests.e2e.live", "tests.e2e.writer")

from tests.lab.labkit import kinds  # noqa: E402
from tests.lab.labkit.annex import Keys  # noqa: E402
from tests.support import labs  # noqa: E402

QUICK_FIRST = ("unit", "libvirt", "e2e")
# With several labs, the emulated guest starts first, and has the quick suites beside it and no other cluster.
# The slowest scenarios come next, so that no lab is left with a long file at the end.
SIDE_BY_SIDE = (
    *("test_vm.py", "libvirt", "unit"),
    *("test_upgrade.py", "test_growth.py", "test_ha.py", "test_resume.py", "e2e"),
)
IN_THE_LAB = "PROVISIONER_LAB" in os.environ


def pytest_addoption(parser):
    parser.addoption("--labs", type=int, default=0, help="run the files side by side, in this many new labs")


def pytest_configure(config):
    if not IN_THE_LAB or hasattr(config, "workerinput"):
        return
    stack = ExitStack()
    config.add_cleanup(stack.close)
    stack.enter_context(labs.example_paused())
    if count := config.option.labs:
        config.option.tx = [labs.worker(folder) for folder in stack.enter_context(labs.further_labs(count))]
        config.option.dist, config.option.loadscopereorder = "loadfile", False


def _suite(path):
    return path.relative_to(Path(__file__).parent).parts[0]


def pytest_collection_modifyitems(config, items):
    """Tests that need libvirtd run only in the lab, never on a host's own."""
    order = SIDE_BY_SIDE if config.option.labs else QUICK_FIRST
    items.sort(key=lambda item: order.index(item.path.name if item.path.name in order else _suite(item.path)))
    for item in items:
        if _suite(item.path) != "unit" and not IN_THE_LAB:
            item.add_marker(pytest.mark.skip(reason="needs the lab: tests/lab/run pytest"))


@pytest.fixture(scope="module", autouse=True)
def _kind_of_node(request):
    """Scenarios get native nodes, unless their file is marked `emulated` or the caller has asked for VMs."""
    scenario = _suite(request.path) == "e2e" and not request.node.get_closest_marker("emulated")
    kind = (os.environ.get(kinds.VARIABLE) or "native") if scenario else "emulated"
    with pytest.MonkeyPatch.context() as patch:
        if IN_THE_LAB:
            kinds.require(kind)
            for name, value in kinds.SETTINGS[kind].items():
                patch.setenv(name, value)
        yield


@pytest.fixture
def figure(request):
    """Takes a line with a measured time, which is printed at the end of the run and never asserted."""
    return lambda line: request.node.user_properties.append(("figure", line))


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed")
    if lines := [line for report in reports for key, line in report.user_properties if key == "figure"]:
        terminalreporter.section("figures")
        for line in lines:
            terminalreporter.line(line)


@pytest.fixture
def keys(tmp_path_factory, monkeypatch):
    """For the SSH servers of tests.support.elsewhere. ssh uses them for the length of the test."""
    made = Keys(tmp_path_factory.mktemp("ssh"))
    monkeypatch.setenv("PATH", made.path)
    return made
