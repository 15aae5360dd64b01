"""Further labs: one for a test that needs a host of its own, and those of `pytest --labs N`.

That option runs the test files side by side, in N labs that last as long as the run. Scenarios mostly wait.
They cannot share a lab, as some restart its daemons or compare all that is in it.
"""

import shlex
import sys
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.lab.labkit import kinds
from tests.lab.labkit.layout import CHECKOUT, FURTHER, LIBVIRT_VARIABLE, NEWER_LIBVIRT
from tests.lab.labkit.namespaces import NETWORK_CONF
from tests.support.programs import PROVISIONER, run, virsh

SCRIPTS = CHECKOUT / "tests/lab"


@dataclass(frozen=True)
class Lab:
    """A further lab with native nodes. `libvirt` is its libvirt's version, or empty for the machine's."""

    folder: Path
    libvirt: str

    def command(self, *words):
        """The command line that runs these words in the lab."""
        variables = [f"{LIBVIRT_VARIABLE}={self.libvirt}", f"{kinds.VARIABLE}=native"]
        return ["env", *variables, *script(self.folder, "run", *words)]

    def run(self, *words, **options):
        return run(*self.command(*words), **options)

    def cli(self, *arguments, **options):
        return self.run(*PROVISIONER, *arguments, **options)

    def use_firewall_backend(self, backend):
        """As an admin does it. None leaves the choice to libvirt. Only the newer libvirt has a choice."""
        setting = f'firewall_backend = "{backend}"\n' if backend else ""
        self.run("tee", f"/{NETWORK_CONF}", input=setting)
        self.run(SCRIPTS / "restart", "libvirtd")


@contextmanager
def further_lab(*, newer_libvirt=False):
    """Yields a running `Lab`, and removes it with all that is in it. It starts with no node image."""
    with further_labs(1) as [folder]:
        lab = Lab(folder, NEWER_LIBVIRT if newer_libvirt else "")
        lab.run("true")
        yield lab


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
