"""Picks the nodes that `--node` and `--zone` name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from provisioner.errors import NotFoundError
from provisioner.plan.model.seen import SeenCluster, SeenNode
from provisioner.plan.nodes import require_known


@dataclass(frozen=True)
class NodeSelector:
    """Selects the nodes that have one of these names or are in one of these zones, or else all nodes."""

    nodes: Sequence[str] = ()
    zones: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.nodes or self.zones)


def select_nodes(cluster: SeenCluster, only: NodeSelector) -> list[SeenNode]:
    require_known(only.nodes, [node.record.name for node in cluster.nodes])
    zones = list(dict.fromkeys(node.record.zone for node in cluster.nodes if node.record.zone))
    if unknown := [zone for zone in only.zones if zone not in zones]:
        hint = f"the zones are: {', '.join(zones)}" if zones else "the cluster file names no zones"
        raise NotFoundError(f"no node is in the zone {', '.join(unknown)}", hint=hint)
    return [
        n for n in cluster.nodes if not only or n.record.name in only.nodes or n.record.zone in only.zones
    ]
