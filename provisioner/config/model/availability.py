"""Warnings about layouts that survive less than they seem to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from provisioner.config.model.spec import ClusterSpec


def majority(members: int) -> int:
    return members // 2 + 1


def warnings_of(spec: ClusterSpec) -> Iterator[str]:
    members, zones = spec.member_count, len(spec.zones)
    needed = f"etcd needs {majority(members)} of its {members} member{'s' * (members > 1)}"
    if members % 2 == 0:
        key = "etcd" if spec.etcd.count else "control_plane"
        yield f"{key}.count: {members} nodes survive no more failures than {members - 1}, as {needed}"
    if zones and members - (fullest := -(-members // zones)) < majority(members):
        yield (
            f"zones: losing the zone {spec.zones[0].name} stops the cluster: it holds {fullest}, and "
            f"{needed} for a quorum. Surviving the loss of any zone takes three zones and three members"
        )
