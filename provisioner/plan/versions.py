"""Decides which nodes are upgraded and in what order, and refuses upgrades that kubeadm does not allow."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.version import Version

from provisioner.errors import RefusedError
from provisioner.plan.model.records import ClusterRecord, Role
from provisioner.plan.nodes import Node, require_known

ORDER = (Role.ETCD, Role.CONTROL_PLANE, Role.WORKER, Role.LOAD_BALANCER)


def behind(nodes: Sequence[Node], version: str) -> list[Node]:
    """List the nodes that run another version than this one, in the order in which they are upgraded."""
    old = [n for n in nodes if n.seen and n.provisioned and n.seen.record.kubernetes != version]
    return sorted(old, key=lambda node: ORDER.index(node.role))


def check_step(deployed: ClusterRecord, wanted: str, nodes: Sequence[Node]) -> None:
    """Refuse a downgrade, a skipped minor version, and a new upgrade while the last is unfinished.

    `wanted` may be a minor version such as `1.35`, but never the minor version that is deployed.
    """
    now, name = deployed.kubernetes, deployed.name
    if wanted == now:
        return
    if Version(wanted) < Version(now):
        raise RefusedError(
            f"Kubernetes cannot be downgraded, and the cluster is at {now}, not {wanted}",
            hint=f"write `kubernetes: {now}`, or restore a snapshot from before the upgrade",
        )
    if late := behind(nodes, now):
        raise RefusedError(
            f"the upgrade to {now} has not reached {', '.join(node.name for node in late)}",
            hint=f"finish it first, with `provisioner upgrade {name} {now}`",
        )
    if Version(wanted).minor > (minor := Version(now).minor + 1):
        raise RefusedError(
            f"an upgrade cannot skip a minor version, as from {now} to {wanted} would",
            hint=f"go to 1.{minor} first",
        )


def plan_upgrade(nodes: Sequence[Node], version: str, only: frozenset[str] | None) -> tuple[Node, ...]:
    """Choose the nodes to upgrade. No kubelet, not even a new node's, may be newer than an API server."""
    require_known(sorted(only or ()), [node.name for node in nodes])
    old = behind(nodes, version)
    chosen = [node for node in old if only is None or node.name in only]
    for node in (*chosen, *(node for node in nodes if node.seen is None and node.role is Role.WORKER)):
        first = [n.name for n in old if n not in chosen and ORDER.index(n.role) < ORDER.index(node.role)]
        if first and node.role.in_kubernetes:
            raise RefusedError(
                f"{node.name} cannot have {version} before {', '.join(first)}",
                hint="upgrade etcd's own VMs first, then the control plane, then the workers",
            )
    return tuple(chosen)
