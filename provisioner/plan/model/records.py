"""What is recorded in libvirt about clusters, nodes and node images."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Literal
from uuid import UUID

from provisioner.config.values.ranges import Span

Accel = Literal["kvm", "tcg"]
Pace = Literal["auto", "normal", "slow"]


def resolve_pace(accel: Accel, pace: Pace = "auto") -> Pace:
    """`normal` or `slow`. `auto` is slow under emulation."""
    if pace != "auto":
        return pace
    return "slow" if accel == "tcg" else "normal"


class Role(str, Enum):
    CONTROL_PLANE = "control-plane"
    WORKER = "worker"
    ETCD = "etcd"
    LOAD_BALANCER = "load-balancer"

    @property
    def in_kubernetes(self) -> bool:
        """Whether a VM of this role has a Node object."""
        return self in (Role.CONTROL_PLANE, Role.WORKER)


@dataclass(frozen=True)
class Place:
    """What a node keeps for life, even when its VM is lost or replaced."""

    role: Role
    slot: int
    zone: str | None = None


@dataclass(frozen=True)
class Segment:
    """A cluster's share of the network behind one of the host's own bridges."""

    bridge: str
    gateway: IPv4Address
    range: Span


@dataclass(frozen=True)
class Exposure:
    """`ports` pairs each port of the host with the cluster's. With `ingress`, 80 and 443 lead to it."""

    address: IPv4Address
    api: int
    ports: tuple[tuple[int, int], ...] = ()
    ingress: bool = False

    @property
    def endpoint(self) -> str:
        return f"https://{self.address}:{self.api}"

    @property
    def sockets(self) -> set[tuple[IPv4Address, int]]:
        return {(self.address, port) for port in (self.api, *dict(self.ports))}

    def to_json(self) -> dict[str, object]:
        return {"address": str(self.address), "api": self.api, "ports": {str(k): v for k, v in self.ports}}


@dataclass(frozen=True)
class ClusterRecord:
    """Carried by the cluster's network and by each of its domains.
    If it spans several libvirt hosts, `hosts` has their URIs, first the one that it is deployed through.
    A `pace` of `auto` is resolved when the record is made, so it always reads `normal` or `slow`."""

    uuid: UUID
    name: str
    folder: Path
    owner: str
    created: datetime
    domain: str
    cidr: IPv4Network
    accel: Accel
    kubernetes: str
    tags: tuple[str, ...] = ()
    expires: datetime | None = None
    segment: Segment | None = None
    exposure: Exposure | None = None
    hosts: tuple[str, ...] = ()
    pace: Pace = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "pace", resolve_pace(self.accel, self.pace))

    @property
    def dns_zone(self) -> str:
        return f"{self.name}.{self.domain}"


@dataclass(frozen=True)
class NodeRecord:
    """Carried by a node's domain. `provisioned` is set once the node has been Ready.
    `disk` is the size that its root file system has been grown to, and `kubernetes` the version it runs."""

    name: str
    role: Role
    slot: int
    image: str
    zone: str | None = None
    provisioned: bool = False
    disk: int = 0
    kubernetes: str = ""


@dataclass(frozen=True)
class Image:
    """A node image's manifest. `sources` maps each file that went into it to its checksum."""

    digest: str
    os: str
    kubernetes: str
    recipe: int
    created: datetime
    size: int
    sources: dict[str, str]

    def to_json(self) -> dict[str, object]:
        return {**vars(self), "created": self.created.isoformat()}


@dataclass(frozen=True)
class SnapshotPart:
    """One node's share of a snapshot. The snapshot is whole when every member has its share."""

    label: str
    id: str
    created: datetime
    members: tuple[str, ...]
    memory: bool
