"""`pytest --labs N` runs the test files side by side, in N labs that last as long as the run.

Scenarios mostly wait. They cannot share a lab, as some restart its daemons or compare all that is in it.
"""

import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.lab.labkit.layout import CHECKOUT, PARTS
from tests.support.programs import virsh

SCRIPTS = CHECKOUT / "tests/lab"


@contextmanager
def further_labs(count):
    """Yields their folders. They share the built parts of this lab."""
    # Short, because the path of a Unix socket holds only 107 bytes.
    parent = Path(tempfile.mkdtemp(prefix="labs-", dir="/var/tmp"))
    parent.chmod(0o755)
    folders = [parent / str(number) for number in range(count)]
    for folder in folders:
        folder.mkdir(mode=0o755)
        (folder / "parts").symlink_to(PARTS.resolve())
    try:
        yield folders
    finally:
        for folder in folders:
            subprocess.run(script(folder, "stop"), check=True)
        shutil.rmtree(parent, ignore_errors=True)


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
