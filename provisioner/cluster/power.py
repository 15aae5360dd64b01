"""Powers nodes on and off, and brings those that were started back into service."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime

from provisioner.clock import now
from provisioner.cluster import bridging, clocks, exposing, key_recovery, networks, stored, suspension
from provisioner.cluster.health import ready
from provisioner.cluster.remote import booting, drills
from provisioner.cluster.remote.guests import Guests, guests_of
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.errors import ConflictError
from provisioner.host import dns_port
from provisioner.host.checks import ipv6
from provisioner.hypervisor.domains import Domains
from provisioner.plan.model import layout
from provisioner.plan.model.records import Role
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.plan.network import addresses, dual_stack, faults
from provisioner.session import admission
from provisioner.session.reporter import Reporter
from provisioner.session.session import Session
from provisioner.state.folder import Folder
from provisioner.waiting import Deadline


def check_startable(
    session: Session, cluster: SeenCluster, nodes: Sequence[SeenNode], *, overcommit: bool
) -> None:
    host, record = session.hosts.survey(), cluster.record
    if cluster.network is None:
        raise ConflictError(
            "the cluster's network has been removed", hint="`provisioner deploy` makes it again"
        )
    exposing.check_ports_free(session, cluster)
    for uri, there in session.each_host.items():
        bridging.require_bridge(there, record.segment, uri)
    if not (cluster.network.active or record.segment):
        dns_port.require_free(session.site.run)
        if rival := addresses.clash(record.cidr, addresses.claims(host, record.uuid)):
            raise ConflictError(
                f"the subnet {record.cidr} now overlaps {rival.network} of {rival.party}",
                hint=addresses.reclaiming(record.name),
            )
        if record.ipv6:
            dual_stack.refuse_taken_since(record, host)
            ipv6.require_usable(session.site.run)
    session.report.warn(*admission.check(session, host, nodes, overcommit=overcommit))


def start_network(session: Session, cluster: SeenCluster) -> None:
    """Start the network on each host, and the forwarders of the exposed ports."""
    networks.renew(session, cluster.record, vms_of(cluster.nodes))
    for there in session.each_host.values():
        there.hypervisor.networks.start(cluster.record.uuid)
    exposing.restart_forwarders(session, cluster)


def start(
    session: Session, cluster: SeenCluster, nodes: Sequence[SeenNode], phase: str, *, overcommit: bool
) -> None:
    """Bring `nodes` up from whatever state they are in, and wait for Ready."""
    with session.report.phase(phase), admission.admitted(session, nodes, overcommit=overcommit):
        start_network(session, cluster)
        restore_autostart(session.hypervisor.domains, cluster, nodes)
        stopped_at = power_on(session, [node for node in nodes if not node.reachable])
    return_to_service(session, cluster.record.name, nodes, stopped_at)


def restore_autostart(domains: Domains, cluster: SeenCluster, nodes: Sequence[SeenNode]) -> None:
    """`suspend` turns the VMs' autostart off. That of the network still tells what the cluster file says."""
    for node in nodes if cluster.network and cluster.network.autostart else ():
        domains.set_autostart(node.uuid, True)


def power_on(session: Session, nodes: Sequence[SeenNode]) -> dict[str, datetime]:
    """Resume, boot or reconnect the nodes, without waiting for any.

    Returns the present time for each node that had to boot. Any lease that such a node held before then
    belongs to a process that no longer runs.
    """
    began, domains = now(), session.hypervisor.domains
    # All memory is loaded before any node runs, so that none finds its peers silent.
    lost = suspension.load(session, [node for node in nodes if node.suspended])
    for node in nodes:
        if node.has_memory and not domains.is_connected(node.uuid):
            domains.set_link(node.uuid, up=True)
    for node in nodes:
        domains.resume(node.uuid)
    off = [node for node in nodes if not node.has_memory]
    for node in off:
        session.report.say("starting", node.record.name)
    suspension.together(off, lambda node: domains.boot(node.uuid))
    return {node.record.name: began for node in (*lost, *off)}


def shut_down(domains: Domains, report: Reporter, deadline: Deadline, vms: Sequence[Vm]) -> None:
    running = list(vms)

    def pending() -> str | None:
        for vm in list(running):
            if domains.power(vm.uuid) is Power.OFF:
                running.remove(vm)
                report.done("off", vm.name)
            else:
                # The button is pressed at every poll, because a guest that is still booting misses it.
                domains.resume(vm.uuid)
                domains.press_power_button(vm.uuid)
        return f"{', '.join(vm.name for vm in running)} did not shut down" if running else None

    for vm in vms:
        report.say("shutting down", vm.name)
    deadline.wait(pending)


def boot_to_ssh(
    session: Session, guests: Guests, cluster: SeenCluster, nodes: Sequence[SeenNode], *, overcommit: bool
) -> dict[str, datetime]:
    """Like `power_on`, but start the network first, and wait for SSH afterwards."""
    down = [node for node in nodes if not node.reachable]
    with admission.admitted(session, down, overcommit=overcommit):
        start_network(session, cluster)
        stopped_at = power_on(session, down)
    booting.wait_for_ssh(guests.shells, guests.waiter, guests.report, vms_of(down))
    clocks.set_clocks(guests.shells, guests.waiter, vms_of(down))
    drills.catch_up(guests, cluster, vms_of(nodes))
    return stopped_at


def return_to_service(
    session: Session, name: str, started: Sequence[SeenNode], stopped_at: Mapping[str, datetime]
) -> None:
    """Set the clocks of the `started` nodes, and wait until all nodes that run are Ready.

    `started` has the nodes as they were seen before they were started. `stopped_at` is from `power_on`.
    """
    cluster, report = session.hosts.find(name), session.report
    state = stored.state_of(cluster)
    if state is None or (spec := state.deployed_spec) is None:
        fault = Folder(cluster.record.folder).fault(cluster.record.uuid)
        report.warn(f"there is no way to ask whether the cluster is Ready: {fault.cause}")
        return
    running = vms_of(node for node in cluster.nodes if node.reachable)
    with report.phase("ready"), closing(guests_of(session, cluster.record, spec)) as guests:
        key_recovery.recover_ssh(session, cluster)
        booted = vms_of(node for node in started if node.power is Power.OFF)
        booting.wait_for_ssh(guests.shells, guests.waiter, report, booted)
        clocks.set_clocks(guests.shells, guests.waiter, vms_of(started))
        key_recovery.try_recover_pki(session, cluster)
        if cause := drills.catch_up(guests, cluster, running).fault.partition:
            report.warn(f"the cluster cannot be Ready, as {cause}; {faults.remedy(name)}")
            return
        # The folder also knows of nodes whose VM is gone.
        roles = [place.role for place in state.places.values()]
        if not layout.can_answer(roles, (vm.role for vm in running)):
            report.warn("too few nodes are running for the cluster to answer")
            return
        with exposing.reopening(session, cluster.record):
            ready.reach(guests, spec, running, stopped_at=stopped_at, whole=len(running) == len(roles))
        if exposed := cluster.record.exposure:
            # A restored snapshot may be from before the cluster was exposed.
            exposing.certify(guests, [vm for vm in running if vm.role is Role.CONTROL_PLANE], exposed.address)
