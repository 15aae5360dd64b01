#!/usr/bin/python3 -IS
"""Keeps the kubelet's keys sealed to the node's TPM on the disk, and open only in memory.

Runs on a node as root, with Python 3.9 or newer, and needs no TPM tools. The one argument is a verb:

    open         puts the certificates and their keys where the kubelet looks for them
    keep         seals those that the kubelet has rotated, or the host has renewed
    credential   prints the client's credential, as a plugin of kubeadm's kubeconfig
    answer       reads the host's order as JSON, and answers in JSON; see provisioner/guest/tpm

A key on the curve P-256 is a number of 32 bytes, which is just what a TPM's credential holds. So the TPM does
all the cryptography. The structures and commands are those of the TPM 2.0 Library, parts 2 and 3.
"""

from __future__ import annotations

import base64
import fcntl
import hashlib
import json
import os
import re
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

DEVICE = Path("/dev/tpmrm0")
DEVICE_SECONDS = 20
SEALED = Path("/var/lib/provisioner/sealed.json")
VERSION = 1
MEMORY = Path("/run/provisioner-kubelet")
REPLACE = "`provisioner replace` makes the node anew"

COMMANDS = {
    "CreatePrimary": 0x131,
    "ActivateCredential": 0x147,
    "PolicySecret": 0x151,
    "FlushContext": 0x165,
    "LoadExternal": 0x167,
    "MakeCredential": 0x168,
    "StartAuthSession": 0x176,
}
NO_HANDLE, PASSWORD, ENDORSEMENT = 0x40000007, 0x40000009, 0x4000000B
RSA, AES, KEYED_HASH, SHA256, NO_ALGORITHM, CFB = 0x01, 0x06, 0x08, 0x0B, 0x10, 0x43
# In the DER of a private key on P-256, these come before and after the number.
BEFORE_KEY, AFTER_KEY = bytes.fromhex("0201010420"), bytes.fromhex("a00a06082a8648ce3d030107")


class Failure(Exception):
    pass


def sized(data: bytes = b"") -> bytes:
    return struct.pack(">H", len(data)) + data


def first_sized(data: bytes) -> bytes:
    return data[2 : 2 + int.from_bytes(data[:2], "big")]


# The standard RSA endorsement key, which a TPM derives from its own seed. Its policy is PolicySecret.
ENDORSEMENT_TEMPLATE = (
    struct.pack(">HHI", RSA, SHA256, 0x000300B2)
    + sized(bytes.fromhex("837197674484b3f81a90cc8d46a5d724fd52d76e06520b64f2a1da1b331469aa"))
    + struct.pack(">HHHHHI", AES, 128, CFB, NO_ALGORITHM, 2048, 0)
    + sized(bytes(256))
)
# A credential is made out to the name of some object. This one holds no secret, and is the same in every TPM.
# Its attributes are userWithAuth and noDA. Without noDA, a few power cuts would lock the TPM.
HOLDER_PRIVATE = struct.pack(">H", KEYED_HASH) + sized() + sized(bytes(32)) + sized(b"provisioner")
HOLDER_PUBLIC = (
    struct.pack(">HHI", KEYED_HASH, SHA256, 0x440)
    + sized()
    + struct.pack(">H", NO_ALGORITHM)
    + sized(hashlib.sha256(bytes(32) + b"provisioner").digest())
)
HOLDER_NAME = struct.pack(">H", SHA256) + hashlib.sha256(HOLDER_PUBLIC).digest()


class Tpm(ExitStack):
    """The device is opened when it is first needed. A sealed secret is the hex of MakeCredential's output."""

    @cached_property
    def _device(self) -> BinaryIO:
        # At boot, the driver may still be loading.
        deadline = time.monotonic() + DEVICE_SECONDS
        while not DEVICE.exists():
            if time.monotonic() > deadline:
                raise Failure(f"there is no {DEVICE}: the VM has no TPM 2.0, or its kernel lacks the driver")
            time.sleep(0.2)
        return self.enter_context(DEVICE.open("r+b", buffering=0))

    def _call(
        self, name: str, handles: list[int], parameters: bytes, sessions: tuple[int, ...] = ()
    ) -> bytes:
        """Return what follows the response's header. No session has a nonce or a password."""
        body = struct.pack(f">{len(handles)}I", *handles)
        if sessions:
            area = b"".join(struct.pack(">IHBH", session, 0, 1, 0) for session in sessions)
            body += struct.pack(">I", len(area)) + area
        body += parameters
        tag = 0x8002 if sessions else 0x8001
        self._device.write(struct.pack(">HII", tag, 10 + len(body), COMMANDS[name]) + body)
        response = b""
        while len(response) < max(10, int.from_bytes(response[2:6], "big")):
            if not (block := self._device.read(4096)):
                raise Failure(f"the TPM does not answer {name}")
            response += block
        if code := int.from_bytes(response[6:10], "big"):
            raise Failure(f"the TPM refuses {name} with the code {code:#x}")
        return response[10:]

    def _handle(self, response: bytes) -> int:
        self.callback(self._call, "FlushContext", [], response[:4])
        return int.from_bytes(response[:4], "big")

    @cached_property
    def _endorsement(self) -> tuple[int, str]:
        parameters = sized(sized() + sized()) + sized(ENDORSEMENT_TEMPLATE) + sized() + bytes(4)
        response = self._call("CreatePrimary", [ENDORSEMENT], parameters, (PASSWORD,))
        return self._handle(response), first_sized(response[8:])[-256:].hex()

    @cached_property
    def _holder(self) -> int:
        parameters = sized(HOLDER_PRIVATE) + sized(HOLDER_PUBLIC) + struct.pack(">I", NO_HANDLE)
        return self._handle(self._call("LoadExternal", [], parameters))

    @cached_property
    def _policy(self) -> int:
        parameters = sized(os.urandom(32)) + sized() + struct.pack(">BHH", 1, NO_ALGORITHM, SHA256)
        return self._handle(self._call("StartAuthSession", [NO_HANDLE, NO_HANDLE], parameters))

    @property
    def endorsement_key(self) -> str:
        """The hex of its modulus."""
        return self._endorsement[1]

    def seal(self, secret: bytes) -> str:
        return self._call("MakeCredential", [self._endorsement[0]], sized(secret) + sized(HOLDER_NAME)).hex()

    def unseal(self, sealed: str) -> bytes:
        handles = [self._holder, self._endorsement[0]]
        self._call("PolicySecret", [ENDORSEMENT, self._policy], 3 * sized() + bytes(4), (PASSWORD,))
        response = self._call("ActivateCredential", handles, bytes.fromhex(sealed), (PASSWORD, self._policy))
        return first_sized(response[4:])


