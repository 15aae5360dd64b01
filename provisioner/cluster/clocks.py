"""Sets the guests' clocks, which stand still while a VM is paused or saved."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from provisioner.cluster import stored
from provisioner.cluster.remote.guests import guests_of
from provisioner.cluster.remote.shells import Shells
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.cluster.remote.waiter import Waiter
from provisioner.guest.ssh import Shell
from provisioner.plan.model.seen import SeenCluster, SeenNode
from provisioner.session.session import Session


def set_clocks(shells: Shells, waiter: Waiter, vms: Sequence[Vm]) -> None:
    """Try until every VM's clock is set."""
    waiting = list(vms)

    def attempt() -> None:
        results = shells.each(waiting, Shell.set_clock)
        waiting[:] = [vm for vm, error in results.items() if error]
        for error in filter(None, results.values()):
            raise error

    waiter.retry(vms, attempt)


def try_to_set_clocks(session: Session, cluster: SeenCluster, nodes: Sequence[SeenNode]) -> None:
    """Try once, and only warn of a failure: a broken node may be just what the user wants to keep."""
    if (state := stored.state_of(cluster)) and (spec := state.deployed_spec):
        with closing(guests_of(session, cluster.record, spec)) as guests:
            for error in filter(None, guests.shells.each(vms_of(nodes), Shell.set_clock).values()):
                session.report.warn(f"the clock could not be set: {error}")
