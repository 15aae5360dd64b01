"""A core of its own for an emulated guest that runs beside other labs.

The kernel shares the cores evenly among sessions. Each service and pod of a native node is a session, and a
whole guest is only one, so without help it gets too little time to answer its own probes.
"""

import os
from contextlib import suppress
from pathlib import Path

from tests.support.programs import every_second

NICE = -15


def favoured(vm):
    """Raises the priority of each QEMU process that the lab starts for the VM of this name."""

    def favour():
        # The VM may be off, and only root may raise a priority.
        with suppress(OSError, ValueError):
            _raise(int(Path(f"/run/libvirt/qemu/{vm}.pid").read_text()))

    return every_second(favour)


def _raise(pid):
    """The threads' own values count where the kernel does not group processes by session."""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.setpriority(os.PRIO_PROCESS, int(thread.name), NICE)
    Path(f"/proc/{pid}/autogroup").write_text(str(NICE))
