"""What was seen on the host at one moment."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network, IPv6Network
from uuid import UUID

from provisioner.config.model.nodes import FirmwareName
from provisioner.plan.model.layout import Layout
from provisioner.plan.model.mounts import Share
from provisioner.plan.model.records import ClusterRecord, NodeRecord, Role


class Power(str, Enum):
    RUNNING = "running"
    PAUSED = "paused"
    OFF = "off"


@dataclass(frozen=True)
class SeenNetwork:
    name: str
    uuid: UUID
    bridge: str | None
    ranges: tuple[IPv4Network, ...]
    active: bool
    cluster: ClusterRecord | None = None
    here: str | None = None
    autostart: bool = False
    ranges6: tuple[IPv6Network, ...] = ()


@dataclass(frozen=True)
class SeenPool:
    name: str
    uuid: UUID


@dataclass(frozen=True)
class SeenDomain:
    """Any VM on the host, whether or not it is a cluster's node."""

    name: str
    uuid: UUID
    power: Power
    cpus: int
    memory: int
    files: tuple[str, ...] = field(default=(), kw_only=True)
    devices: tuple[str, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class SeenNode(SeenDomain):
    """A VM that is a cluster's node.

    `host` is a URI, or None on the host that the command connects to. A node is `suspended` if it is off, and
    its memory is saved. `nvram_format` is None without UEFI, and before libvirt 9.2 also while the VM is off.
    """

    cluster: ClusterRecord
    record: NodeRecord
    connected: bool = True
    host: str | None = None
    autostart: bool = False
    suspended: bool = False
    shares: tuple[Share, ...] = ()
    firmware: FirmwareName = "bios"
    nvram_format: str | None = None
    tpm: bool = False

    @property
    def reachable(self) -> bool:
        return self.power is Power.RUNNING and self.connected

    @property
    def has_memory(self) -> bool:
        """Whether the guest has booted and not shut down, although it may be paused or suspended."""
        return self.power is not Power.OFF or self.suspended


@dataclass(frozen=True)
class SeenCluster:
    """A cluster as libvirt has it.

    `silent` maps each of its hosts that could not be reached to the reason. Their nodes are missing from
    `nodes`.
    """

    record: ClusterRecord
    network: SeenNetwork | None
    nodes: tuple[SeenNode, ...]
    silent: Mapping[str, str] = field(default_factory=dict)

    @property
    def here(self) -> str | None:
        """The record's URI for the connected host. The command may have used another URI for it."""
        return self.network.here if self.network else None

    @property
    def elsewhere(self) -> list[str]:
        return [uri for uri in self.record.hosts if uri != self.here]

    @property
    def complete(self) -> bool:
        return bool(self.nodes) and all(node.record.provisioned for node in self.nodes)

    @property
    def layout(self) -> Layout:
        return Layout.of(node.record.role for node in self.nodes)

    @property
    def control_plane(self) -> tuple[SeenNode, ...]:
        return tuple(node for node in self.nodes if node.record.role is Role.CONTROL_PLANE)


@dataclass(frozen=True)
class Route:
    """`device` is an interface or, for a route without one, its type, such as `blackhole`."""

    network: IPv4Network
    device: str


@dataclass(frozen=True)
class Route6:
    network: IPv6Network
    device: str


@dataclass(frozen=True)
class SeenPorts:
    """The host's addresses, the ports that are in use, and the lowest port that this user may listen on.

    `taken` has TCP ports, and `taken_udp` UDP ports. Both leave out those that the cluster itself holds.
    `has_python` tells whether the host has the Python that UDP ports need.
    """

    addresses: frozenset[IPv4Address] = frozenset()
    taken: frozenset[tuple[IPv4Address, int]] = frozenset()
    lowest_allowed: int = 0
    taken_udp: frozenset[tuple[IPv4Address, int]] = frozenset()
    has_python: bool = True


@dataclass(frozen=True)
class SeenHost:
    """A libvirt host and everything on it.

    Attributes:
        others: By URI, the other hosts that clusters on this one extend to.
        silent: By URI, the reason why such a host could not be reached.
        aliases: The URIs that lead to this host itself.
    """

    cpus: int
    memory: int
    networks: tuple[SeenNetwork, ...] = ()
    pools: tuple[SeenPool, ...] = ()
    domains: tuple[SeenDomain, ...] = ()
    routes: tuple[Route, ...] = ()
    others: Mapping[str, SeenHost] = field(default_factory=dict)
    silent: Mapping[str, str] = field(default_factory=dict)
    aliases: frozenset[str] = frozenset()
    routes6: tuple[Route6, ...] = ()

    @property
    def everywhere(self) -> dict[str | None, SeenHost]:
        return {None: self, **dict(self.others.items())}

    def without(self, vms: Collection[UUID]) -> SeenHost:
        return replace(
            self,
            domains=tuple(domain for domain in self.domains if domain.uuid not in vms),
            others={uri: other.without(vms) for uri, other in self.others.items()},
        )

    @cached_property
    def clusters(self) -> tuple[SeenCluster, ...]:
        """The host's objects, grouped by cluster. If their records differ, the network's record is used."""
        records = {d.cluster.uuid: d.cluster for d in reversed(self.domains) if isinstance(d, SeenNode)}
        records |= {network.uuid: network.cluster for network in self.networks if network.cluster}
        nodes: dict[UUID, dict[UUID, SeenNode]] = defaultdict(dict)
        for uri, host in self.everywhere.items():
            for domain in host.domains:
                if isinstance(domain, SeenNode):
                    nodes[domain.cluster.uuid].setdefault(domain.uuid, replace(domain, host=uri))
        networks = {network.uuid: network for network in self.networks}
        return tuple(
            SeenCluster(
                record,
                networks.get(uuid),
                tuple(sorted(nodes[uuid].values(), key=lambda node: node.record.slot)),
                self._silent_among(record, networks.get(uuid)),
            )
            for uuid, record in sorted(records.items(), key=lambda item: item[1].name)
        )

    def _silent_among(self, record: ClusterRecord, network: SeenNetwork | None) -> dict[str, str]:
        here = network.here if network else None
        # A URI such as qemu:///system means a different host on each machine that uses it.
        ambiguous = dict.fromkeys(self.aliases, "that URI means another host here than where it was deployed")
        faults = {**(ambiguous if here else {}), **self.silent}
        return {uri: faults[uri] for uri in record.hosts if uri in faults and uri != here}

    def cluster(self, name: str) -> SeenCluster | None:
        return next((cluster for cluster in self.clusters if cluster.record.name == name), None)
