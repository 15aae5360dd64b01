"""What a cluster's folder says of it: the deployed spec, and any command that was left unfinished."""

from __future__ import annotations

import os
from pathlib import Path

from provisioner.config import ClusterSpec
from provisioner.errors import ConflictError, NotFoundError, RefusedError
from provisioner.host import facts
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster
from provisioner.state import saved
from provisioner.state.folder import Folder
from provisioner.state.model import State


def state_of(cluster: SeenCluster) -> State | None:
    """Return None if the folder is gone, damaged or another cluster's."""
    return Folder(cluster.record.folder).state_of(cluster.record.uuid)


def deployment(cluster: SeenCluster) -> tuple[State, ClusterSpec]:
    """Return the folder's state and the spec in it, or raise an error that says why there is none."""
    state = state_of(cluster)
    if state is None or (spec := state.deployed_spec) is None:
        raise Folder(cluster.record.folder).fault(cluster.record.uuid)
    return state, spec


def refuse_half_restored(folder: Folder, name: str, *, etcd_too: bool = True, keys_too: bool = True) -> None:
    """Refuse a cluster whose state or keys a command had begun to replace."""
    if keys_too and folder.rotation.exists():
        raise ConflictError(
            "a rotation of the CAs was interrupted", hint=f"run `provisioner certs {name} --rotate-ca` again"
        )
    if etcd_too and folder.restoring_etcd.exists():
        raise ConflictError(
            "a restore of etcd was interrupted", hint=f"run `provisioner etcd restore {name} FILE` again"
        )
    if label := saved.restoring(folder):
        raise ConflictError(
            f"a restore of the snapshot {label} was interrupted",
            hint=f"finish it with `provisioner snapshot restore {name} --label {label}`",
        )


def refuse_unfinished_clone(state: State | None) -> None:
    if state and state.origin and state.origin.stage != "done":
        raise RefusedError(
            f"the clone of {state.origin.name} is not finished",
            hint=f"run `provisioner clone {state.origin.name} --name {state.name}` again, or clean it up",
        )


def refuse_unfinished(cluster: SeenCluster, *, keys_too: bool = True) -> None:
    refuse_half_restored(Folder(cluster.record.folder), cluster.record.name, keys_too=keys_too)
    state = state_of(cluster)
    refuse_unfinished_clone(state)
    if not cluster.complete or (state and state.leaving):
        raise RefusedError(
            "the cluster has not been deployed to the end", hint="run `provisioner deploy` again"
        )


def require_file(record: ClusterRecord, path: Path) -> Path:
    """Return `path`, a file in the cluster's folder, or raise an error that says why it is not there."""
    folder = Folder(record.folder)
    if folder.state_of(record.uuid) is None:
        if not os.access(folder.path, os.R_OK) and record.owner != facts.user():
            raise NotFoundError(f"{path} is missing, or only {record.owner} may read it")
        fault = folder.fault(record.uuid)
        raise NotFoundError(fault.cause, hint=fault.hint)
    if not path.exists():
        raise NotFoundError(f"{path} is missing", hint="`provisioner deploy` writes it again")
    return path
