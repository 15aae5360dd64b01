"""`expose`: the forwarders on the host, and the address in the API servers' certificates."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from ipaddress import IPv4Address

from provisioner.cluster.guests import Guests, Member, members
from provisioner.errors import GuestError
from provisioner.guest import certificates, kubeadm
from provisioner.host import forwarders
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network import exposure
from provisioner.plan.network.addresses import API_SERVER_PORT, Addresses
from provisioner.session.session import Session
from provisioner.state.credentials import renewal

CERTIFICATE = f"{kubeadm.PKI}/apiserver.crt"


def check(session: Session, cluster: SeenCluster) -> None:
    record = cluster.record
    if record.exposure and _is_home(cluster):
        exposure.check_free(record.exposure, forwarders.survey(session.site, record.uuid))


def bring_back(session: Session, cluster: SeenCluster) -> None:
    record = cluster.record
    if record.exposure and _is_home(cluster):
        first = [vm.address for vm in members(cluster.control_plane)] or [Addresses.of(record).node(0)]
        forward(session, record, first[0])


def forward(session: Session, record: ClusterRecord, node: IPv4Address) -> bool:
    return forwarders.converge(session.site, record.uuid, exposure.forwards(record, node))


def certify(guests: Guests, servers: Sequence[Member], address: IPv4Address) -> bool:
    """For a cluster that was exposed after its first deploy. An API server takes up a new file by itself."""

    def lacking(vm: Member) -> str | None:
        pem = certificates.served(guests.session.site, vm.address, API_SERVER_PORT, guests.tuning.request)
        served = renewal.parse(pem or "")
        return (
            None
            if served and address in renewal.addresses_in(served)
            else f"{vm.name} does not serve {address}"
        )

    def widen(vm: Member) -> None:
        old = renewal.parse(certificates.read(guests.shell(vm)).get(CERTIFICATE, ""))
        if old and address in renewal.addresses_in(old):
            return
        if old is None or (new := renewal.renewed(guests.folder.pki, old, also_for=address)) is None:
            raise GuestError(
                f"{CERTIFICATE} is not the cluster's own, so {address} cannot be added", node=vm.name
            )
        certificates.write(guests.shell(vm), {CERTIFICATE: new})

    behind = [vm for vm in servers if lacking(vm)]
    for vm in behind:
        guests.session.say(f"adding {address} to the API server's certificate", vm.name)
        guests.retry([vm], partial(widen, vm))
    for vm in behind:
        guests.until([vm], partial(lacking, vm))
    return bool(behind)


def _is_home(cluster: SeenCluster) -> bool:
    return not cluster.record.hosts or cluster.record.hosts[0] == cluster.here
