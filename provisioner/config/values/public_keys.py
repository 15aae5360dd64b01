"""SSH public keys, given as lines or as files."""

from __future__ import annotations

import base64
import binascii
import re

from provisioner.config.values.scalars import each, local_path, text, unique
from provisioner.config.yaml.faults import printable

MAX_FILE_BYTES = 256 * 1024

_KEY = re.compile(r"(?:^|\s)((?:ssh|ecdsa|sk)-[a-z0-9@.-]{1,60})[ \t]+(\S+)")


def public_keys(value: object) -> tuple[str, ...]:
    return unique(tuple(line for lines in each(value, _entry) for line in lines))


def _entry(value: object) -> list[str]:
    typed = text(value)
    if "PRIVATE KEY" in typed or _KEY.search(typed):
        return _lines(typed)
    path = local_path(value)
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"is not a public key, and there is no key file at {printable(str(path))}")
        return _lines(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("is not a text file in UTF-8") from None


def _lines(content: str) -> list[str]:
    if "PRIVATE KEY" in content:
        raise ValueError("is a private key; give the public one, whose file ends in .pub")
    lines = [line for line in map(str.strip, content.splitlines()) if line and not line.startswith("#")]
    if not lines or not all(map(_is_key, lines)):
        raise ValueError("must hold whole OpenSSH public keys, one a line, as in id_ed25519.pub")
    return lines


def _is_key(line: str) -> bool:
    """Check that a line holds a whole key: base64 of length-prefixed fields, starting with its type."""
    match = _KEY.search(line)
    if not match or re.search(r"[\x00-\x08\x0b-\x1f]", line):
        return False
    try:
        body = base64.b64decode(match[2], validate=True)
    except (binascii.Error, ValueError):
        return False
    fields, offset = [], 0
    while offset < len(body):
        start = offset + 4
        offset = start + int.from_bytes(body[offset:start], "big")
        fields.append(body[start:offset])
    return offset == len(body) and len(fields) > 1 and fields[0] == match[1].encode()
