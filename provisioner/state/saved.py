"""Saves and restores the cluster's folder along with a snapshot, and records that a restore is under way."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from provisioner.config.yaml.writing import dump_yaml
from provisioner.state import files
from provisioner.state.credentials import key_pairs, rotation
from provisioner.state.folder import STATE, Folder

# These settings take effect on the host and not inside the nodes, so a restore does not undo them.
_HOST_SIDE_KEYS = ("tags", "ttl", "autostart", "expose")


def save(folder: Folder, label: str) -> None:
    forget(folder, label)
    files.make_folder(folder.snapshots)
    _copy(folder, folder.path, folder.snapshots / label)


def exists(folder: Folder, label: str) -> bool:
    return (folder.snapshots / label).is_dir()


def with_other_keys(folder: Folder) -> list[str]:
    """Name the saved folders whose CA is not the cluster's present one."""
    present = key_pairs.in_file(folder.pki / "ca.crt")
    found = {copy.name: key_pairs.in_file(Folder(copy).pki / "ca.crt") for copy in folder.snapshots.glob("*")}
    return sorted(name for name, then in found.items() if then and present and then != present)


def load(folder: Folder, label: str) -> None:
    """Put the saved files back.

    Files that were made since the snapshot are kept, because they may be the user's. The exception is the
    files of nodes that the snapshot lacks. Settings that take effect on the host keep their present values.
    """
    now, source = folder.read(), folder.snapshots / label
    _copy(folder, source, folder.path)
    kept = {_node_of(path) for path in (source / folder.nodes.name).glob("*")}
    for path in folder.nodes.glob("*"):
        if path.is_file() and _node_of(path) not in kept:
            path.unlink()
    then = folder.read()
    if now and now.spec and then and then.spec:
        spec = then.spec | {key: now.spec[key] for key in _HOST_SIDE_KEYS}
        spec["network"] = spec["network"] | {"host_dns": now.spec["network"]["host_dns"]}
        folder.write(replace(then, spec=spec))
        files.write(folder.spec, dump_yaml(spec))


def forget(folder: Folder, label: str) -> None:
    if exists(folder, label):
        shutil.rmtree(folder.snapshots / label)


def begin_restore(folder: Folder, label: str) -> None:
    files.write(folder.restoring, label)


def end_restore(folder: Folder) -> None:
    folder.restoring_etcd.unlink(missing_ok=True)
    rotation.end(folder)
    folder.restoring.unlink()


def restoring(folder: Folder) -> str | None:
    """Return the label of the snapshot whose restore has begun and has not finished, or None."""
    try:
        return folder.restoring.read_text()
    except FileNotFoundError:
        return None


def _copy(folder: Folder, source: Path, target: Path) -> None:
    files.make_folder(target)
    for name in _saved_names(folder):
        for path in _walk(source / name):
            copy = target / path.relative_to(source)
            if path.is_dir():
                files.make_folder(copy)
            else:
                files.write(copy, path.read_bytes())


def _node_of(path: Path) -> str:
    return path.name.partition(".")[0]


def _saved_names(folder: Folder) -> list[str]:
    paths = [folder.spec, folder.kubeconfig, folder.known_hosts, folder.ssh_config, folder.inventory]
    # The nodes' disks and memory hold the rules of a network fault, so a restore must know to remove them.
    paths.append(folder.network_fault)
    return [*(path.name for path in (*paths, folder.key, folder.pki, folder.nodes, folder.hooks)), STATE]


def _walk(path: Path) -> Iterator[Path]:
    if path.exists():
        yield path
        yield from sorted(path.rglob("*"))
