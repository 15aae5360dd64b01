"""Saves a snapshot of etcd to a file on this machine."""

from __future__ import annotations

from pathlib import Path

from provisioner.cluster import etcd_members
from provisioner.cluster.remote.vms import vms_of
from provisioner.errors import ConfigError, GuestError
from provisioner.kube.etcd import Etcd
from provisioner.plan.model.seen import SeenCluster
from provisioner.state import backups, files
from provisioner.waiting import Deadline


def save(etcd: Etcd, deadline: Deadline, cluster: SeenCluster, path: Path) -> None:
    """The snapshot comes from the leader or, if the quorum is lost, from any member that answers."""
    running = vms_of(
        node for node in cluster.nodes if node.reachable and node.record.role is cluster.layout.etcd
    )
    members = etcd_members.ask(etcd, running)
    voters = [
        member for vm in running if (member := etcd_members.member_on(vm, members)) and not member.learner
    ]
    if not voters:
        raise GuestError("no node that runs is a member of etcd")
    with files.exporting(path) as file:
        for block in etcd.snapshot(max(voters, key=lambda member: (member.leader, member.healthy))):
            deadline.check("reading etcd's snapshot")
            file.write(block)
        file.flush()
        try:
            backups.check(Path(file.name), b"")
        except ConfigError as error:
            raise GuestError("etcd's snapshot did not arrive whole") from error
