"""`etcd backup`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

from provisioner.cluster import etcd_snapshots
from provisioner.cluster.remote.guests import deployed_guests
from provisioner.errors import RefusedError
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state import files


def backup(session: Session, name: str, path: Path, *, overwrite: bool) -> None:
    cluster = session.hosts.find(name)
    locks.require_owner(session.site, cluster.record)
    files.check_target(path, overwrite=overwrite)
    if not any(node.reachable and node.record.role is cluster.layout.etcd for node in cluster.nodes):
        raise RefusedError("no node with etcd is running", hint=f"run `provisioner start {name}`")
    with session.report.phase("backup"), closing(deployed_guests(session, cluster)) as guests:
        etcd_snapshots.save(guests.clients.etcd, session.deadline, cluster, path)
