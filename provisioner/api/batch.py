"""Builds several clusters, a bounded number at once. One that fails does not stop the others."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from provisioner.cluster.health import status
from provisioner.cluster.selection import NodeSelector
from provisioner.deploy.runner import Deployment
from provisioner.errors import CapacityError, ConfigError, ProvisionerError, RefusedError
from provisioner.events import Event, OnEvent
from provisioner.host.settings import Settings
from provisioner.operations import power, suspend
from provisioner.session.session import Session, open_session
from provisioner.waiting import in_threads

Build = Callable[[Session], Deployment]


@dataclass(frozen=True)
class Batch:
    """The arguments are those of `Host.deploy_all`."""

    settings: Settings
    parallel: int
    suspend: bool
    on_event: OnEvent | None
    timeout: float | None
    cancel: threading.Event

    def run(self, builds: Mapping[str, Build]) -> list[Deployment]:
        """`builds` has the function that makes each cluster, by the cluster's name."""
        if self.parallel < 1:
            raise ConfigError(f"cannot deploy {self.parallel} clusters at once", hint="ask for 1 or more")
        turns = _Turns()

        def one(name: str) -> Deployment:
            if self.suspend:
                done = turns.take(lambda: self._making_room(self._attempt(name, builds[name])))
            else:
                done = self._attempt(name, builds[name])
            if self.on_event and len(builds) > 1:
                outcome = "failed" if done.error or not done.status else done.status.state
                self.on_event(Event("info", outcome, name, state="done"))
            return done

        return in_threads(one, builds, self.parallel, self.cancel)

    def _attempt(self, name: str, build: Build) -> Deployment:
        done = Deployment(name, None, False, (), None)
        try:
            with open_session(self.settings, name, self.on_event, self.timeout, self.cancel) as session:
                done = build(session)
                if done.error or not self.suspend or (done.status and done.status.state == "suspended"):
                    return done
                suspend.suspend(session, name)
                found = status.status(session.hosts.find(name), session.site)
                return replace(done, status=found, changed=True, phases=tuple(session.report.phases))
        except ProvisionerError as error:
            if done.changed and isinstance(error, RefusedError):
                error.exit_status = ProvisionerError.exit_status
            return replace(done, error=error)

    def _making_room(self, done: Deployment) -> Deployment:
        """Take a cluster that has failed out of the memory that the next ones need."""
        if not (done.error and done.changed) or self.cancel.is_set():
            return done
        with (
            suppress(ProvisionerError),
            open_session(self.settings, done.name, self.on_event, None, self.cancel) as session,
        ):
            if any(node.record.provisioned for node in session.hosts.find(done.name).nodes):
                try:
                    suspend.suspend(session, done.name)
                except RefusedError:
                    power.stop(session, done.name, NodeSelector())
            else:
                power.kill(session, done.name, NodeSelector())
            return replace(done, status=status.status(session.hosts.find(done.name), session.site))
        return done


class _Turns:
    """Lets a cluster that does not fit wait until another of the batch has been suspended."""

    def __init__(self) -> None:
        self._change = threading.Condition()
        self._building = self._ended = 0

    def take(self, attempt: Callable[[], Deployment]) -> Deployment:
        while True:
            with self._change:
                self._building, ended = self._building + 1, self._ended
            lacks_room = False
            try:
                done = attempt()
                lacks_room = isinstance(done.error, CapacityError)
            finally:
                with self._change:
                    self._building, self._ended = self._building - 1, self._ended + (not lacks_room)
                    self._change.notify_all()
            if not (lacks_room and self._another_ends(ended)):
                return done

    def _another_ends(self, ended: int) -> bool:
        with self._change:
            self._change.wait_for(lambda: self._ended > ended or not self._building)
            return self._ended > ended
