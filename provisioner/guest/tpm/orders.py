"""What the host asks of a node's TPM. No private key travels unsealed.

The program is sent along with each order, so a node needs none of its files yet.
"""

from __future__ import annotations

import hmac
import json
import re
import secrets
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from provisioner.errors import GuestError
from provisioner.guest.playbooks.ansible import PLAYBOOKS
from provisioner.guest.ssh import Shell
from provisioner.guest.tpm.sealing import SECRET_BYTES, make_credential

PROGRAM = PLAYBOOKS / "roles/attestation/files/provisioner_tpm.py"
# The name of the object that the program loads to open a credential.
HOLDER_NAME = bytes.fromhex("000b407e175ff659acc554d4dc4cd6f8a908250129aef8ab64d5ce88558c19edaa84")


@dataclass(frozen=True)
class Answer:
    """What a node says of its TPM.

    Attributes:
        key: The endorsement key that it claims to have.
        proven: Whether it has opened a secret that was sealed to the expected key.
        sealed_to: The key to which the credentials on its disk are sealed, if it has any.
        voucher: What the host stored along with those.
    """

    key: rsa.RSAPublicKey
    proven: bool
    sealed_to: rsa.RSAPublicKey | None
    voucher: str


def challenge(shell: Shell, expected: rsa.RSAPublicKey | None, patience: float) -> Answer:
    """The node also opens its credentials, and seals any that have changed, if they are its TPM's own."""
    secret = secrets.token_bytes(SECRET_BYTES)
    sealed = expected and {"endorsement_key": _hex(expected), "sealed": _seal(expected, secret)}
    output = _send(shell, {"challenge": sealed}, patience)
    try:
        found = json.loads(output)
        proven = hmac.compare_digest(found["proof"], secret.hex())
        key, sealed_to, voucher = _key(found["endorsement_key"]), _key(found["sealed_to"]), found["voucher"]
    except (KeyError, TypeError, ValueError):
        key = None
    if key is None:
        raise GuestError("what the node says of its TPM cannot be read", node=shell.name)
    return Answer(key, proven, sealed_to, str(voucher))


def install(
    shell: Shell, key: rsa.RSAPublicKey, voucher: str, files: Mapping[str, bytes], patience: float
) -> None:
    """Give the kubelet these files, each a certificate with its key. The node opens them at once."""
    credentials = {}
    for name, pem in files.items():
        private = ser.load_pem_private_key(pem, None)
        assert isinstance(private, ec.EllipticCurvePrivateKey)
        credentials[name.removesuffix(".pem")] = {
            "certificate": x509.load_pem_x509_certificate(pem).public_bytes(ser.Encoding.PEM).decode(),
            "key": _seal(key, private.private_numbers().private_value.to_bytes(SECRET_BYTES, "big")),
        }
    record = {"endorsement_key": _hex(key), "voucher": voucher, "credentials": credentials}
    _send(shell, {"install": record}, patience)


def _send(shell: Shell, order: Mapping[str, object], patience: float) -> str:
    script = shlex.join(["python3", "-IS", "-c", PROGRAM.read_text(), "answer"])
    return shell.feed(script, [json.dumps(order).encode()], patience)


def _seal(key: rsa.RSAPublicKey, secret: bytes) -> str:
    return make_credential(key, HOLDER_NAME, secret).hex()


def _hex(key: rsa.RSAPublicKey) -> str:
    return f"{key.public_numbers().n:x}"


def _key(modulus: str) -> rsa.RSAPublicKey | None:
    """Return None for all but an odd modulus of 2,048 bits."""
    if not re.fullmatch(r"[89a-f][0-9a-f]{510}[13579bdf]", modulus):
        return None
    return rsa.RSAPublicNumbers(65537, int(modulus, 16)).public_key()
