"""From a file's bytes to text that a YAML parser takes."""

from __future__ import annotations

import codecs
import json
import re
from pathlib import Path

from provisioner.errors import ConfigError

MAX_BYTES = 1024**2
MAX_VALUES = 10_000

# UTF-32's marks come first, because its little-endian one starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(path: Path) -> tuple[str, bool]:
    """The file's text, and whether it had bytes outside its encoding, which have become U+FFFD."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path}: is larger than 1 MiB, the limit for a cluster file")
    encoding = _encoding(content)
    try:
        text, damaged = content.decode(encoding), False
    except UnicodeDecodeError:
        text, damaged = content.decode(encoding, errors="replace"), True
    text = re.sub(r"\r\r?\n|\r", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))
    return _json_as_yaml(text), damaged


def _encoding(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    if content[:1] == b"\0":
        return "utf-16-be"
    return "utf-16-le" if content[1:2] == b"\0" else "utf-8"


def _json_as_yaml(text: str) -> str:
    """Respell the little of JSON that YAML 1.1 lacks (tabs, surrogate pairs), keeping each line in place."""
    if not text.lstrip().startswith("{"):
        return text
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return re.sub(r'"[^"\\]*(?:\\.[^"\\]*)*"', _yaml_string, text.replace("\t", " "), count=MAX_VALUES)


def _yaml_string(match: re.Match[str]) -> str:
    token = match[0]
    if token.isascii() and token.isprintable() and "\\" not in token:
        return token
    escaped = re.sub(r"[^ !#-\[\]-~]", lambda char: f"\\U{ord(char[0]):08x}", json.loads(token))
    return f'"{escaped}"'
