"""Helpers for a parsed file before it is validated: mappings, lists, and scalars as they were typed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The keys and list indexes that lead from the top of a document to one value.
KeyPath = tuple[str | int, ...]

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Text(str):
    """A scalar exactly as the file has it. Its key decides its type later, so `1.40` does not become 1.4.

    It remembers whether it was quoted, and the folder of its file, where a relative path starts.
    """

    quoted = False
    folder = Path()

    @classmethod
    def of(cls, value: str, *, quoted: bool, folder: Path) -> Text:
        text = cls(value)
        text.quoted, text.folder = quoted, folder
        return text


def is_bare(value: object) -> bool:
    """Tell whether a value was written in a file without quotes."""
    return isinstance(value, Text) and not value.quoted


def is_null(value: Any) -> bool:
    return value is None or (is_bare(value) and value.lower() in ("", "~", "null"))


def is_empty(value: object) -> bool:
    return is_null(value) or (isinstance(value, Mapping | list | tuple) and not value)


def fold(key: object) -> str:
    """Normalise a key, so that `control_plane`, `Control-Plane` and `controlPlane` are the same."""
    return re.sub(r"[-_ ]", "", str(key)).lower()


def find_key(mapping: Mapping[Any, Any], key: object) -> Any:
    """Return `key` as this mapping spells it, or None if the mapping lacks it."""
    if key in mapping:
        return key
    wanted = fold(key)
    return next((candidate for candidate in mapping if fold(candidate) == wanted), None)


def follow(data: Any, path: KeyPath) -> tuple[KeyPath, KeyPath, Any]:
    """Follow `path` into `data` as far as it exists.

    Returns:
        The steps that exist, as `data` spells them; the steps that do not; and the last value reached.
    """
    walked: KeyPath = ()
    for position, step in enumerate(path):
        if isinstance(data, list | tuple):
            key = step if isinstance(step, int) and step < len(data) else None
        elif step == 0:  # A file may give a single item in place of a list of one.
            continue
        else:
            key = find_key(data, step) if isinstance(data, Mapping) else None
        if key is None:
            return walked, path[position:], data
        walked, data = (*walked, key), data[key]
    return walked, (), data


def without(data: Any, path: KeyPath) -> Any:
    """Copy `data` without the last mapping key on `path`. The path must be spelt as `follow` returns it."""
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
    """Write a path as messages show it, such as `workers[0].count`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
