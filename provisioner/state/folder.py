"""The layout of a cluster's folder, and its lock. `model.py` has the content of its `state.json`."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from uuid import UUID

from provisioner.config.model.hooks import copy_within
from provisioner.errors import ConflictError
from provisioner.state import files, model
from provisioner.state.model import State
from provisioner.waiting import Deadline, Pending

STATE = "state.json"


class Folder:
    """The paths in one cluster's folder. The folder need not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.spec = path / "cluster.yml"
        self.kubeconfig = path / "kubeconfig"
        self.exposed_kubeconfig = path / "kubeconfig-exposed"
        self.merged = path / "merged"
        self.hooks = path / "hooks"
        self.key = path / "id_ed25519"
        self.known_hosts = path / "known_hosts"
        self.ssh_config = path / "ssh_config"
        self.inventory = path / "inventory.yml"
        self.pki = path / "pki"
        self.logs = path / "logs"
        self.nodes = path / "nodes"
        self.snapshots = path / "snapshots"
        self.restoring = path / "restoring"
        self.restoring_etcd = path / "restoring-etcd"
        self.backups = path / "backups"
        self.access = path / "access"
        self.grants = path / "grants.json"
        self.grants_pending = path / "grants-pending"
        self.network_fault = path / "fault.json"
        self.rotation = path / "rotation"
        self.retired_cas = path / "retired-cas.pem"

    def owns(self, name: str) -> bool:
        """Tell whether the entry of this name is provisioner's own. A user may keep other files here."""
        paths = [path for path in vars(self).values() if path != self.path]
        return name in (STATE, f"{self.key.name}.pub", *(path.name for path in paths))

    def host_key(self, node: str) -> Path:
        return self.nodes / f"{node}.host_key"

    def endorsement_key(self, node: str) -> Path:
        """The pinned public key of the node's TPM."""
        return self.nodes / f"{node}.endorsement_key"

    def variables(self, node: str) -> Path:
        """The node's variables for the Ansible roles."""
        return self.nodes / f"{node}.yml"

    def installer(self, node: str) -> Path:
        """Where the first release kept a script with the node's files."""
        return self.nodes / f"{node}.sh"

    def read(self) -> State | None:
        """Read the state, or None if there is no state.json. Raises ConflictError if it is unusable."""
        try:
            return self._with_hooks_here(model.parse((self.path / STATE).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except model.UnknownVersionError as error:
            raise ConflictError(
                f"{self.path} is in format {error.version}, and this release reads {model.VERSION}",
                hint="upgrade provisioner",
            ) from error
        except ValueError as error:
            raise ConflictError(
                f"{self.path / STATE} is damaged, or is not provisioner's ({error})",
                hint="restore it from a copy, such as one under snapshots/ there, or move the folder away",
            ) from error

    def _with_hooks_here(self, state: State) -> State:
        """Point the stored paths of hooks at their copies in this folder, which may have been moved."""

        def here(hooks: Iterable[str]) -> list[str]:
            return [str(copy_within(self.path, path) or path) for path in hooks]

        spec = state.spec
        if spec and isinstance(spec["hooks"], dict):
            spec = spec | {"hooks": {stage: here(copies) for stage, copies in spec["hooks"].items()}}
        return replace(state, spec=spec, hooked=tuple(here(state.hooked)))

    def state_of(self, uuid: UUID) -> State | None:
        """Return the state if this folder can be read and belongs to the cluster `uuid`, or None."""
        try:
            state = self.read()
        except (ConflictError, OSError):
            return None
        return state if state and state.uuid == uuid else None

    def has_moved_from(self, old: Path, uuid: UUID) -> bool:
        """Tell whether the cluster's folder was moved here from `old`. After a copy, `old` still counts."""
        return bool(self.state_of(uuid)) and not Folder(old).state_of(uuid)

    def fault(self, uuid: UUID) -> ConflictError:
        """Explain why `state_of` returned None, or a state that has no spec."""
        try:
            state = self.read()
        except ConflictError as error:
            return error
        except OSError as error:
            return ConflictError(
                f"{self.path} cannot be read: {error.strerror}", hint="check its permissions"
            )
        if state and state.uuid == uuid:
            return ConflictError("the cluster has not been deployed", hint="run `provisioner deploy` again")
        if state:
            cause = f"{self.path} does not carry the cluster's UUID"
        else:
            cause = f"{self.path / STATE if self.path.exists() else self.path} is gone"
        return ConflictError(
            cause,
            hint="if the cluster's folder has moved, deploy with its new parent as --state-dir;"
            " otherwise restore it from a copy. Without it, the cluster can only be removed",
        )

    def write(self, state: State) -> bool:
        """Store the state, and return whether that changed the file.

        An unchanged state is not written, so a file from another release keeps the keys that this one lacks.
        """
        text, stored = model.serialise(state), self.state_of(state.uuid)
        if stored and model.serialise(stored) == text:
            return False
        return files.write(self.path / STATE, text)

    def is_blank(self) -> bool:
        """Tell whether the folder is missing or empty, as after a crash while it was made or removed."""
        if not self.path.exists():
            return True
        return self.path.is_dir() and {entry.name for entry in self.path.iterdir()} <= {STATE + files.PARTIAL}

    @contextmanager
    def lock(
        self, deadline: Deadline, on_wait: Callable[[], str | None], *, create: bool = False
    ) -> Iterator[int]:
        """Lock the folder against other commands, and yield the file descriptor that holds the lock.

        The lock is on the directory itself, so the holder can delete the folder and no lock file stays
        behind. While another command has the lock, `on_wait` is called, and may return a description of that
        command.
        """

        def try_lock() -> int | Pending:
            if create:
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, reason = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY), None
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(descriptor), self.path.stat()):
                    return descriptor
            except BlockingIOError:
                reason = on_wait()
            except FileNotFoundError:
                pass
            os.close(descriptor)
            return Pending(reason or f"another command is working in {self.path}")

        held = deadline.wait_for(try_lock, interval=0.2)
        try:
            yield held
        finally:
            os.close(held)

    def remove(self) -> None:
        """Delete the folder. state.json goes last, so that an interrupted clean-up can be run again."""
        for entry in self.path.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            elif entry.name != STATE:
                entry.unlink()
        (self.path / STATE).unlink(missing_ok=True)
        self.path.resolve().rmdir()
        if self.path.is_symlink():
            self.path.unlink()
