"""`pytest --labs N` runs the test files side by side, in N labs that last as long as the run.

Scenarios mostly wait. They cannot share a lab, as some restart its daemons or compare all that is in it.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.lab.labkit.layout import CHECKOUT, LAB, PARTS
from tests.support.programs import virsh

SCRIPTS = CHECKOUT / "tests/lab"


@contextmanager
def further_labs(count):
    """Yields pytest-xdist's description of a worker in each. They share the built parts of this lab."""
    # Short, because the path of a Unix socket holds only 107 bytes.
    parent = Path(tempfile.mkdtemp(prefix="labs-", dir=LAB if os.access(LAB, os.W_OK) else "/var/tmp"))
    parent.chmod(0o755)
    folders = [parent / str(number) for number in range(count)]
    for folder in folders:
        folder.mkdir(mode=0o755)
        (folder / "parts").symlink_to(PARTS)
    try:
        yield [f"popen//python={shlex.join(_inside(folder, 'run', sys.executable))}" for folder in folders]
    finally:
        for folder in folders:
            subprocess.run(_inside(folder, "stop"), check=True)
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


def _inside(folder, script, *command):
    return ["env", f"PROVISIONER_LAB_DIR={folder}", str(SCRIPTS / script), *command]
