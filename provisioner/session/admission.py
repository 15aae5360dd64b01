"""Lets one command at a time, of any user, check a host's memory and start VMs in what is left."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from provisioner.plan import capacity, limits
from provisioner.plan.model.seen import Power, SeenHost, SeenNode
from provisioner.session.session import Session
from provisioner.waiting import Pending

# libvirt keeps its sockets here, so every host has this folder and every user may read it.
LOCKED_FOLDER = Path("/run/libvirt")
# A wait for the lock is mentioned after this many seconds.
USUAL_WAIT = 60


def check(session: Session, host: SeenHost, nodes: Sequence[SeenNode], *, overcommit: bool) -> list[str]:
    """Refuse those of a cluster's `nodes` that are off, unless they fit. Returns warnings."""
    if not (off := [node for node in nodes if node.power is Power.OFF]):
        return []
    host = host.without({node.uuid for node in off})
    limits.check(session.settings.limits, host, off[0].cluster.owner, {off[0].cluster.uuid: off})
    return capacity.check_fit(host, off, overcommit=overcommit)


@contextmanager
def admitted(session: Session, nodes: Sequence[SeenNode], *, overcommit: bool) -> Iterator[None]:
    """Check that `nodes` fit, and keep other commands from doing so until the block has started them."""
    hosts = [session.on(uri) for uri in {node.host for node in nodes if node.power is Power.OFF}]
    if len(hosts) > 1:
        # All commands take the locks in one order, so that no two wait for each other.
        hosts.sort(key=lambda there: str(there.hypervisor.identity()))
    with ExitStack() as stack:
        for there in hosts:
            stack.callback(_lock(there))
        if hosts:
            check(session, session.hosts.look(), nodes, overcommit=overcommit)
        yield


def _lock(session: Session) -> Callable[[], None]:
    reason, began = "another command is starting VMs on the host", time.monotonic()

    def attempt() -> Callable[[], None] | Pending:
        if time.monotonic() - began > USUAL_WAIT:
            session.report.warn(f"{reason}, and this one waits for it")
        return session.site.try_lock(LOCKED_FOLDER) or Pending(reason)

    return session.deadline.wait_for(attempt, 0.1)
