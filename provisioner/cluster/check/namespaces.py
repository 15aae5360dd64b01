"""The check's namespace: making it, finding those that killed checks have left, and removing them."""

from __future__ import annotations

import secrets
import socket
from collections.abc import Sequence
from datetime import timedelta

from provisioner.clock import now
from provisioner.cluster.check.objects import LIFETIME
from provisioner.kube.apiserver import Kube, parse_time
from provisioner.kube.https import Object

NAMESPACES = "/api/v1/namespaces"
VOLUMES = "/api/v1/persistentvolumes"
# Its value is the namespace's own name, so that a user's copy of the namespace is not taken for a check's.
LABEL = "kvm-cluster-provisioner/check"
# The machine on which the check runs.
MACHINE = "kvm-cluster-provisioner/machine"

_DISCOVERY_FAILURE = "NamespaceDeletionDiscoveryFailure"


def new_name() -> str:
    return f"provisioner-check-{secrets.token_hex(4)}"


def create(kube: Kube, name: str) -> None:
    # Pod Security's other levels forbid the node's folders that the pods mount.
    levels = {f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "audit", "warn")}
    metadata = {
        "name": name,
        "labels": {LABEL: name, **levels},
        "annotations": {MACHINE: socket.gethostname()},
    }
    kube.create(NAMESPACES, {"metadata": metadata}, tolerate=(409,))
    # No pod is admitted without this account, and the controller manager may be slow to make it.
    kube.create(f"{NAMESPACES}/{name}/serviceaccounts", {"metadata": {"name": "default"}}, tolerate=(409,))


def abandoned(kube: Kube) -> list[str]:
    """List the namespaces of checks that have died. The caller must hold the lock on the cluster's folder.

    With that lock, no other check runs on this machine. One on another machine, with a copy of the folder,
    may run until its pods end.
    """

    def is_abandoned(metadata: Object) -> bool:
        here = metadata.get("annotations", {}).get(MACHINE) == socket.gethostname()
        old = now() - parse_time(metadata["creationTimestamp"]) > timedelta(seconds=LIFETIME)
        return metadata["labels"][LABEL] == metadata["name"] and (here or old)

    found = kube.named(NAMESPACES, labelSelector=LABEL)
    return [name for name, namespace in found.items() if is_abandoned(namespace["metadata"])]


def remove(kube: Kube, names: Sequence[str]) -> list[str]:
    """Take the next step in removing the namespaces and their volumes. Returns what is still there."""
    left = _release_volumes(kube, names)
    for name in names:
        path = f"{NAMESPACES}/{name}"
        if (namespace := kube.get(path)) is None:
            continue
        if "deletionTimestamp" not in namespace["metadata"]:
            kube.delete(path)
        conditions = namespace.get("status", {}).get("conditions", ())
        holdups = {each["type"]: each["message"] for each in conditions if each["status"] == "True"}
        if set(holdups) == {_DISCOVERY_FAILURE}:
            # While an aggregated API such as the metrics is down, Kubernetes empties a namespace but never
            # lets it go. The check has stored nothing in such an API.
            kube.put(f"{path}/finalize", namespace | {"spec": {"finalizers": []}})
            if kube.get(path) is None:
                continue
        left.append(f"the namespace {name}" + (f" ({'; '.join(holdups.values())})" if holdups else ""))
    return left


def _release_volumes(kube: Kube, names: Sequence[str]) -> list[str]:
    """Have the volumes that were made for the namespaces deleted, even if their class would retain them."""
    left = []
    for name, volume in kube.named(VOLUMES).items():
        provisioned = "pv.kubernetes.io/provisioned-by" in volume["metadata"].get("annotations", {})
        claim = volume["spec"].get("claimRef", {})
        # A volume that was made for a claim is named after it. Any other existed before, and is a user's.
        if provisioned and claim.get("namespace") in names and name.endswith(f"-{claim.get('uid')}"):
            if volume["spec"].get("persistentVolumeReclaimPolicy") != "Delete":
                kube.patch(f"{VOLUMES}/{name}", {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
            left.append(f"the PersistentVolume {name}")
    return left
