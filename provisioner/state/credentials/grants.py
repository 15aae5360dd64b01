"""The grants of access that a cluster's folder records.

The folder is the authority, and the cluster's role bindings follow it. No snapshot holds this record, so a
restore neither ends a grant nor revives one.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from provisioner.clock import now
from provisioner.errors import ConflictError
from provisioner.plan import access
from provisioner.plan.access import Rights
from provisioner.state import files
from provisioner.state.credentials import key_pairs
from provisioner.state.folder import Folder


@dataclass(frozen=True)
class Issued:
    """One kubeconfig that was given out. `authority` is a digest of the CA that signed its certificate."""

    rights: Rights
    serial: str
    authority: str
    kubeconfig: Path

    @property
    def identity(self) -> str:
        return access.identity(self.rights.user, self.serial)


class _Record(BaseModel):
    version: Literal[1]
    grants: tuple[Issued, ...]


def authority(folder: Folder) -> str:
    return hashlib.sha256(key_pairs.in_file(folder.pki / "ca.crt") or b"").hexdigest()


def in_force(folder: Folder) -> list[Issued]:
    """The grants that have not expired and are of the cluster's present CA, the oldest first."""
    try:
        record = _Record.model_validate_json(folder.grants.read_bytes())
    except FileNotFoundError:
        return []
    except ValidationError as error:
        raise ConflictError(
            f"{folder.grants} is damaged, or from a newer release of provisioner",
            hint="restore it from a copy, or delete it and grant again",
        ) from error
    own, moment = authority(folder), now()
    return [each for each in record.grants if each.authority == own and each.rights.expires > moment]


def store(folder: Folder, grants: Sequence[Issued]) -> None:
    files.write(folder.grants, _Record(version=1, grants=tuple(grants)).model_dump_json(indent=2) + "\n")


def mark_pending(folder: Folder) -> None:
    """Note that the cluster's bindings may differ from the record, unless there has never been a grant."""
    if folder.grants.exists():
        files.write(folder.grants_pending, "")


def are_pending(folder: Folder) -> bool:
    return folder.grants_pending.exists()
