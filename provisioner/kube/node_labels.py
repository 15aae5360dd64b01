"""A node's labels and taints. They go on through the API, as a kubelet may not give itself a role."""

from __future__ import annotations

import json
from collections.abc import Sequence

from provisioner.kube.apiserver import NODES, Kube
from provisioner.kube.https import Object
from provisioner.plan.nodes import Node

# Lists the labels and taints that came from the cluster file, so that those of others are never removed.
ANNOTATION = "kvm-cluster-provisioner/marks"


def apply(kube: Kube, nodes: Sequence[Node]) -> list[str]:
    """Give the nodes their labels and taints, and return the names of those that needed it."""
    objects = kube.nodes()
    patches = {n.name: patch for n in nodes if n.name in objects and (patch := patch_for(n, objects[n.name]))}
    for name, patch in patches.items():
        kube.patch(f"{NODES}/{name}", patch)
    return list(patches)


def difference(node: Node, current: Object) -> tuple[Object, Object] | None:
    """The labels and taints that `apply` would change, as they are and as they would be."""
    if (patch := patch_for(node, current)) is None:
        return None
    labels, changed = current["metadata"].get("labels", {}), patch["metadata"]["labels"]

    def taints(of: Object) -> list[str]:
        return [
            f"{key}={value}:{effect}"
            for key, value, effect in sorted(_comparable(of["spec"].get("taints") or []))
        ]

    return (
        {"labels": {key: labels.get(key) for key in changed}, "taints": taints(current)},
        {"labels": changed, "taints": taints(patch)},
    )


def patch_for(node: Node, current: Object) -> Object | None:
    """The merge patch that gives the Node object the labels and taints of `node`, or None if it has them."""
    metadata = current["metadata"]
    labels, taints = metadata.get("labels", {}), current["spec"].get("taints") or []
    recorded = metadata.get("annotations", {}).get(ANNOTATION)
    before = json.loads(recorded) if recorded else {"labels": [], "taints": []}
    now: Object = {"labels": sorted(node.labels), "taints": sorted([t.key, t.effect] for t in node.taints)}

    new_labels: dict[str, str | None] = {
        k: None for k in before["labels"] if k in labels and k not in node.labels
    }
    new_labels |= {key: value for key, value in node.labels.items() if labels.get(key) != value}
    ours = [*before["taints"], *now["taints"]]
    new_taints = [taint for taint in taints if [taint["key"], taint["effect"]] not in ours]
    new_taints += [{"key": t.key, "value": t.value or "", "effect": t.effect} for t in node.taints]

    if not new_labels and _comparable(new_taints) == _comparable(taints) and before == now:
        return None
    return {
        "metadata": {
            # The list of taints is replaced whole, so a change made meanwhile must fail this patch.
            "resourceVersion": metadata["resourceVersion"],
            "labels": new_labels,
            "annotations": {ANNOTATION: json.dumps(now)},
        },
        "spec": {"taints": new_taints},
    }


def _comparable(taints: list[Object]) -> set[tuple[str, str, str]]:
    return {(taint["key"], taint.get("value", ""), taint["effect"]) for taint in taints}
