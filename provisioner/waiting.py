"""The one way to wait: on a condition, with a deadline."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from provisioner.errors import CancelledError, DeadlineError


@dataclass(frozen=True)
class Deadline:
    """When a command must end, and the flag by which another thread ends it sooner."""

    ends: float = math.inf
    cancelled: threading.Event = field(default_factory=threading.Event)

    @property
    def left(self) -> float:
        """In seconds."""
        return max(0.0, self.ends - time.monotonic())

    def within(self, seconds: float | None) -> Deadline:
        """This deadline, or `seconds` from now if that comes first."""
        return self if seconds is None else replace(self, ends=min(self.ends, time.monotonic() + seconds))

    def or_within(self, seconds: float) -> Deadline:
        """This deadline if it has an end, and otherwise `seconds` from now.

        A step takes its usual time this way, so that the user's own timeout can lengthen it too."""
        return self.within(seconds) if math.isinf(self.ends) else self

    def check(self, pending: str) -> None:
        if self.cancelled.is_set():
            raise CancelledError("interrupted")
        if time.monotonic() >= self.ends:
            raise DeadlineError(f"timed out: {pending}")

    def wait(self, pending: Callable[[], str | None], interval: float = 1.0) -> None:
        """Call `pending` until it returns None. Its text says what is still missing, for the error."""
        while (reason := pending()) is not None:
            self.check(reason)
            self.cancelled.wait(min(interval, self.left))
