"""`usage`: what each cluster takes of the host, and what the host has left."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from provisioner.errors import HypervisorError
from provisioner.plan import capacity
from provisioner.plan.model import names
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.results import Result
from provisioner.session.session import Session

SAMPLE_SECONDS = 1.0


@dataclass(frozen=True)
class Usage(Result):
    """What one cluster takes of its hosts.

    Attributes:
        name: The cluster's name.
        owner: The user who deployed it.
        cpus: The virtual CPUs of its nodes that are on.
        cpu_used: The host's cores that they kept busy, over one second.
        memory: The bytes that its nodes that are on may take.
        memory_used: The bytes of the host's memory that they hold now.
        disk_used: The bytes of its disks, snapshots and saved memory. The shared node image is not counted.
    """

    name: str
    owner: str
    cpus: int
    cpu_used: float
    memory: int
    memory_used: int
    disk_used: int


@dataclass(frozen=True)
class Capacity(Result):
    """What a host has, and what is left of that for more clusters.

    Attributes:
        cpus: Its cores.
        memory: Its memory, in bytes.
        memory_left: The bytes that new nodes may have. Each VM that is on counts in full.
        disk_left: The free bytes where the clusters' disks go, or None if that is not known.
    """

    cpus: int
    memory: int
    memory_left: int
    disk_left: int | None


def of_host(session: Session) -> Capacity:
    host, free = session.hosts.look(), session.site.free_space(session.settings.pool_dir)
    return Capacity(host.cpus, host.memory, capacity.memory_left(host), free)


def of_clusters(session: Session, clusters: Sequence[SeenCluster]) -> list[Usage]:
    domains, nodes = session.hypervisor.domains, [node for cluster in clusters for node in cluster.nodes]
    for cluster in clusters:
        session.report.warn(
            *(f"the nodes on {uri} are left out: {why}" for uri, why in cluster.silent.items())
        )
    # This comes first, while it is still true which clusters have VMs.
    disks = {cluster.record.uuid: _in_pools(session, cluster) for cluster in clusters}
    hosts = {node.host for node in nodes if node.suspended}
    saved = {uri: session.on(uri).hypervisor.saved_memory.sizes() for uri in hosts}
    busy = _cores_in_use(session, _on(nodes))
    return [
        Usage(
            name=cluster.record.name,
            owner=cluster.record.owner,
            cpus=sum(node.cpus for node in _on(cluster.nodes)),
            cpu_used=round(sum((busy[node.uuid] for node in _on(cluster.nodes)), 0.0), 2),
            memory=sum(node.memory for node in _on(cluster.nodes)),
            memory_used=sum(domains.resident_memory(node.uuid) for node in _on(cluster.nodes)),
            disk_used=disks[cluster.record.uuid]
            + sum(saved[node.host].get(node.name, 0) for node in cluster.nodes if node.suspended),
        )
        for cluster in clusters
    ]


def _on(nodes: Sequence[SeenNode]) -> list[SeenNode]:
    return [node for node in nodes if node.power is not Power.OFF]


def _cores_in_use(session: Session, nodes: Sequence[SeenNode]) -> dict[UUID, float]:
    def sample() -> dict[UUID, tuple[float, float]]:
        return {n.uuid: (session.hypervisor.domains.cpu_seconds(n.uuid), time.monotonic()) for n in nodes}

    before = sample()
    time.sleep(SAMPLE_SECONDS if nodes else 0)
    # A VM that has stopped in between has no CPU time any longer.
    return {vm: max(0, cpu - before[vm][0]) / (at - before[vm][1]) for vm, (cpu, at) in sample().items()}


def _in_pools(session: Session, cluster: SeenCluster) -> int:
    """A pool is started only for a cluster that has VMs, so as not to disturb a `cleanup` that is at work."""
    total = 0
    for there in session.each_host.values():
        if pool := there.hypervisor.storage.find(names.pool_uuid(cluster.record.uuid)):
            try:
                if cluster.nodes:
                    pool.start()
                total += pool.space_taken_by_all()
            except HypervisorError as error:
                session.report.warn(f"the disks of {cluster.record.name} are left out: {error.cause}")
    return total
