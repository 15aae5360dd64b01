"""The cluster's DNS zone, and the dnsmasq files for it in the cluster's folder."""

from __future__ import annotations

from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from provisioner.cluster import networks
from provisioner.cluster.remote.vms import vms_of
from provisioner.host import dns
from provisioner.plan.cluster import Plan
from provisioner.plan.model import names


def contents(plan: Plan) -> dict[Path, str]:
    """Return each file's text by its path."""
    record, zone = plan.record, zone_of(plan)
    if not record.segment:
        return {record.folder / name: content for name, content in dns.folder_files(zone).items()}
    # On a bridge, the network has a name server of its own. Its admin can give it this file.
    entries = [f"host-record={name},{address}" for address, name in host_names(plan).items()]
    apps = f"/apps.{zone.name}/"
    text = zone.file(*entries, f"address={apps}{plan.addresses.ingress}", f"local={apps}")
    return {record.folder / f"libvirt_{record.name}-{record.domain}_dnsmasq.conf": text}


def zone_of(plan: Plan) -> dns.DnsZone:
    record = plan.record
    return dns.DnsZone(
        uuid=str(record.uuid),
        cluster=record.name,
        domain=record.domain,
        gateway=plan.addresses.gateway,
        bridge=names.bridge(record.cidr),
        cidr=record.cidr,
        folder=record.folder,
    )


def host_names(plan: Plan) -> dict[IPv4Address | IPv6Address, str]:
    """A node that is leaving keeps its name until it has been removed."""
    return networks.host_names(plan.record, vms_of([*plan.lingering, *plan.nodes]))
