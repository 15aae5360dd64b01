"""Progress on stderr: a live line per node and download on a terminal, plain lines elsewhere.

Where a command works on several clusters, each has one line.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from provisioner import Event
from provisioner.cli import output

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


@contextmanager
def progress(clusters: int = 1) -> Iterator[Callable[[Event], None]]:
    if not sys.stderr.isatty():
        yield _Several(_Lines()) if clusters > 1 else _Lines()
        return
    from rich import progress as bars
    from rich.console import Console, Group
    from rich.live import Live

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    text = bars.TextColumn("{task.description}", markup=False)
    steps = bars.Progress(bars.SpinnerColumn(), bars.TimeElapsedColumn(), text, console=console)
    transfers = bars.Progress(
        text, bars.BarColumn(), bars.DownloadColumn(True), bars.TransferSpeedColumn(), console=console
    )
    with Live(Group(steps, transfers), console=console, transient=True, redirect_stdout=False):
        yield _Roster(_Board(steps, transfers)) if clusters > 1 else _Board(steps, transfers)


class _Lines:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._quarters: dict[tuple[str | None, str], int] = {}

    def __call__(self, event: Event) -> None:
        if event.kind == "transfer":
            quarter = 4 * (event.done or 0) // event.total if event.total else 0
            if self._quarters.get((event.cluster, event.message)) == quarter:
                return
            self._quarters[event.cluster, event.message] = quarter
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        output.tell(f"[{minutes:2}:{seconds:02}] {event}")


class _Several:
    """Passes on each warning and each ending. One that several clusters' plans give is shown once."""

    def __init__(self, show: Callable[[Event], None]) -> None:
        self._show = show
        self._warned: dict[str, str | None] = {}

    def __call__(self, event: Event) -> None:
        if event.kind == "warning":
            planning = event.phase in (None, "plan")
            if not planning or self._warned.setdefault(event.message, event.cluster) == event.cluster:
                self._show(event)
        elif event.kind == "transfer" or (event.kind == "info" and event.state == "done"):
            self._show(event)
        else:
            self._step(event)

    def _step(self, event: Event) -> None:
        """A log has no room for the steps, but for what explains a long silence, such as a bake."""
        if event.kind == "info" and (event.phase in (None, "plan", "image")):
            self._show(event)


class _Roster(_Several):
    """On a terminal, each cluster that is at work has a live line. It becomes a plain one when it ends."""

    def _step(self, event: Event) -> None:
        text = (
            event.message
            if event.kind == "phase"
            else ": ".join(filter(None, [event.phase, event.node, event.message]))
        )
        self._show(Event("phase", text, event.cluster))


class _Board:
    def __init__(self, steps: Progress, transfers: Progress) -> None:
        self._steps, self._transfers = steps, transfers
        self._lines: dict[tuple[str | None, str | None], TaskID] = {}
        self._bars: dict[tuple[str | None, str], TaskID] = {}
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        with self._lock, contextlib.suppress(OSError):
            if event.kind == "transfer":
                self._transfer(event)
            elif event.kind in ("phase", "node"):
                self._step(event)
            else:
                if event.state == "done" and (event.cluster, None) in self._lines:
                    self._steps.remove_task(self._lines.pop((event.cluster, None)))
                self._steps.console.print(str(event), style="yellow" if event.kind == "warning" else None)

    def _step(self, event: Event) -> None:
        if event.kind == "phase":
            self._drop_finished(event.cluster)
        key = event.cluster, event.node
        if key not in self._lines:
            self._lines[key] = self._steps.add_task("", total=1)
        # A line's clock shows how long its present step has taken.
        self._steps.reset(self._lines[key], description=("  " if event.node else "") + str(event))
        if event.state == "done":
            self._steps.update(self._lines[key], completed=1)

    def _drop_finished(self, cluster: str | None) -> None:
        finished = {task.id for task in self._steps.tasks if task.finished}
        for key in [key for key, task in self._lines.items() if key[0] == cluster and task in finished]:
            self._steps.remove_task(self._lines.pop(key))

    def _transfer(self, event: Event) -> None:
        key = event.cluster, event.message
        if key not in self._bars:
            self._bars[key] = self._transfers.add_task(event.message, total=event.total)
        self._transfers.update(self._bars[key], completed=event.done, total=event.total)
        if event.done == event.total:
            self._transfers.remove_task(self._bars.pop(key))
