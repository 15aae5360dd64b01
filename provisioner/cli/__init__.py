"""The command line. It parses arguments, calls the library, and prints progress and results."""

from __future__ import annotations

import signal
import sys

from provisioner.cli import output
from provisioner.cli.app import Invocation, app
from provisioner.cli.commands import (
    access,
    check,
    clusters,
    connecting,
    copying,
    drills,
    files,
    images,
    power,
    snapshots,
    upkeep,
)

# Importing a module of commands is what registers them with `app`.
__all__ = [
    "access",
    "check",
    "clusters",
    "connecting",
    "copying",
    "drills",
    "files",
    "images",
    "main",
    "power",
    "snapshots",
    "upkeep",
]


def main() -> None:
    # `kill` and a closed terminal end a command as tidily as Ctrl-C. Under nohup, a hang-up stays ignored.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    output.open_closed_streams()
    try:
        app(sys.argv[1:], prog_name="provisioner", obj=Invocation(sys.argv[1:]))
    except OSError as error:
        # The commands explain their own errors, so this one comes from printing the help or the version.
        output.discard(sys.stdout)
        output.tell(f"error: {output.unwritable(error)}")
        sys.exit(1)
