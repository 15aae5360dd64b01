"""Decides which nodes stay, which are added and which are removed, and refuses what would be unsafe."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv6Address
from uuid import UUID

from provisioner.config import ClusterSpec, format_size
from provisioner.errors import ConflictError, RefusedError
from provisioner.plan import differences
from provisioner.plan.model import names
from provisioner.plan.model.layout import Layout, quorum_fault
from provisioner.plan.model.records import ClusterRecord, Place, Role
from provisioner.plan.model.request import Request
from provisioner.plan.model.seen import SeenNode
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.nodes import Node, plan_nodes, require_known
from provisioner.plan.settings import reconfiguring


@dataclass(frozen=True)
class Leaver:
    """A node to take out of a cluster that goes on running. `seen` is None if its VM is already gone.

    An `early` leaver is removed before any node is made, because it is dead or its name is needed. The others
    are removed last, when their pods have somewhere to move to.
    """

    name: str
    place: Place
    uuid: UUID
    address: IPv4Address
    seen: SeenNode | None
    early: bool
    address6: IPv6Address | None = None

    @property
    def role(self) -> Role:
        return self.place.role

    @property
    def reachable(self) -> bool:
        return self.seen is not None and self.seen.reachable


@dataclass(frozen=True)
class Membership:
    """The nodes that a cluster will have, and those that it loses.

    A cluster is `founded` once its control plane has come up. Before that it holds no data, so VMs that do
    not match the spec are in `discard` and are simply deleted. After that they are in `leaving`.

    `founders` names the control-plane nodes that start the cluster together. It is empty once a node has
    been Ready.
    """

    nodes: tuple[Node, ...]
    founded: bool
    discard: tuple[SeenNode, ...] = ()
    leaving: tuple[Leaver, ...] = ()
    founders: tuple[str, ...] = ()


def plan_membership(
    spec: ClusterSpec, record: ClusterRecord, existing: Sequence[SeenNode], request: Request
) -> Membership:
    if request.origin:
        # A clone's nodes keep their slots, as their pods' subnets depend on them.
        copied = {node.name: Place(node.role, node.slot, node.zone) for node in request.origin.nodes}
        return Membership(plan_nodes(spec, record, copied, existing), True)
    places = _places(spec, existing, request)
    require_known(sorted(request.replace), places)
    joined = request.joined | {node.record.name for node in existing if node.record.provisioned}
    # Until the control plane has come up, any node may be discarded, and its slot with it.
    taken = places if joined or request.initialised else {}
    wanted = {node.name: node for node in plan_nodes(spec, record, taken, existing)}
    outdated = _outdated(spec, record, wanted, joined, request)
    vms = {node.record.name: node for node in existing}

    # If a cluster that was never Ready loses a founder or an etcd node, all its nodes must start afresh.
    core = [*request.founders, *(name for name, node in wanted.items() if node.role is Role.ETCD)]
    usable = (vms.keys() & wanted.keys()) - outdated - request.replace
    intact = bool(request.founders) and usable.issuperset(core)
    if not joined and not (intact and request.initialised):
        staying = [vms[name] for name in vms if intact and name in wanted and name not in outdated]
        kept = {node.record.name: places[node.record.name] for node in staying}
        discard = tuple(node for node in existing if node not in staying)
        founders = request.founders if intact else _choose_founders(spec, wanted)
        return Membership(plan_nodes(spec, record, kept, staying), False, discard, founders=founders)

    remade = (request.replace | request.leaving | outdated) & set(places)
    _refuse_lost(spec.name, [n for n in wanted if n in joined and n not in vms and n not in remade], request)
    nodes = plan_nodes(spec, record, places, [vms[name] for name in vms if name not in remade])
    leaving = [
        Leaver(
            name,
            place,
            names.vm_uuid(record.uuid, name),
            Addresses.of(record).node(place.slot),
            vms.get(name),
            early=name in remade or name not in joined or name not in vms or not vms[name].reachable,
            address6=Addresses.of(record).node6(place.slot),
        )
        for name, place in places.items()
        if name in remade or name not in wanted
    ]
    leaving = _keep_quorum(spec.name, nodes, leaving, joined, request)
    if not any(node.role is Role.CONTROL_PLANE and _will_run(node, request) for node in nodes):
        raise RefusedError(
            "no other control-plane node would be running, and a new node needs one to join",
            hint="start one, or restore a snapshot",
        )
    _refuse_held(leaving, request)
    return Membership(nodes, True, leaving=tuple(leaving), founders=() if joined else request.founders)


def _choose_founders(spec: ClusterSpec, wanted: Mapping[str, Node]) -> tuple[str, ...]:
    """Choose all control-plane nodes, unless the file's kubeadm settings need the later ones to join.

    A patch of ours tells each etcd of its peers, so the file must not name another folder of patches. And
    `kubeadm init` must understand all that the file says to `kubeadm join`.
    """
    names = tuple(name for name, node in wanted.items() if node.role is Role.CONTROL_PLANE)
    init, join = (spec.kubeadm.get(kind, {}) for kind in ("InitConfiguration", "JoinConfiguration"))
    return names if "patches" not in init and join.keys() <= {"nodeRegistration", "timeouts"} else names[:1]


def _places(spec: ClusterSpec, existing: Sequence[SeenNode], request: Request) -> dict[str, Place]:
    """Collect each known node's role, slot and zone. If the list of zones has changed, zones are chosen
    again.
    """
    records = (node.record for node in existing)
    places = {r.name: Place(r.role, r.slot, r.zone) for r in records} | dict(request.places)
    if request.deployed and request.deployed.zones != spec.zones:
        return {name: replace(place, zone=None) for name, place in places.items()}
    return places


def _outdated(
    spec: ClusterSpec,
    record: ClusterRecord,
    wanted: Mapping[str, Node],
    joined: frozenset[str],
    request: Request,
) -> frozenset[str]:
    """Name the nodes whose VMs must be made again for the new spec. If one has been Ready, refuse instead."""

    def reasons(node: Node, seen: SeenNode) -> Iterator[str]:
        if request.deployed:
            yield from differences.fixed_changes(request.deployed, spec, node.name)
            yield from differences.device_changes(request.deployed, spec, node, joined=node.name in joined)
            if node.name not in joined and (
                reconfiguring.changed_parts(spec, node.name, request)
                or request.deployed.kubeadm != spec.kubeadm
            ):
                yield "its settings"
        if seen.host != node.host and node.name not in request.leaving:
            yield f"zones that put {node.name} on another host"
        if seen.cluster.accel != record.accel:
            yield "--accel"
        elif seen.cluster.pace != record.pace:
            yield "--pace"
        if node.disk < seen.record.disk and node.name not in request.leaving:
            sizes = f"from {format_size(seen.record.disk)} to {format_size(node.disk)}"
            yield f"a smaller disk for {node.name} ({sizes})"
        if node.name not in joined and (node.needs_resize or seen.record.kubernetes != record.kubernetes):
            yield "its size or version"

    found = {name: list(reasons(node, node.seen)) for name, node in wanted.items() if node.seen}
    if obstacles := [reason for name in found if name in joined for reason in found[name]]:
        in_pools = all(reason.startswith("workers.") for reason in obstacles)
        renaming = "give the pool a new name, so that new nodes take its place, " if in_pools else ""
        raise RefusedError(
            f"a deployed cluster cannot take this change: {'; '.join(dict.fromkeys(obstacles))}",
            hint=f"put the old values back (see {record.folder / 'cluster.yml'}), "
            f"{renaming}or run `provisioner cleanup {spec.name}` and deploy again",
        )
    return frozenset(name for name in found if found[name])


def _refuse_lost(cluster: str, lost: Sequence[str], request: Request) -> None:
    if lost:
        nodes = " ".join([*sorted(request.replace), *lost])
        raise ConflictError(
            f"the VM of {', '.join(lost)} has been removed",
            hint=f"run `provisioner replace {cluster} {nodes}`, or else `provisioner cleanup {cluster}`",
        )


def _refuse_held(leaving: Sequence[Leaver], request: Request) -> None:
    """Refuse to remove a node that a snapshot includes, since the snapshot could no longer be restored."""
    for leaver in leaving:
        if labels := request.held.get(leaver.name):
            raise ConflictError(
                f"{leaver.name} would be removed, and the snapshot {', '.join(labels)} holds it",
                hint="delete that snapshot first, with `provisioner snapshot delete`",
            )


def _will_run(node: Node, request: Request) -> bool:
    return node.seen is not None and (request.wake or node.seen.reachable)


def _keep_quorum(
    cluster: str, nodes: Sequence[Node], leaving: list[Leaver], joined: frozenset[str], request: Request
) -> list[Leaver]:
    """Refuse removals that would cost etcd its quorum.

    If etcd needs the votes of leaving nodes that are off, those are started and removed last instead.
    """
    role = Layout.of(node.role for node in nodes).etcd
    going = [leaver for leaver in leaving if leaver.role is role and leaver.name in joined]
    if not going:
        return leaving
    staying = {n.name: _will_run(n, request) for n in nodes if n.role is role and n.seen and n.name in joined}
    # A node whose removal has begun may have left etcd already. The deploy asks etcd when it removes it.
    voters = [leaver for leaver in going if leaver.name not in request.leaving]
    gone = [leaver.name for leaver in voters]
    fault = quorum_fault(staying | {leaver.name: leaver.reachable for leaver in voters}, gone)
    if fault and request.wake:
        fault = quorum_fault(staying | {leaver.name: leaver.seen is not None for leaver in voters}, gone)
        leaving = [replace(each, early=False) if each in voters and each.seen else each for each in leaving]
    if fault:
        raise RefusedError(
            fault, hint=f"start what is down with `provisioner start {cluster}`, or restore a snapshot"
        )
    if down := [name for name, up in staying.items() if not up]:
        raise RefusedError(
            f"etcd takes no new member while another is down: {', '.join(down)}",
            hint="start that node, or replace it in the same command",
        )
    return leaving
