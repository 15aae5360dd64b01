"""Watching and ending real child processes."""

import signal
import subprocess
from contextlib import contextmanager

import pytest

from provisioner import processes
from provisioner.errors import DeadlineError, GuestError
from provisioner.waiting import Deadline


@contextmanager
def child(setup=":", **options):
    """A shell that has run `setup`, and exits with status 3 once its input is closed."""
    script = f"{setup}; echo; read line; exit 3"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", script], **pipes, **options) as process:
        process.stdout.readline()
        yield process


def supervise(process, deadline, watch=lambda: None, grace=60):
    return processes.supervise(
        process, deadline, pending=lambda: "sh still runs", watch=watch, interval=0.01, grace=grace
    )


def test_a_child_is_watched_until_it_exits():
    with child() as process:
        assert supervise(process, Deadline(), watch=process.stdin.close) == 3


def test_a_timeout_ends_the_child_with_sigterm():
    with child() as process:
        with pytest.raises(DeadlineError, match="sh still runs"):
            supervise(process, Deadline().within(0))
        assert process.returncode == -signal.SIGTERM


@pytest.mark.parametrize("error", [GuestError("the VM has stopped"), KeyboardInterrupt()])
def test_an_error_while_watching_ends_the_child(error):
    def watch():
        raise error

    with child() as process:
        with pytest.raises(type(error)):
            supervise(process, Deadline(), watch)
        assert process.returncode == -signal.SIGTERM


def test_a_child_that_ignores_sigterm_is_killed():
    with child("trap '' TERM") as process:
        with pytest.raises(DeadlineError):
            supervise(process, Deadline().within(0), grace=0.05)
        assert process.returncode == -signal.SIGKILL


def test_what_a_child_has_started_ends_with_its_group():
    with child("{ sleep 60; echo survived; } & :", start_new_session=True) as process:
        processes.terminate_group(process.pid)
        assert process.stdout.read() == b""
        assert process.wait() == -signal.SIGTERM
        processes.terminate_group(process.pid)  # A group that has ended is no error.
