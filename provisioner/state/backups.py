"""Checks on an etcd backup, which is a plain snapshot as `etcdctl snapshot save` writes it."""

from __future__ import annotations

import hashlib
import mmap
from pathlib import Path

from provisioner.errors import ConfigError

_BOLT_MAGIC, _MAGIC_AT = bytes.fromhex("edda0ced"), 16
_TRAILER = hashlib.sha256().digest_size
_BLOCK = 1 << 20


def check(path: Path, *authorities: bytes) -> None:
    """Refuse a file that is not a whole backup of the cluster that has had one of these CA certificates.

    A cluster publishes that certificate in ConfigMaps, so each of its backups contains it.
    """
    try:
        with path.open("rb") as file:
            if file.read(_MAGIC_AT + len(_BOLT_MAGIC))[_MAGIC_AT:] != _BOLT_MAGIC:
                raise ConfigError(
                    f"{path} is not an etcd backup", hint="name a file of `provisioner etcd backup`"
                )
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                whole, own = _is_whole(data), any(data.find(each.strip()) >= 0 for each in authorities)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    if not whole:
        raise ConfigError(f"{path} is truncated or damaged: its checksum is wrong", hint="use another copy")
    if not own:
        raise ConfigError(f"{path} is another cluster's backup: it does not hold this cluster's CA")


def _is_whole(data: mmap.mmap) -> bool:
    """Check the SHA-256 checksum with which etcd ends a snapshot."""
    digest, end = hashlib.sha256(), len(data) - _TRAILER
    for start in range(0, end, _BLOCK):
        digest.update(data[start : min(start + _BLOCK, end)])
    return digest.digest() == data[end:]
