"""What it takes to reach a node's VM, whether the node is wanted, exists or is leaving."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from uuid import UUID

from provisioner.plan.membership import Leaver
from provisioner.plan.model.records import Role
from provisioner.plan.model.seen import SeenNode
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.nodes import Node


@dataclass(frozen=True)
class Vm:
    """`name` is the node's name, and `uuid` is that of its libvirt domain."""

    name: str
    uuid: UUID
    address: IPv4Address
    role: Role = Role.WORKER
    address6: IPv6Address | None = None

    @property
    def addresses(self) -> tuple[IPv4Address | IPv6Address, ...]:
        """Its address in each of the cluster's families."""
        return (self.address, self.address6) if self.address6 else (self.address,)


def vm_of(node: Node | Leaver | SeenNode) -> Vm:
    if isinstance(node, SeenNode):
        record, subnet = node.record, Addresses.of(node.cluster)
        return Vm(record.name, node.uuid, subnet.node(record.slot), record.role, subnet.node6(record.slot))
    return Vm(node.name, node.uuid, node.address, node.role, node.address6)


def vms_of(nodes: Iterable[Node | Leaver | SeenNode]) -> list[Vm]:
    return [vm_of(node) for node in nodes]
