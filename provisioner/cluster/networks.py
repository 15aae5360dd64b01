"""A cluster's libvirt network, and the DNS names in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address

from packaging.version import Version

from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.host import dns_port
from provisioner.plan.model import names
from provisioner.plan.model.machines import Network
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network import addresses
from provisioner.session.session import Session


def definition(record: ClusterRecord, host: str | None = None) -> Network:
    here = host or next(iter(record.hosts), None)
    return Network(names.network(record.name), record.uuid, record.cidr, record, here)


def host_names(record: ClusterRecord, vms: Sequence[Vm]) -> dict[IPv4Address | IPv6Address, str]:
    named: dict[IPv4Address | IPv6Address, str] = {addresses.Addresses.of(record).api: "api"}
    if record.ipv6:
        named[record.ipv6.api] = "api"
    named |= {address: vm.name for vm in vms for address in vm.addresses}
    return {address: f"{name}.{record.dns_zone}" for address, name in named.items()}


def renew(session: Session, record: ClusterRecord, vms: Sequence[Vm]) -> bool:
    """Give the network of an earlier release today's DNS settings, and leave it stopped if that was needed.

    libvirt applies them only when a network starts, and stopping one cuts off its VMs for good. So nothing
    is done while any VM is on it, and False is returned.
    """
    libvirt = session.hypervisor.networks
    if record.segment or libvirt.has_local_apps_zone(record.uuid):
        return True
    if libvirt.is_in_use(record.uuid):
        return False
    libvirt.define(definition(record), host_names(record, vms))
    if not libvirt.has_local_apps_zone(record.uuid):
        dns_port.require_free(session.site.run)
        libvirt.stop(record.uuid)
    return True


def match_nodes(session: Session, cluster: SeenCluster) -> None:
    """After a snapshot is restored, make the network and the VMs agree again.

    The network forgets the nodes and the Kubernetes version that came after the snapshot. The VMs have got
    their old copy of the cluster's record back, and are given the present one.
    """
    version = max((node.record.kubernetes for node in cluster.nodes), key=Version)
    record, networks = replace(cluster.record, kubernetes=version), session.hypervisor.networks
    named = host_names(record, vms_of(cluster.nodes))
    if record != cluster.record:
        networks.define(definition(record, cluster.here), named)
    if not record.segment:
        networks.set_hosts(record.uuid, named)
    for node in cluster.nodes:
        if node.cluster != record:
            session.hypervisor.domains.set_records(node.uuid, record, node.record)
