"""All that the commands print, without its secrets. A full or closed stream ends no command halfway."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import TextIO

from provisioner import StorageError
from provisioner.secrecy import masked, scrub


def open_closed_streams() -> None:
    """Otherwise the next file that is opened would take a stream's number, and get what was meant for it."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115, PTH123


def tell(text: str, end: str = "\n") -> None:
    """On stderr."""
    _write(sys.stderr, scrub(text, prose=False) + end)


def warn(message: str) -> None:
    tell(f"warning: {message}")


class Results:
    """What goes to stdout. A `failure` to write it is kept, for the end of the command."""

    def __init__(self) -> None:
        self.failure: OSError | None = None

    def text(self, text: str) -> None:
        if text:
            self.verbatim(scrub(text, prose=False))

    def json(self, document: object) -> None:
        self.verbatim(json.dumps(masked(document, by_name=False), indent=2))

    def verbatim(self, text: str) -> None:
        """For a kubeconfig that was asked for, and for text that holds nothing of the user's."""
        self.failure = self.failure or _write(sys.stdout, text + "\n")


def unwritable(error: OSError) -> StorageError:
    return StorageError(f"cannot write to stdout: {error.strerror}", hint="send the output somewhere else")


def discard(stream: TextIO) -> None:
    """Or Python would try the same write again as it exits, and complain."""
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
