"""The Kubernetes objects that the checks create."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from provisioner.cluster.check.agent import PORT
from provisioner.cluster.check.nodes import Runtime, agent_source
from provisioner.kube.https import Object

# The pods of a check that was killed end by themselves after this many seconds.
LIFETIME = 3600
# The name of the Service, and the label `app` of the pods behind it.
WEB = "web"
VOLUME_PATH = "/data"

_USER = 65535
# The sandbox image holds one small program, so the pods borrow Python and its libraries from the node.
_BORROWED = ("usr", "lib", "lib64")


def server(namespace: str, name: str, app: str, node: str, runtime: Runtime, *, networked: bool) -> Object:
    """A pod that answers requests. Unless the cluster is `networked`, it idles on the node's network."""
    pod = _pod(namespace, name, [node], runtime, "serve" if networked else "idle", f"{namespace}/{name}")
    pod["metadata"]["labels"] = {"app": app}
    pod["spec"] |= {"tolerations": [{"operator": "Exists"}], "hostNetwork": not networked}
    if networked:
        probe = {"tcpSocket": {"port": PORT}, "periodSeconds": 1, "failureThreshold": LIFETIME}
        pod["spec"]["containers"][0]["startupProbe"] = probe
    return pod


def writer(namespace: str, name: str, nodes: Sequence[str], runtime: Runtime) -> Object:
    """A pod on any of the nodes, which writes to the claim of the same name, and ends."""
    pod = _pod(namespace, name, nodes, runtime, "store", VOLUME_PATH)
    pod["spec"]["securityContext"]["fsGroup"] = _USER
    pod["spec"]["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": name}})
    pod["spec"]["containers"][0]["volumeMounts"].append({"name": "data", "mountPath": VOLUME_PATH})
    return pod


def _pod(namespace: str, name: str, nodes: Sequence[str], runtime: Runtime, *arguments: str) -> Object:
    # An affinity leaves the pod to the scheduler, which `nodeName` would bypass.
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [n]}]} for n in nodes]
    container = {
        "name": "agent",
        "image": runtime.image,
        "imagePullPolicy": "Never",
        "command": runtime.command(*arguments),
        "env": [{"name": "AGENT", "value": agent_source()}, {"name": "POD", "value": f"{namespace}/{name}"}],
        "volumeMounts": [{"name": each, "mountPath": f"/{each}", "readOnly": True} for each in _BORROWED],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    spec = {
        "containers": [container],
        "volumes": [{"name": n, "hostPath": {"path": f"/{n}", "type": "Directory"}} for n in _BORROWED],
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        },
        "securityContext": {"runAsUser": _USER, "runAsGroup": _USER, "runAsNonRoot": True},
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "restartPolicy": "Never",
        "activeDeadlineSeconds": LIFETIME,
        # Otherwise a pod on a node that has died would keep the namespace from being removed.
        "terminationGracePeriodSeconds": 0,
    }
    return {"metadata": {"name": name}, "spec": spec}


def service(name: str, kind: str = "ClusterIP", *, dual: bool = False) -> Object:
    spec = {"type": kind, "selector": {"app": WEB}, "ports": [{"name": "http", "port": PORT}]}
    families = {"ipFamilyPolicy": "PreferDualStack"} if dual else {}
    return {"metadata": {"name": name}, "spec": {**spec, **families}}


def claim(name: str, storage_class: str) -> Object:
    spec = {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    return {"metadata": {"name": name}, "spec": spec}


def ingress(host: str, ingress_class: str | None) -> Object:
    backend = {"service": {"name": WEB, "port": {"number": PORT}}}
    rule = {"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}
    return {"metadata": {"name": WEB}, "spec": {"ingressClassName": ingress_class, "rules": [rule]}}


def policy(name: str, app: str, allowed: Mapping[str, str] | None) -> Object:
    """A NetworkPolicy that lets only pods with the labels `allowed` reach the app, or none at all."""
    rules = [{"from": [{"podSelector": {"matchLabels": allowed}}]}] if allowed else []
    spec = {"podSelector": {"matchLabels": {"app": app}}, "policyTypes": ["Ingress"], "ingress": rules}
    return {"metadata": {"name": name}, "spec": spec}
