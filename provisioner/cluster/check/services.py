"""The checks `service` and `dns`."""

from __future__ import annotations

from collections.abc import Callable

from provisioner.cluster.check.agent import PORT
from provisioner.cluster.check.nodes import Probe
from provisioner.cluster.check.objects import WEB
from provisioner.cluster.check.pods import is_ready
from provisioner.cluster.check.results import by_node, counted
from provisioner.cluster.check.trial import Trial
from provisioner.errors import GuestError
from provisioner.kube import coredns

_COREDNS = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
_KUBECTL = "kubectl -n kube-system"


def _addresses(trial: Trial) -> list[str]:
    if (found := trial.retry(lambda: trial.kube.get(f"{trial.path('services')}/{WEB}"))) is None:
        raise GuestError("something has deleted the check's Service", hint="run the check again")
    addresses = list(found["spec"]["clusterIPs"]) if trial.dual else [found["spec"]["clusterIP"]]
    if trial.dual and len(addresses) == 1:
        hint = "see that the API server's --service-cluster-ip-range has a range of each family"
        raise GuestError("a Service gets no IPv6 address", hint=hint)
    return addresses


def _errors(trial: Trial, probe: Callable[[str], Probe]) -> dict[str, str]:
    """Try each of the Service's addresses, and return the errors of the first that fails."""
    for address in _addresses(trial):
        if errors := trial.probe_from(trial.clients, probe(address)):
            return {node: error + " (IPv6)" * (":" in address) for node, error in errors.items()}
    return {}


def _from_all(trial: Trial) -> str:
    return f"from {counted(len(trial.clients), 'node')}{trial.in_families}"


def service(trial: Trial) -> str:
    errors = _errors(trial, lambda address: ("fetch", address, PORT, f"{trial.namespace}/"))
    if not errors:
        return f"a Service's address leads to its pods, {_from_all(trial)}"
    slices = trial.kube.items(
        trial.path("endpointslices", "discovery.k8s.io"), labelSelector=f"kubernetes.io/service-name={WEB}"
    )
    if not any(each.get("endpoints") for each in slices):
        raise GuestError(
            "a Service gets no endpoints, so kube-controller-manager may be down",
            hint=f"read `{_KUBECTL} logs -l component=kube-controller-manager`",
        )
    raise GuestError(
        f"a Service's address does not answer {by_node(errors)}; kube-proxy may be down there",
        hint=f"look at `{_KUBECTL} get pods -l k8s-app=kube-proxy -o wide`, and at that pod's log",
    )


def dns(trial: Trial) -> str:
    # The short name also tries the search list that the kubelet gives a pod.
    errors = _errors(trial, lambda address: ("resolve", WEB, address))
    if not errors:
        return f"a Service's name resolves to its address, {_from_all(trial)}"
    cause, hint = _explain_dns(trial)
    raise GuestError(f"{cause}; a Service's name does not resolve {by_node(errors)}", hint=hint)


def _explain_dns(trial: Trial) -> tuple[str, str]:
    deployment = trial.kube.get(_COREDNS)
    if deployment and deployment["spec"]["replicas"] == 0:
        return "CoreDNS is scaled to 0", f"run `{_KUBECTL} scale deployment coredns --replicas=2`"
    if not any(map(is_ready, trial.kube.items(coredns.PODS, labelSelector="k8s-app=kube-dns"))):
        if deployment is None:
            return (
                "the cluster has no CoreDNS",
                "run `kubeadm init phase addon coredns` on a control-plane node",
            )
        return "no pod of CoreDNS is Ready", f"read `{_KUBECTL} describe pods -l k8s-app=kube-dns`"
    return (
        "CoreDNS runs, so its Corefile, the Service kube-dns or a NetworkPolicy is likely at fault",
        f"read `{_KUBECTL} logs -l k8s-app=kube-dns` and `{_KUBECTL} describe service kube-dns`",
    )
