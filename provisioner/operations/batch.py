"""Deploys several clusters, a bounded number at once. One's failure does not stop the others."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from provisioner.config import ClusterSpec
from provisioner.deploy import runner
from provisioner.deploy.options import Wishes
from provisioner.deploy.run import Run
from provisioner.errors import ConfigError, ProvisionerError
from provisioner.operations.status import Status, status
from provisioner.session.session import PhaseTime, Session


@dataclass(frozen=True)
class Deployment:
    """How one deploy went. `status` is None where it ended before there was a cluster."""

    name: str
    status: Status | None
    changed: bool
    phases: tuple[PhaseTime, ...]
    error: ProvisionerError | None

    def to_json(self) -> dict[str, object]:
        blank: dict[str, object] = {
            **dict.fromkeys(Status.__dataclass_fields__),
            "name": self.name,
            "nodes": [],
        }
        return {
            **(self.status.to_json() if self.status else blank),
            "changed": self.changed,
            "phases": [vars(phase) for phase in self.phases],
            "error": self.error and self.error.to_json(),
        }


def deploy_one(session: Session, spec: ClusterSpec, wishes: Wishes) -> Deployment:
    run: Run | None = None
    error: ProvisionerError | None = None
    seen: Status | None = None
    try:
        with (
            session.explaining(),
            runner.prepare(session, spec, wishes) as run,
        ):
            runner.converge(run)
    except ProvisionerError as failure:
        error = failure
    try:
        if run and not session.deadline.cancelled.is_set():
            with session.explaining():
                cluster = session.find(spec.name)
                seen = (
                    status(cluster, session.site, patient=not error)
                    if cluster.record.uuid == run.plan.record.uuid
                    else None
                )
    except ProvisionerError as failure:
        error = error or failure
    return Deployment(spec.name, seen, bool(run and run.changed), tuple(session.times), error)


def deploy_all(
    specs: Sequence[ClusterSpec],
    one: Callable[[ClusterSpec], Deployment],
    at_once: int,
    cancel: threading.Event,
) -> list[Deployment]:
    if at_once < 1:
        raise ConfigError(f"cannot deploy {at_once} clusters at once", hint="ask for 1 or more")
    with ThreadPoolExecutor(at_once) as pool:
        try:
            futures = [pool.submit(one, spec) for spec in specs]
            # In short waits: a signal that the kernel gives to another thread would not end a long one.
            while wait(futures, timeout=0.5).not_done:
                pass
            return [future.result() for future in futures]
        except BaseException:
            # Ctrl-C reaches this thread alone. The others end their own processes on the way out.
            cancel.set()
            pool.shutdown(wait=False, cancel_futures=True)
            raise
