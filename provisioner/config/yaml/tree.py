"""What a file holds before it is given a meaning: mappings, lists, and scalars as they were typed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

KeyPath = tuple[str | int, ...]


class Text(str):
    """A scalar from a file. Its key decides its type, so `1.40` and `0123` lose nothing."""

    quoted = False
    folder = Path()

    @classmethod
    def of(cls, value: str, *, quoted: bool, folder: Path) -> Text:
        text = cls(value)
        text.quoted, text.folder = quoted, folder
        return text


def is_bare(value: object) -> bool:
    return isinstance(value, Text) and not value.quoted


def is_null(value: Any) -> bool:
    return value is None or (is_bare(value) and value.lower() in ("", "~", "null"))


def is_empty(value: object) -> bool:
    return is_null(value) or (isinstance(value, Mapping | list | tuple) and not value)


def fold(key: object) -> str:
    """The form in which `control_plane`, `Control-Plane` and `controlPlane` are one key."""
    return re.sub(r"[-_ ]", "", str(key)).lower()


def find_key(mapping: Mapping[Any, Any], key: object) -> Any:
    """`key` as this mapping spells it, or None."""
    if key in mapping:
        return key
    wanted = fold(key)
    return next((candidate for candidate in mapping if fold(candidate) == wanted), None)


def follow(data: Any, path: KeyPath) -> tuple[KeyPath, KeyPath, Any]:
    """Walk `path` as far as it goes: the part walked as `data` spells it, the rest, and the value there."""
    walked: KeyPath = ()
    for position, step in enumerate(path):
        if isinstance(data, list | tuple):
            key = step if isinstance(step, int) and step < len(data) else None
        elif step == 0:  # one item may stand for a list of one
            continue
        else:
            key = find_key(data, step) if isinstance(data, Mapping) else None
        if key is None:
            return walked, path[position:], data
        walked, data = (*walked, key), data[key]
    return walked, (), data


def without(data: Any, path: KeyPath) -> Any:
    """A copy of `data` that lacks the last mapping key on `path`, which `follow` gave."""
    while path and isinstance(path[-1], int):
        path = path[:-1]
    if not path:
        return data
    step, rest = path[0], path[1:]
    if isinstance(data, Mapping):
        if not rest or step not in data:
            return {key: value for key, value in data.items() if key != step}
        return {**data, step: without(data[step], rest)}
    return [without(item, rest) if index == step else item for index, item in enumerate(data)]


def dotted(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
