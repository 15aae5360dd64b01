"""Networks and VMs as they are asked of libvirt, for clusters and builders alike."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from uuid import UUID

from provisioner.plan.model.records import Accel, ClusterRecord, NodeRecord


@dataclass(frozen=True)
class Network:
    """`here` tells which of the cluster's hosts this copy is on."""

    name: str
    uuid: UUID
    cidr: IPv4Network
    cluster: ClusterRecord | None = None
    here: str | None = None


@dataclass(frozen=True)
class Machine:
    """`disks` and `seed` are paths on the libvirt host. The first disk boots."""

    name: str
    uuid: UUID
    accel: Accel
    cpus: int
    memory: int
    network: str
    address: IPv4Address
    disks: tuple[str, ...]
    seed: str
    cluster: ClusterRecord | None = None
    node: NodeRecord | None = None
    code_cache: int | None = None
