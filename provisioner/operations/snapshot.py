"""`snapshot`: the whole cluster at one instant."""

from __future__ import annotations

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from packaging.version import Version

from provisioner.clock import now
from provisioner.cluster import clocks, folder_files, networks, power, stored, suspension
from provisioner.cluster.remote import drills
from provisioner.cluster.removal import remove_nodes
from provisioner.errors import (
    CapacityError,
    ConfigError,
    ConflictError,
    HypervisorError,
    NotFoundError,
    ProvisionerError,
)
from provisioner.hypervisor.resume_guard import resume_guard
from provisioner.hypervisor.snapshots import sizes_in
from provisioner.plan import capacity
from provisioner.plan.hardware import saving
from provisioner.plan.model import names
from provisioner.plan.model.records import SnapshotPart
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.results import Result, Timestamp
from provisioner.session import admission, locks
from provisioner.session.locks import Held
from provisioner.session.session import Session
from provisioner.state import saved
from provisioner.state.credentials import grants, kubeconfigs, rotation
from provisioner.state.folder import Folder
from provisioner.state.kubectl import merging

LABEL = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


@dataclass(frozen=True)
class Snapshot(Result):
    """A snapshot of a whole cluster.

    Attributes:
        label: Its name.
        created: When it was taken.
        whole: Whether every node still has its part. Only a whole snapshot can be restored.
        memory: Whether it holds the nodes' memory. That of a stopped cluster does not.
        nodes: The nodes that it holds.
        size: The bytes that deleting it would free: its memory, and what only it still has of the disks.
            It is None if a disk could not be read.
    """

    label: str
    created: Timestamp
    whole: bool
    memory: bool
    nodes: tuple[str, ...]
    size: int | None = None


@dataclass(frozen=True)
class _Stored:
    """The VMs' own snapshots of one name. `parts` has them by node."""

    parts: dict[str, SnapshotPart]

    @property
    def first(self) -> SnapshotPart:
        return next(iter(self.parts.values()))

    @property
    def whole(self) -> bool:
        same = all(part.id == self.first.id for part in self.parts.values())
        return same and set(self.first.members) == set(self.parts)


def snapshots(session: Session, cluster: SeenCluster) -> list[Snapshot]:
    found = _by_label(_stored(session, cluster))
    sizes = _sizes(session, cluster) if found else None
    return [
        Snapshot(
            label,
            each.first.created,
            each.whole,
            any(part.memory for part in each.parts.values()),
            each.first.members,
            None if sizes is None else sizes[each.first.name],
        )
        for label, each in found.items()
    ]


def create(session: Session, name: str, label: str, *, overwrite: bool) -> Snapshot:
    if not LABEL.fullmatch(label):
        raise ConfigError(
            f"{label!r} cannot be a label", hint="use up to 63 letters, digits, dots, dashes and underscores"
        )
    with locks.holding(session, name, "snapshot create") as held:
        cluster, folder, lock = _with_folder(session, held)
        stored.refuse_unfinished(cluster)
        existing = _by_label(_stored(session, cluster))
        old = existing[label].first if label in existing and existing[label].whole else None
        if old and not overwrite:
            raise ConflictError(
                f"the label {label} is in use", hint=f"pass --replace, or take another; {_listed(existing)}"
            )
        instead = f"after `provisioner stop {name}`, a snapshot holds the disks alone"
        for nodes, libvirt in _by_host(session, cluster.nodes):
            saving.refuse_snapshot(nodes, libvirt, instead)
        suspension.refuse_unsavable(session, cluster.nodes, instead)
        session.report.warn(*saving.snapshot_warnings(cluster.nodes))
        if any(node.shares for node in cluster.nodes):
            session.report.warn("a snapshot does not hold the host's mounted folders")
        for uri in dict.fromkeys(node.host for node in cluster.nodes):
            _check_space(session.on(uri), cluster, [node for node in cluster.nodes if node.host == uri])
        if any(node.suspended for node in cluster.nodes):
            session.report.warn("a snapshot holds no memory of a suspended node, which boots when restored")

        included = tuple(node.record.name for node in cluster.nodes)
        part = SnapshotPart(label, uuid4().hex, now(), included, False, bool(old and not old.alternate))
        with session.report.phase("snapshot"):
            _remove(session, cluster, folder, part)
            # The folder's files are saved first. The snapshot counts as whole once the last VM has it.
            saved.save(folder, part.name)
            try:
                _save_nodes(session, cluster, part, lock)
            except ProvisionerError:
                with contextlib.suppress(ProvisionerError, OSError):
                    _remove(session, cluster, folder, part)
                raise
            _remove(session, cluster, folder, _other_name(part))
        clocks.try_to_set_clocks(session, cluster, [node for node in cluster.nodes if node.reachable])
        return next(snapshot for snapshot in snapshots(session, cluster) if snapshot.label == label)


