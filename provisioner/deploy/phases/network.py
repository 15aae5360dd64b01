"""The phases that make the cluster's network, open its ports on the host, and tell the host its names."""

from __future__ import annotations

from collections.abc import Callable

from provisioner.cluster import exposing, networks
from provisioner.cluster.remote.vms import vms_of
from provisioner.deploy import dns_files
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.errors import HypervisorError
from provisioner.host import dns
from provisioner.plan.changes import Change
from provisioner.plan.model import names
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenHost
from provisioner.plan.network import addresses, dual_stack, exposure, spread
from provisioner.plan.releases import ingress_ports
from provisioner.state import files

CLAIM_SECONDS = 120


def create(run: Run) -> Changes:
    seen = run.plan.seen
    if seen is None or seen.network is None:
        run.report.show_phase()
        _retry_race(run, lambda: _claim(run))
        yield Change("create", "network", names.network(run.plan.record.name))
    elif seen.record != run.plan.record:
        yield Change("update", "network", names.network(run.plan.record.name))
        _retry_race(run, lambda: _update(run, seen.record))
    record = run.plan.record
    name = names.network(record.name)
    renewed = networks.renew(run.session, record, vms_of([*run.plan.lingering, *run.plan.nodes]))
    if not renewed and ingress_ports(run.plan.spec):
        run.report.warn(
            f"Alpine and other musl clients cannot resolve *.apps.{record.dns_zone} until you run "
            f"`provisioner stop {record.name}` and `provisioner start {record.name}`"
        )
    for uri, there in run.session.each_host.items():
        libvirt = there.hypervisor.networks
        if uri and all(network.cluster != record for network in libvirt.all()):
            libvirt.define(networks.definition(record, uri), {})
            yield Change("define", "network", f"{name} on {uri}")
        if libvirt.start(record.uuid):
            yield Change("start", "network", name)
        if not record.segment and libvirt.set_hosts(record.uuid, dns_files.host_names(run.plan)):
            yield Change("update", "dns", name)
        if libvirt.set_autostart(record.uuid, run.plan.spec.autostart):
            yield Change("update", "autostart", name)


def _retry_race(run: Run, attempt: Callable[[], str | None]) -> None:
    # Rivals pause for different times, so that they do not collide again and again.
    pause = 0.1 + run.plan.record.uuid.int % 40 / 100
    run.session.deadline.or_within(CLAIM_SECONDS).wait(attempt, pause)


def _define(run: Run, record: ClusterRecord) -> None:
    run.session.hypervisor.networks.define(networks.definition(record), dns_files.host_names(run.plan))


def _update(run: Run, old: ClusterRecord) -> str | None:
    """Store the new record, or put the old one back and plan anew if another deploy has just taken a port."""
    record = run.plan.record
    _define(run, record)
    if record.exposure == old.exposure or not exposure.is_contested(
        record, run.session.hosts.survey(), held=old.exposure
    ):
        return None
    _define(run, old)
    run.replan()
    return "others keep taking each free port"


def _claim(run: Run) -> str | None:
    """Define the network, or plan anew if another deploy has just taken its subnet or ports.

    libvirt refuses a second network with the same name or bridge. Other overlaps are looked for afterwards.
    """
    record, refusal = run.plan.record, None
    try:
        _define(run, record)
    except HypervisorError as error:
        refusal = error
    else:
        if not _has_rival(record, run.session.hosts.survey()):
            return None
        run.session.hypervisor.networks.remove(record.uuid)
    run.replan()
    if refusal and run.plan.record.cidr == record.cidr:
        raise refusal
    return "others keep taking each free subnet or port"


def _has_rival(record: ClusterRecord, host: SeenHost) -> bool:
    if exposure.is_contested(record, host) or dual_stack.rival(record, host):
        return True
    if record.segment:
        return bool(spread.rival(record, host))
    return bool(addresses.clash(record.cidr, addresses.claims(host, record.uuid)))


def expose(run: Run) -> Changes:
    if exposing.forward(run.session, run.plan):
        yield Change("update", "expose", run.plan.record.name)


def _has_forwarders(run: Run) -> bool:
    """If the file no longer has `expose`, a kubeconfig for it shows that old forwarders may still run."""
    return bool(run.plan.record.exposure) or run.folder.exposed_kubeconfig.exists()


def publish(run: Run) -> Changes:
    record, mode = run.plan.record, run.plan.spec.network.host_dns
    for path, content in dns_files.contents(run.plan).items():
        if files.write(path, content):
            yield Change("write", "file", str(path))
    if record.segment or run.session.site.jump:
        if mode not in ("auto", "none"):
            run.report.warn("network.host_dns has no effect on a bridge, or on a remote host")
        return
    outcome = dns.install(dns_files.zone_of(run.plan), mode)
    if outcome.changed:
        yield Change("update", "host-dns", record.dns_zone)
    run.report.warn(*outcome.warnings)


NETWORK = Phase("network", "define and start the network", create, quiet=True)
EXPOSE = Phase("expose", "forward the host's ports", expose, has_work=_has_forwarders, quiet=True)
HOST_DNS = Phase("host-dns", "tell the host's resolver the cluster's names", publish, quiet=True)
