"""What kubeadm leaves undone for CoreDNS."""

from __future__ import annotations

from ipaddress import IPv6Address

from provisioner.kube.apiserver import Kube

PODS = "/api/v1/namespaces/kube-system/pods"
SERVICE = "/api/v1/namespaces/kube-system/services/kube-dns"


def spread(kube: Kube) -> None:
    """If all pods share a node, delete one. CoreDNS's anti-affinity puts its successor on another.

    CoreDNS starts while the cluster has one node, so both of its pods land there, and would die with it.
    """
    pods = kube.named(PODS, labelSelector="k8s-app=kube-dns")
    staying = {name: pod for name, pod in pods.items() if "deletionTimestamp" not in pod["metadata"]}
    if len(staying) > 1 and len({pod["spec"].get("nodeName") for pod in staying.values()}) == 1:
        kube.delete(f"{PODS}/{max(staying)}")


def add_address(kube: Kube, address: IPv6Address) -> bool:
    """Make the DNS Service dual-stack, as kubeadm gives it IPv4 alone. Returns False if there is none yet."""
    if (service := kube.get(SERVICE)) is None:
        return False
    if len(own := service["spec"]["clusterIPs"]) == 1:
        families = {"ipFamilyPolicy": "RequireDualStack", "ipFamilies": ["IPv4", "IPv6"]}
        kube.patch(SERVICE, {"spec": {**families, "clusterIPs": [*own, str(address)]}})
    return True
