"""The checks `load-balancer` and `ingress`, whose requests come from the cluster's host."""

from __future__ import annotations

import http.client
from contextlib import closing
from functools import partial
from ipaddress import IPv4Address, IPv6Address, ip_address

from provisioner.cluster.check import objects
from provisioner.cluster.check.agent import PORT
from provisioner.cluster.check.results import NotApplicableError
from provisioner.cluster.check.trial import Trial
from provisioner.errors import GuestError
from provisioner.kube.https import Object, unverified_context
from provisioner.plan.network.addresses import Addresses

_BALANCED = "balanced"
_DEFAULT_CLASS = "ingressclass.kubernetes.io/is-default-class"
_REDIRECTS = (301, 302, 307, 308)


def load_balancer(trial: Trial) -> str:
    if not _has_load_balancers(trial):
        raise NotApplicableError("the cluster has nothing that gives a LoadBalancer Service an address")
    trial.create("services", objects.service(_BALANCED, "LoadBalancer", dual=trial.dual))
    given: list[Object] = []

    def unassigned() -> list[str]:
        nonlocal given
        given = _assigned(trial.kube.get(f"{trial.path('services')}/{_BALANCED}") or {})
        return [] if given else [_BALANCED]

    hint = "read the logs of the load balancer's pods; MetalLB has them in the namespace metallb-system"
    if trial.settle(unassigned, patience=2):
        why = trial.last_warning("Service", _BALANCED) or "its controller is down, or has no address left"
        raise GuestError(f"a LoadBalancer Service gets no address: {why}", hint=hint)
    listed = [ip_address(each["ip"]) for each in given if "ip" in each]
    addresses = {address.version: address for address in reversed(listed)}
    if not addresses:
        raise NotApplicableError("the load balancer gives a Service no IP address to try")
    for address in addresses.values():
        if error := trial.settle(partial(_request, trial, address, PORT, _BALANCED), patience=2):
            cause = "most likely no node announces the address, or the host has no route to it"
            raise GuestError(
                f"the LoadBalancer at {address} is not reached from the host: {error}; {cause}", hint=hint
            )
    tried = " and ".join(str(addresses[version]) for version in sorted(addresses))
    return f"a request from the host reaches a pod through a LoadBalancer at {tried}"


def _has_load_balancers(trial: Trial) -> bool:
    return (
        trial.has_preset("metallb")
        or trial.retry(lambda: trial.kube.get("/apis/metallb.io")) is not None
        or any(map(_assigned, trial.retry(lambda: trial.kube.items("/api/v1/services"))))
    )


def _assigned(service: Object) -> list[Object]:
    return list(service.get("status", {}).get("loadBalancer", {}).get("ingress", ()))


def ingress(trial: Trial) -> str:
    preset = next((addon.preset for addon in trial.spec.addons if addon.kind == "ingress"), None)
    if preset is None:
        raise NotApplicableError("the cluster file has no ingress preset")
    classes = trial.retry(lambda: trial.kube.named("/apis/networking.k8s.io/v1/ingressclasses"))

    def rank(name: str) -> tuple[bool, bool]:
        return name == preset, classes[name]["metadata"].get("annotations", {}).get(_DEFAULT_CLASS) == "true"

    record = trial.cluster.record
    host = f"{trial.namespace}.apps.{record.dns_zone}"
    addresses: list[IPv4Address | IPv6Address] = [Addresses.of(record).ingress]
    addresses += [record.ipv6.ingress] if record.ipv6 else []
    trial.create(
        "ingresses", objects.ingress(host, max(classes, key=rank, default=None)), "networking.k8s.io"
    )
    for address in addresses:
        if error := trial.settle(partial(_request, trial, address, 80, host), patience=2):
            cause = f"{preset} is likely down, or haproxy cannot reach its NodePort"
            if error.startswith("the answer"):
                cause = f"{preset} answers, but has not taken up the Ingress or cannot reach its pods"
            raise GuestError(
                f"an Ingress at {address} is not reached from the host: {error}; {cause}",
                hint=f"read the log of {preset}'s pod, which `kubectl get pods -A` lists",
            )
    return f"a request from the host reaches a pod through {preset} at {' and '.join(map(str, addresses))}"


def _request(trial: Trial, address: IPv4Address | IPv6Address, port: int, host: str) -> str:
    """Return what is wrong with the answer to a request, or nothing if one of the check's pods gave it."""
    try:
        with closing(http.client.HTTPConnection(host)) as client:
            client.sock = trial.reach.connect(address, port, trial.tuning.request / 3)
            if port == 443:
                # The ingress has no certificate for the check's name.
                client.sock = unverified_context().wrap_socket(client.sock, server_hostname=host)
            client.request("GET", "/")
            with client.getresponse() as response:
                status, body = response.status, response.read(1 << 16)
    except (OSError, http.client.HTTPException) as error:
        return getattr(error, "strerror", None) or str(error) or type(error).__name__
    if status in _REDIRECTS and port == 80:
        return _request(trial, address, 443, host)
    if status != 200:
        return f"the answer has the status {status}"
    return "" if body.startswith(f"{trial.namespace}/".encode()) else "the answer is not from the check's pod"
