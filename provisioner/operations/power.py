"""`start`, `stop`, `kill`, `disconnect` and `reconnect`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from provisioner.cluster import bridging, exposing, key_recovery
from provisioner.cluster.guests import Guests, Member, guests_of, members, shut_down
from provisioner.cluster.health import ready
from provisioner.deploy import planning
from provisioner.errors import ConflictError, DeadlineError, NotFoundError, RefusedError
from provisioner.guest.ssh import Shell
from provisioner.plan import capacity
from provisioner.plan.model import layout
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.plan.network import addresses
from provisioner.plan.nodes import require_known
from provisioner.plan.tuning import tuning_for
from provisioner.session.session import Session, now
from provisioner.state.folder import Folder, State


@dataclass(frozen=True)
class Choice:
    """The nodes with one of these names or in one of these zones. With neither, all."""

    nodes: Sequence[str] = ()
    zones: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.nodes or self.zones)


def start(session: Session, name: str, only: Choice, *, overcommit: bool) -> None:
    with session.holding(name, "start", partly=True) as held:
        cluster = held.cluster
        nodes = select(cluster, only)
        refuse_unfinished(cluster)
        check_startable(session, cluster, nodes, overcommit=overcommit)
        woken = [node for node in nodes if not node.reachable]
        with session.phase("boot"):
            start_network(session, cluster)
            dead = wake(session, woken)
        settle(session, name, nodes, dead)


def stop(session: Session, name: str, only: Choice) -> None:
    with session.holding(name, "stop", partly=True) as held:
        cluster = held.cluster
        nodes = members([node for node in select(cluster, only) if node.power is not Power.OFF])
        planning.refuse_half_restored(Folder(cluster.record.folder), name)
        with session.phase("stop"):
            try:
                shut_down(session, nodes, tuning_for(cluster.record.accel, cluster.record.pace).shutdown)
            except DeadlineError as error:
                error.hint = f"`provisioner kill {name}` pulls the plug"
                raise


def kill(session: Session, name: str, only: Choice) -> None:
    with session.holding(name, "kill", partly=True) as held:
        nodes = select(held.cluster, only)
        with session.phase("kill"):
            # Pausing is quick where destroying is not, so no node outlives another.
            for node in nodes:
                session.hypervisor.domains.pause(node.uuid)
            for node in nodes:
                session.hypervisor.domains.kill(node.uuid)
                session.hypervisor.domains.forget_saved_memory(node.uuid)
                session.say("off", node.record.name)


def disconnect(session: Session, name: str, only: Choice) -> None:
    with session.holding(name, "disconnect", partly=True) as held:
        nodes = _powered(held.cluster, only)
        with session.phase("disconnect"):
            for node in nodes:
                session.hypervisor.domains.set_link(node.uuid, up=False)
                session.say("disconnected", node.record.name)


def reconnect(session: Session, name: str, only: Choice) -> None:
    with session.holding(name, "reconnect", partly=True) as held:
        nodes = [node for node in _powered(held.cluster, only) if not node.connected]
        refuse_unfinished(held.cluster)
        with session.phase("reconnect"):
            for node in nodes:
                session.hypervisor.domains.set_link(node.uuid, up=True)
        settle(session, name, [], {})


def select(cluster: SeenCluster, only: Choice) -> list[SeenNode]:
    require_known(only.nodes, [node.record.name for node in cluster.nodes])
    zones = list(dict.fromkeys(node.record.zone for node in cluster.nodes if node.record.zone))
    if unknown := [zone for zone in only.zones if zone not in zones]:
        hint = f"the zones are: {', '.join(zones)}" if zones else "the cluster file names no zones"
        raise NotFoundError(f"no node is in the zone {', '.join(unknown)}", hint=hint)
    return [
        n for n in cluster.nodes if not only or n.record.name in only.nodes or n.record.zone in only.zones
    ]


def refuse_unfinished(cluster: SeenCluster) -> None:
    planning.refuse_half_restored(Folder(cluster.record.folder), cluster.record.name)
    state = _state(cluster)
    if not cluster.complete or (state and state.leaving):
        raise RefusedError(
            "the cluster has not been deployed to the end", hint="run `provisioner deploy` again"
        )


def check_startable(
    session: Session, cluster: SeenCluster, nodes: Sequence[SeenNode], *, overcommit: bool
) -> None:
    host, record = session.survey(), cluster.record
    if cluster.network is None:
        raise ConflictError(
            "the cluster's network has been removed", hint="`provisioner deploy` makes it again"
        )
    exposing.check(session, cluster)
    for uri, there in session.hosts.items():
        bridging.require_bridge(there, record.segment, uri)
    if not (cluster.network.active or record.segment) and (
        rival := addresses.clash(record.cidr, addresses.claims(host, record.uuid))
    ):
        raise ConflictError(
            f"the subnet {record.cidr} now overlaps {rival.network} of {rival.party}",
            hint="free that range first",
        )
    off = [node for node in nodes if node.power is Power.OFF]
    session.warn(*capacity.check_fit(host, off, overcommit=overcommit))


def start_network(session: Session, cluster: SeenCluster) -> None:
    """With the ports that lead into it."""
    for there in session.hosts.values():
        there.hypervisor.networks.start(cluster.record.uuid)
    exposing.bring_back(session, cluster)


def wake(session: Session, nodes: Sequence[SeenNode]) -> dict[str, datetime]:
    """Make the nodes run, all before any is waited for. Returns the time, for each that had to boot."""
    domains, began = session.hypervisor.domains, now()
    for node in nodes:
        if node.power is Power.PAUSED:
            domains.resume(node.uuid)
    cold = []
    for node in nodes:
        if node.power is Power.OFF:
            session.say("starting", node.record.name)
            if domains.boot(node.uuid):
                cold.append(node)
        elif not node.connected:
            domains.set_link(node.uuid, up=True)
    return {node.record.name: began for node in cold}


def rouse(guests: Guests, cluster: SeenCluster, nodes: Sequence[SeenNode]) -> dict[str, datetime]:
    """As `wake`, and then wait for SSH, but not for Kubernetes."""
    start_network(guests.session, cluster)
    woken = [node for node in nodes if not node.reachable]
    dead = wake(guests.session, woken)
    guests.wait_for_ssh(members(woken))
    set_clocks(guests, members(woken))
    return dead


def set_clocks(guests: Guests, vms: Sequence[Member]) -> None:
    """A guest's clock stands still while it is paused or saved."""
    waiting = list(vms)

    def attempt() -> None:
        results = guests.each(waiting, Shell.set_clock)
        waiting[:] = [vm for vm, error in results.items() if error]
        for error in filter(None, results.values()):
            raise error

    guests.retry(vms, attempt)


