"""Checks that a private key is intact, and matches its certificate or public key."""

from __future__ import annotations

from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as ser

_UNREADABLE = (TypeError, ValueError, UnsupportedAlgorithm, x509.InvalidVersion)


def content(path: Path) -> bytes:
    """Read a file. A missing file reads as empty, so that both count as damaged."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def public_part(name: str, pem: bytes) -> bytes | None:
    """Extract the public key from a `*.key`, `*.crt` or `*.pub` file. Returns None if it is damaged."""
    try:
        if name.endswith(".key"):
            key = ser.load_pem_private_key(pem, None).public_key()
        elif name.endswith(".crt"):
            key = x509.load_pem_x509_certificate(pem).public_key()
        else:
            key = ser.load_pem_public_key(pem)
    except _UNREADABLE:
        return None
    return key.public_bytes(ser.Encoding.PEM, ser.PublicFormat.SubjectPublicKeyInfo)


def in_file(path: Path) -> bytes | None:
    return public_part(path.name, content(path))


def faulty(key: Path, public: Path) -> list[Path]:
    """List whichever of the two files is missing or damaged, or both if they do not match."""
    parts = {path: in_file(path) for path in (key, public)}
    damaged = [path for path, part in parts.items() if part is None]
    return damaged or ([] if parts[key] == parts[public] else [key, public])
