"""Everything that the commands print goes through this module, which hides the secrets in it.

A failed write raises no error, so that a full or closed stream cannot stop a command halfway.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import TextIO

from provisioner import StorageError
from provisioner.secrecy import masked, scrub


def open_closed_streams() -> None:
    """Open /dev/null for each standard stream that the caller closed.

    Otherwise the next file to be opened would take the stream's descriptor, and receive its output.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115, PTH123


def tell(text: str, end: str = "\n") -> None:
    """Print a message on stderr."""
    _write(sys.stderr, scrub(text, prose=False) + end)


def warn(message: str) -> None:
    tell(f"warning: {message}")


class Results:
    """Prints results on stdout. A failed write is kept in `failure`, and reported when the command ends."""

    def __init__(self) -> None:
        self.failure: OSError | None = None

    def text(self, text: str) -> None:
        if text:
            self.verbatim(scrub(text, prose=False))

    def json(self, document: object) -> None:
        self.verbatim(json.dumps(masked(document, by_name=False), indent=2))

    def verbatim(self, text: str) -> None:
        """Print without hiding secrets: for a kubeconfig that the user asked for, or text that has none."""
        self.failure = self.failure or _write(sys.stdout, text + "\n")


def unwritable(error: OSError) -> StorageError:
    return StorageError(f"cannot write to stdout: {error.strerror}", hint="send the output somewhere else")


def discard(stream: TextIO) -> None:
    """Point a stream that has failed at /dev/null, or Python would repeat the write at exit and complain."""
    with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


def _write(stream: TextIO, text: str) -> OSError | None:
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        discard(stream)
        return error
    return None
