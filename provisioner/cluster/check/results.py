"""What a check reports, and how its messages name nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from provisioner.results import Result

MOST_NAMED = 5


@dataclass(frozen=True)
class CheckResult(Result):
    """How one of the checks of `Cluster.check` went.

    Attributes:
        check: The check's name, such as `dns`.
        result: `passed`, `failed` or `skipped`.
        message: What was proved, or why the check was skipped. For a failure it gives the likely cause and,
            on a second line that begins with `next: `, the next step.
    """

    check: str
    result: Literal["passed", "failed", "skipped"]
    message: str


class NotApplicableError(Exception):
    """The check cannot be made on this cluster. The text says why."""


def some(names: Iterable[str], separator: str = ", ") -> str:
    """List the first few names, and count the rest."""
    listed = list(names)
    rest = len(listed) - MOST_NAMED
    return separator.join(listed[:MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def by_node(errors: Mapping[str, str]) -> str:
    """Give each error once, with the nodes that have it."""
    nodes: dict[str, list[str]] = defaultdict(list)
    for node, error in errors.items():
        nodes[error].append(node)
    return some((f"on {some(names)}: {error}" for error, names in nodes.items()), "; ")
