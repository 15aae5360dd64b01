"""`check`: proves that a cluster serves, by using it."""

from __future__ import annotations

from contextlib import closing

from provisioner.cluster import stored
from provisioner.cluster.check import sequence
from provisioner.cluster.check.nodes import Nodes
from provisioner.cluster.check.results import CheckResult
from provisioner.cluster.check.trial import Trial
from provisioner.cluster.health import status
from provisioner.cluster.remote.guests import guests_of
from provisioner.cluster.remote.vms import vms_of
from provisioner.session import locks
from provisioner.session.session import Session


def check(session: Session, name: str) -> list[CheckResult]:
    # The lock keeps the check's objects out of snapshots, and shows that any earlier check has ended.
    with locks.holding(session, name, "check", partly=True) as held:
        cluster = held.cluster
        state, spec = stored.deployment(cluster)
        with session.report.phase("check"), closing(guests_of(session, cluster.record, spec)) as guests:
            trial = Trial(
                cluster=cluster,
                spec=spec,
                status=status.status(cluster, session.site, patient=True),
                mirror=state.mirror,
                api=lambda: guests.clients.kube,
                nodes=Nodes(guests.shells, vms_of(cluster.nodes), guests.tuning.request),
                reach=session.site,
                tuning=guests.tuning,
                deadline=session.deadline,
            )
            return sequence.run(trial, session.report)
