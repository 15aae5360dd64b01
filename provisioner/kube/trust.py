"""The objects in which a cluster publishes its CA and its address, and those that are credentials."""

from __future__ import annotations

import base64
import json
import re
from collections import defaultdict
from collections.abc import Callable

from provisioner.kube.apiserver import NODES, Kube
from provisioner.kube.https import ApiError, Object

_SYSTEM = "/api/v1/namespaces/kube-system"
CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
KUBEADM_CONFIG = f"{_SYSTEM}/configmaps/kubeadm-config"


def is_published(kube: Kube, authority: str) -> bool:
    """Whether `replace_authority` has nothing to do. A joining node takes the CA from this object."""
    found = kube.get(CLUSTER_INFO)
    return found is None or _encoded(authority) in found.get("data", {}).get("kubeconfig", "")


def replace_authority(kube: Kube, authority: str, warn: Callable[[str], None]) -> None:
    """Publish the new CA, and end the credentials that are kept as objects."""
    kube.delete(f"{_SYSTEM}/secrets?fieldSelector=type=bootstrap.kubernetes.io/token")
    # A request that was approved earlier would be signed by the new CA.
    kube.delete("/apis/certificates.k8s.io/v1/certificatesigningrequests")
    # The API server would add the new CAs to the old ones there. It writes the object anew.
    kube.delete(f"{_SYSTEM}/configmaps/extension-apiserver-authentication")
    # The controller manager would do this too, but perhaps only after pods have read the old one.
    roots = kube.items("/api/v1/configmaps", fieldSelector="metadata.name=kube-root-ca.crt")
    patches: dict[str, Object] = {
        _path("configmaps", each): {"ca.crt": authority}
        for each in roots
        if each.get("data", {}).get("ca.crt") != authority
    }
    # A Secret that has the new CA may still have an old token, as the controller manager renews only the CA.
    patches |= {_path("secrets", each): {"token": None, "ca.crt": None} for each in _token_secrets(kube)}
    for path, data in patches.items():
        try:
            kube.patch(path, {"data": data})
        except ApiError as error:
            # A webhook whose pods do not run yet may refuse, though few look at kube-system.
            if path.startswith(f"{_SYSTEM}/configmaps/"):
                raise
            warn(f"an object keeps the old CA or an old token for now: {error.cause}")
    published = f"certificate-authority-data: {_encoded(authority)}"
    _rewrite(kube, CLUSTER_INFO, lambda text: re.sub(r"certificate-authority-data: \S+", published, text))


def missing_tokens(kube: Kube) -> str | None:
    """A condition to wait for: the controller manager has filled each Secret that holds a token."""
    empty = [each for each in _token_secrets(kube) if "token" not in each.get("data", {})]
    return f"{_path('secrets', empty[0])} has no new token" if empty else None


def move(kube: Kube, name: str, rename: Callable[[str], str]) -> None:
    """Give the Nodes and the stored settings the cluster's name, and the addresses that `rename` gives."""
    # A kubelet corrects its Node too, but only after it has told its first pods the old address.
    for node_name, node in kube.nodes().items():
        known = {"metadata": {"annotations": node["metadata"].get("annotations", {})}}
        known["status"] = {"addresses": node["status"].get("addresses", [])}
        kube.patch(f"{NODES}/{node_name}/status", json.loads(rename(json.dumps(known))))
    _rewrite(kube, CLUSTER_INFO, rename)
    _rewrite(kube, f"{_SYSTEM}/configmaps/kube-proxy", rename)
    _rewrite(
        kube,
        KUBEADM_CONFIG,
        lambda text: re.sub(r"(?m)^clusterName: .*$", f'clusterName: "{name}"', rename(text)),
    )


def pods_with_tokens(kube: Kube) -> dict[str, list[str]]:
    """The UIDs of the pods that may have read the CA or a token, by node, if their containers come back."""
    secrets = {(each["metadata"]["namespace"], each["metadata"]["name"]) for each in _token_secrets(kube)}
    found = defaultdict(list)
    for pod in kube.items("/api/v1/pods", fieldSelector="spec.restartPolicy=Always,spec.nodeName!="):
        metadata, volumes = pod["metadata"], pod["spec"].get("volumes", ())
        projected = any(
            "serviceAccountToken" in s for v in volumes for s in v.get("projected", {}).get("sources") or ()
        )
        mounted = {(metadata["namespace"], v.get("secret", {}).get("secretName")) for v in volumes}
        if projected or mounted & secrets:
            found[pod["spec"]["nodeName"]].append(metadata["uid"])
    return found


def _token_secrets(kube: Kube) -> list[Object]:
    return kube.items("/api/v1/secrets", fieldSelector="type=kubernetes.io/service-account-token")


def _rewrite(kube: Kube, path: str, change: Callable[[str], str]) -> None:
    data = (kube.get(path) or {}).get("data", {})
    if changed := {key: new for key, text in data.items() if (new := change(text)) != text}:
        kube.patch(path, {"data": changed})


def _path(kind: str, found: Object) -> str:
    return f"/api/v1/namespaces/{found['metadata']['namespace']}/{kind}/{found['metadata']['name']}"


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
