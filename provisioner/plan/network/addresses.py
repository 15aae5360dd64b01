"""Which subnet a cluster gets, and what each address in it is for."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address
from uuid import UUID

from provisioner.config.model import capacity
from provisioner.config.values.ranges import Span
from provisioner.errors import ConflictError
from provisioner.plan.model import names
from provisioner.plan.model.ipv6 import Ipv6Ranges
from provisioner.plan.model.records import ClusterRecord, Segment
from provisioner.plan.model.seen import SeenHost

API_PORT = 8443
API_SERVER_PORT = 6443
BALANCER_NAME_PORT = 8444
ETCD_PORT = 2379
ETCD_PEER_PORT = 2380
KUBELET_PORT = 10250
AUTO_RANGES = (IPv4Network("192.168.128.0/17"), IPv4Network("172.24.0.0/13"), IPv4Network("10.208.0.0/12"))
# Where to look for a range to suggest. The last two are not routed on the internet either, and a VPN that
# takes all private ranges leaves them. They are set aside for benchmarks and for carriers' NAT.
SPARE_RANGES = tuple(
    map(IPv4Network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "100.64.0.0/10"))
)
# A range for `--subnets` holds at least a cluster and the builder of its image, and leaves room for pods.
SUBNETS_PREFIXES = range(18, 24)


@dataclass(frozen=True)
class Addresses:
    """What each address in a cluster's subnet is for. On a bridge, only those of its `segment` are used."""

    cidr: IPv4Network
    segment: Segment | None = None
    ipv6: Ipv6Ranges | None = None

    @classmethod
    def of(cls, record: ClusterRecord) -> Addresses:
        return cls(record.cidr, record.segment, record.ipv6)

    @property
    def gateway(self) -> IPv4Address:
        return self.segment.gateway if self.segment else self.cidr[1]

    @property
    def api(self) -> IPv4Address:
        return self.segment.range.first if self.segment else self.cidr[2]

    @property
    def ingress(self) -> IPv4Address:
        return self.api + 1

    @property
    def endpoint(self) -> str:
        return f"https://{self.api}:{API_PORT}"

    @property
    def endpoint6(self) -> str | None:
        return f"https://[{self.ipv6.api}]:{API_PORT}" if self.ipv6 else None

    @property
    def for_services(self) -> Span | None:
        """The addresses above the last node's, for LoadBalancer Services. A very small segment has none."""
        first, last = self.node(self._room), self.segment.range.last if self.segment else self.cidr[-2]
        return Span(first, last) if first <= last else None

    @property
    def _room(self) -> int:
        if self.segment:
            return capacity.range_slots(len(self.segment.range))
        return capacity.address_slots(self.cidr.prefixlen)

    def slots(self, pods: IPv4Network) -> int:
        return min(capacity.MAX_NODES, capacity.pod_slots(pods.prefixlen), self._room)

    def node(self, slot: int) -> IPv4Address:
        if self.segment:
            return self.segment.range.first + capacity.FIRST_NODE_IN_RANGE + slot
        return self.cidr[capacity.FIRST_NODE_OFFSET + slot]

    def node6(self, slot: int) -> IPv6Address | None:
        return self.ipv6.node(slot) if self.ipv6 else None


def pod_subnet(pods: IPv4Network, slot: int) -> IPv4Network:
    return IPv4Network((pods[slot * 256], 24))


@dataclass(frozen=True)
class Claim:
    """A range that is in use, and by whom."""

    network: IPv4Network
    party: str


def claims(host: SeenHost, own: UUID | None = None) -> list[Claim]:
    """List the ranges of libvirt's networks, even stopped ones, and of the host's routes.

    The network whose UUID is `own`, and its route, are left out.
    """
    found = []
    own_bridge = None
    for network in host.networks:
        if network.uuid == own:
            own_bridge = network.bridge
            continue
        party = f"cluster {network.cluster.name}" if network.cluster else f"libvirt network {network.name}"
        found += [Claim(cidr, party) for cidr in network.ranges]
    routes = (route for route in host.routes if route.device != own_bridge)
    return found + [Claim(route.network, f"the host's route on {route.device}") for route in routes]


