"""The names and UUIDs of libvirt objects.

Cluster and node names contain no dot, so joining them with a dot is unambiguous. The names of shared objects
have no dot, so they cannot be mistaken for a cluster's. An object's UUID is derived from its owner's, so a
copy made with virt-clone, which has the same metadata, is not mistaken for the original.
"""

from __future__ import annotations

from ipaddress import IPv4Address, IPv4Network
from uuid import NAMESPACE_URL, UUID, uuid5

NAMESPACE = "urn:kvm-cluster-provisioner"
IMAGE_POOL = "provisioner-images"
SAVED_MEMORY_POOL = "provisioner-saved-memory"
BRIDGE_PREFIX = "k8s-"
BUILDER_PREFIX = "provisioner-builder-"


def network(cluster: str) -> str:
    return f"provisioner.{cluster}"


def pool(cluster: str) -> str:
    return f"provisioner.{cluster}"


def pool_uuid(cluster: UUID) -> UUID:
    return uuid5(cluster, "pool")


def pool_folder(cluster: str, uuid: UUID) -> str:
    """Name the pool's folder. It includes part of the UUID, so it cannot already hold someone's files."""
    return f"{cluster}.{uuid.hex[:8]}"


def seed_volume(node: str) -> str:
    return f"{node}.seed.iso"


def vm(cluster: str, node: str) -> str:
    return f"{cluster}.{node}"


def vm_uuid(cluster: UUID, node: str) -> UUID:
    return uuid5(cluster, f"node/{node}")


def shared_uuid(name: str) -> UUID:
    """The UUID of an object that all clusters share."""
    return uuid5(NAMESPACE_URL, f"{NAMESPACE}/{name}")


def builder(digest: str) -> str:
    return BUILDER_PREFIX + digest


def bake_lock(digest: str) -> str:
    return f"provisioner-lock-{digest}"


def bridge(cidr: IPv4Network) -> str:
    return f"{BRIDGE_PREFIX}{cidr.network_address.packed.hex()}"


def mac(address: IPv4Address) -> str:
    """Derive a MAC address from an IP address. It is unique, because the subnets on a host do not overlap."""
    return f"52:54:{address.packed.hex(':')}"
