"""Tells which command holds the lock on a cluster's folder.

The holder binds an abstract Unix socket whose name describes the command. Unlike a file in the folder, that
name disappears when the process ends, needs no permission to write, and can be read by every user.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pwd
import re
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from provisioner.results import Result, Timestamp

_SOCKETS = Path("/proc/net/unix")


@dataclass(frozen=True)
class RunningCommand(Result):
    """A command that is working on a cluster. Any other that would change the cluster waits for it.

    Attributes:
        command: Its name, such as `deploy`.
        user: The user who runs it.
        pid: Its process ID on this machine.
        since: When it took the cluster's lock.
    """

    command: str
    user: str
    pid: int
    since: Timestamp

    def __str__(self) -> str:
        since = self.since.astimezone().strftime("%H:%M:%S")
        return f"`{self.command}`, which {self.user} has been running since {since} as process {self.pid}"


@contextlib.contextmanager
def announced(folder: Path, command: str) -> Iterator[None]:
    """Let other processes see that `command` holds the folder. The caller must have the folder's lock."""
    with socket.socket(socket.AF_UNIX) as beacon:
        beacon.bind(f"\0{_prefix(folder)}/{os.geteuid()}/{os.getpid()}/{int(time.time())}/{command}")
        yield


def running(folder: Path) -> RunningCommand | None:
    """Return the command that holds the folder, or None."""
    pattern = rf"@{_prefix(folder)}/(\d{{1,10}})/(\d+)/(\d{{1,10}})/([a-z -]+)$"
    found = re.search(pattern, _SOCKETS.read_text(errors="replace"), re.MULTILINE)
    if found is None:
        return None
    user = found[1]
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(int(user)).pw_name
    return RunningCommand(found[4], user, int(found[2]), datetime.fromtimestamp(int(found[3]), timezone.utc))


def _prefix(folder: Path) -> str:
    return f"provisioner/{hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:16]}"