def clash(cidr: IPv4Network, taken: Sequence[Claim]) -> Claim | None:
    return next((claim for claim in taken if claim.network.overlaps(cidr)), None)


def spare_range(prefixes: Iterable[int], taken: Sequence[Claim]) -> IPv4Network | None:
    """Find a range to suggest, of the first of these sizes for which there is room.

    The highest comes first, as networks that lie behind the host's gateway mostly have low numbers.
    """
    for prefix in prefixes:
        for block in (block for block in SPARE_RANGES if block.prefixlen <= prefix):
            if found := _highest_free(block, prefix, [claim.network for claim in taken]):
                return found
    return None


def _highest_free(block: IPv4Network, prefix: int, taken: Sequence[IPv4Network]) -> IPv4Network | None:
    inside = [network for network in taken if network.overlaps(block)]
    if not inside:
        return IPv4Network((block.broadcast_address, prefix), strict=False)
    if block.prefixlen == prefix or any(block.subnet_of(network) for network in inside):
        return None
    lower, upper = block.subnets()
    return _highest_free(upper, prefix, inside) or _highest_free(lower, prefix, inside)


def free_subnet(host: SeenHost, seed: str, within: IPv4Network | None, avoid: Sequence[Claim]) -> IPv4Network:
    if cidr := _first_free(host, seed, within, avoid):
        return cidr
    ranges, taken = (within,) if within else AUTO_RANGES, [*claims(host), *avoid]
    cause = f"no /24 is free in {', '.join(map(str, ranges))}"
    if rivals := [claim for claim in taken if any(claim.network.overlaps(block) for block in ranges)]:
        widest = min(rivals, key=lambda claim: claim.network.prefixlen)
        cause += f", which overlap{'s' * bool(within)} {widest.network} of {widest.party}"
    raise ConflictError(cause, hint=_making_room(taken))


def instead_of_cidr(host: SeenHost, seed: str, within: IPv4Network | None, avoid: Sequence[Claim]) -> str:
    """The hint for a `network.cidr` that is taken. It names all that is needed for `auto` to work."""
    if _first_free(host, seed, within, avoid):
        return "choose another network.cidr, or write `cidr: auto`"
    return f"write `cidr: auto`, and {_making_room([*claims(host), *avoid])}"


def reclaiming(cluster: str) -> str:
    """The hint for a stopped cluster whose subnet has been taken since it was deployed."""
    return (
        "a cluster cannot change its subnet, so free that range first, as by disconnecting a VPN or taking "
        f"the range out of its routes; or run `provisioner cleanup {cluster}` and deploy again"
    )


def _making_room(taken: Sequence[Claim]) -> str:
    """This does not offer `network.cidr`, because the builder of a node image needs a subnet too."""
    if spare := spare_range(SUBNETS_PREFIXES, taken):
        return f"pass `--subnets {spare}`, which is free on this host"
    return (
        "take a private /23 out of the host's routes, as in the VPN's settings, and pass it as --subnets;"
        " the routes leave no range free"
    )


def _first_free(
    host: SeenHost, seed: str, within: IPv4Network | None, avoid: Sequence[Claim]
) -> IPv4Network | None:
    taken = [*claims(host), *avoid]
    bridges = {network.bridge for network in host.networks}
    for cidr in _candidates((within,) if within else AUTO_RANGES, seed):
        if clash(cidr, taken) is None and names.bridge(cidr) not in bridges:
            return cidr
    return None


def _candidates(ranges: Sequence[IPv4Network], seed: str) -> Iterator[IPv4Network]:
    """List each range's /24s, starting at a point that depends on `seed`, the cluster's name.

    A name thus tends to get the same subnet again, and two deploys at once rarely pick the same one.
    """
    for block in ranges:
        count = block.num_addresses // 256
        start = zlib.crc32(seed.encode())
        for step in range(count):
            yield IPv4Network((block[(start + step) % count * 256], 24))
