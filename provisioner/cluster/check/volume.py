"""The check `volume`."""

from __future__ import annotations

from provisioner.cluster.check import objects, pods
from provisioner.cluster.check.namespaces import VOLUMES
from provisioner.cluster.check.results import NotApplicableError
from provisioner.cluster.check.trial import Trial
from provisioner.errors import GuestError
from provisioner.kube.https import Object

_NAME = "volume"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def volume(trial: Trial) -> str:
    storage_class, provisioner = _default_class(trial)
    trial.create("persistentvolumeclaims", objects.claim(_NAME, storage_class))
    trial.create("pods", _writer(trial))
    pod: Object | None = None

    def unfinished() -> list[str]:
        nonlocal pod
        pod = trial.kube.get(f"{trial.path('pods')}/{_NAME}")
        return [_NAME] if pod and not pods.is_over(pod) else []

    trial.settle(unfinished, patience=8)
    if pod and pod["status"].get("phase") == "Succeeded":
        return f"a pod writes to a new volume of the StorageClass {storage_class}, and reads it back"
    hint = f"read the logs of the pods of {provisioner}, which `kubectl get pods -A` lists"
    claim = trial.kube.get(f"{trial.path('persistentvolumeclaims')}/{_NAME}") or {}
    if claim.get("status", {}).get("phase") != "Bound":
        why = trial.last_warning("PersistentVolumeClaim", _NAME) or f"{provisioner} is likely not running"
        raise GuestError(f"a claim of the StorageClass {storage_class} gets no volume: {why}", hint=hint)
    raise GuestError(f"a pod cannot use a volume of {storage_class}: {pods.holdup(trial, pod)}", hint=hint)


def _default_class(trial: Trial) -> tuple[str, str]:
    """Return the name and the provisioner of the default StorageClass, if a claim would get a new volume."""
    classes = trial.retry(lambda: trial.kube.items("/apis/storage.k8s.io/v1/storageclasses"))
    defaults = [c for c in classes if c["metadata"].get("annotations", {}).get(_DEFAULT_CLASS) == "true"]
    if not defaults:
        raise NotApplicableError("the cluster has no default StorageClass")
    # Of several defaults, Kubernetes takes the newest.
    newest = max(defaults, key=lambda each: each["metadata"]["creationTimestamp"])
    name, provisioner = newest["metadata"]["name"], newest["provisioner"]
    if provisioner == "kubernetes.io/no-provisioner" or any(
        each["spec"].get("storageClassName") == name and not each["spec"].get("claimRef")
        for each in trial.retry(lambda: trial.kube.items(VOLUMES))
    ):
        raise NotApplicableError(f"a claim of the StorageClass {name} would use up one of your own volumes")
    return name, provisioner


def _writer(trial: Trial) -> Object:
    """The pod goes to a node without taints if there is one, as a storage driver may run only on those."""
    registered = trial.retry(trial.kube.nodes)
    untainted = [node for node in trial.pods if not registered.get(node, {}).get("spec", {}).get("taints")]
    nodes = untainted or list(trial.pods)
    # After an upgrade, new nodes have another sandbox image than old ones.
    runtime = trial.pods[nodes[-1]].runtime
    pod = objects.writer(
        trial.namespace, _NAME, [n for n in nodes if trial.pods[n].runtime == runtime], runtime
    )
    if not untainted:
        pod["spec"]["tolerations"] = [{"operator": "Exists"}]
    return pod
