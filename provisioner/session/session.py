"""What one operation works with: a connection, the settings, a deadline and somewhere to report."""

from __future__ import annotations

import contextlib
import copy
import difflib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from provisioner import secrecy
from provisioner.errors import ConflictError, HypervisorError, NotFoundError, ProvisionerError, StorageError
from provisioner.events import Event, OnEvent
from provisioner.host import facts
from provisioner.host.settings import Settings
from provisioner.host.site import Site
from provisioner.hypervisor import Hypervisor
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster, SeenHost
from provisioner.session.link import Links
from provisioner.state import files, holder
from provisioner.state.folder import Folder
from provisioner.state.hook_files import Hook
from provisioner.waiting import Deadline


@dataclass(frozen=True)
class PhaseTime:
    name: str
    seconds: float


def now() -> datetime:
    return datetime.now(timezone.utc).replace(microsecond=0)


class Session:
    """`hypervisor` and `site` are of the host that was connected to. A cluster may have nodes on others.

    `hooks` are read once, by their playbooks' paths, as their folders may change while a deploy runs."""

    def __init__(
        self, settings: Settings, links: Links, deadline: Deadline, on_event: OnEvent | None = None
    ) -> None:
        self.settings = settings
        self.links = links
        self.deadline = deadline
        self.cluster: str | None = None
        self.folder: Path | None = None
        self.log: Path | None = None
        self.times: list[PhaseTime] = []
        self.hooks: dict[str, Hook] = {}
        self._secrets: set[str] = set()
        self._on_event = on_event
        self._phase: str | None = None
        self._told: set[str] = set()

    def hide_secrets_of(self, spec: Mapping[str, Any] | None) -> None:
        """Helm, kubeadm or a node may quote one of them in a form that no pattern knows."""
        # A label is public, whatever it is called.
        self._secrets.update(secrecy.secrets_in({**(spec or {}), "workers": None}))

    def scrub(self, text: str) -> str:
        return secrecy.scrub(text, self._secrets)

    def emit(self, event: Event) -> None:
        event = replace(event, message=self.scrub(event.message), cluster=self.cluster, phase=self._phase)
        if self.log and event.kind != "transfer":
            with contextlib.suppress(OSError), self.log.open("a", encoding="utf-8") as log:
                log.write(f"{now().isoformat()} {event}\n")
        if self._on_event:
            self._on_event(event)

    def say(self, message: str, node: str | None = None) -> None:
        self.emit(Event("node" if node else "info", message, node=node))

    def say_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self.say(message)

    def warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self._told:
                self._told.add(message)
                self.emit(Event("warning", message))

    def start_log(self, folder: Path, name: str) -> None:
        files.make_folder(folder)
        log = folder / f"{name}.log"
        os.close(os.open(log, os.O_WRONLY | os.O_CREAT, 0o600))
        self.log = log

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self._phase, started = name, time.monotonic()
        try:
            with self.explaining():
                self.deadline.check("no time was left to begin")
                self.emit(Event("phase", name))
                yield
        finally:
            self.times.append(PhaseTime(name, round(time.monotonic() - started, 1)))
            self._phase = None

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Let only our own errors out, each with the cluster, phase and log."""
        try:
            try:
                yield
            except OSError as error:
                where = f"{error.filename}: " if error.filename else ""
                hint = "make room or fix the permissions, and run the same command again"
                raise StorageError(f"{where}{error.strerror or error}", hint=hint) from error
            except ProvisionerError:
                raise
            except Exception as error:
                raise ProvisionerError(f"unexpected {error!r}", hint="--debug shows where") from error
        except ProvisionerError as error:
            error.cluster = error.cluster or self.cluster
            error.phase = error.phase or self._phase
            error.log = error.log or self.log
            if error.phase:
                error.hint = error.hint or "read the log, and run the same command again to carry on"
            error.hide(self._secrets)
            raise

    @property
    def hypervisor(self) -> Hypervisor:
        return self.links.own.hypervisor

    @property
    def site(self) -> Site:
        return self.links.own.site

    def on(self, uri: str | None) -> Session:
        """For work on one of the other hosts alone. None is the one connected to."""
        if uri is None:
            return self
        there = copy.copy(self)
        there.links = Links(self.links.others[uri])
        return there

    @property
    def hosts(self) -> dict[str | None, Session]:
        return {uri: self.on(uri) for uri in (None, *self.links.others)}

    def look_for(self, wanted: Callable[[ClusterRecord], bool]) -> SeenHost:
        """libvirt's objects, with the hosts of the wanted clusters attached."""
        host = self.links.look()
        further = [uri for cluster in host.clusters if wanted(cluster.record) for uri in cluster.elsewhere]
        self.links.attach(further)
        return self.links.look() if further else host

    def survey(self) -> SeenHost:
        """libvirt's objects, and the host's routes. In this order, a route's network is always seen too."""
        routes = facts.routes(self.site.run)
        return replace(self.links.look(), routes=routes)

    def find(self, name: str) -> SeenCluster:
        host = self.look_for(lambda record: record.name == name)
        if cluster := host.cluster(name):
            return cluster
        near = similar(name, host)
        hint = f"did you mean {' or '.join(near)}?" if near else "`provisioner list` shows the clusters"
        raise NotFoundError("there is no such cluster", cluster=name, hint=hint)

    @contextmanager
    def lock(self, folder: Folder, command: str, *, create: bool = False) -> Iterator[int]:
        def waiting() -> str:
            running = holder.running(folder.path)
            message = "waiting for another command on this cluster" + (f": {running}" if running else "")
            self.say_once(message)
            return message

        with (
            folder.lock(self.deadline, waiting, create=create) as lock,
            holder.announced(folder.path, command),
        ):
            yield lock

    def require_owner(self, record: ClusterRecord, hint: str | None = None) -> None:
        if record.owner != self.site.user():
            raise ConflictError(
                f"the cluster belongs to the user {record.owner}",
                cluster=record.name,
                hint=hint or f"run the command as {record.owner}",
            )

    @contextmanager
    def holding(self, name: str, command: str, *, partly: bool = False) -> Iterator[Held]:
        """The caller's own cluster, as it is once no other command is working on it.
        With `partly`, a host that does not answer is passed over."""
        record, silent = (found := self.find(name)).record, found.silent
        self.require_owner(record)
        for uri, cause in silent.items():
            if not partly:
                raise HypervisorError(f"the cluster needs the host {uri}: {cause}")
            self.warn(f"the nodes on {uri} are left out: {cause}")
        folder = Folder(record.folder)
        if (state := folder.state_of(record.uuid)) is None:
            yield Held(self.find(name), None)
            return
        self.hide_secrets_of(state.spec)
        with self.lock(folder, command) as lock:
            try:
                self.start_log(folder.logs, command.partition(" ")[0])
            except OSError as error:
                self.warn(f"no log is kept, as {error.filename} cannot be written: {error.strerror}")
            yield Held(self.find(name), lock)


@dataclass(frozen=True)
class Held:
    """`lock` is None where the cluster's folder is gone or damaged."""

    cluster: SeenCluster
    lock: int | None


def similar(name: str, host: SeenHost) -> list[str]:
    return difflib.get_close_matches(name, [cluster.record.name for cluster in host.clusters])
