"""Keeps copies of the folders that hold the user's playbooks. A copy is named by a digest of its content.

A hook normally runs from its own folder, so it finds whatever it would find under plain `ansible-playbook`.
The digest shows when it has changed. The copy is run instead if the original has been edited or deleted.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from provisioner.config.yaml.syntax import compose_all, syntax_error
from provisioner.errors import ConfigError, ConflictError
from provisioner.state import files
from provisioner.state.folder import Folder

MAX_BYTES = 64 << 20
MAX_FILES = 10_000
# Commands leave these files in the folder that they are run from. They are not part of a hook.
_OUTPUT = ("*.log", "*.retry", "nohup.out", "*-diagnosis-*.tar.gz")
_DIGEST = "[0-9a-f]" * 16


@dataclass(frozen=True)
class Hook:
    """A user's playbook and the files beside it.

    Attributes:
        playbook: The path that the spec gives, which may be the copy itself.
        copy: The playbook's path within the cluster's folder.
        contents: The files to copy, by their paths relative to the playbook's folder.
        left_out: The entries beside the playbook that are too large to copy.
        cluster_file: The cluster file. It may be in the same folder, but editing it does not change the hook.
    """

    playbook: Path
    copy: Path
    contents: Mapping[Path, bytes] = field(default_factory=dict, repr=False)
    left_out: tuple[str, ...] = ()
    cluster_file: Path | None = None


def gather(folder: Folder, playbook: Path, cluster_file: Path | None = None) -> Hook:
    """Read a playbook and the files beside it, and work out where their copy belongs. Nothing is written."""
    try:
        content = playbook.read_bytes()
        _check_playbook(playbook, content)
        if playbook.parent.parent == folder.hooks:
            return Hook(playbook, playbook)
        paths, left_out = _choose(folder, playbook.parent)
    except OSError as error:
        raise ConfigError(f"cannot read the hook {playbook}: {error}") from error
    contents = {Path(playbook.name): content}
    for path in paths:
        with contextlib.suppress(OSError):  # Ansible could not read it either.
            contents[path.relative_to(playbook.parent)] = path.read_bytes()
    digest = hashlib.sha256()
    for name, data in sorted(contents.items()):
        if playbook.parent / name != cluster_file:
            digest.update(bytes(name) + b"\0" + hashlib.sha256(data).digest())
    return Hook(
        playbook, folder.hooks / digest.hexdigest()[:16] / playbook.name, contents, left_out, cluster_file
    )


def store(folder: Folder, hook: Hook) -> bool:
    """Write the hook's copy into the cluster's folder. Returns whether that changed the hook."""
    root, changed = hook.copy.parent, False
    # A copy that an earlier release made has no record of its origin. It is left that way.
    if hook.contents and (not root.exists() or _origin_record(root).exists()):
        origin = {"folder": hook.playbook.parent, "cluster_file": hook.cluster_file}
        files.write(_origin_record(root), json.dumps(origin, default=str))
    for name, data in hook.contents.items():
        for parent in reversed((root / name).relative_to(folder.path).parents):
            files.make_folder(folder.path / parent)
        written = files.write(root / name, data)
        changed |= written and hook.playbook.parent / name != hook.cluster_file
    return changed


def original(folder: Folder, hook: Hook) -> Path | None:
    """Return the playbook's original path if it has not changed since it was copied, and otherwise None."""
    if hook.playbook != hook.copy:
        return hook.playbook
    try:
        origin = json.loads(_origin_record(hook.copy.parent).read_bytes())
        cluster_file = origin["cluster_file"] and Path(origin["cluster_file"])
        found = gather(folder, Path(origin["folder"], hook.copy.name), cluster_file)
    except (OSError, ValueError, KeyError, ConfigError):
        return None
    return found.playbook if found.copy == hook.copy else None


def keep_only(folder: Folder, copies: Collection[str]) -> None:
    """Delete every copy of a hook except these."""
    wanted = {Path(copy).parent for copy in copies}
    for entry in folder.hooks.glob(_DIGEST):
        if entry not in wanted:
            _origin_record(entry).unlink(missing_ok=True)
            shutil.rmtree(entry)


def _origin_record(root: Path) -> Path:
    return root.with_suffix(".origin")


def _choose(folder: Folder, root: Path) -> tuple[list[Path], tuple[str, ...]]:
    """Choose the files to copy, smallest entries first. Also returns the names of those that do not fit."""
    holds_keys = _is_cluster_folder(root, folder)

    def is_wanted(entry: Path) -> bool:
        # A hidden folder beside the playbook belongs to some tool, as .venv does.
        hidden = entry.name.startswith(".") and os.path.isdir(entry)  # noqa: PTH112
        return not (hidden or any(map(entry.match, _OUTPUT)) or (holds_keys and folder.owns(entry.name)))

    entries = {
        entry.name: _measure(_files(folder, entry, frozenset({os.path.realpath(root)})))
        for entry in sorted(filter(is_wanted, root.iterdir()))
    }
    chosen: list[Path] = []
    left_out, total = [], 0
    for name, (size, paths) in sorted(entries.items(), key=lambda item: item[1][0]):
        if total + size > MAX_BYTES or len(chosen) + len(paths) > MAX_FILES:
            left_out.append(name)
        else:
            chosen, total = chosen + paths, total + size
    return chosen, tuple(sorted(left_out))


def _measure(paths: Iterator[Path]) -> tuple[int, list[Path]]:
    """Add up the sizes of files and list them, stopping as soon as a limit is passed."""
    size, found = 0, []
    for path in paths:
        with contextlib.suppress(OSError):
            size += path.stat().st_size
            found.append(path)
        if size > MAX_BYTES or len(found) > MAX_FILES:
            break
    return size, found


def _files(folder: Folder, path: Path, above: frozenset[str]) -> Iterator[Path]:
    if path.name in (".git", "__pycache__") or path.name.endswith(("~", ".swp")):
        return
    with contextlib.suppress(OSError):
        if path.is_file():
            yield path
        elif (real := os.path.realpath(path)) not in above and not _is_cluster_folder(Path(real), folder):
            for entry in sorted(path.iterdir()):
                yield from _files(folder, entry, above | {real})


def _is_cluster_folder(path: Path, own: Folder) -> bool:
    """Tell whether this is some cluster's folder. Those hold keys and change often, so none is copied."""
    try:
        return path == own.path or Folder(path).read() is not None
    except ConflictError:
        return Folder(path).key.exists()


def _check_playbook(path: Path, data: bytes) -> None:
    try:
        documents = compose_all(data)
    except (yaml.YAMLError, RecursionError) as error:
        raise syntax_error(error, data.decode(errors="surrogateescape"), f"the hook {path}") from None
    if [type(root) for root in documents] != [yaml.SequenceNode]:
        raise ConfigError(
            f"the hook {path} is not a playbook", hint="write a list of plays, each with `hosts:`"
        )
