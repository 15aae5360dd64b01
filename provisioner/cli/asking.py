"""The question before a change that cannot be undone."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TypeVar

from provisioner import Event, UnconfirmedError
from provisioner.cli import output
from provisioner.cli.progress import progress

T = TypeVar("T")


def confirm(error: UnconfirmedError) -> bool:
    if not sys.stdin.isatty():
        return False
    where = f"{error.cluster}: " if error.cluster else ""
    output.tell(f"{where}{error.cause}. Go ahead? [y/N] ", end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def asking_first(act: Callable[[bool, Callable[[Event], None]], T], yes: bool) -> T:
    """Run `act`. If it needs a confirmation, ask on the terminal, and run it again after a yes.

    `act` takes whether the user has said yes, and the function to which it reports progress.
    """
    try:
        with progress() as on_event:
            return act(yes, on_event)
    except UnconfirmedError as error:
        if not confirm(error):
            raise
    with progress() as on_event:
        return act(True, on_event)
