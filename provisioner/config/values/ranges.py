"""Address ranges."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Interface, IPv6Network

from provisioner.config.values.scalars import word

_UNUSABLE = {
    IPv4Network("0.0.0.0/8"): "reserved",
    IPv4Network("127.0.0.0/8"): "loopback",
    IPv4Network("169.254.0.0/16"): "link-local",
    IPv4Network("224.0.0.0/3"): "multicast and reserved",
}

_USABLE6 = (IPv6Network("fc00::/7"), IPv6Network("2000::/3"))


def address_range(value: object, *, widest: int, narrowest: int, example: str) -> IPv4Network:
    typed = word(value)
    try:
        interface = IPv4Interface(typed)
    except ValueError:
        elsewhere = "; IPv6 ranges go in network.cidr6, pods6 and services6" if ":" in typed else ""
        raise ValueError(f"must be one IPv4 range, such as {example}{elsewhere}") from None
    network = interface.network
    if not widest <= network.prefixlen <= narrowest:
        raise ValueError(f"must have a prefix from /{widest} to /{narrowest}, such as {example}")
    if interface.ip != network.network_address:
        raise ValueError(f"is not the start of its range; write {network}")
    for unusable, purpose in _UNUSABLE.items():
        if network.overlaps(unusable):
            raise ValueError(f"overlaps {unusable}, which is {purpose}")
    return network


def address_range6(value: object, *, widest: int, narrowest: int, example: str) -> IPv6Network:
    typed = word(value)
    try:
        interface = IPv6Interface(typed)
    except ValueError:
        raise ValueError(f"must be auto or one IPv6 range, such as {example}") from None
    network = interface.network
    if not widest <= network.prefixlen <= narrowest:
        sizes = f"the prefix /{widest}" if widest == narrowest else f"a prefix from /{widest} to /{narrowest}"
        raise ValueError(f"must have {sizes}, such as {example}")
    if "%" in typed or not any(map(network.subnet_of, _USABLE6)):
        raise ValueError(f"must be a unique local or a global range, such as {example}")
    if interface.ip != network.network_address:
        raise ValueError(f"is not the start of its range; write {network}")
    return network


def address(value: object) -> IPv4Address:
    try:
        return IPv4Address(word(value))
    except ValueError:
        raise ValueError("must be one IPv4 address, such as 192.168.1.10") from None


@dataclass(frozen=True)
class Span:
    """The addresses from `first` to `last`, both included."""

    first: IPv4Address
    last: IPv4Address

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"

    def __len__(self) -> int:
        return int(self.last) - int(self.first) + 1

    def __contains__(self, item: IPv4Address) -> bool:
        return self.first <= item <= self.last

    def overlaps(self, other: Span) -> bool:
        return self.first <= other.last and other.first <= self.last


def span(value: object) -> Span:
    first, _, last = word(value).partition("-")
    try:
        found = Span(address(first), address(last))
    except ValueError:
        raise ValueError("must be FIRST-LAST, such as 192.168.1.100-192.168.1.139") from None
    if found.first > found.last:
        raise ValueError("ends before it starts")
    return found


def is_public(network: IPv4Network | IPv6Network) -> bool:
    return network.network_address.is_global or network.broadcast_address.is_global
