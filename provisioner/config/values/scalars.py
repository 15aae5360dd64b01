"""Parses scalars, lists and mappings as people type them.

Each parser raises a ValueError that states the rule which was broken. The caller adds the key and the line.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from provisioner.config.yaml.faults import Faults, did_you_mean
from provisioner.config.yaml.tree import BOOLEANS, Text, fold, is_null

T = TypeVar("T")


def text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping | list | tuple | set | bytes):
        raise ValueError("must be a single value, not a list or a mapping")
    if re.search(r"[\ud800-\udfff]", str(value)):
        raise ValueError("holds bytes that are not text")
    return str(value)


def word(value: object) -> str:
    """Parse text in which letter case and spacing do not matter. Returns it in lower case, with single
    spaces.
    """
    typed = " ".join(text(value).split())
    return typed.lower() if typed.isascii() else typed


def boolean(value: object) -> bool:
    answer = {**BOOLEANS, "y": True, "1": True, "n": False, "0": False}.get(word(value))
    if answer is None:
        raise ValueError("must be true or false")
    return answer


def integer(value: object, low: int, high: int) -> int:
    match = re.fullmatch(r"([-+]?[0-9]{1,18})(\.0{1,2})?", word(value))
    if not match or not low <= int(match[1]) <= high:
        raise ValueError(f"must be a whole number from {low} to {high}")
    return int(match[1])


def choice(value: object, choices: Collection[str]) -> str:
    typed = text(value).strip()
    for candidate in choices:
        if fold(candidate) == fold(typed):
            return candidate
    raise ValueError(f"must be one of {', '.join(choices)}{did_you_mean(typed, choices)}")


def local_path(value: object) -> Path:
    """Parse a path and make it absolute. A relative path starts at the folder of the file that names it."""
    typed = text(value).strip()
    if not typed or re.search(r"[\x00-\x1f]", typed):
        raise ValueError("is not a path")
    folder = value.folder if isinstance(value, Text) else Path()
    try:
        return Path(os.path.realpath(folder / Path(typed).expanduser()))
    except RuntimeError:
        raise ValueError("starts with a home folder that does not exist") from None


def missing_file(path: Path) -> str | None:
    """Return the message for a file that cannot be read, or None if it can."""
    usable = os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113
    return None if usable else f"there is no readable file at {path}"


def each(value: Any, parse: Callable[[Any], T], *, commas: bool = False) -> tuple[T, ...]:
    """Parse each item of a list. A single item counts as a list, and with `commas` text is split at its
    commas.
    """
    if commas and isinstance(value, str):
        return tuple(parse(part.strip()) for part in value.split(",") if part.strip())
    faults, parsed = Faults(), []
    for index, item in enumerate(value if isinstance(value, list | tuple) else [value]):
        with faults.at(index):
            if is_null(item):
                raise ValueError("is empty; remove the item, or quote it if it is text")
            parsed.append(parse(item))
    faults.raise_any()
    return tuple(parsed)


def unique(items: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))


def mapping(value: object, example: str = "key: value") -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a mapping, such as {{{example}}}")
    return value
