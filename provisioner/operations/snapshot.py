"""`snapshot`: the whole cluster at one instant."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from uuid import uuid4

from provisioner.clock import now
from provisioner.cluster import clocks, folder_files, networks, power, stored
from provisioner.cluster.removal import remove_nodes
from provisioner.errors import CapacityError, ConfigError, ConflictError, NotFoundError, ProvisionerError
from provisioner.hypervisor.resume_guard import resume_guard
from provisioner.plan import capacity
from provisioner.plan.model import names
from provisioner.plan.model.records import SnapshotPart
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.results import Result, Timestamp
from provisioner.session import locks
from provisioner.session.locks import Held
from provisioner.session.session import Session
from provisioner.state import saved
from provisioner.state.folder import Folder

LABEL = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
AT_ONCE = 4
SPARE_SPACE = 256 << 20


@dataclass(frozen=True)
class Snapshot(Result):
    """A snapshot of a whole cluster.

    Attributes:
        label: Its name.
        created: When it was taken.
        whole: Whether every node still has its part. Only a whole snapshot can be restored.
        memory: Whether it holds the nodes' memory. That of a stopped cluster does not.
        nodes: The nodes that it holds.
    """

    label: str
    created: Timestamp
    whole: bool
    memory: bool
    nodes: tuple[str, ...]


def snapshots(session: Session, cluster: SeenCluster) -> list[Snapshot]:
    found = [_summary(label, parts) for label, parts in _parts(session, cluster).items()]
    return sorted(found, key=lambda snapshot: (snapshot.created, snapshot.label))


def create(session: Session, name: str, label: str) -> Snapshot:
    if not LABEL.fullmatch(label):
        raise ConfigError(
            f"{label!r} cannot be a label", hint="use up to 63 letters, digits, dots, dashes and underscores"
        )
    with locks.holding(session, name, "snapshot create") as held:
        cluster, folder, lock = _with_folder(held)
        stored.refuse_unfinished(cluster)
        existing = snapshots(session, cluster)
        if any(snapshot.label == label and snapshot.whole for snapshot in existing):
            raise ConflictError(f"the label {label} is in use", hint=_those_that_exist(existing))
        for uri in dict.fromkeys(node.host for node in cluster.nodes):
            _check_space(session.on(uri), cluster, [node for node in cluster.nodes if node.host == uri])

        included = tuple(node.record.name for node in cluster.nodes)
        part = SnapshotPart(
            label, uuid4().hex, now(), included, any(n.power is not Power.OFF for n in cluster.nodes)
        )
        with session.report.phase("snapshot"):
            _remove(session, cluster, folder, label)
            # The folder's files are saved first. The snapshot counts as whole once the last VM has it.
            saved.save(folder, label)
            try:
                _save_nodes(session, cluster, part, lock)
            except ProvisionerError:
                with contextlib.suppress(ProvisionerError, OSError):
                    _remove(session, cluster, folder, label)
                raise
        clocks.try_to_set_clocks(session, cluster, [node for node in cluster.nodes if node.reachable])
    return Snapshot(label, part.created, True, part.memory, included)


def restore(session: Session, name: str, label: str, *, overcommit: bool) -> None:
    with locks.holding(session, name, "snapshot restore") as held:
        cluster, folder, _ = _with_folder(held)
        every = _parts(session, cluster)
        parts = every.get(label)
        if parts is None:
            raise _unknown(session, cluster, label)
        if not _summary(label, parts).whole or not saved.exists(folder, label):
            raise ConflictError(f"the snapshot {label} is not whole", hint="delete it, or take it again")
        kept = [node for node in cluster.nodes if node.record.name in parts]
        added = [node for node in cluster.nodes if node not in kept]
        _refuse_losing_snapshots(added, every)
        power.check_startable(session, cluster, kept, overcommit=overcommit)

        hypervisor = session.hypervisor
        with session.report.phase("restore"):
            saved.begin_restore(folder, label)
            power.start_network(session, cluster)
            # All are paused first, so that no node talks to one that has already been reverted.
            for node in cluster.nodes:
                hypervisor.domains.pause(node.uuid)
                hypervisor.domains.forget_saved_memory(node.uuid)
            _together(kept, lambda node: hypervisor.snapshots.revert(node.uuid, parts[node.record.name]))
            remove_nodes(session, added, "it was added after the snapshot")
            saved.load(folder, label)
            cluster = session.hosts.find(name)
            networks.match_nodes(session, cluster)
            folder_files.rewrite_paths(cluster, session.site.jump)
            stopped_at = power.power_on(hypervisor.domains, session.report, cluster.nodes)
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
        if label not in _parts(session, cluster):
            raise _unknown(session, cluster, label)
        if saved.restoring(folder) == label:
            stored.refuse_unfinished(cluster)
        with session.report.phase("snapshot"):
            _remove(session, cluster, folder if held.lock else None, label)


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
        _together(cluster.nodes, save)


def _together(nodes: Sequence[SeenNode], call: Callable[[SeenNode], None]) -> None:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(call, nodes))


def _remove(session: Session, cluster: SeenCluster, folder: Folder | None, label: str) -> None:
    for node in cluster.nodes:
        session.hypervisor.snapshots.delete(node.uuid, label)
    if folder:
        saved.forget(folder, label)


def _parts(session: Session, cluster: SeenCluster) -> dict[str, dict[str, SnapshotPart]]:
    """Return the VMs' own snapshots, by label and then by node."""
    found: dict[str, dict[str, SnapshotPart]] = defaultdict(dict)
    for node in cluster.nodes:
        for part in session.hypervisor.snapshots.parts(node.uuid):
            found[part.label][node.record.name] = part
    return dict(found)


