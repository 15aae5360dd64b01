"""What a cluster must be like to be cloned, and the copy of its disks at one instant."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing

from provisioner.cluster import clocks, removal, stored, suspension
from provisioner.cluster.remote.guests import deployed_guests
from provisioner.cluster.remote.vms import vms_of
from provisioner.errors import ConflictError, HypervisorError, RefusedError
from provisioner.guest import rekeying
from provisioner.hypervisor.resume_guard import resume_guard
from provisioner.hypervisor.snapshots import sizes_in
from provisioner.hypervisor.storage import Pool
from provisioner.plan.hardware import saving
from provisioner.plan.model.records import Origin
from provisioner.plan.model.seen import SeenCluster, SeenNode
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state.credentials import keys
from provisioner.state.folder import Folder


def origin_of(session: Session, source: SeenCluster) -> Origin:
    """Describe a cluster that can be cloned now, and refuse any other."""
    record = source.record
    locks.require_owner(session.site, record)
    state, spec = stored.deployment(source)
    stored.refuse_unfinished(source)
    if record.segment or record.hosts:
        raise RefusedError(
            "a cluster on a bridge or on several hosts cannot be cloned, as a clone gets a subnet of its own",
            hint="prepare the source on one host, without network.bridge",
        )
    saving.refuse_cloning(spec)
    unlike = any(node.record.kubernetes != record.kubernetes for node in source.nodes)
    if state.changing or unlike or state.joined != {node.record.name for node in source.nodes}:
        raise RefusedError(
            f"{record.name} is in the middle of a change, or has lost a node",
            hint=f"`provisioner status {record.name}` says what to finish",
        )
    if down := [node.record.name for node in source.nodes if not node.reachable]:
        raise RefusedError(
            f"a source must be running, and these nodes of {record.name} are not: {', '.join(down)}",
            hint=f"run `provisioner start {record.name}`",
        )
    login, nodes = keys.require(Folder(record.folder).key).public, tuple(node.record for node in source.nodes)
    return Origin(
        record.uuid, record.name, record.cidr, record.accel, record.pace, login, nodes, ipv6=record.ipv6
    )


def space_needed(session: Session, source: SeenCluster) -> int:
    """The bytes that one copy of the disks takes. The source's snapshots are not copied."""
    pool = _pool_of(session, source)
    disks = [name for name in pool.volumes() if name.endswith(".qcow2")]
    return sum(pool.space_taken(name) - sum(sizes_in(pool, name).values()) for name in disks)


def copy_disks(
    session: Session,
    source: SeenCluster,
    volumes: Mapping[str, Sequence[str]],
    target: Pool,
    folder: str,
    lock: int,
) -> None:
    """Copy each node's `volumes` into `target`, whose folder is named `folder`. `lock` is the source's."""
    hypervisor, own, vms = session.hypervisor, _pool_of(session, source), vms_of(source.nodes)
    copies, domains = hypervisor.copies, hypervisor.domains

    def begin(node: SeenNode) -> None:
        session.report.say("copying its disks", node.record.name)
        for name in volumes[node.record.name]:
            copies.start(node.uuid, own.path(name), targets[name])

    def behind() -> str | None:
        jobs = [done for vm in vms for done in copies.caught_up(vm.uuid, folder).values()]
        _require_all(len(jobs), len(targets))
        return None if all(jobs) else "the disks are being copied"

    # A command that was killed with its guard has left its jobs.
    for vm in vms:
        copies.end(vm.uuid, folder)
    every = (name for names in volumes.values() for name in names)
    targets = {name: target.create_disk(name, own.capacity(name), own.backing(name)) for name in every}
    guard = resume_guard({vm.uuid: hypervisor.uri for vm in vms}, lock, folder)
    with guard, closing(deployed_guests(session, source)) as guests:
        suspension.together(source.nodes, begin)
        guests.on_each(vms, lambda shell, _: shell.feed("sync", (), guests.tuning.kubeadm))
        session.deadline.wait(behind, 0.1)
        guests.on_each(vms, lambda shell, _: rekeying.make_cloneable(shell))
        # All are paused first, so that the copies are of one instant, as after a power cut.
        for vm in vms:
            domains.pause(vm.uuid)
        whole = sum(suspension.together(source.nodes, lambda node: copies.end(node.uuid, folder)))
        for vm in vms:
            domains.resume(vm.uuid)
        _require_all(whole, len(targets))
        clocks.set_clocks(guests.shells, guests.waiter, vms)


def _require_all(count: int, disks: int) -> None:
    if count < disks:
        raise HypervisorError(
            "the copy of a disk has failed, or a node of the source has stopped",
            hint="see whether the pool is full, and run the same command again",
        )


def _pool_of(session: Session, source: SeenCluster) -> Pool:
    if (pool := removal.pool(session, source.record.name, source.record.uuid)) is None:
        raise ConflictError(f"the disks of {source.record.name} are gone")
    pool.start()
    return pool
