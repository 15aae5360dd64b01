"""The machine that libvirt runs on. Whatever libvirt cannot do or tell there goes through a Site."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

from provisioner.errors import RefusedError
from provisioner.host import facts
from provisioner.reach import Reach


class Site(Reach):
    """The libvirt host when it is this machine. `remote.RemoteSite` is the one behind SSH."""

    # For a remote host, the ssh command that logs in to it, with the host's name last.
    jump: tuple[str, ...] = ()

    def close(self) -> None:
        """Close the connection to the host. This machine needs none."""

    def run(self, *command: str) -> str:
        """A program's output. Raises OSError or SubprocessError."""
        return facts.run(*command)

    def user(self) -> str:
        return facts.user()

    def free_space(self, path: Path) -> int | None:
        for candidate in (path, *path.parents):
            with contextlib.suppress(OSError):
                return shutil.disk_usage(candidate).free
        return None

    def try_lock(self, folder: Path) -> Callable[[], None] | None:
        """Lock a folder of the host, and return the function that releases it. None if it is taken.

        Any user who may read the folder can take the lock, and it ends with this process.
        """
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return partial(os.close, descriptor)

    def check_forwarding(self) -> None:
        """Raise if the host does not forward connections to its guests. Only a remote one has to."""

    def open_port(self, port: int, address: IPv4Address, target_port: int) -> int:
        """Forward a loopback port to a guest until `close`, and return the port. 0 picks a free one."""
        raise RefusedError(
            "the cluster is on this machine, and needs no tunnel", hint="use its kubeconfig as it is"
        )

    def is_open(self) -> bool:
        return True
