"""Deletes single nodes' VMs and disks from a cluster that stays, and finds the pools that hold the disks."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path
from uuid import UUID

from provisioner.hypervisor.storage import Pool
from provisioner.plan.model import names
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenNode
from provisioner.session.session import Session


def remove_nodes(session: Session, nodes: Sequence[SeenNode], reason: str) -> None:
    for node in nodes:
        session.report.done(f"removed, as {reason}", node.record.name)
        remove_node(session, node.cluster, node.record.name)


def remove_node(session: Session, cluster: ClusterRecord, name: str) -> None:
    """The disks are deleted before the VM. Once the VM is gone, a second run might not know of them."""
    vm = names.vm_uuid(cluster.uuid, name)
    session.hypervisor.domains.kill(vm)
    for pool in pools(session, cluster).values():
        pool.start()
        for volume in pool.volumes():
            if volume.partition(".")[0] == name:
                pool.delete(volume)
    session.hypervisor.domains.remove(vm)


def pools(session: Session, cluster: ClusterRecord) -> dict[str | None, Pool]:
    """The cluster's pool on each host that has one."""
    found = {uri: pool(there, cluster.name, cluster.uuid) for uri, there in session.each_host.items()}
    return {uri: each for uri, each in found.items() if each}


def pool(session: Session, name: str, uuid: UUID) -> Pool | None:
    """Find the cluster's pool on one host. If someone has undefined it, define it again over its disks."""
    storage = session.hypervisor.storage
    found = storage.find(names.pool_uuid(uuid))
    if found is None and (folder := stray_folder(session, name, uuid)):
        return storage.ensure(names.pool(name), names.pool_uuid(uuid), folder)
    return found


def stray_folder(session: Session, name: str, uuid: UUID) -> Path | None:
    """Find the disks of a cluster that has no pool: where its VMs have them, or else in the usual place."""
    wanted = names.pool_folder(name, uuid)
    for domain in session.hypervisor.domains.all():
        for file in map(Path, domain.files):
            if file.parent.name == wanted:
                return file.parent
    try:
        session.site.run("test", "-d", str(usual := session.settings.pool_dir / wanted))
    except subprocess.CalledProcessError:
        return None
    return usual
