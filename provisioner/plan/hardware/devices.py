"""Deals each pool's PCI devices to its nodes, and refuses a device that a node cannot have."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from uuid import UUID

from provisioner.config import ClusterSpec
from provisioner.errors import ConfigError, ConflictError, RefusedError
from provisioner.plan.membership import Membership
from provisioner.plan.model.hardware import (
    GROUP_REMEDY,
    IOMMU_REMEDY,
    VFIO_DRIVER,
    HostHardware,
    PciDevice,
    device_lists,
)
from provisioner.plan.model.request import Request
from provisioner.plan.nodes import Node


@dataclass(frozen=True)
class _Pool:
    """The nodes that a pool has on one host. Each host deals the whole list, as addresses are its own."""

    key: str
    listed: tuple[str, ...]
    nodes: tuple[Node, ...]
    hardware: HostHardware

    @property
    def new(self) -> list[Node]:
        return [node for node in self.nodes if node.seen is None]

    @property
    def free(self) -> list[str]:
        return [each for each in self.listed if all(each not in node.devices for node in self.nodes)]

    @property
    def prefix(self) -> str:
        """The start of a message about the list."""
        return f"{self.key} on {self.nodes[0].host}" if self.nodes[0].host else self.key


def deal(spec: ClusterSpec, membership: Membership, request: Request) -> tuple[Membership, list[str]]:
    """Give the new nodes their devices, and return warnings too. A node that has a VM keeps what it has."""
    gone = {vm.uuid for vm in membership.discard} | {each.uuid for each in membership.leaving if each.early}
    staying_on = {each.uuid for each in membership.leaving} - gone
    known = {each.key: each.addresses for each in device_lists(request.deployed)} if request.deployed else {}
    dealt, warnings = dict[str, Node](), list[str]()
    for pool in _pools(spec, membership.nodes, request):
        if pool.new:
            pool = _with_devices(pool)
            for node in pool.new:
                dealt[node.name] = node
                for address in node.devices:
                    _refuse_taken(pool, address, gone, staying_on)
                    _refuse_unusable(pool, node, pool.hardware.devices[address])
                    warnings += _driver_warning(pool.hardware.devices[address])
        elif added := [each for each in pool.free if each not in known.get(pool.key, pool.listed)]:
            raise RefusedError(
                f"{pool.prefix}: {', '.join(added)} would go to no node, as a node keeps the devices that it"
                " was made with",
                hint="raise the count too, or list it in a new pool",
            )
        if pool.free:
            warnings.append(f"{pool.prefix}: no node gets {', '.join(pool.free)} until the count grows")
    return replace(membership, nodes=tuple(dealt.get(n.name, n) for n in membership.nodes)), warnings


def refuse_sharing(specs: Sequence[ClusterSpec]) -> None:
    """Refuse clusters of one command that list the same device of the same host."""
    listing = [(spec, found) for spec in specs if (found := _sites(spec))]
    for (first, ours), (second, theirs) in combinations(listing, 2):
        if shared := sorted({address for _, address in ours & theirs}):
            raise ConflictError(
                f"{first.name} and {second.name} both list {', '.join(shared)}; a device goes to one node",
                hint="give each cluster devices of its own, in a file of its own or with --set",
            )


def _sites(spec: ClusterSpec) -> set[tuple[str | None, str]]:
    hosts = {zone.uri for zone in spec.zones} or {None}
    return {(host, address) for each in device_lists(spec) for address in each.addresses for host in hosts}


def _pools(spec: ClusterSpec, nodes: Sequence[Node], request: Request) -> Iterator[_Pool]:
    for each in device_lists(spec):
        members = [node for node in nodes if node.name in each.nodes and each.addresses]
        for host in dict.fromkeys(node.host for node in members):
            here = tuple(node for node in members if node.host == host)
            yield _Pool(each.key, each.addresses, here, request.hardware.get(host, HostHardware()))


def _with_devices(pool: _Pool) -> _Pool:
    """Give each new node an equal run of the free IOMMU groups, in the order of the list."""
    for address in pool.free:
        _refuse_unknown(pool, address)
    devices, free, new = pool.hardware.devices, pool.free, pool.new
    groups = list(dict.fromkeys(devices[address].group for address in free))
    if len(groups) < len(new):
        together = ", and those of one IOMMU group go to one node" if len(groups) < len(free) else ""
        raise RefusedError(
            f"{pool.prefix}: no device is left for {', '.join(node.name for node in new[len(groups) :])},"
            f" as a node keeps the devices that it was made with{together}",
            hint="list more devices, or lower the count",
        )
    every = {devices[address].group for address in pool.listed if address in devices}
    share = max(1, min(len(every) // len(pool.nodes), len(groups) // len(new)))
    runs = {node.name: groups[index * share : (index + 1) * share] for index, node in enumerate(new)}
    nodes = (
        replace(node, devices=tuple(each for each in free if devices[each].group in runs[node.name]))
        if node.name in runs
        else node
        for node in pool.nodes
    )
    return replace(pool, nodes=tuple(nodes))


def _refuse_unknown(pool: _Pool, address: str) -> None:
    device = pool.hardware.devices.get(address)
    if device is None:
        raise ConfigError(
            f"{pool.prefix}: the host has no PCI device {address}",
            hint="`lspci -D` on the host lists the addresses",
        )
    if device.is_bridge:
        raise ConfigError(
            f"{pool.prefix}: {device} is a bridge, which stays with the host",
            hint="list only the devices behind it",
        )
    if device.group is None:
        raise RefusedError(f"{pool.prefix}: the host has no IOMMU for {device}", hint=IOMMU_REMEDY)


def _refuse_unusable(pool: _Pool, node: Node, device: PciDevice) -> None:
    if device.host_use:
        raise ConflictError(
            f"{pool.prefix}: {device} is in use: the host has it for {device.host_use}",
            hint=f"choose another device or, if the host can do without it, bind it to {VFIO_DRIVER} first",
        )
    others = [each for each in pool.hardware.group_of(device.address) if each.address not in node.devices]
    if others:
        listing = f"add {', '.join(each.address for each in others)} to the list, for the same node; or "
        addable = not any(each.host_use or each.address in pool.listed for each in others)
        raise RefusedError(
            f"{pool.prefix}: {device} shares the IOMMU group {device.group}"
            f" with {', '.join(map(str, others))}",
            hint=f"{listing if addable else ''}{GROUP_REMEDY}",
        )


def _refuse_taken(pool: _Pool, address: str, gone: Collection[UUID], staying_on: Collection[UUID]) -> None:
    for user in pool.hardware.users:
        if user.address == address and user.uuid not in gone:
            raise ConflictError(
                f"{pool.prefix}: {pool.hardware.devices[address]} is in use: the VM {user.vm} has it",
                hint="remove that node with one deploy, and add the new one with the next"
                if user.uuid in staying_on
                else "choose another device, or take it out of that VM's definition",
            )


def _driver_warning(device: PciDevice) -> list[str]:
    if not device.is_gpu or device.driver in (None, VFIO_DRIVER):
        return []
    return [
        f"libvirt will take {device} from the host's driver {device.driver}, which can hang while a program"
        f" has the card open; binding it to {VFIO_DRIVER} at boot avoids that"
    ]