def _summary(label: str, parts: dict[str, SnapshotPart]) -> Snapshot:
    first = next(iter(parts.values()))
    whole = set(first.members) == set(parts) and all(part.id == first.id for part in parts.values())
    return Snapshot(label, first.created, whole, any(part.memory for part in parts.values()), first.members)


def _with_folder(held: Held) -> tuple[SeenCluster, Folder, int]:
    folder = Folder(held.cluster.record.folder)
    if held.lock is None:
        raise folder.fault(held.cluster.record.uuid)
    return held.cluster, folder, held.lock


def _check_space(session: Session, cluster: SeenCluster, nodes: Sequence[SeenNode]) -> None:
    pool = session.hypervisor.storage.find(names.pool_uuid(cluster.record.uuid))
    if pool is None:
        raise ConflictError(
            "the cluster's storage pool has been removed", hint="`provisioner deploy` makes it again"
        )
    pool.start()
    pool.refresh()
    needed = SPARE_SPACE + sum(node.memory for node in nodes if node.power is not Power.OFF)
    if (free := pool.free_space()) < needed:
        raise CapacityError(
            f"the snapshot may need {capacity.gib(needed)}, and the pool has {capacity.gib(free)} free",
            hint="free some space, or stop the cluster first: then no memory is saved",
        )


def _refuse_losing_snapshots(added: Sequence[SeenNode], every: dict[str, dict[str, SnapshotPart]]) -> None:
    for node in added:
        if holders := [label for label, parts in every.items() if node.record.name in parts]:
            raise ConflictError(
                f"the restore would remove {node.record.name}, which the snapshot {', '.join(holders)} holds",
                hint="delete that snapshot first",
            )


def _unknown(session: Session, cluster: SeenCluster, label: str) -> NotFoundError:
    return NotFoundError(f"there is no snapshot {label}", hint=_those_that_exist(snapshots(session, cluster)))


def _those_that_exist(existing: Sequence[Snapshot]) -> str:
    return (
        f"the snapshots are: {', '.join(s.label for s in existing)}"
        if existing
        else "the cluster has no snapshots"
    )
