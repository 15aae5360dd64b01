"""Puts together the ways into one cluster's VMs. A step that needs only one or two of them takes those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from provisioner.cluster import stored
from provisioner.cluster.remote.clients import Clients
from provisioner.cluster.remote.playbooks import Playbooks
from provisioner.cluster.remote.shells import Shells
from provisioner.cluster.remote.vms import Vm
from provisioner.cluster.remote.waiter import Waiter
from provisioner.config import ClusterSpec
from provisioner.errors import GuestError
from provisioner.guest.ssh import Shell
from provisioner.host.site import Site
from provisioner.plan.model.records import Accel, ClusterRecord, Pace
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.tuning import Tuning, tuning_for
from provisioner.session.reporter import Reporter
from provisioner.session.session import Session
from provisioner.state.folder import Folder

T = TypeVar("T")


@dataclass(frozen=True)
class Guests:
    folder: Folder
    tuning: Tuning
    site: Site
    report: Reporter
    shells: Shells
    clients: Clients
    waiter: Waiter
    playbooks: Playbooks

    def on_each(self, vms: Sequence[Vm], step: Callable[[Shell, Vm], T]) -> dict[Vm, T]:
        """Run a step on the nodes in parallel, and again on any whose connection has failed."""
        by_name, done = {vm.name: vm for vm in vms}, dict[Vm, T]()

        def attempt() -> None:
            left = [vm for vm in vms if vm not in done]
            results = self.shells.each(left, lambda shell: step(shell, by_name[shell.name]))
            done.update({vm: result for vm, result in results.items() if not isinstance(result, GuestError)})
            for result in results.values():
                if isinstance(result, GuestError):
                    raise result

        self.waiter.retry(vms, attempt)
        return done

    def close(self) -> None:
        self.playbooks.close()
        self.shells.close()
        self.clients.close()


def open_guests(
    session: Session, folder: Folder, user: str, accel: Accel, pace: Pace, endpoint: str = ""
) -> Guests:
    """`folder` has the keys and the inventory. A builder VM has no API, and so no `endpoint`."""
    tuning, site, report = tuning_for(accel, pace), session.site, session.report
    waiter = Waiter(session.hypervisor.domains, session.deadline, tuning, accel)
    shells = Shells(folder, user, tuning.request, site)
    clients = Clients(endpoint, folder.pki, tuning.request, site)
    return Guests(
        folder, tuning, site, report, shells, clients, waiter, Playbooks(folder.inventory, waiter, report)
    )


def guests_of(session: Session, record: ClusterRecord, spec: ClusterSpec) -> Guests:
    folder, endpoint = Folder(record.folder), Addresses.of(record).endpoint
    return open_guests(session, folder, spec.ssh.user, record.accel, record.pace, endpoint)


def deployed_guests(session: Session, cluster: SeenCluster) -> Guests:
    return guests_of(session, cluster.record, stored.deployment(cluster)[1])
