"""Which IPv6 ranges a dual-stack cluster gets."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from ipaddress import IPv6Network
from uuid import UUID

from provisioner.config import ClusterSpec
from provisioner.errors import ConflictError, RefusedError
from provisioner.plan.model.ipv6 import Ipv6Ranges
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster, SeenHost
from provisioner.plan.network import addresses

# Who has each range, as a message names them.
Claims = Mapping[IPv6Network, str]

TRIES = 256


def plan_ranges(spec: ClusterSpec, host: SeenHost, seen: SeenCluster | None, own: UUID) -> Ipv6Ranges | None:
    """Return None for a cluster that has IPv4 alone."""
    if seen:
        _refuse_changes(spec, seen.record)
        if not (seen.network and seen.network.active):
            refuse_taken_since(seen.record, host)
        return seen.record.ipv6
    if spec.network.ip_family != "dual":
        return None
    given, taken = spec.network.ranges6, _claims(host, own)
    if "cidr6" in given and (cause := _overlap(given["cidr6"], taken)):
        raise ConflictError(cause, hint="choose another network.cidr6, or write `cidr6: auto`")
    neighbours = (cluster.record.ipv6 for cluster in host.clusters if cluster.record.ipv6)
    avoid = [*taken, *given.values(), *(each for ranges in neighbours for each in ranges.by_key.values())]
    for candidate in _candidates(spec.name):
        chosen = [network for key, network in candidate.by_key.items() if key not in given]
        if not any(network.overlaps(other) for network in chosen for other in avoid):
            return Ipv6Ranges(*(candidate.by_key | given).values())
    raise ConflictError(
        "the host's routes leave no unique local IPv6 range free",
        hint="set network.cidr6, network.pods6 and network.services6",
    )


def rival(record: ClusterRecord, host: SeenHost) -> str | None:
    """Describe how the cluster's IPv6 subnet overlaps something else on the host, or return None."""
    return _overlap(record.ipv6.cidr, _claims(host, record.uuid)) if record.ipv6 else None


def refuse_taken_since(record: ClusterRecord, host: SeenHost) -> None:
    if cause := rival(record, host):
        raise ConflictError(cause, hint=addresses.reclaiming(record.name))


def warnings(record: ClusterRecord, host: SeenHost) -> Iterator[str]:
    """Name what the pod or Service range hides from the cluster."""
    taken = _claims(host, record.uuid)
    for key, network in record.ipv6.by_key.items() if record.ipv6 else ():
        hidden = next((other for other in taken if other.overlaps(network)), None)
        if hidden and key != "cidr6":
            yield (
                f"network.{key}: {network} overlaps {hidden} of {taken[hidden]}, which the cluster may not"
                f" reach; `{key}: auto` gives a new cluster a free range"
            )


def _refuse_changes(spec: ClusterSpec, old: ClusterRecord) -> None:
    hint = f"put it back, or run `provisioner cleanup {spec.name}` and deploy again"
    if spec.network.ip_family != (family := "dual" if old.ipv6 else "ipv4"):
        raise RefusedError(f"network.ip_family cannot be changed: it is {family}", hint=hint)
    for key, network in old.ipv6.by_key.items() if old.ipv6 else ():
        if spec.network.ranges6.get(key, network) != network:
            raise RefusedError(f"network.{key} cannot be changed: it is {network}", hint=hint)


def _claims(host: SeenHost, own: UUID) -> Claims:
    """List the ranges of libvirt's networks, even stopped ones, and of the host's routes, except our own."""
    found: dict[IPv6Network, str] = {}
    for network in (network for network in host.networks if network.uuid != own):
        record = network.cluster
        party = f"cluster {record.name}" if record else f"libvirt network {network.name}"
        planned = [record.ipv6.cidr] if record and record.ipv6 else []
        found |= dict.fromkeys([*network.ranges6, *planned], party)
    own_bridges = {network.bridge for network in host.networks if network.uuid == own}
    for route in (route for route in host.routes6 if route.device not in own_bridges):
        found.setdefault(route.network, f"the host's route on {route.device}")
    return found


def _overlap(cidr: IPv6Network, taken: Claims) -> str | None:
    other = next((other for other in taken if other.overlaps(cidr)), None)
    return f"the subnet {cidr} overlaps {other} of {taken[other]}" if other else None


def _candidates(name: str) -> Iterator[Ipv6Ranges]:
    """Cut the ranges from one unique local /48 after another.

    RFC 4193 wants 40 pseudo-random bits after `fd`. They come from the cluster's name, so that `plan` and
    `deploy` agree, and a name gets the same ranges again.
    """
    for step in range(TRIES):
        site = int.from_bytes(b"\xfd" + hashlib.sha256(f"{name} {step}".encode()).digest()[:5], "big") << 80
        yield Ipv6Ranges(
            cidr=IPv6Network((site, 64)),
            pods=IPv6Network((site | 0x100 << 64, 56)),
            services=IPv6Network((site | 0x96 << 64, 112)),
        )
