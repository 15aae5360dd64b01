"""SSH keys: the one that logs in to the nodes, and each node's host key."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from provisioner.errors import StorageError
from provisioner.state import files


@dataclass(frozen=True)
class SshKey:
    public: str
    private: str = field(repr=False)


def read(path: Path) -> SshKey | None:
    """Read a private key. Returns None if it is missing or damaged."""
    try:
        key = ser.load_ssh_private_key(private := path.read_bytes(), None)
    except (FileNotFoundError, TypeError, ValueError, UnsupportedAlgorithm):
        return None
    public = key.public_key().public_bytes(ser.Encoding.OpenSSH, ser.PublicFormat.OpenSSH)
    return SshKey(public.decode(), private.decode())


def require(path: Path) -> SshKey:
    if (key := read(path)) is None:
        raise StorageError(f"{path} is not a usable key", hint="restore it from a copy")
    return key


def ssh_key(path: Path) -> SshKey:
    """Return the key at `path`, making it first if it is missing."""
    if not path.exists():
        made = Ed25519PrivateKey.generate()
        files.write(path, made.private_bytes(ser.Encoding.PEM, ser.PrivateFormat.OpenSSH, ser.NoEncryption()))
    key = require(path)
    files.write(path.with_name(f"{path.name}.pub"), key.public + "\n")
    return key
