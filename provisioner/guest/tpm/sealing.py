"""TPM2_MakeCredential, computed without a TPM. Only the TPM with that endorsement key can open the result.

The TPM 2.0 Library describes it in part 1, under "Credential Protection". The standard RSA endorsement key
fixes the algorithms: SHA-256, and AES-128 in CFB mode.
"""

from __future__ import annotations

import hashlib
import hmac
import secrets
import struct

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

try:
    from cryptography.hazmat.decrepit.ciphers.modes import CFB
except ImportError:  # Older releases of cryptography have it here.
    from cryptography.hazmat.primitives.ciphers.modes import CFB

SECRET_BYTES = 32


def make_credential(endorsement_key: rsa.RSAPublicKey, name: bytes, secret: bytes) -> bytes:
    """Return the two parameters of TPM2_ActivateCredential, for the object with this `name`."""
    seed = secrets.token_bytes(SECRET_BYTES)
    oaep = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), b"IDENTITY\0")
    cipher = Cipher(algorithms.AES(_derive(seed, b"STORAGE", name, 128)), CFB(bytes(16))).encryptor()
    hidden = cipher.update(_sized(secret)) + cipher.finalize()
    integrity = hmac.digest(_derive(seed, b"INTEGRITY", b"", 256), hidden + name, hashlib.sha256)
    return _sized(_sized(integrity) + hidden) + _sized(endorsement_key.encrypt(seed, oaep))


def _derive(seed: bytes, label: bytes, context: bytes, bits: int) -> bytes:
    """The TPM's KDFa, for no more bits than one round gives."""
    message = struct.pack(">I", 1) + label + b"\0" + context + struct.pack(">I", bits)
    return hmac.digest(seed, message, hashlib.sha256)[: bits // 8]


def _sized(data: bytes) -> bytes:
    return struct.pack(">H", len(data)) + data
