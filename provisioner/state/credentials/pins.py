"""The endorsement key of each node's TPM, as the host first saw it.

A node stores a voucher for the key that its credentials are sealed to. Only this folder can have made that,
so a pin that is lost can be taken back from the node without trusting it.
"""

from __future__ import annotations

import hashlib
import hmac
from uuid import UUID

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

from provisioner.state import files
from provisioner.state.credentials import key_pairs, keys
from provisioner.state.folder import Folder


def read(folder: Folder, node: str) -> RSAPublicKey | None:
    """Returns None if the pin is missing or damaged."""
    try:
        key = ser.load_pem_public_key(key_pairs.content(folder.endorsement_key(node)))
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, RSAPublicKey) and key.key_size == 2048 else None


def write(folder: Folder, node: str, key: RSAPublicKey) -> None:
    files.write(folder.endorsement_key(node), _pem(key))


def forget(folder: Folder, node: str) -> None:
    folder.endorsement_key(node).unlink(missing_ok=True)


def voucher(folder: Folder, vm: UUID, key: RSAPublicKey) -> str:
    """It is made with the SSH login's private key, as that is the one secret that no node ever holds."""
    secret = keys.require(folder.key).private.encode()
    return hmac.new(secret, b"endorsement key" + vm.bytes + _pem(key), hashlib.sha256).hexdigest()


def vouches(folder: Folder, vm: UUID, key: RSAPublicKey, found: str) -> bool:
    return hmac.compare_digest(voucher(folder, vm, key).encode(), found.encode(errors="replace"))


def _pem(key: RSAPublicKey) -> bytes:
    return key.public_bytes(ser.Encoding.PEM, ser.PublicFormat.SubjectPublicKeyInfo)
