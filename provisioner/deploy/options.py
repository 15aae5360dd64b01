"""What a command asks of a deploy, beyond the spec."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from provisioner.state.model import State


@dataclass(frozen=True)
class Options:
    """The flags of `deploy`, and what `replace` and `upgrade` add to them.

    Attributes:
        overcommit: Whether the nodes may take more memory than the host has left.
        yes: Whether nodes may be removed, rebooted or upgraded.
        replace: The nodes that are to get a new VM.
        wake: Whether nodes that are off are started.
        upgrade_only: The nodes that an upgrade is limited to, or None for all.
        addons: Whether the add-ons are brought up to date.
        command: The name under which other commands see this one.
        folder: The cluster's folder, if it is known beforehand.
        inherited: For a clone, its source's state, with the `origin` that the clone is to record.
    """

    overcommit: bool = False
    yes: bool = False
    replace: frozenset[str] = frozenset()
    wake: bool = True
    upgrade_only: frozenset[str] | None = None
    addons: bool = True
    command: str = "deploy"
    folder: Path | None = None
    inherited: State | None = None
