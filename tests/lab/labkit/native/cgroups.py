"""The lab's own cgroups: one for each node, below the one that the lab was started in."""

import hashlib
import time
from contextlib import suppress

from . import linux, places

SETTLE_SECONDS = 60


def mount(lab):
    """Give this process a scratch folder of its own, and return the path of the cgroups there."""
    # Without a cgroup namespace, a mount would reset the options of the machine's hierarchy.
    linux.libc("unshare", linux.CLONE_NEWNS | linux.CLONE_NEWCGROUP)
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    (scratch := lab / places.SCRATCH).mkdir(exist_ok=True)
    linux.mount("tmpfs", scratch, "tmpfs", options="mode=700")
    (scratch / "cgroups").mkdir()
    linux.mount("cgroup2", scratch / "cgroups", "cgroup2")
    return scratch / "cgroups"


def prefix(lab):
    return f"provisioner-lab-{hashlib.sha256(bytes(lab)).hexdigest()[:8]}-"


def freeze(cgroup, *, frozen):
    (cgroup / "cgroup.freeze").write_text(str(int(frozen)))
    _await(cgroup, f"frozen {int(frozen)}")


def kill(cgroup):
    (cgroup / "cgroup.kill").write_text("1")


def remove(cgroup):
    """With all that is in it."""
    if cgroup.exists():
        kill(cgroup)
        _await(cgroup, "populated 0")
        for folder in sorted((file.parent for file in cgroup.rglob("cgroup.procs")), reverse=True):
            with suppress(FileNotFoundError):
                folder.rmdir()


def _await(cgroup, event):
    deadline = time.monotonic() + SETTLE_SECONDS
    while event not in (cgroup / "cgroup.events").read_text():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the cgroup {cgroup.name} did not come to “{event}”")
        time.sleep(0.01)
