"""`etcd backup`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

from provisioner.cluster import quorum
from provisioner.cluster.guests import Guests, guests_of, members
from provisioner.errors import ConfigError, GuestError, RefusedError
from provisioner.plan.model.seen import SeenCluster
from provisioner.session.session import Session
from provisioner.state import backups, files


def backup(session: Session, name: str, path: Path, *, overwrite: bool) -> None:
    cluster = session.find(name)
    session.require_owner(cluster.record)
    files.check_target(path, overwrite=overwrite)
    if not any(node.reachable and node.record.role is cluster.layout.etcd for node in cluster.nodes):
        raise RefusedError("no node with etcd is running", hint=f"run `provisioner start {name}`")
    with session.phase("backup"), closing(guests_of(session, cluster)) as guests:
        save(guests, cluster, path)


def save(guests: Guests, cluster: SeenCluster, path: Path) -> None:
    """From the leader, or with the quorum lost from any member that answers."""
    running = members(
        [node for node in cluster.nodes if node.reachable and node.record.role is cluster.layout.etcd]
    )
    listed = quorum.ask(guests, running)
    answering = [member for vm in running if (member := quorum.of(vm, listed)) and not member.learner]
    if not answering:
        raise GuestError("no node that runs is a member of etcd")
    with files.exporting(path) as file:
        for block in guests.etcd.snapshot(max(answering, key=lambda member: (member.leader, member.healthy))):
            guests.session.deadline.check("reading etcd's snapshot")
            file.write(block)
        file.flush()
        try:
            backups.check(Path(file.name), b"")
        except ConfigError as error:
            raise GuestError("etcd's snapshot did not arrive whole") from error
