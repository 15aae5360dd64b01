"""All but the spec and the host that a plan depends on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any
from uuid import UUID

from provisioner.plan.model.records import Accel, Image, Pace, Place
from provisioner.plan.model.seen import SeenPorts


@dataclass(frozen=True)
class Request:
    """`deployed` (the last spec), `initialised`, `joined`, `places` and `leaving` are the folder's state.

    `replace` names nodes that are to get a fresh VM. Without `wake`, nodes that are off are left so.
    `upgrade_only` limits an upgrade to these nodes. `held` gives the snapshots that each node is in.
    `uri` is the host that the command connects to, and `ports` is what can be listened on there.
    """

    uuid: UUID
    folder: Path
    owner: str
    now: datetime
    accel: Accel
    image: Image | None = None
    subnets: IPv4Network | None = None
    free_space: int | None = None
    overcommit: bool = False
    deployed: Mapping[str, Any] | None = None
    initialised: bool = False
    joined: frozenset[str] = frozenset()
    places: Mapping[str, Place] = field(default_factory=dict)
    leaving: frozenset[str] = frozenset()
    replace: frozenset[str] = frozenset()
    wake: bool = True
    upgrade_only: frozenset[str] | None = None
    held: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    uri: str = ""
    ports: SeenPorts = field(default_factory=SeenPorts)
    pace: Pace = "auto"
