"""`expose`: the forwarders on the host, and the address in the API servers' certificates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from ipaddress import IPv4Address, IPv6Address

from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.errors import GuestError
from provisioner.guest import certificates, kubeadm
from provisioner.host import forwarders
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network import exposure
from provisioner.plan.network.addresses import API_SERVER_PORT
from provisioner.plan.network.exposure import Forward, Socket, Target
from provisioner.session.session import Session
from provisioner.state.credentials import grants, renewal
from provisioner.state.folder import Folder

CERTIFICATE = f"{kubeadm.PKI}/apiserver.crt"


def check_ports_free(session: Session, cluster: SeenCluster) -> None:
    record = cluster.record
    if record.exposure and _is_on_first_host(cluster):
        exposure.check_free(record.exposure, forwarders.survey(session.site, record.uuid))


def restart_forwarders(session: Session, cluster: SeenCluster) -> None:
    record, at_boot = cluster.record, bool(cluster.network and cluster.network.autostart)
    if record.exposure and _is_on_first_host(cluster):
        in_use = any(node.reachable for node in cluster.nodes)
        _converge(session, record, _wanted(session, record, vms_of(cluster.nodes), in_use), at_boot)


def forward(session: Session, plan: Plan) -> bool:
    """Give the host the plan's forwarders, and return whether that changed anything."""
    return _converge(session, plan.record, _planned(session, plan), plan.spec.autostart)


def missing_sockets(session: Session, plan: Plan) -> list[Socket]:
    """List where a deploy of the plan would start a forwarder."""
    if plan.record.exposure is None:
        return []
    missing = _planned(session, plan) - forwarders.running(session.site, plan.record.uuid).keys()
    return sorted(each.socket for each in missing)


def _converge(session: Session, record: ClusterRecord, wanted: set[Forward], at_boot: bool) -> bool:
    """The ports stay closed while the cluster may still honour a grant that has ended."""
    allowed = set() if grants.are_pending(Folder(record.folder)) else wanted
    return forwarders.converge(
        session.site, record.uuid, allowed, owner=record.owner, at_boot=at_boot, warn=session.report.warn
    )


def _planned(session: Session, plan: Plan) -> set[Forward]:
    return _wanted(session, plan.record, vms_of(plan.nodes), leave_alone=not plan.changes)


def _wanted(session: Session, record: ClusterRecord, vms: Sequence[Vm], leave_alone: bool) -> set[Forward]:
    """With `leave_alone`, a running forwarder that lacks only its fallbacks is kept, with its connections.

    Earlier releases started such forwarders, and so does this one on a host without Python.
    """
    wanted = exposure.forwards(record, [Target(vm.name, vm.role, vm.address) for vm in vms])
    for mapping in record.exposure.mappings if record.exposure else ():
        if mapping.node and all(vm.name != mapping.node for vm in vms):
            session.report.warn(f"the port {mapping} stays closed, as the cluster has no VM {mapping.node}")
    if not any(each.fallbacks for each in wanted):
        return wanted
    if forwarders.find_python(session.site) is None:
        session.report.warn(
            f"an exposed port that names no node leads to the first node only, as the libvirt host lacks"
            f" {exposure.PYTHON}"
        )
        return {each.without_fallbacks() for each in wanted}
    kept = forwarders.running(session.site, record.uuid) if leave_alone else {}
    return {each.without_fallbacks() if each.without_fallbacks() in kept else each for each in wanted}


@contextmanager
def reopening(session: Session, record: ClusterRecord) -> Iterator[None]:
    """If the block applies pending grants, open the ports again, even if it fails after that."""
    folder = Folder(record.folder)
    was_pending = grants.are_pending(folder)
    try:
        yield
    finally:
        if was_pending and not grants.are_pending(folder):
            restart_forwarders(session, session.hosts.find(record.name))


def certify(guests: Guests, servers: Sequence[Vm], address: IPv4Address | IPv6Address) -> bool:
    """Add `address` to the API servers' certificates that lack it, and return whether any did.

    They lack it if the cluster was exposed after its first deploy. An API server reloads the file by itself.
    """

    def lacking(vm: Vm) -> str | None:
        pem = certificates.served(guests.site, vm.address, API_SERVER_PORT, guests.tuning.request)
        served = renewal.parse(pem or "")
        return (
            None
            if served and address in renewal.addresses_in(served)
            else f"{vm.name} does not serve {address}"
        )

    def add_address(vm: Vm) -> None:
        old = renewal.parse(certificates.read(guests.shells.of(vm)).get(CERTIFICATE, ""))
        if old and address in renewal.addresses_in(old):
            return
        if old is None or (new := renewal.renewed(guests.folder.pki, old, also_for=address)) is None:
            raise GuestError(
                f"{CERTIFICATE} is not the cluster's own, so {address} cannot be added", node=vm.name
            )
        certificates.write(guests.shells.of(vm), {CERTIFICATE: new})

    behind = [vm for vm in servers if lacking(vm)]
    for vm in behind:
        guests.report.say(f"adding {address} to the API server's certificate", vm.name)
        guests.waiter.retry([vm], partial(add_address, vm))
    for vm in behind:
        guests.waiter.until([vm], partial(lacking, vm))
    return bool(behind)


def _is_on_first_host(cluster: SeenCluster) -> bool:
    """The forwarders run on the first of a cluster's hosts."""
    return not cluster.record.hosts or cluster.record.hosts[0] == cluster.here
