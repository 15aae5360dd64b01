"""The cluster's storage pool on each host, and the size of a node's VM and root disk."""

from __future__ import annotations

from provisioner.cluster import removal
from provisioner.hypervisor.domains import Domains
from provisioner.hypervisor.storage import Pool
from provisioner.plan.cluster import Plan
from provisioner.plan.model import names
from provisioner.plan.nodes import Node
from provisioner.session.session import Session


def pool_on(session: Session, plan: Plan, host: str | None) -> Pool:
    """Return the cluster's pool on that host, after making or starting it if need be."""
    record, there = plan.record, session.on(host)
    if plan.seen and plan.seen.nodes:
        # If someone has undefined the pool, this defines it again where its disks are.
        removal.pool(there, record.name, record.uuid)
    folder = session.settings.pool_dir / names.pool_folder(record.name, record.uuid)
    return there.hypervisor.storage.ensure(names.pool(record.name), names.pool_uuid(record.uuid), folder)


def root_disk(node: Node) -> str:
    return f"{node.name}.qcow2"


def volumes(node: Node) -> list[str]:
    """The names of the node's disks, the root disk first."""
    return [root_disk(node), *(f"{node.name}.extra{n + 1}.qcow2" for n in range(len(node.extra_disks)))]


def has_its_size(pool: Pool, node: Node) -> bool:
    """This tells only what libvirt has. The guest may not have grown its file system yet."""
    seen = node.seen
    if seen is None or (seen.cpus, seen.memory) != (node.cpus, node.memory):
        return False
    return pool.capacity(root_disk(node)) >= node.disk


def set_size(domains: Domains, pool: Pool, node: Node) -> None:
    """The VM must be off, with no saved memory."""
    pool.grow(root_disk(node), node.disk)
    domains.set_size(node.uuid, node.cpus, node.memory)