def key_as_pem(number: bytes) -> str:
    body = BEFORE_KEY + number + AFTER_KEY
    text = base64.b64encode(bytes([0x30, len(body)]) + body).decode()
    return f"-----BEGIN EC PRIVATE KEY-----\n{text[:64]}\n{text[64:]}\n-----END EC PRIVATE KEY-----\n"


def key_in(pem: str) -> bytes:
    found = re.search(r"-----BEGIN EC PRIVATE KEY-----([^-]+)", pem)
    body = base64.b64decode(found[1])[2:] if found else b""
    if not (body.startswith(BEFORE_KEY) and body[37:].startswith(AFTER_KEY)):
        raise Failure(f"a key in {MEMORY} is not on the curve P-256, so it cannot be sealed; {REPLACE}")
    return body[5:37]


def certificate_in(pem: str) -> str:
    return "".join(re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n", pem))


def current(name: str) -> Path:
    return MEMORY / f"{name}-current.pem"


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def stored() -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(SEALED.read_bytes())
        if record["version"] == VERSION and {"endorsement_key", "voucher", "credentials"} <= set(record):
            return record
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        pass
    return {}


def require_record() -> dict[str, Any]:
    if not (record := stored()):
        raise Failure(f"the kubelet's sealed credential, {SEALED}, is gone or damaged; {REPLACE}")
    return record


def require_own(tpm: Tpm, record: dict[str, Any]) -> None:
    if tpm.endorsement_key != record["endorsement_key"]:
        raise Failure(f"the kubelet's credential is sealed to another TPM; {REPLACE}")


def put_in_memory(tpm: Tpm, record: dict[str, Any], names: list[str]) -> None:
    """The kubelet finds each as if it had asked for it itself."""
    for name in names:
        require_own(tpm, record)
        entry, path, link = record["credentials"][name], MEMORY / f"{name}-opened.pem", MEMORY / ".link"
        write(path, entry["certificate"] + key_as_pem(tpm.unseal(entry["key"])))
        link.unlink(missing_ok=True)
        link.symlink_to(path)
        link.replace(current(name))


def open_missing(tpm: Tpm) -> None:
    record = require_record()
    put_in_memory(tpm, record, [name for name in record["credentials"] if not current(name).exists()])


def keep(tpm: Tpm) -> None:
    """What is in memory is never older than what is sealed."""
    for name in ("kubelet-client", "kubelet-server"):
        pem = current(name).read_text() if current(name).exists() else ""
        record, certificate = require_record(), certificate_in(pem)
        if certificate and certificate != record["credentials"].get(name, {}).get("certificate"):
            require_own(tpm, record)
            record["credentials"][name] = {"certificate": certificate, "key": tpm.seal(key_in(pem))}
            write(SEALED, json.dumps(record))


def credential(tpm: Tpm) -> None:
    open_missing(tpm)
    pem = current("kubelet-client").read_text()
    status = {"clientCertificateData": certificate_in(pem), "clientKeyData": key_as_pem(key_in(pem))}
    kind = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    json.dump({**kind, "status": status}, sys.stdout)


def answer(tpm: Tpm) -> None:
    order = json.load(sys.stdin)
    if credentials := order.get("install"):
        record = {"version": VERSION, **credentials}
        put_in_memory(tpm, record, list(record["credentials"]))
        write(SEALED, json.dumps(record))
    record, challenge, proof = stored(), order.get("challenge"), ""
    if challenge and challenge["endorsement_key"] == tpm.endorsement_key:
        proof = tpm.unseal(challenge["sealed"]).hex()
    if record.get("endorsement_key") == tpm.endorsement_key:
        open_missing(tpm)
        keep(tpm)
    earlier = {"sealed_to": record.get("endorsement_key", ""), "voucher": record.get("voucher", "")}
    json.dump({"endorsement_key": tpm.endorsement_key, "proof": proof, **earlier}, sys.stdout)


@contextmanager
def locked() -> Iterator[None]:
    MEMORY.mkdir(0o700, exist_ok=True)
    folder = os.open(MEMORY, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def main() -> None:
    verbs = {"open": open_missing, "keep": keep, "credential": credential, "answer": answer}
    if len(sys.argv) != 2 or sys.argv[1] not in verbs:
        sys.exit(f"usage: provisioner-tpm {'|'.join(verbs)}")
    try:
        with locked(), Tpm() as tpm:
            verbs[sys.argv[1]](tpm)
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
