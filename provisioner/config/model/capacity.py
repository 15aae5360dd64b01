"""How many nodes a cluster's address ranges hold."""

from __future__ import annotations

MAX_NODES = 250
MAX_MEMBERS = 9
MAX_BALANCERS = 2
AUTO_PREFIX = 24
FIRST_NODE_OFFSET = 10
FIRST_NODE_IN_RANGE = 2


def address_slots(prefix: int) -> int:
    """Count the nodes that fit in a subnet.

    Nodes take the addresses from .10 upward, and the top 7/32 of the subnet is for LoadBalancer Services.
    """
    return (1 << (32 - prefix)) * 25 // 32 - FIRST_NODE_OFFSET


def pod_slots(prefix: int) -> int:
    """Count the nodes that fit in a pod range, of which each takes a /24."""
    return (1 << (32 - prefix)) // 256


def range_slots(addresses: int) -> int:
    """Count the nodes that fit in a range of addresses on a bridge.

    The API and the ingress take the first two addresses, and LoadBalancer Services take the top 7/32.
    """
    return addresses - FIRST_NODE_IN_RANGE - addresses * 7 // 32
