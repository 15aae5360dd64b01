"""Spreads CoreDNS over the nodes.

It starts while the cluster has one node, so both of its pods land there, and would die with that node.
"""

from __future__ import annotations

from provisioner.kube.apiserver import Kube

PODS = "/api/v1/namespaces/kube-system/pods"


def spread(kube: Kube) -> None:
    """If all pods share a node, delete one. CoreDNS's anti-affinity puts its successor on another."""
    pods = kube.named(PODS, labelSelector="k8s-app=kube-dns")
    staying = {name: pod for name, pod in pods.items() if "deletionTimestamp" not in pod["metadata"]}
    if len(staying) > 1 and len({pod["spec"].get("nodeName") for pod in staying.values()}) == 1:
        kube.delete(f"{PODS}/{max(staying)}")
