"""Which nodes go to a new Kubernetes version, in what order, and the steps that kubeadm does not allow."""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.errors import RefusedError
from provisioner.plan.images import numbers
from provisioner.plan.model.records import ClusterRecord, Role
from provisioner.plan.nodes import Node, require_known

ORDER = (Role.ETCD, Role.CONTROL_PLANE, Role.WORKER, Role.LOAD_BALANCER)


def behind(nodes: Sequence[Node], version: str) -> list[Node]:
    old = [n for n in nodes if n.seen and n.provisioned and n.seen.record.kubernetes != version]
    return sorted(old, key=lambda node: ORDER.index(node.role))


def check_step(deployed: ClusterRecord, wanted: str, nodes: Sequence[Node]) -> None:
    """`wanted` may be a minor version, which then is not the deployed one."""
    now, name = deployed.kubernetes, deployed.name
    if wanted == now:
        return
    if numbers(wanted) < numbers(now):
        raise RefusedError(
            f"Kubernetes cannot be downgraded, and the cluster is at {now}, not {wanted}",
            hint=f"write `kubernetes: {now}`, or restore a snapshot from before the upgrade",
        )
    if late := behind(nodes, now):
        raise RefusedError(
            f"the upgrade to {now} has not reached {', '.join(node.name for node in late)}",
            hint=f"finish it first, with `provisioner upgrade {name} {now}`",
        )
    if numbers(wanted)[1] > (minor := numbers(now)[1] + 1):
        raise RefusedError(
            f"an upgrade cannot skip a minor version, as from {now} to {wanted} would",
            hint=f"go to 1.{minor} first",
        )


def plan_upgrade(nodes: Sequence[Node], version: str, only: frozenset[str] | None) -> tuple[Node, ...]:
    """No kubelet may be newer than an API server, and that goes for a new node's too."""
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
