"""A process that resumes paused VMs if the one that paused them dies, even by SIGKILL."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import UUID

from provisioner.errors import HypervisorError
from provisioner.hypervisor import Hypervisor
from provisioner.waiting import Deadline

# A VM cannot be resumed while libvirt is still saving its memory, which takes minutes if it is large.
RESUME_SECONDS = 3600


@contextmanager
def resume_guard(vms: Mapping[UUID, str], lock: int, copying_into: str = "") -> Iterator[None]:
    """Make sure that `vms` are resumed when the block ends, even if this process is killed.

    `vms` maps each VM to the URI of its host. `lock` is the descriptor that holds the cluster's lock. The
    guard inherits it, so that the next command on the cluster waits until the VMs run again.
    Any copy of their disks into a folder named `copying_into` is ended too.
    """
    guard = subprocess.Popen(
        [sys.executable, "-m", __name__, copying_into, *(f"{vm} {uri}" for vm, uri in vms.items())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock],
        start_new_session=True,
        cwd="/",
        env={**os.environ, "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)},
    )
    # The guard acts when its stdin closes. Leaving the block closes it, and so does this process's death.
    with guard:
        yield


def _main(copying_into: str, *vms: str) -> None:
    def pending() -> str | None:
        failure = None
        for vm, uri in (entry.split(" ", 1) for entry in vms):
            try:
                with closing(Hypervisor(uri)) as hypervisor:
                    hypervisor.domains.resume(UUID(vm))
                    if copying_into:
                        hypervisor.copies.end(UUID(vm), copying_into)
            except HypervisorError as error:
                failure = error.cause
        return failure

    sys.stdin.buffer.read()
    Deadline().within(RESUME_SECONDS).wait(pending)


if __name__ == "__main__":
    _main(*sys.argv[1:])
