"""Works out the nodes that a spec asks for, with their addresses, sizes and zones."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address
from uuid import UUID

from provisioner.config import ClusterSpec, Taint
from provisioner.config.model.nodes import FirmwareName
from provisioner.config.values.names import ZONE_LABEL
from provisioner.errors import NotFoundError, RefusedError
from provisioner.plan.capacity import GIB
from provisioner.plan.model import names
from provisioner.plan.model.records import ClusterRecord, Place, Role
from provisioner.plan.model.seen import SeenNode
from provisioner.plan.network.addresses import Addresses, pod_subnet
from provisioner.plan.tuning import tuning_for

CONTROL_PLANE_TAINT = Taint(key="node-role.kubernetes.io/control-plane", effect="NoSchedule")
DEDICATED_DISK = 20 * GIB


@dataclass(frozen=True)
class Node:
    """A node that the cluster should have.

    Its `slot` is a number that it keeps for life, and that fixes its address and its pod subnet. `seen` is
    its VM, if it has one that is kept. `host` is its libvirt URI, or None on the host that the command
    connects to. `devices` has the addresses of its PCI devices on that host.
    """

    name: str
    role: Role
    slot: int
    zone: str | None
    vm: str
    uuid: UUID
    address: IPv4Address
    pods: IPv4Network
    cpus: int
    memory: int
    disk: int
    extra_disks: tuple[int, ...]
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    seen: SeenNode | None
    host: str | None = None
    firmware: FirmwareName = "bios"
    tpm: bool = False
    devices: tuple[str, ...] = ()
    address6: IPv6Address | None = None

    @property
    def provisioned(self) -> bool:
        return self.seen is not None and self.seen.record.provisioned

    @property
    def place(self) -> Place:
        return Place(self.role, self.slot, self.zone)

    @property
    def needs_resize(self) -> bool:
        seen = self.seen
        if seen is None:
            return False
        return (seen.cpus, seen.memory) != (self.cpus, self.memory) or seen.record.disk < self.disk


@dataclass(frozen=True)
class _Group:
    """Nodes of one shape."""

    prefix: str
    role: Role
    count: int
    cpus: int
    memory: int
    disk: int
    taints: tuple[Taint, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    extra_disks: tuple[int, ...] = ()
    firmware: FirmwareName = "bios"
    tpm: bool = False

    @property
    def names(self) -> list[str]:
        return [f"{self.prefix}{number}" for number in range(1, self.count + 1)]


def _groups(spec: ClusterSpec) -> Iterator[_Group]:
    plane = spec.control_plane
    given = [(taint.key, taint.effect) for taint in plane.taints]
    needs_ours = not spec.schedulable and (CONTROL_PLANE_TAINT.key, CONTROL_PLANE_TAINT.effect) not in given
    taints = (CONTROL_PLANE_TAINT, *plane.taints) if needs_ours else plane.taints
    yield _Group(
        *("cp", Role.CONTROL_PLANE, plane.count, plane.cpus, plane.memory, plane.disk, taints, plane.labels),
        firmware=plane.firmware,
        tpm=plane.tpm,
    )
    yield _Group("etcd", Role.ETCD, spec.etcd.count, 2, 2 * GIB, DEDICATED_DISK)
    yield _Group("lb", Role.LOAD_BALANCER, spec.load_balancer.count, 1, GIB, DEDICATED_DISK)
    for p in spec.workers:
        yield _Group(
            *(p.name, Role.WORKER, p.count, p.cpus, p.memory, p.disk, p.taints, p.labels, p.extra_disks),
            firmware=p.firmware,
            tpm=p.tpm,
        )


def require_known(asked: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in asked if name not in known]:
        raise NotFoundError(
            f"there is no node {', '.join(unknown)}", hint=f"the nodes are: {', '.join(known)}"
        )


def plan_nodes(
    spec: ClusterSpec, cluster: ClusterRecord, places: Mapping[str, Place], staying: Sequence[SeenNode]
) -> tuple[Node, ...]:
    """Build the spec's nodes. One that is in `places` keeps its slot, and a new one takes the lowest free
    slot.
    """
    vms = {node.record.name: node for node in staying}
    used = {place.slot for place in places.values()}
    free = (slot for slot in itertools.count() if slot not in used)
    max_cpus = tuning_for(cluster.accel, cluster.pace).max_cpus
    groups = list(_groups(spec))
    hosts: dict[str | None, str | None] = {z.name: z.uri for z in spec.zones if z.uri in cluster.hosts[1:]}
    nearby = {name: [z.name for z in spec.zones if hosts.get(z.name) == vm.host] for name, vm in vms.items()}
    zones = _assign_zones(groups, [zone.name for zone in spec.zones], places, nearby)

    def node(group: _Group, name: str) -> Node:
        slot, zone = places[name].slot if name in places else next(free), zones.get(name)
        if slot >= (slots := Addresses.of(cluster).slots(spec.network.pods)):
            raise RefusedError(
                f"the ranges hold {slots} nodes, so {name} has no room until others have left",
                hint="remove nodes with one deploy, and add the new ones with the next",
            )
        own_labels = {
            f"node-role.kubernetes.io/{group.role.value}": "",
            **({ZONE_LABEL: zone} if zone else {}),
        }
        return Node(
            name=name,
            role=group.role,
            slot=slot,
            zone=zone,
            vm=names.vm(cluster.name, name),
            uuid=names.vm_uuid(cluster.uuid, name),
            address=Addresses.of(cluster).node(slot),
            pods=pod_subnet(spec.network.pods, slot),
            cpus=min(group.cpus, max_cpus or group.cpus),
            # libvirt rounds memory up to whole MiB, which must not look like a change.
            memory=-(-group.memory >> 20) << 20,
            disk=group.disk,
            extra_disks=group.extra_disks,
            labels={**own_labels, **group.labels},
            taints=group.taints,
            seen=vms.get(name),
            host=hosts.get(zone),
            address6=Addresses.of(cluster).node6(slot),
            firmware=group.firmware,
            tpm=group.tpm,
            devices=vms[name].devices if name in vms else (),
        )

    return tuple(node(group, name) for group in groups for name in group.names)


def _assign_zones(
    groups: Sequence[_Group],
    zones: Sequence[str],
    places: Mapping[str, Place],
    nearby: Mapping[str, Sequence[str]],
) -> dict[str, str]:
    """Give each node without a zone the one with the fewest nodes of its pool, then of its role, then in all.

    A VM cannot move to another host, so an existing one chooses among the zones that `nearby` lists for it.
    """
    chosen = {name: place.zone for name, place in places.items() if place.zone and place.zone in zones}
    load: Counter[tuple[Role, str | None, str]] = Counter()
    everyone = [(group, name) for group in groups for name in group.names if zones]
    for group, name in sorted(everyone, key=lambda pair: pair[1] not in chosen):
        loads = {zone: (load[group.role, group.prefix, zone], load[group.role, None, zone]) for zone in zones}
        emptiest = min(nearby.get(name) or zones, key=lambda z: (loads[z], list(chosen.values()).count(z)))
        zone = chosen.setdefault(name, emptiest)
        load.update([(group.role, group.prefix, zone), (group.role, None, zone)])
    return chosen
