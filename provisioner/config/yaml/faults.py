"""Faults in a spec, and how they are put to the person who wrote it."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from provisioner.config.yaml.tree import KeyPath, dotted, find_key, follow
from provisioner.errors import ConfigError
from provisioner.secrecy import is_secret_name, scrub, scrub_typed

MAX_LISTED = 50
MAX_SHOWN = 80


@dataclass(frozen=True)
class Fault:
    path: KeyPath
    rule: str
    involves: tuple[KeyPath, ...] = ()  # the other keys from which the fault follows
    of_key: bool = False  # The key is at fault, so nothing tells whether its value is a secret.

    def under(self, *parent: str | int) -> Fault:
        return replace(self, path=(*parent, *self.path))


@dataclass(frozen=True)
class Place:
    """Where a value came from: a file and line, or an option."""

    source: str
    line: int | None = None
    key: str | None = None  # its key there, where that is not the cluster file's

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}" if self.line else self.source


class InvalidSpecError(ConfigError, ValueError):
    """Faults by key. As a ValueError it passes through pydantic, which adds the keys above it."""

    def __init__(self, faults: Sequence[Fault], data: Any = None) -> None:
        super().__init__(summary([describe(fault, data, {})[1] for fault in faults]))
        self.faults = list(faults)

    def __reduce__(self) -> tuple[type[ConfigError], tuple[str]]:
        return ConfigError, (self.cause,)


class Faults(list[Fault]):
    """Gathers the faults of a value's parts, so that one does not hide the next."""

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        try:
            yield
        except InvalidSpecError as error:
            self.extend(fault.under(*path) for fault in error.faults)
        except ValueError as error:
            self.append(Fault(path, str(error)))

    def raise_any(self) -> None:
        if self:
            raise InvalidSpecError(self)


def describe(fault: Fault, data: Any, places: Mapping[KeyPath, Place]) -> tuple[int, str]:
    """The fault's line number, and a message with its place, key, value and rule."""
    walked, rest, value = follow(data, fault.path)
    path = (*walked, *rest)
    known = next((path[:end] for end in range(len(path), -1, -1) if path[:end] in places), None)
    place = None if known is None else places[known]
    key = dotted(path)
    if place and place.key and known is not None:
        key = dotted((place.key, *(step for step in path[len(known) :] if isinstance(step, str))))
    parts = [str(place)] if place else []
    if key:
        parts.append(printable(key))
    if isinstance(value, str | int | float) and value != "" and not (fault.of_key or _is_secret(data, path)):
        parts.append(shown(value))
    return (place and place.line) or 0, ": ".join([*parts, fault.rule])


def _is_secret(data: Any, path: KeyPath) -> bool:
    holder = follow(data, path[:-1])[2]
    neighbour = [holder.get(find_key(holder, "name"))] if isinstance(holder, Mapping) else []
    return any(map(is_secret_name, [*path, *(neighbour if path[-1:] == ("value",) else ())]))


def summary(messages: Sequence[str]) -> str:
    if len(messages) == 1:
        return messages[0]
    lines = [f"{len(messages)} faults:", *messages[:MAX_LISTED]]
    if len(messages) > MAX_LISTED:
        lines.append(f"and {len(messages) - MAX_LISTED} more")
    return "\n  ".join(lines)


def shown(value: object) -> str:
    return f'"{printable(scrub_typed(str(value)))}"'


def printable(text: str) -> str:
    """Short, on one line, and with invisible characters spelt out."""
    text = scrub(text, prose=False)  # A secret that has been cut in two can no longer be told.
    short = text if len(text) <= MAX_SHOWN else text[:MAX_SHOWN] + "..."
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in short)


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:MAX_SHOWN].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    match = nearest(word, choices)
    return f"; did you mean {match}?" if match else ""
