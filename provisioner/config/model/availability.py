"""Warnings about clusters that survive fewer failures than their size suggests."""

from __future__ import annotations

from collections.abc import Iterator

from provisioner.config.model.keys import ClusterKeys


def majority(members: int) -> int:
    return members // 2 + 1


def warnings_of(spec: ClusterKeys) -> Iterator[str]:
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
