"""CoreDNS starts while the cluster has one node, so both of its pods land there, and would die with it."""

from __future__ import annotations

from provisioner.kube.apiserver import Kube

PODS = "/api/v1/namespaces/kube-system/pods"


def spread(kube: Kube) -> None:
    """Its anti-affinity sends the successor of a deleted pod to another node."""
    pods = kube.named(PODS, labelSelector="k8s-app=kube-dns")
    staying = {name: pod for name, pod in pods.items() if "deletionTimestamp" not in pod["metadata"]}
    if len(staying) > 1 and len({pod["spec"].get("nodeName") for pod in staying.values()}) == 1:
        kube.delete(f"{PODS}/{max(staying)}")
