"""Watching a child process under a deadline, and ending it so that none outlives the command."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable
from typing import Protocol

from provisioner.waiting import Deadline

GRACE_SECONDS = 5.0


class Child(Protocol):
    """The part of `subprocess.Popen` that is needed here."""

    def wait(self, timeout: float | None = None) -> int:
        """Return the exit status, or raise subprocess.TimeoutExpired."""

    def terminate(self) -> None:
        """Send SIGTERM, unless the child has ended."""

    def kill(self) -> None:
        """Send SIGKILL, unless the child has ended."""


def supervise(
    child: Child,
    deadline: Deadline,
    *,
    pending: Callable[[], str],
    watch: Callable[[], None],
    interval: float = 1.0,
    grace: float = GRACE_SECONDS,
) -> int:
    """Wait for the child, and return its exit status. If this raises, the child has been ended.

    `watch` is called every `interval` seconds while the child runs, and may raise to give up.
    `pending` says what the child is doing, for the message of a timeout.
    """

    def running() -> str | None:
        if _ends_within(child, interval):
            return None
        watch()
        return pending()

    try:
        deadline.wait(running, interval=0)
    except BaseException:
        end(child, grace)
        raise
    return child.wait()


def end(child: Child, grace: float = GRACE_SECONDS) -> None:
    """Ask the child to end with SIGTERM, and use SIGKILL if it is still there after `grace` seconds."""
    child.terminate()
    if not _ends_within(child, grace):
        child.kill()
        child.wait()


def terminate_group(leader: int) -> None:
    """Send SIGTERM to a child that leads a process group, and to all that it has started in that group."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGTERM)


def _ends_within(child: Child, seconds: float) -> bool:
    try:
        child.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True
