"""Decides which folder a deploy works in, and checks that it is the cluster's own."""

from __future__ import annotations

import os
import re
from pathlib import Path

from provisioner.cluster.stored import refuse_half_restored
from provisioner.errors import ConfigError, ConflictError
from provisioner.guest.playbooks import ansible
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state.folder import Folder
from provisioner.state.model import State

# XML cannot hold control characters or undecodable bytes, and OpenSSH has no escape for `${`.
_UNUSABLE_IN_PATH = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|\$\{")


def choose(session: Session, name: str, seen: SeenCluster | None, known: Path | None) -> Folder:
    """Return the `known` folder, or else the one in the state folder.

    Without --state-dir, a user's own cluster stays in the folder on record, unless that has been moved.
    """
    path = known or _real(session.settings.state_dir / name)
    if seen and not (known or session.settings.state_dir_given):
        record, recorded = seen.record, _real(seen.record.folder)
        moved_here = Folder(path).has_moved_from(recorded, record.uuid)
        if record.owner == session.site.user() and recorded != path and not moved_here:
            session.report.say(f"the cluster exists, and its folder is {recorded}")
            path = recorded
    found = _UNUSABLE_IN_PATH.search(str(path))
    if unusable := found[0] if found else ansible.variable_in(path):
        raise ConfigError(
            f"the folder {str(path)!r} has {unusable!r} in its path", hint="choose another --state-dir"
        )
    return Folder(path)


def checked_state(session: Session, name: str, folder: Folder, seen: SeenCluster | None) -> State | None:
    """Return the folder's state, after checking that the folder and libvirt describe the same cluster."""
    if seen:
        _check_move(session, seen.record, folder)
        locks.require_owner(session.site, seen.record)
    try:
        state = folder.read()
        # Another deploy of the same cluster may be making the folder right now.
        foreign = state is None and not folder.is_blank() and (state := folder.read()) is None
    except PermissionError as error:
        raise ConflictError(f"{folder.path} is not yours to read", hint="choose another name") from error
    if seen and (state is None or state.uuid != seen.record.uuid):
        raise folder.fault(seen.record.uuid)
    if foreign or (state and state.name != name):
        raise ConflictError(
            f"{folder.path} exists, and is not this cluster's folder",
            hint="move it away, or choose another name",
        )
    if state and not seen and session.hypervisor.uri not in state.uris:
        raise ConflictError(
            f"{folder.path} belongs to a cluster on {', '.join(state.uris)}",
            hint="pass that as --connect, or choose another name",
        )
    refuse_half_restored(folder, name)
    return state


def _real(path: Path) -> Path:
    """Unlike Path.resolve, this leaves a loop of links for a later step to name."""
    return Path(os.path.realpath(path))


def _check_move(session: Session, record: ClusterRecord, folder: Folder) -> None:
    """A folder in a new place is adopted if it carries the cluster's UUID and the old one is gone."""
    if _real(record.folder) == _real(folder.path):
        return
    if record.owner != session.site.user() or not folder.state_of(record.uuid):
        raise ConflictError(
            f"a cluster of this name exists, with the folder {record.folder} (user {record.owner})",
            hint="choose another name, or deploy with that folder's parent as --state-dir",
        )
    if Folder(record.folder).state_of(record.uuid):
        raise ConflictError(
            f"{folder.path} is a copy of the cluster's folder, {record.folder}, which is still there",
            hint="leave out --state-dir, or move the old folder away to have this one adopted",
        )
