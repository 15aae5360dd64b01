import os
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "tests.support",
    "tests.e2e.live",
    "tests.e2e.supplied",
    "tests.e2e.consoles",
    "tests.e2e.credentials",
    "tests.e2e.partitions",
    "tests.e2e.writer",
    "tests.host.clusters",
)

from tests.lab.labkit import kinds  # noqa: E402
from tests.lab.labkit.annex import Keys  # noqa: E402
from tests.support import labs  # noqa: E402

QUICK_FIRST = ("unit", "libvirt", "e2e")
# With several labs, the emulated guest starts first, and has beside it only the upgrade, which mostly waits.
# The slowest scenarios come next and the shortest files last, so that the labs finish together.
SIDE_BY_SIDE = (
    *("test_vm.py", "test_upgrade.py", "libvirt"),
    *(
        "test_access.py",
        "test_clone.py",
        "test_growth.py",
        "test_addons.py",
        "test_check.py",
        "test_ha.py",
        "test_resume.py",
        "test_power.py",
        "test_released.py",
        "test_reconfigure.py",
    ),
    *("test_neighbours.py", "test_upkeep.py", "test_cluster.py", "e2e", "unit"),
)
IN_THE_LAB = "PROVISIONER_LAB" in os.environ


def pytest_addoption(parser):
    parser.addoption("--labs", type=int, default=0, help="run the files side by side, in this many new labs")
    group = parser.getgroup("make test-host")
    group.addoption("--on-host", action="store_true", help="run tests/host, on this host's own libvirt")
    group.addoption("--distributions", default="", help="the distributions for tests/host")
    group.addoption("--presets", default="", help="the presets for tests/host, each as NAME or NAME@VERSION")


def pytest_configure(config):
    if not IN_THE_LAB or hasattr(config, "workerinput") or config.option.on_host:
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
    """Tests that need libvirtd run only in the lab. Those for a host's own run only with `--on-host`."""
    unwanted = [item for item in items if (_suite(item.path) == "host") != config.option.on_host]
    config.hook.pytest_deselected(items=unwanted)
    items[:] = [item for item in items if (_suite(item.path) == "host") == config.option.on_host]
    if config.option.on_host:
        return
    order = SIDE_BY_SIDE if config.option.labs else QUICK_FIRST

    def rank(item):
        by_name = _suite(item.path) == "e2e" and item.path.name in order
        return order.index(item.path.name if by_name else _suite(item.path))

    items.sort(key=rank)
    for item in items:
        if _suite(item.path) != "unit" and not IN_THE_LAB:
            item.add_marker(pytest.mark.skip(reason="needs the lab: tests/lab/run pytest"))


@pytest.fixture(scope="session", autouse=True)
def _vms_by_default(request):
    """A fixture that outlasts a file is made before that file's kind of node is set, and has blank disks."""
    with pytest.MonkeyPatch.context() as patch:
        if IN_THE_LAB and not request.config.option.on_host:
            for name, value in kinds.SETTINGS["emulated"].items():
                patch.setenv(name, value)
        yield


@pytest.fixture(scope="module", autouse=True)
def _kind_of_node(request):
    """Scenarios get native nodes, unless their file is marked `emulated` or the caller has asked for VMs."""
    scenario = _suite(request.path) == "e2e" and not request.node.get_closest_marker("emulated")
    kind = (os.environ.get(kinds.VARIABLE) or "native") if scenario else "emulated"
    with pytest.MonkeyPatch.context() as patch:
        if IN_THE_LAB and not request.config.option.on_host:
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
