"""Holds a running playbook between its parts, so that several phases can share one start of Ansible.

Each part has a file, which this process keeps locked until the part's turn has come. The playbook waits for
the lock, and goes on only if the file then says so. So it ends if this process dies.
"""

from __future__ import annotations

import fcntl
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

_TASK = "Wait for the next phase"


class Turns:
    """`names` are the parts in their order. Without any, this holds nothing."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        folder.mkdir()
        self.variables = {"turns_folder": str(folder)}
        self._held = [(folder / name).open("w") for name in names]
        for file in self._held:
            fcntl.flock(file, fcntl.LOCK_EX)
        self._arrivals = [Future[int]() for _ in names]
        self._given = 0

    def give_next(self) -> list[Future[int]]:
        """Let the next part run. Returns what will be done when the playbook has come to the one after it."""
        for file in self._held[self._given : self._given + 1]:
            with file:
                file.write("go")
        self._given += 1
        return self._arrivals[self._given : self._given + 1]

    def is_waiting_task(self, name: str) -> bool:
        return bool(self._held) and name == _TASK

    def arrive(self) -> None:
        """Note that the playbook has come to its next wait."""
        next(arrival for arrival in self._arrivals if not arrival.done()).set_result(0)

    def close(self) -> None:
        for file in self._held:
            file.close()
