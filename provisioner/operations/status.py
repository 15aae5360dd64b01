"""`list`, and waiting for a cluster to become Ready."""

from __future__ import annotations

import resource
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from provisioner.cluster import power
from provisioner.cluster.health import status
from provisioner.cluster.health.status import Status
from provisioner.errors import GuestError
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network import faults
from provisioner.plan.tuning import tuning_for
from provisioner.reach import DIRECT, Reach
from provisioner.session.session import Session

# The sockets that asking one cluster may have open, with three control-plane nodes, and some to spare.
FILES_PER_PROBE = 20


MOST_PROBES = 256


def statuses(clusters: Sequence[SeenCluster], reach: Reach = DIRECT) -> list[Status]:
    """Ask as many clusters at once as the limit on open files allows: a silent one takes a whole timeout."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ThreadPoolExecutor(min(max(1, files // FILES_PER_PROBE), MOST_PROBES)) as pool:
        return list(pool.map(partial(status.current, reach=reach), clusters))


def wait(session: Session, name: str) -> Status:
    """Wait until the cluster is Ready. Another command may be the one that makes it so."""

    def pending() -> str | None:
        session.hosts.silent.clear()
        found = status.current(session.hosts.find(name), session.site)
        if found.fault and (cause := found.fault.partition) and not found.running:
            raise GuestError(f"the cluster cannot be Ready, as {cause}", hint=faults.remedy(name))
        return None if found.state == "ready" else "; ".join([f"it is {found.state}", *found.notes])

    record = session.hosts.find(name).record
    tuning = tuning_for(record.accel, record.pace)
    session.deadline.or_within(tuning.ready).wait(pending, tuning.poll)
    power.return_to_service(session, name, [], {})
    return status.status(session.hosts.find(name), session.site, patient=True)
