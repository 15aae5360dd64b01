"""Emptying a node of its pods, as `kubectl drain` does."""

from __future__ import annotations

from dataclasses import dataclass

from provisioner.kube.apiserver import NODES, Kube
from provisioner.kube.https import Object

# Marks a cordon as provisioner's own. The next deploy lifts those, and leaves a user's cordon alone.
ANNOTATION = "kvm-cluster-provisioner/cordoned"
_MIRROR = "kubernetes.io/config.mirror"


@dataclass(frozen=True)
class Holdup:
    """Why a node is not empty yet. `by_budget` says that a PodDisruptionBudget forbids an eviction."""

    reason: str
    by_budget: bool = False


def cordon(kube: Kube, node: Object) -> None:
    if not node["spec"].get("unschedulable"):
        _set_cordon(kube, node, "yes")


def uncordon(kube: Kube, node: Object) -> None:
    if ANNOTATION in node["metadata"].get("annotations", {}):
        _set_cordon(kube, node, None)


def evict(kube: Kube, node: str, *, for_good: bool) -> Holdup | None:
    """Ask each pod to leave. Returns what holds the drain up, or None once the node is empty.

    A pod that no controller would make again is left alone, unless the node is leaving `for_good`.
    """
    blocked, waiting = [], []
    for pod in _pods(kube, node):
        if not _must_leave(pod, for_good):
            continue
        metadata = pod["metadata"]
        title = f"{metadata['namespace']}/{metadata['name']}"
        waiting.append(title)
        if "deletionTimestamp" in metadata:
            continue
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": metadata["name"]}}
        reply = kube.create(f"{_path(pod)}/eviction", eviction, tolerate=(404, 429))
        causes = reply.get("details", {}).get("causes", ())
        if budget := next((c["message"] for c in causes if c.get("reason") == "DisruptionBudget"), None):
            blocked.append(f"a PodDisruptionBudget keeps the pod {title} on the node: {budget}")
    if blocked:
        return Holdup(blocked[0], by_budget=True)
    return Holdup(f"these pods have not left: {', '.join(waiting[:5])}") if waiting else None


def forget(kube: Kube, node: str) -> None:
    """Delete a node whose VM is gone, and its pods, whose end no kubelet will confirm."""
    kube.delete(f"{NODES}/{node}")
    for pod in _pods(kube, node):
        kube.delete(_path(pod), at_once=True)


def _must_leave(pod: Object, for_good: bool) -> bool:
    metadata = pod["metadata"]
    owner = next((o["kind"] for o in metadata.get("ownerReferences", ()) if o.get("controller")), None)
    finished = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    if finished or owner == "DaemonSet" or _MIRROR in metadata.get("annotations", {}):
        return False
    return for_good or owner is not None


def _set_cordon(kube: Kube, node: Object, mark: str | None) -> None:
    patch = {"metadata": {"annotations": {ANNOTATION: mark}}, "spec": {"unschedulable": bool(mark)}}
    kube.patch(f"{NODES}/{node['metadata']['name']}", patch)


def _pods(kube: Kube, node: str) -> list[Object]:
    return kube.items("/api/v1/pods", fieldSelector=f"spec.nodeName={node}")


def _path(pod: Object) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
