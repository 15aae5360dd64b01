"""Keeps other users, and other commands, away from a cluster while a command works on it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from provisioner.errors import ConflictError, HypervisorError
from provisioner.host.site import Site
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster
from provisioner.session.session import Session
from provisioner.state import holder
from provisioner.state.folder import Folder


@dataclass(frozen=True)
class Held:
    """A cluster, as it was seen under its folder's lock.

    `lock` is the descriptor that carries the lock. It is None if the folder is gone or damaged.
    """

    cluster: SeenCluster
    lock: int | None


def require_owner(site: Site, record: ClusterRecord, hint: str | None = None) -> None:
    if record.owner != site.user():
        raise ConflictError(
            f"the cluster belongs to the user {record.owner}",
            cluster=record.name,
            hint=hint or f"run the command as {record.owner}",
        )


@contextmanager
def lock_folder(session: Session, folder: Folder, command: str, *, create: bool = False) -> Iterator[int]:
    """Wait for the folder's lock, and tell other commands that `command` holds it."""

    def waiting() -> str:
        running = holder.running(folder.path)
        message = "waiting for another command on this cluster" + (f": {running}" if running else "")
        session.report.say_once(message)
        return message

    with (
        folder.lock(session.deadline, waiting, create=create) as lock,
        holder.announced(folder.path, command),
    ):
        yield lock


@contextmanager
def holding(session: Session, name: str, command: str, *, partly: bool = False) -> Iterator[Held]:
    """Lock one of the caller's own clusters, start the command's log, and look at the cluster afresh.

    With `partly`, a host that does not answer gives a warning in place of an error.
    """
    found, report = session.hosts.find(name), session.report
    require_owner(session.site, found.record)
    for uri, cause in found.silent.items():
        if not partly:
            raise HypervisorError(f"the cluster needs the host {uri}: {cause}")
        report.warn(f"the nodes on {uri} are left out: {cause}")
    folder = Folder(found.record.folder)
    if (state := folder.state_of(found.record.uuid)) is None:
        yield Held(session.hosts.find(name), None)
        return
    report.hide_secrets_of(state.spec)
    with lock_folder(session, folder, command) as lock:
        try:
            report.start_log(folder.logs, command.partition(" ")[0])
        except OSError as error:
            report.warn(f"no log is kept, as {error.filename} cannot be written: {error.strerror}")
        yield Held(session.hosts.find(name), lock)
