"""The IPv6 ranges of a dual-stack cluster, and what each address in them is for."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import IPv6Address, IPv6Network

from provisioner.config.model.capacity import FIRST_NODE_OFFSET

# A route this wide, such as a VPN's fc00::/7, stands for a default route and does not make a range taken.
DEFAULT_LIKE_PREFIX = 8


@dataclass(frozen=True)
class Ipv6Ranges:
    """The nodes' subnet, and the ranges of the pods and of the Services."""

    cidr: IPv6Network
    pods: IPv6Network
    services: IPv6Network

    @property
    def by_key(self) -> dict[str, IPv6Network]:
        """The ranges by their keys under `network` in the cluster file."""
        return {"cidr6": self.cidr, "pods6": self.pods, "services6": self.services}

    @property
    def gateway(self) -> IPv6Address:
        return self.cidr[1]

    @property
    def api(self) -> IPv6Address:
        return self.cidr[2]

    @property
    def ingress(self) -> IPv6Address:
        return self.cidr[3]

    @property
    def for_load_balancers(self) -> IPv6Network:
        return IPv6Network((self.cidr[0x1000], 120))

    def node(self, slot: int) -> IPv6Address:
        """The address ends in the same digits as the node's IPv4 address, so that .10 goes with ::10."""
        return self.cidr[int(str(FIRST_NODE_OFFSET + slot), 16)]

    def pod_subnet(self, slot: int) -> IPv6Network:
        return IPv6Network((self.pods[slot << 64], 64))
