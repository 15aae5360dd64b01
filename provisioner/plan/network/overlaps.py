"""Warnings for a pod or Service range that hides something outside the cluster from its nodes and pods."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network

from provisioner.config import ClusterSpec
from provisioner.config.model import capacity
from provisioner.plan.model.request import Request
from provisioner.plan.model.seen import SeenHost
from provisioner.plan.network import addresses
from provisioner.plan.network.addresses import Claim

MOST_NAMED = 4
SMALLEST_SUGGESTION = 24


def servers(request: Request) -> list[Claim]:
    return [Claim(IPv4Network(address), party) for address, party in request.servers.items()]


def warnings(
    spec: ClusterSpec, subnet: IPv4Network, host: SeenHost, request: Request, *, deployed: bool
) -> Iterator[str]:
    """The ranges that are suggested can be taken one by one or together."""
    outside = [*servers(request), *addresses.claims(host, request.uuid)]
    ranges = {"network.pods": spec.network.pods, "network.services": spec.network.services}
    # Later clusters take their subnets from the ranges of `cidr: auto`.
    reserved = [subnet, *ranges.values(), *((request.subnets,) if request.subnets else addresses.AUTO_RANGES)]
    taken = [*outside, *(Claim(network, "the clusters") for network in reserved)]
    for key, network in ranges.items():
        if hidden := [claim for claim in outside if claim.network.overlaps(network)]:
            spare = addresses.spare_range(_sizes(key, network, spec.node_count), taken)
            taken += [Claim(spare, key)] if spare else []
            remedy = _remedy(key, spare, spec.name if deployed else None)
            yield f"{key}: {network} overlaps {_listed(hidden)}, which the cluster may not reach; {remedy}"


def _sizes(key: str, network: IPv4Network, nodes: int) -> list[int]:
    """The range's own prefix, and then each longer one that is still large enough."""
    prefixes = range(network.prefixlen, max(network.prefixlen, SMALLEST_SUGGESTION) + 1)
    return [prefix for prefix in prefixes if key != "network.pods" or capacity.pod_slots(prefix) >= nodes]


def _listed(hidden: Sequence[Claim]) -> str:
    """A libvirt network also has a route, so each range is named once, with its first owner."""
    parties: dict[IPv4Network, str] = {}
    for claim in hidden:
        parties.setdefault(claim.network, claim.party)
    named = [f"{str(network).removesuffix('/32')} of {party}" for network, party in parties.items()]
    if len(named) > MOST_NAMED:
        named[MOST_NAMED:] = [f"{len(named) - MOST_NAMED} more"]
    return " and ".join(named)


def _remedy(key: str, spare: IPv4Network | None, deployed: str | None) -> str:
    if spare is None:
        change = f"set {key} to a range that it need not reach, as the host's routes leave none free"
    else:
        change = f"set {key} to {spare}, which is free"
    if deployed:
        return f"the key is fixed once deployed, so run `provisioner cleanup {deployed}` and then {change}"
    return change
