"""The most that one user may have running on a host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from uuid import UUID

from provisioner.errors import CapacityError
from provisioner.plan.capacity import Sized, gib
from provisioner.plan.model.records import Limits
from provisioner.plan.model.seen import Power, SeenHost

_HINT = "suspend, stop or remove another of your clusters; `provisioner usage` shows them"


def check(limits: Limits, host: SeenHost, owner: str, starting: Mapping[UUID, Sequence[Sized]]) -> None:
    """Refuse to start what would take `owner` past a limit. `starting` has the nodes by their cluster."""
    own = [cluster for cluster in host.clusters if cluster.record.owner == owner]
    running = [node for cluster in own for node in cluster.nodes if node.power is not Power.OFF]
    clusters = {node.cluster.uuid for node in running}
    more = {uuid for uuid, nodes in starting.items() if nodes} - clusters
    if limits.clusters is not None and more and len(clusters | more) > limits.clusters:
        raise CapacityError(
            f"{owner} would have {len(clusters | more)} clusters running,"
            f" and the host's limit for each user is {limits.clusters}",
            hint=_HINT,
        )
    used, needed = sum(n.memory for n in running), sum(n.memory for nodes in starting.values() for n in nodes)
    if limits.memory is not None and needed and used + needed > limits.memory:
        raise CapacityError(
            f"the nodes to start need {gib(needed)} of memory, {owner} has {gib(used)} running,"
            f" and the host's limit for each user is {gib(limits.memory)}",
            hint=_HINT,
        )
