"""The phases of a deploy that make the cluster's network, and its names known on the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from ipaddress import IPv4Address
from pathlib import Path

from provisioner.cluster import exposing
from provisioner.cluster.guests import Member, members
from provisioner.deploy.run import Run
from provisioner.errors import HypervisorError
from provisioner.host import dns
from provisioner.plan.cluster import Plan
from provisioner.plan.images import numbers
from provisioner.plan.model import names
from provisioner.plan.model.machines import Network
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network import addresses, exposure, spread
from provisioner.session.session import Session
from provisioner.state import files


def create(run: Run) -> None:
    networks, seen = run.session.hypervisor.networks, run.plan.seen
    if seen is None or seen.network is None:
        run.session.deadline.or_within(120).wait(
            lambda: _claim(run), interval=0.1 + run.plan.record.uuid.int % 40 / 100
        )
        run.changed = True
    elif seen.record != run.plan.record:
        networks.define(_network(run.plan.record), _hosts(run.plan))
        run.changed = True
    record = run.plan.record
    for uri, there in run.session.hosts.items():
        networks = there.hypervisor.networks
        if uri and all(network.cluster != record for network in networks.all()):
            networks.define(_network(record, uri), {})
            run.changed = True
        run.changed |= networks.start(record.uuid)
        run.changed |= not record.segment and networks.set_hosts(record.uuid, _hosts(run.plan))
        run.changed |= networks.set_autostart(record.uuid, run.plan.spec.autostart)


def expose(run: Run) -> None:
    plan = run.plan
    # The folder remembers forwarders that a killed deploy had yet to end.
    if plan.record.exposure or run.folder.exposed_kubeconfig.exists():
        run.changed |= exposing.forward(run.session, plan.record, plan.control_plane[0].address)


def publish(run: Run) -> None:
    record, mode = run.plan.record, run.plan.spec.network.host_dns
    for path, content in folder_files(run.plan).items():
        run.changed |= files.write(path, content)
    if record.segment or run.session.site.jump:
        if mode not in ("auto", "none"):
            run.session.warn("network.host_dns has no effect on a bridge, or on a remote host")
        return
    outcome = dns.install(_zone(run.plan), mode)
    run.changed |= outcome.changed
    run.session.warn(*outcome.warnings)


def folder_files(plan: Plan) -> dict[Path, str]:
    """The cluster's own files for dnsmasq."""
    record, zone = plan.record, _zone(plan)
    if not record.segment:
        return {record.folder / name: content for name, content in dns.folder_files(zone).items()}
    # The network's own name server is not ours to set up.
    entries = [f"host-record={name},{address}" for address, name in _hosts(plan).items()]
    text = zone.file(*entries, f"address=/apps.{zone.name}/{plan.addresses.ingress}")
    return {record.folder / f"libvirt_{record.name}-{record.domain}_dnsmasq.conf": text}


def _zone(plan: Plan) -> dns.DnsZone:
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


def match_nodes(session: Session, cluster: SeenCluster) -> None:
    """After a restore, the network must forget the nodes and the version that came since.
    The VMs have their old copy of the cluster's record back, and get today's again."""
    version = max((node.record.kubernetes for node in cluster.nodes), key=numbers)
    record, networks = replace(cluster.record, kubernetes=version), session.hypervisor.networks
    named = _named(record, members(cluster.nodes))
    if record != cluster.record:
        networks.define(_network(record, cluster.here), named)
    if not record.segment:
        networks.set_hosts(record.uuid, named)
    for node in cluster.nodes:
        if node.cluster != record:
            session.hypervisor.domains.set_records(node.uuid, record, node.record)


def _claim(run: Run) -> str | None:
    """Define the network. libvirt lets only one have a name or a bridge; overlaps we must see ourselves."""
    networks, record = run.session.hypervisor.networks, run.plan.record
    try:
        networks.define(_network(run.plan.record), _hosts(run.plan))
    except HypervisorError:
        run.replan()
        if run.plan.record.cidr == record.cidr:
            raise
    else:
        host = run.session.survey()
        rival = (
            spread.rival(record, host)
            if record.segment
            else addresses.clash(record.cidr, addresses.claims(host, record.uuid))
        )
        if not rival and not exposure.is_contested(record, host):
            return None
        networks.remove(record.uuid)
        run.replan()
    return "others keep taking each free subnet or port"


def _network(record: ClusterRecord, host: str | None = None) -> Network:
    here = host or next(iter(record.hosts), None)
    return Network(names.network(record.name), record.uuid, record.cidr, record, here)


def _named(record: ClusterRecord, vms: Sequence[Member]) -> dict[IPv4Address, str]:
    named = {addresses.Addresses.of(record).api: "api", **{vm.address: vm.name for vm in vms}}
    return {address: f"{name}.{record.dns_zone}" for address, name in named.items()}


def _hosts(plan: Plan) -> dict[IPv4Address, str]:
    return _named(plan.record, members([*plan.lingering, *plan.nodes]))
