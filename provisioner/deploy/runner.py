"""Runs the phases of one cluster's deploy, and says how it went."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from pydantic import SerializerFunctionWrapHandler, field_serializer, model_serializer

from provisioner.cluster.health import status
from provisioner.cluster.health.status import Status
from provisioner.config import ClusterSpec
from provisioner.deploy import preflight
from provisioner.deploy.options import Options
from provisioner.deploy.phase import Phase
from provisioner.deploy.run import Run
from provisioner.deploy.sequence import CLONE_PHASES, PHASES
from provisioner.errors import ProvisionerError
from provisioner.results import Result
from provisioner.session.reporter import PhaseTime
from provisioner.session.session import Session


@dataclass(frozen=True)
class Deployment(Result):
    """How one deploy went.

    Attributes:
        name: The cluster's name.
        status: The cluster afterwards, or None if the deploy ended before there was a cluster.
        changed: Whether anything was changed.
        phases: Each phase that was reached, with its time and its changes.
        error: Why the deploy failed, or None if it succeeded.
    """

    name: str
    status: Status | None
    changed: bool
    phases: tuple[PhaseTime, ...]
    error: ProvisionerError | None

    @field_serializer("error")
    def _error_as_json(self, error: ProvisionerError | None) -> dict[str, str] | None:
        return error.to_json() if error else None

    @model_serializer(mode="wrap")
    def _flattened(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """The status's keys are at the top level, and are there even if there is no cluster."""
        document = dump(self)
        blank = {**dict.fromkeys(Status.__dataclass_fields__), "name": document.pop("name"), "nodes": []}
        return {**(document.pop("status") or blank), **document}


def deploy(session: Session, spec: ClusterSpec, options: Options) -> Deployment:
    """A failure is returned in the result, not raised."""
    run: Run | None = None
    error: ProvisionerError | None = None
    outcome: Status | None = None
    try:
        with session.report.explaining(), preflight.prepare(session, spec, options) as run:
            run_phases(run, CLONE_PHASES if options.inherited else PHASES)
    except ProvisionerError as failure:
        error = failure
    try:
        if run and not session.deadline.cancelled.is_set():
            with session.report.explaining():
                cluster = session.hosts.find(spec.name)
                # A deploy that has lost the race for its name would find the winner's cluster.
                if cluster.record.uuid == run.plan.record.uuid:
                    outcome = status.status(cluster, session.site, patient=not error)
    except ProvisionerError as failure:
        error = error or failure
    return Deployment(spec.name, outcome, bool(run and run.changed), tuple(session.report.phases), error)


def run_phases(run: Run, phases: Sequence[Phase]) -> None:
    for phase in phases:
        with run.report.phase(phase.name, phase.description, quiet=True, always_listed=not phase.extra):
            if phase.has_work(run):
                _apply(run, phase)


def _apply(run: Run, phase: Phase) -> None:
    if not phase.quiet:
        run.report.show_phase()
    # Closing the generator releases any lock that it holds, should `on_event` raise.
    with closing(phase.apply(run)) as changes:
        for change in changes:
            run.changed = True
            run.report.changed(change)
    run.worked.add(phase.apply)
    if phase.outdates_plan:
        run.replan()