def correct_clocks(session: Session, cluster: SeenCluster, nodes: Sequence[SeenNode]) -> None:
    """One try, as a broken node may be just what the user wants to keep."""
    if (state := _state(cluster)) and state.spec:
        with closing(guests_of(session, cluster)) as guests:
            for error in filter(None, guests.each(members(nodes), Shell.set_clock).values()):
                session.warn(f"the clock could not be set: {error}")


def settle(session: Session, name: str, woken: Sequence[SeenNode], dead: Mapping[str, datetime]) -> None:
    """Set the clocks of the `woken`, as they were seen before, and wait until all that is on is Ready."""
    cluster = session.find(name)
    state = _state(cluster)
    if state is None or state.spec is None:
        fault = Folder(cluster.record.folder).fault(cluster.record.uuid)
        session.warn(f"there is no way to ask whether the cluster is Ready: {fault.cause}")
        return
    nodes = [node for node in cluster.nodes if node.reachable]
    with session.phase("ready"), closing(guests_of(session, cluster)) as guests:
        key_recovery.recover_ssh(session, cluster)
        guests.wait_for_ssh(members([node for node in woken if node.power is Power.OFF]))
        set_clocks(guests, members(woken))
        key_recovery.try_recover_pki(session, cluster)
        roles = [place.role for place in state.places.values()]  # of nodes whose VM is gone too
        if not layout.can_answer(roles, (node.record.role for node in nodes)):
            session.warn("too few nodes are running for the cluster to answer")
            return
        ready.wait(guests, state.spec, members(nodes), dead=dead, whole=len(nodes) == len(roles))
        if exposure := cluster.record.exposure:
            # A restored snapshot may be from before the cluster was exposed.
            servers = members([node for node in cluster.control_plane if node.reachable])
            exposing.certify(guests, servers, exposure.address)


def _state(cluster: SeenCluster) -> State | None:
    return Folder(cluster.record.folder).state_of(cluster.record.uuid)


def _powered(cluster: SeenCluster, only: Choice) -> list[SeenNode]:
    nodes = select(cluster, only)
    on = [node for node in nodes if node.power is not Power.OFF]
    if not on or any(node.record.name in only.nodes for node in nodes if node not in on):
        off = ", ".join(node.record.name for node in nodes if node not in on)
        raise RefusedError(
            f"switched off: {off}", hint=f"`provisioner start {cluster.record.name}` connects a node"
        )
    return on