def restore(session: Session, name: str, label: str, *, overcommit: bool) -> None:
    with locks.holding(session, name, "snapshot restore") as held:
        cluster, folder, _ = _with_folder(session, held)
        every = _by_label(_stored(session, cluster))
        if label not in every:
            raise _unknown(label, every)
        parts, stored_as = every[label].parts, every[label].first.name
        if not every[label].whole or not saved.exists(folder, stored_as):
            raise ConflictError(f"the snapshot {label} is not whole", hint="delete it, or take it again")
        kept = [node for node in cluster.nodes if node.record.name in parts]
        added = [node for node in cluster.nodes if node not in kept]
        _refuse_losing_snapshots(added, every)
        starting = [_as_restored(node, parts[node.record.name]) for node in kept]
        power.check_startable(session, cluster, starting, overcommit=overcommit)
        hypervisor = session.hypervisor
        with session.report.phase("restore"):
            with admission.admitted(session, starting, overcommit=overcommit):
                saved.begin_restore(folder, label)
                grants.mark_pending(folder)
                power.start_network(session, cluster)
                # All are paused first, so that no node talks to one that has already been reverted.
                for node in cluster.nodes:
                    hypervisor.domains.pause(node.uuid)
                    hypervisor.saved_memory.forget(node.uuid)
                suspension.together(
                    kept, lambda node: hypervisor.snapshots.revert(node.uuid, parts[node.record.name])
                )
                remove_nodes(session, added, "it was added after the snapshot")
                _load_folder(session, cluster, stored_as)
                cluster = session.hosts.find(name)
                drills.end(cluster)
                networks.match_nodes(session, cluster)
                folder_files.rewrite_paths(cluster, session.site.jump)
                power.restore_autostart(hypervisor.domains, cluster, cluster.nodes)
                stopped_at = power.power_on(session, cluster.nodes)
            # A node that boots reads the host's clock by itself.
            clocks.try_to_set_clocks(
                session, cluster, [node for node in cluster.nodes if node.power is Power.PAUSED]
            )
            saved.end_restore(folder)
        power.return_to_service(
            session, name, [node for node in cluster.nodes if node.power is Power.OFF], stopped_at
        )


def delete(session: Session, name: str, label: str) -> None:
    with locks.holding(session, name, "snapshot delete") as held:
        cluster, folder = held.cluster, Folder(held.cluster.record.folder)
        every = _by_label(_stored(session, cluster))
        if label not in every:
            raise _unknown(label, every)
        if saved.restoring(folder) == label:
            stored.refuse_unfinished(cluster)
        holding = [node for node in cluster.nodes if node.record.name in every[label].parts]
        for nodes, libvirt in _by_host(session, holding):
            saving.refuse_deleting_snapshot(nodes, libvirt)
        with session.report.phase("snapshot"):
            # What a killed `--replace` has left goes first, or it could take this one's place.
            for part in (_other_name(every[label].first), every[label].first):
                _remove(session, cluster, folder if held.lock else None, part)


def _by_host(session: Session, nodes: Sequence[SeenNode]) -> Iterator[tuple[list[SeenNode], Version]]:
    """Each host's nodes, with the version of its libvirt."""
    for uri in dict.fromkeys(node.host for node in nodes):
        yield [node for node in nodes if node.host == uri], session.on(uri).hypervisor.version()


def _as_restored(node: SeenNode, part: SnapshotPart) -> SeenNode:
    """A restore also undoes a resize. A node that grows by that counts as starting."""
    power = Power.OFF if part.vm_memory > node.memory else node.power
    return replace(node, power=power, memory=part.vm_memory or node.memory)


