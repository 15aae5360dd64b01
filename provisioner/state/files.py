"""Writes files in such a way that a crash cannot leave one half written."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from provisioner.errors import ConfigError, UnconfirmedError

PARTIAL = ".partial"


def write(path: Path, content: bytes | str) -> bool:
    """Give `path` this content, readable by its owner alone. Returns whether that changed anything."""
    data = content.encode() if isinstance(content, str) else content
    if path.is_file() and path.read_bytes() == data:
        return False
    make_folder(path.parent)
    with _replacing(path, path.with_name(path.name + PARTIAL)) as file:
        file.write(data)
    return True


@contextmanager
def exporting(path: Path) -> Iterator[BinaryIO]:
    """Open a file at a path that the user chose. It appears under that name only once it is complete."""
    partial = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}{PARTIAL}")
    try:
        with _replacing(path, partial) as file:
            yield file
    finally:
        partial.unlink(missing_ok=True)


def check_target(path: Path, *, overwrite: bool) -> None:
    """Refuse a path that cannot be written, or that exists unless `overwrite` is set."""
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise ConfigError(f"{path} cannot be written", hint="name a file in a folder that exists")
    if path.exists() and not overwrite:
        raise UnconfirmedError(f"this overwrites {path}", hint="choose another name, or pass --yes")


@contextmanager
def _replacing(path: Path, partial: Path) -> Iterator[BinaryIO]:
    with open(partial, "w+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def make_folder(path: Path) -> None:
    """Make a private folder but not its parents, so a late write cannot bring back a removed cluster."""
    if not path.is_dir():
        path.mkdir(mode=0o700, exist_ok=True)
