"""The `kubeadm:` key: overrides for kubeadm's configuration, by kind."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from provisioner.config.values.scalars import boolean, choice, each, integer, mapping, text
from provisioner.config.yaml.faults import Fault, Faults
from provisioner.config.yaml.tree import BOOLEANS, KeyPath, follow, is_bare, is_empty, is_null

API_VERSIONS = {
    "ClusterConfiguration": "kubeadm.k8s.io/v1beta4",
    "InitConfiguration": "kubeadm.k8s.io/v1beta4",
    "JoinConfiguration": "kubeadm.k8s.io/v1beta4",
    "KubeletConfiguration": "kubelet.config.k8s.io/v1beta1",
    "KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}

_NODE_NAME = "nodes are named after their pool; use workers.name"
_NODE_ADDRESS = "a node's address follows from its subnet; use network.cidr"
_TOKENS = "each node joins with a certificate of its own; remove it"

# The settings that provisioner decides itself, each with advice for a user who tries to set it.
OWNED: Mapping[str, Mapping[KeyPath, str]] = {
    "ClusterConfiguration": {
        ("controlPlaneEndpoint",): "it is api.<name>.<domain>; use network.extra_sans for other names",
        ("kubernetesVersion",): "use the key kubernetes",
        ("clusterName",): "use the key name",
        ("networking", "podSubnet"): "use network.pods, and pods6 for IPv6",
        ("networking", "serviceSubnet"): "use network.services, and services6 for IPv6",
        ("certificatesDir",): "the CAs are copied to /etc/kubernetes/pki; remove it",
        ("etcd", "external"): "use etcd.count",
    },
    "InitConfiguration": {
        ("bootstrapTokens",): _TOKENS,
        ("nodeRegistration", "name"): _NODE_NAME,
        ("localAPIEndpoint",): _NODE_ADDRESS,
    },
    "JoinConfiguration": {
        ("discovery",): _TOKENS,
        ("nodeRegistration", "name"): _NODE_NAME,
        ("localAPIEndpoint",): _NODE_ADDRESS,
        ("controlPlane",): "it would make each worker a control-plane node; use control_plane.count",
    },
}

ARGUMENT_LISTS = ("extraArgs", "kubeletExtraArgs")
# kubeadm requires a certain type for the fields below, and YAML would guess another for some values.
TEXT_MAPS = (
    "evictionHard",
    "evictionMinimumReclaim",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "kubeReserved",
    "systemReserved",
)
_TEXTS = ("name", "key", "value", "imageTag", "reservedSystemCPUs", "containerLogMaxSize")
_INTEGERS = (
    "containerLogMaxFiles",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "maxParallelImagePulls",
    "maxPerCore",
    "maxPods",
    "podPidsLimit",
    "podsPerCore",
)
_SWITCHES = ("failSwapOn", "rotateCertificates", "serializeImagePulls", "serverTLSBootstrap", "strictARP")
MAX_DEPTH = 24


def kubeadm_overrides(value: object) -> dict[str, dict[str, Any]]:
    faults = Faults()
    parsed: dict[str, dict[str, Any]] = {}
    for key, body in mapping(value, "KubeletConfiguration: {maxPods: 50}").items():
        with faults.at(str(key)):
            kind = choice(key, API_VERSIONS)
            if kind in parsed:
                raise ValueError(f"repeats {kind}")
            parsed[kind] = {} if is_empty(body) else _document(kind, mapping(body))
    faults.raise_any()
    return {kind: body for kind, body in parsed.items() if body}


def _document(kind: str, body: Mapping[Any, Any]) -> dict[str, Any]:
    faults, owned = Faults(), OWNED.get(kind, {})
    sections = {path[0] for path in owned if len(path) > 1}
    header = {"kind": kind, "apiVersion": API_VERSIONS[kind]}
    for key, expected in header.items():
        if body.get(key, expected) != expected:
            faults.append(Fault((key,), f"must be {expected}, or left out"))
    body = {k: v for k, v in body.items() if k not in header and not (k in sections and is_empty(v))}
    for section in sorted(sections & body.keys(), key=str):
        with faults.at(section):
            mapping(body[section])
    for path, advice in owned.items():
        if not follow(body, path)[1]:
            faults.append(Fault(path, f"is set by provisioner: {advice}"))
    with faults.at():
        body = _typed(body, ())
    faults.raise_any()
    return dict(body)


def _typed(value: Any, path: KeyPath) -> Any:
    """Give each value in a kubeadm document the type that kubeadm expects."""
    if len(path) > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep")
    parent, key = ("", "", *path)[-2:]
    if key in ARGUMENT_LISTS:
        return arguments(value)
    if not isinstance(value, Mapping | list | tuple):
        return _scalar(value, parent, key)
    faults, parsed = Faults(), {}
    for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        with faults.at(step):
            parsed[text(step)] = _typed(item, (*path, step))
    faults.raise_any()
    return parsed if isinstance(value, Mapping) else list(parsed.values())


def _scalar(value: Any, parent: str | int, key: str | int) -> Any:
    if is_null(value):
        return None
    if parent in TEXT_MAPS or key in _TEXTS:
        return text(value)
    if parent == "featureGates" or key in _SWITCHES:
        return boolean(value)
    if key in _INTEGERS:
        return integer(value, -1, 2**31 - 1)
    if is_bare(value):
        if re.fullmatch(r"-?(0|[1-9][0-9]{0,18})", value):
            return int(value)
        if not re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+]?[0-9]+)?", value):
            return BOOLEANS.get(value.lower(), str(value))
        value = float(value)
    if isinstance(value, int | float) and not abs(value) < (2**63 if isinstance(value, int) else math.inf):
        raise ValueError("is not a number that kubeadm can read")
    return value if isinstance(value, int | float) else text(value)


def arguments(value: Any) -> list[dict[str, str]]:
    """Convert flags to v1beta4's list of names and values. A flag with a list of values is repeated."""
    if is_empty(value):
        return []
    if not isinstance(value, Mapping):
        return list(each(value, _listed_argument))
    faults, parsed = Faults(), list[dict[str, str]]()
    for name, given in value.items():
        with faults.at(str(name)):
            parsed += [_argument(name, item) for item in (given if isinstance(given, list) else [given])]
    faults.raise_any()
    return parsed


def _listed_argument(item: object) -> dict[str, str]:
    if not isinstance(item, Mapping) or set(item) != {"name", "value"}:
        raise ValueError("must have a name and a value, such as {name: v, value: 2}")
    return _argument(item["name"], item["value"])


def _argument(name: object, value: object) -> dict[str, str]:
    flag, typed = text(name).lstrip("-"), "" if value is None else text(value)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", flag):
        raise ValueError("the name must be a flag's, such as audit-log-maxage")
    if flag == "node-labels" and "node-role.kubernetes.io/" in typed:
        raise ValueError("the kubelet will not start with a node-role label; use workers.labels")
    return {"name": flag, "value": typed}