def _load_folder(session: Session, cluster: SeenCluster, name: str) -> None:
    folder = Folder(cluster.record.folder)
    other_keys = name in saved.with_other_keys(folder)
    kubeconfigs.mark_copy(cluster.record)
    if other_keys and folder.grants.exists():
        # Otherwise they would come back with a snapshot that has the present CAs.
        grants.store(folder, [])
    saved.load(folder, name)
    if other_keys:
        session.report.warn(
            "the snapshot has other CAs than the cluster had until now, so the credentials of its time work"
            f" again and later ones do not;"
            f" `provisioner certs {cluster.record.name} --rotate-ca` ends them all"
        )
        rotation.tidy(folder)
        kubeconfigs.refresh(cluster.record)
    merging.refresh(cluster.record, session.report.warn)


def _save_nodes(session: Session, cluster: SeenCluster, part: SnapshotPart, lock: int) -> None:
    hypervisor = session.hypervisor
    running = [node for node in cluster.nodes if node.power is Power.RUNNING]

    def save(node: SeenNode) -> None:
        session.deadline.check("saving the nodes")
        session.report.say("saving", node.record.name)
        hypervisor.snapshots.create(node.uuid, replace(part, memory=node.power is not Power.OFF))

    with resume_guard({node.uuid: node.host or hypervisor.uri for node in running}, lock):
        for node in running:
            hypervisor.domains.pause(node.uuid)
            session.report.say("paused", node.record.name)
        suspension.together(cluster.nodes, save)


def _remove(session: Session, cluster: SeenCluster, folder: Folder | None, part: SnapshotPart) -> None:
    for node in cluster.nodes:
        session.hypervisor.snapshots.delete(node.uuid, part)
    if folder:
        saved.forget(folder, part.name)


def _other_name(part: SnapshotPart) -> SnapshotPart:
    return replace(part, alternate=not part.alternate)


def _stored(session: Session, cluster: SeenCluster) -> list[_Stored]:
    found: dict[str, dict[str, SnapshotPart]] = defaultdict(dict)
    for node in cluster.nodes:
        for part in session.hypervisor.snapshots.parts(node.uuid):
            found[part.name][node.record.name] = part
    return [_Stored(parts) for parts in found.values()]


def _by_label(every: Sequence[_Stored]) -> dict[str, _Stored]:
    """The oldest comes first. A killed `--replace` leaves two of a label, and the last whole one counts."""
    best = {each.first.label: each for each in sorted(every, key=lambda s: (s.whole, s.first.created))}
    return dict(sorted(best.items(), key=lambda item: (item[1].first.created, item[0])))


def _sizes(session: Session, cluster: SeenCluster) -> Counter[str] | None:
    total = Counter[str]()
    for node in cluster.nodes:
        pool = session.on(node.host).hypervisor.storage.find(names.pool_uuid(cluster.record.uuid))
        if pool is None:
            return None
        try:
            for volume in pool.volumes():
                if volume.startswith(f"{node.record.name}.") and volume.endswith(".qcow2"):
                    total.update(sizes_in(pool, volume))
        except HypervisorError:
            return None
    return total


def _with_folder(session: Session, held: Held) -> tuple[SeenCluster, Folder, int]:
    folder = Folder(held.cluster.record.folder)
    if held.lock is None:
        raise folder.fault(held.cluster.record.uuid)
    return suspension.settled(session, held.cluster), folder, held.lock


def _check_space(session: Session, cluster: SeenCluster, nodes: Sequence[SeenNode]) -> None:
    pool = session.hypervisor.storage.find(names.pool_uuid(cluster.record.uuid))
    if pool is None:
        raise ConflictError(
            "the cluster's storage pool has been removed", hint="`provisioner deploy` makes it again"
        )
    pool.start()
    pool.refresh()
    needed = suspension.space_needed(nodes)
    if (free := pool.free_space()) < needed:
        raise CapacityError(
            f"the snapshot may need {capacity.gib(needed)}, and the pool has {capacity.gib(free)} free",
            hint="free some space, or stop the cluster first: then no memory is saved",
        )


def _refuse_losing_snapshots(added: Sequence[SeenNode], every: dict[str, _Stored]) -> None:
    for node in added:
        if holders := [label for label, each in every.items() if node.record.name in each.parts]:
            raise ConflictError(
                f"the restore would remove {node.record.name}, which the snapshot {', '.join(holders)} holds",
                hint="delete that snapshot first",
            )


def _unknown(label: str, every: dict[str, _Stored]) -> NotFoundError:
    return NotFoundError(f"there is no snapshot {label}", hint=_listed(every))


def _listed(every: dict[str, _Stored]) -> str:
    return f"the snapshots are: {', '.join(every)}" if every else "the cluster has no snapshots"
