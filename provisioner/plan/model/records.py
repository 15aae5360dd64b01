"""What is recorded in libvirt about clusters, nodes and node images."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field, field_serializer

from provisioner.config.model.exposure import Protocol
from provisioner.config.values.ranges import Span
from provisioner.plan.model.ipv6 import Ipv6Ranges
from provisioner.results import Result, Timestamp

Accel = Literal["kvm", "tcg"]
Pace = Literal["auto", "normal", "slow"]
# No label begins with this. libvirt puts the name in a job ID of QEMU's, which allows few other signs.
ALTERNATE_PREFIX = "_"


def resolve_pace(accel: Accel, pace: Pace = "auto") -> Pace:
    """Turn `auto` into `slow` under emulation and `normal` otherwise."""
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
    """The role, slot and zone of a node. It keeps them even when its VM is lost or replaced."""

    role: Role
    slot: int
    zone: str | None = None


@dataclass(frozen=True)
class Segment:
    """The range of addresses that a cluster may use on the network behind one of the host's own bridges."""

    bridge: str
    gateway: IPv4Address
    range: Span


@dataclass(frozen=True)
class PortMapping(Result):
    """One port on the host, and where it leads.

    Attributes:
        address: The host's address that is listened on. 0.0.0.0 stands for all of them.
        host: The port on the host.
        port: The port in the cluster.
        node: The node that it leads to, or None if it leads to any node that answers, or to the ingress.
        protocol: `tcp` or `udp`.
    """

    address: IPv4Address
    host: int
    port: int
    node: str | None = None
    protocol: Protocol = "tcp"

    def __str__(self) -> str:
        target = f"{self.node}:{self.port}" if self.node else self.port
        return f"{self.address}:{self.host}{'/udp' * (self.protocol == 'udp')} to {target}"


@dataclass(frozen=True)
class Exposure(Result):
    """The ports on the host that lead into a cluster.

    Attributes:
        address: The host's address that is listened on.
        api: The port that leads to the Kubernetes API.
        ports: Pairs of a TCP port at `address` and a port in the cluster. In JSON they are a mapping.
        ingress: Whether the cluster's ports 80 and 443 lead to its ingress. It is not in the JSON.
        mappings: Every port but the API's, with its address, node and protocol.
    """

    address: IPv4Address
    api: int
    ports: tuple[tuple[int, int], ...] = ()
    ingress: Annotated[bool, Field(exclude=True)] = False
    mappings: tuple[PortMapping, ...] = ()

    def __post_init__(self) -> None:
        """Either of `ports` and `mappings` may be given, and the other follows from it."""
        mappings = self.mappings or tuple(PortMapping(self.address, *pair) for pair in self.ports)
        by_tcp = (m for m in mappings if m.protocol == "tcp" and m.address in (self.address, IPv4Address(0)))
        object.__setattr__(self, "mappings", mappings)
        object.__setattr__(self, "ports", tuple((each.host, each.port) for each in by_tcp))

    @property
    def endpoint(self) -> str:
        """The URL of the API on the host's address."""
        return f"https://{self.address}:{self.api}"

    @property
    def sockets(self) -> set[tuple[IPv4Address, int]]:
        """Every address and port that is listened on."""
        return {(self.address, self.api), *((each.address, each.host) for each in self.mappings)}

    @field_serializer("ports")
    def _ports_by_host(self, ports: tuple[tuple[int, int], ...]) -> dict[int, int]:
        return dict(ports)


@dataclass(frozen=True)
class ClusterRecord:
    """What libvirt's metadata says about a cluster. Its network and each of its VMs carry a copy.

    If the cluster spans several libvirt hosts, `hosts` has their URIs, starting with the one that it is
    deployed through. `pace` always reads `normal` or `slow`, because `auto` is resolved when the record is
    made. Only a dual-stack cluster has `ipv6`.
    """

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
    ipv6: Ipv6Ranges | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "pace", resolve_pace(self.accel, self.pace))

    @property
    def dns_zone(self) -> str:
        return f"{self.name}.{self.domain}"


@dataclass(frozen=True)
class NodeRecord:
    """What libvirt's metadata says about a node.

    `provisioned` is set once the node has been Ready. `disk` is the size that its root file system has been
    grown to, and `kubernetes` is the version that it runs.
    """

    name: str
    role: Role
    slot: int
    image: str
    zone: str | None = None
    provisioned: bool = False
    disk: int = 0
    kubernetes: str = ""


@dataclass(frozen=True)
class Limits:
    """The `limits` of the host's settings. None is no limit.

    Attributes:
        memory: The bytes that one user's running nodes may have together.
        clusters: How many of one user's clusters may have a running node.
    """

    memory: int | None = None
    clusters: int | None = None


NO_LIMITS = Limits()


@dataclass(frozen=True)
class Origin:
    """The cluster that a clone is a copy of, as it was then, and how far the clone has come.

    Attributes:
        login: The public SSH key that the source's nodes admit, and that the clone's must forget.
        stage: `copied` once the clone has its disks, `separate` once they and its objects hold nothing of
            the source's identity, and `done` once it is an ordinary cluster.
    """

    uuid: UUID
    name: str
    cidr: IPv4Network
    accel: Accel
    pace: Pace
    login: str
    nodes: tuple[NodeRecord, ...]
    stage: Literal["new", "copied", "separate", "done"] = "new"
    ipv6: Ipv6Ranges | None = None


@dataclass(frozen=True)
class Image(Result):
    """A node image: a disk with Kubernetes installed, from which nodes are made.

    Attributes:
        digest: The image's identity, a digest of everything that went into it.
        os: The distribution or custom image that it is based on.
        kubernetes: The Kubernetes release in it.
        recipe: The version of the steps that baked it.
        created: When it was baked.
        size: Its size in bytes.
        sources: The checksum of each file that went into it.
        programs: The version of each pinned program in it, such as containerd.
        outdated: Each way in which it differs from what this version of provisioner would bake, apart from
            upstream's newer cloud images and Kubernetes releases. It is empty for an image that is current.
        remedy: If it is outdated, the command that renews it, or that removes it once it has been renewed.
            `Host` fills in this and `outdated`. Neither is stored.
    """

    digest: str
    os: str
    kubernetes: str
    recipe: int
    created: Timestamp
    size: int
    sources: dict[str, str]
    programs: dict[str, str] = field(default_factory=dict)
    outdated: tuple[str, ...] = field(default=(), compare=False)
    remedy: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class SnapshotPart:
    """One node's part of a cluster's snapshot. The snapshot is complete if all its `members` have a part.

    A snapshot cannot be renamed, and one that is replaced must last until the new one is whole. So a label
    has two names to be stored under, and `alternate` tells which this one has. `vm_memory` is the size in
    bytes that a restore gives the VM.
    """

    label: str
    id: str
    created: datetime
    members: tuple[str, ...]
    memory: bool
    alternate: bool = False
    vm_memory: int = field(default=0, compare=False)

    @property
    def name(self) -> str:
        return ALTERNATE_PREFIX * self.alternate + self.label
