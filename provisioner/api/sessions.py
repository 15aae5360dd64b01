"""Gives each call a libvirt connection of its own, so that threads share nothing and a restart of
libvirtd between calls goes unnoticed."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from provisioner.events import OnEvent
from provisioner.host.settings import Settings
from provisioner.session.link import Link, Links
from provisioner.session.session import Session
from provisioner.waiting import Deadline


@contextmanager
def open_session(
    settings: Settings,
    cluster: str | None = None,
    on_event: OnEvent | None = None,
    timeout: float | None = None,
    cancel: threading.Event | None = None,
    *,
    explained: bool = True,
) -> Iterator[Session]:
    deadline = Deadline(cancelled=cancel or threading.Event()).within(timeout)
    with closing(Links(Link(settings.connect))) as links:
        session = Session(settings, links, deadline, on_event)
        session.cluster = cluster
        with session.explaining() if explained else nullcontext():
            yield session
