"""What a command asks of a deploy, beyond the spec."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Wishes:
    """`replace`, `wake` and `upgrade_only` are as in plan.request.Request.
    Without `addons`, those are left as they are. `command` is what other commands are told is running."""

    overcommit: bool = False
    yes: bool = False
    replace: frozenset[str] = frozenset()
    wake: bool = True
    upgrade_only: frozenset[str] | None = None
    addons: bool = True
    command: str = "deploy"
