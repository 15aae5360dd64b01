"""The check `metrics`."""

from __future__ import annotations

from provisioner.cluster.check.results import NotApplicableError, counted, some
from provisioner.cluster.check.trial import Trial
from provisioner.errors import GuestError
from provisioner.kube.https import ApiError

GROUP = "metrics.k8s.io"
_HINT = "read `kubectl -n kube-system logs deployment/metrics-server`"


def metrics(trial: Trial) -> str:
    services = trial.retry(lambda: trial.kube.items("/apis/apiregistration.k8s.io/v1/apiservices"))
    versions = [each["spec"]["version"] for each in services if each["spec"].get("group") == GROUP]
    if not versions:
        if trial.has_preset("metrics-server"):
            raise GuestError(
                f"the cluster file has metrics-server, but no APIService serves {GROUP}",
                hint=f"`provisioner status {trial.name}` tells whether the add-on has failed",
            )
        raise NotApplicableError("the cluster has no metrics API")

    def fault() -> str:
        try:
            measured = trial.kube.named(f"/apis/{GROUP}/{versions[0]}/nodes")
        except ApiError as error:
            return f"metrics-server is down, or the API server cannot reach its pod: {error.cause}"
        missing = [node for node in trial.pods if not measured.get(node, {}).get("usage")]
        cause = "most likely metrics-server cannot reach the kubelet there, or rejects its certificate"
        return f"there are no metrics of {some(missing)}; {cause}" if missing else ""

    # A node has metrics only once it has been measured twice.
    if found := trial.settle(fault, patience=4):
        raise GuestError(found, hint=_HINT)
    return f"the metrics API gives the usage of {counted(len(trial.pods), 'node')}"
