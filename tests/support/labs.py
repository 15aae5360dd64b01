"""`pytest --labs N` runs the test files side by side, in N labs that last as long as the run.

Scenarios mostly wait. They cannot share a lab, as some restart its daemons or compare all that is in it.
"""

import shlex
import sys
import uuid
from contextlib import ExitStack, contextmanager

from tests.lab.labkit.layout import CHECKOUT, FURTHER
from tests.support.programs import run, virsh

SCRIPTS = CHECKOUT / "tests/lab"


@contextmanager
def further_labs(count):
    """Yields their folders. Should this process be killed, `tests/lab/stop` removes them."""
    folders = [FURTHER / uuid.uuid4().hex[:8] for _ in range(count)]
    with ExitStack() as stack:
        for folder in folders:
            stack.callback(run, *script(folder, "stop"))
        yield folders


@contextmanager
def example_paused():
    """The cluster of `make up` would take the cores that the tests need."""
    running = [vm for vm in virsh("list", "--name", "--state-running").split() if vm.startswith("test1.")]
    for vm in running:
        virsh("suspend", vm)
    try:
        yield
    finally:
        for vm in running:
            virsh("resume", vm, status=None)


def script(folder, name, *arguments):
    """The command line for `tests/lab/<name>` on the lab in that folder."""
    return ["env", f"PROVISIONER_LAB_DIR={folder}", str(SCRIPTS / name), *arguments]


def worker(folder):
    """As pytest-xdist describes one."""
    return f"popen//python={shlex.join(script(folder, 'run', sys.executable))}"
