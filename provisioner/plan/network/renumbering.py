"""Turns the addresses and DNS names of a clone's source into the clone's own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from ipaddress import IPv4Address, IPv6Address

from provisioner.plan.model.ipv6 import Ipv6Ranges
from provisioner.plan.model.records import ClusterRecord, Origin
from provisioner.plan.network.addresses import Addresses


def renumbering(origin: Origin, clone: ClusterRecord) -> Callable[[str], str]:
    """Return a function that rewrites a text. Applying it twice changes nothing more.

    Only the addresses that the source itself had are replaced, as its subnet may be larger than the clone's.
    """

    def used(addresses: Addresses) -> Iterator[IPv4Address | IPv6Address]:
        families: list[Addresses | Ipv6Ranges] = [addresses, *([addresses.ipv6] if addresses.ipv6 else [])]
        for family in families:
            yield from (family.gateway, family.api, family.ingress)
            yield from (family.node(node.slot) for node in origin.nodes)

    pairs = zip(used(Addresses(origin.cidr, ipv6=origin.ipv6)), used(Addresses.of(clone)), strict=True)
    new = {str(old): str(own) for old, own in pairs} | {f"{origin.name}.{clone.domain}": clone.dns_zone}
    pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, new))})(?![\w-])")
    return lambda text: pattern.sub(lambda found: new[found[0]], text)
