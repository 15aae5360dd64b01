"""The inputs of a plan other than the spec and the host."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from uuid import UUID

from provisioner.config import ClusterSpec
from provisioner.plan.model.hardware import HostHardware
from provisioner.plan.model.mounts import HostFile
from provisioner.plan.model.records import NO_LIMITS, Accel, Image, Limits, Origin, Pace, Place
from provisioner.plan.model.seen import SeenPorts


@dataclass(frozen=True)
class Request:
    """The options of one deploy, and what the cluster's folder remembers.

    `deployed`, which is the last deployed spec, `founders`, `initialised`, `joined`, `places`, `leaving`
    and `configured` come from the folder's `State`, where they are described.

    Attributes:
        replace: The nodes that are to get a fresh VM.
        wake: Whether nodes that are off are started.
        upgrade_only: The nodes to which an upgrade is limited, or None for all.
        held: For each node, the snapshots that include it.
        uri: The libvirt host that the command connects to.
        ports: What is known about the addresses and ports of that host.
        servers: By address, the servers that the cluster depends on, each as a message names it.
        limits: The most that the owner may have running.
        origin: For a clone that is not finished, the cluster that it is a copy of.
        mounted_files: By path, the sources of mounts that are files.
        hardware: What each host has of the hardware that the spec asks for, by `Node.host`.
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
    deployed: ClusterSpec | None = None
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
    servers: Mapping[IPv4Address, str] = field(default_factory=dict)
    founders: tuple[str, ...] = ()
    limits: Limits = NO_LIMITS
    origin: Origin | None = None
    mounted_files: Mapping[str, HostFile] = field(default_factory=dict)
    configured: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    hardware: Mapping[str | None, HostHardware] = field(default_factory=dict)
