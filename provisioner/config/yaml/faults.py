"""Faults in a spec, and the messages that explain them to its author."""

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
    """One thing that is wrong in a spec.

    Attributes:
        path: The key that is at fault.
        rule: What is wrong, as the end of a sentence about that key.
        involves: The other keys that contribute to the fault.
        of_key: Whether the key's name is wrong. Its value is then not shown, because it might be a secret.
    """

    path: KeyPath
    rule: str
    involves: tuple[KeyPath, ...] = ()
    of_key: bool = False

    def under(self, *parent: str | int) -> Fault:
        """Return the same fault as seen from an enclosing mapping, with `parent` in front of its path."""
        return replace(self, path=(*parent, *self.path))


@dataclass(frozen=True)
class Place:
    """Where a value came from: a line of a file, or a command-line option.

    If the file is another tool's, `key` is the name that the value has there.
    """

    source: str
    line: int | None = None
    key: str | None = None

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}" if self.line else self.source


class InvalidSpecError(ConfigError, ValueError):
    """Carries faults. It is also a ValueError, so that pydantic catches it and adds the enclosing keys."""

    def __init__(self, faults: Sequence[Fault], data: Any = None) -> None:
        super().__init__(summary([describe(fault, data, {})[1] for fault in faults]))
        self.faults = list(faults)

    def __reduce__(self) -> tuple[type[ConfigError], tuple[str]]:
        return ConfigError, (self.cause,)


class Faults(list[Fault]):
    """Collects the faults in the parts of a value, so that the first does not hide the others."""

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Record a ValueError that the block raises as a fault at `path`, and carry on."""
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
    """Return the fault's line number, and a message that gives its place, key, value and rule."""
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
    """Quote a user's value for a message, without any secret in it."""
    return f'"{printable(scrub_typed(str(value)))}"'


def printable(text: str) -> str:
    """Make text fit for a message: short, on one line, and with invisible characters escaped."""
    text = scrub(text, prose=False)  # This comes first, as a secret is not recognised once it is cut short.
    short = text if len(text) <= MAX_SHOWN else text[:MAX_SHOWN] + "..."
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in short)


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:MAX_SHOWN].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    match = nearest(word, choices)
    return f"; did you mean {match}?" if match else ""
