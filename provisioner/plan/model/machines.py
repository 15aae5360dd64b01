"""Describes the networks and VMs that libvirt is asked to make, for clusters and for image builders."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from uuid import UUID

from provisioner.config.model.nodes import FirmwareName
from provisioner.plan.model.mounts import Share
from provisioner.plan.model.records import Accel, ClusterRecord, NodeRecord


@dataclass(frozen=True)
class Network:
    """A libvirt network. Each of a cluster's hosts has a copy, and `here` is the URI of this copy's host."""

    name: str
    uuid: UUID
    cidr: IPv4Network
    cluster: ClusterRecord | None = None
    here: str | None = None


@dataclass(frozen=True)
class Machine:
    """A VM. `disks` and `seed` are paths on the libvirt host, and the VM boots from the first disk."""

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
    shares: tuple[Share, ...] = ()
    firmware: FirmwareName = "bios"
    tpm: bool = False
    devices: tuple[str, ...] = ()
