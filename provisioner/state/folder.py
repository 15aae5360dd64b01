"""The layout of a cluster's folder, its `state.json`, and its lock."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from provisioner.config import ClusterSpec
from provisioner.config.model.hooks import copy_within
from provisioner.config.yaml.tree import dotted
from provisioner.errors import ConflictError
from provisioner.plan.model.records import Place
from provisioner.state import files, stored_spec
from provisioner.waiting import Deadline, Pending

VERSION = 1
STATE = "state.json"


@dataclass(frozen=True)
class Installed:
    """An add-on's release. `digest` is None from when Helm begins on it until it has succeeded."""

    namespace: str
    digest: str | None = None


@dataclass(frozen=True)
class State:
    """`spec` is kept here as well as in cluster.yml, which a user may edit and deploy.
    `initialised` says that the control plane has come up; `joined` names the nodes that have been Ready.
    `places` has every node that may have left a trace, and `leaving` those whose removal cannot be undone.
    `changing` is set until a deploy has finished; `balanced` is the digest of what all balancers have,
    and `runtime` of what each containerd has. `hooked` names the after_deploy hooks that have run.

    A field that is added here, to `Place` or to `Installed` needs a default that is true of older clusters,
    whose files lack it. `unknown_settings` is not stored: it names a later release's keys in the stored spec,
    which `spec` leaves out."""

    uuid: UUID
    name: str
    uris: tuple[str, ...]
    spec: dict[str, Any] | None = None
    initialised: bool = False
    joined: frozenset[str] = frozenset()
    places: Mapping[str, Place] = field(default_factory=dict)
    leaving: frozenset[str] = frozenset()
    changing: bool = False
    balanced: str | None = None
    runtime: str | None = None
    mirror: str | None = None
    addons: Mapping[str, Installed] = field(default_factory=dict)
    hooked: tuple[str, ...] = ()
    unknown_settings: tuple[str, ...] = field(default=(), compare=False)

    @property
    def deployed_spec(self) -> ClusterSpec | None:
        """The spec of the last deploy, or None if no deploy has got as far as storing one."""
        return ClusterSpec.as_deployed(self.spec) if self.spec else None


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.spec = path / "cluster.yml"
        self.kubeconfig = path / "kubeconfig"
        self.exposed_kubeconfig = path / "kubeconfig-exposed"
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

    def owns(self, name: str) -> bool:
        """Whether the entry of this name is provisioner's. A user may keep other files here."""
        paths = [path for path in vars(self).values() if path != self.path]
        return name in (STATE, f"{self.key.name}.pub", *(path.name for path in paths))

    def host_key(self, node: str) -> Path:
        return self.nodes / f"{node}.host_key"

    def installer(self, node: str) -> Path:
        return self.nodes / f"{node}.sh"

    def read(self) -> State | None:
        """None if there is no state.json."""
        try:
            return self._parse((self.path / STATE).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError as error:
            raise ConflictError(
                f"{self.path / STATE} is damaged, or is not provisioner's ({_fault(error)})",
                hint="restore it from a copy, such as one under snapshots/ there, or move the folder away",
            ) from error

    def _parse(self, content: bytes) -> State:
        document = json.loads(content)
        if not isinstance(document, dict) or type(document.get("version")) is not int:
            raise ValueError("it has no version number")
        if document["version"] != VERSION:
            raise ConflictError(
                f"{self.path} is in format {document['version']}, and this release reads {VERSION}",
                hint="upgrade provisioner",
            )
        # The spec is read apart, as a user's values in it may be JSON that pydantic's parser does not take.
        spec, unknown = document.pop("spec", None), tuple[str, ...]()
        if isinstance(spec, dict):
            spec, unknown = stored_spec.conform(spec)
        elif spec is not None:
            raise ValueError("spec: is not a mapping")
        state = _adapter().validate_json(json.dumps(document), strict=True)
        if spec and isinstance(spec["hooks"], dict):
            spec["hooks"] = {stage: self._here(copies) for stage, copies in spec["hooks"].items()}
        return replace(state, spec=spec, hooked=tuple(self._here(state.hooked)), unknown_settings=unknown)

    def _here(self, hooks: Iterable[str]) -> list[str]:
        return [str(copy_within(self.path, path) or path) for path in hooks]

    def state_of(self, uuid: UUID) -> State | None:
        """The state, if this folder can be read and is that cluster's."""
        try:
            state = self.read()
        except (ConflictError, OSError):
            return None
        return state if state and state.uuid == uuid else None

    def has_moved_from(self, old: Path, uuid: UUID) -> bool:
        """Whether this folder is that cluster's, and `old` no longer is. A copy has not moved."""
        return bool(self.state_of(uuid)) and not Folder(old).state_of(uuid)

    def fault(self, uuid: UUID) -> ConflictError:
        """Why `state_of` gives nothing, or a state that has no spec."""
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
        """A file that another release wrote is left as it is, unless the state differs from what it says."""
        text, stored = _text(state), self.state_of(state.uuid)
        if stored and _text(stored) == text:
            return False
        return files.write(self.path / STATE, text)

    def is_blank(self) -> bool:
        """Missing or empty, as a crash at the very start or end of a cluster's life leaves it."""
        if not self.path.exists():
            return True
        return self.path.is_dir() and {entry.name for entry in self.path.iterdir()} <= {STATE + files.PARTIAL}

    @contextmanager
    def lock(
        self, deadline: Deadline, on_wait: Callable[[], str | None], *, create: bool = False
    ) -> Iterator[int]:
        """Hold the folder against other commands. Yields the descriptor that carries the lock.

        The lock is on the directory itself, so that it can be deleted by the holder and leaves no file.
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
        """state.json goes last: until then, a later clean-up still knows the folder."""
        for entry in self.path.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            elif entry.name != STATE:
                entry.unlink()
        (self.path / STATE).unlink(missing_ok=True)
        self.path.resolve().rmdir()
        if self.path.is_symlink():
            self.path.unlink()


@cache
def _adapter() -> TypeAdapter[State]:
    return TypeAdapter(State)


def _fault(error: ValueError) -> str:
    """One line, without the faulty value, which may be a credential."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{dotted(first['loc'])}: {first['msg']}"
    return str(error)


def _text(state: State) -> str:
    document = {"version": VERSION, **vars(state)}
    del document["unknown_settings"]
    document["spec"] = document.pop("spec")  # It is long, so it goes last.
    return json.dumps(document, indent=2, default=_plain) + "\n"


def _plain(value: object) -> object:
    if isinstance(value, UUID):
        return str(value)
    return sorted(value) if isinstance(value, frozenset) else vars(value)
