"""The settings of a kind file that both translations read alike."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from provisioner.config.foreign.kind.patches import Patches
from provisioner.config.foreign.translation import Setting
from provisioner.config.values.scalars import boolean, choice, mapping, text, word
from provisioner.config.yaml.tree import fold, follow

API_VERSION = "kind.x-k8s.io/v1alpha4"
IPV4_ONLY = "this cluster was deployed with IPv4 alone, and keeps that; a new one can have both families"
_DEFAULT_RANGES6 = {"pods6": "fd00:10:244::/56", "services6": "fd00:10:96::/112"}
RANGES = {"podSubnet": "pods", "serviceSubnet": "services"}


def recognises(data: dict[str, Any]) -> bool:
    _, missing, kind = follow(data, ("kind",))
    if missing:
        return data.get("apiVersion") == API_VERSION
    return str(kind).lower() == "cluster" or "apiVersion" in data


def asks_for_ipv6(data: dict[str, Any]) -> bool:
    _, missing, family = follow(data, ("networking", "ipFamily"))
    return not missing and fold(str(family)) in ("dual", "ipv6")


def header(root: Setting) -> None:
    for key, expected in (("kind", "Cluster"), ("apiVersion", API_VERSION)):
        root[key].accept()
        if root[key] and str(root[key].value).lower() != expected.lower():
            root[key].refuse(f"must be {expected}: of Kubernetes-style files, only kind's is read")
    root["name"].give(("name",), root["name"].value if root["name"] else "kind")


def features(root: Setting, patches: Patches) -> None:
    setting = root["featureGates"]
    if gates := setting.parse(lambda value: {key: boolean(on) for key, on in mapping(value).items()}):
        flag = {"extraArgs": {"feature-gates": _joined(gates)}}
        components = dict.fromkeys(("apiServer", "controllerManager", "scheduler"), flag)
        patches.add(setting, "ClusterConfiguration", components)
        patches.add(setting, "KubeletConfiguration", {"featureGates": gates})
        patches.add(setting, "KubeProxyConfiguration", {"featureGates": gates})
    setting = root["runtimeConfig"]
    if apis := setting.parse(lambda value: _joined(dict(mapping(value)))):
        patches.add(setting, "ClusterConfiguration", {"apiServer": {"extraArgs": {"runtime-config": apis}}})


def _joined(settings: dict[str, Any]) -> str:
    return ",".join(f"{key}={text(value)}" for key, value in sorted(settings.items()))


def networking(section: Setting, patches: Patches, *, ipv6: bool = False) -> bool:
    """Translate the ranges, the pod network and kube-proxy's mode. Returns whether kube-proxy is wanted.

    Without `ipv6`, the file is read for a cluster that was deployed from it with IPv4 alone.
    """
    setting = section["ipFamily"]
    family = setting.parse(partial(choice, choices=("ipv4", "ipv6", "dual")))
    if family not in (None, "ipv4") and not ipv6:
        setting.warn_once(IPV4_ONLY)
    elif family == "ipv6":
        setting.refuse("IPv6 alone is not supported; write `ipFamily: dual`")
    elif family == "dual":
        setting.give(("network", "ip_family"), "dual")
        for key, default in _DEFAULT_RANGES6.items():
            setting.give(("network", key), default)
    for theirs, ours in RANGES.items():
        give_range(section[theirs], ours)
    if section["disableDefaultCNI"].parse(boolean):
        section["disableDefaultCNI"].give(("network", "cni"), "none")
    proxy = section["kubeProxyMode"]
    mode = proxy.parse(partial(choice, choices=("iptables", "ipvs", "nftables", "none")))
    if mode and mode != "none":
        patches.add(proxy, "KubeProxyConfiguration", {"mode": mode})
    return mode != "none"


def give_range(subnets: Setting, key: str) -> None:
    parts = [part.strip() for part in (subnets.parse(word) or "").split(",")]
    if ipv4 := ",".join(part for part in parts if ":" not in part):
        subnets.give(("network", key), ipv4)
    if not (ipv6 := ",".join(part for part in parts if ":" in part)):
        return
    if follow(subnets.translation.result.data, ("network", "ip_family"))[2] == "dual":
        subnets.give(("network", f"{key}6"), ipv6)
        if ipv4 and ":" in parts[0]:
            subnets.warn_once("IPv4 is the cluster's first family, whatever the order of the ranges")
    elif IPV4_ONLY not in subnets.translation.said:
        subnets.warn_once("an IPv6 range is ignored without `ipFamily: dual`")


def roles(nodes: Setting) -> tuple[list[Setting], list[Setting]]:
    """Return the control-plane nodes and the workers, and set the number of the former."""
    control_plane, workers = list[Setting](), list[Setting]()
    for node in nodes.items():
        role = node["role"].parse(partial(choice, choices=("control-plane", "worker")))
        (workers if role == "worker" else control_plane).append(node)
    if workers and not control_plane:
        nodes.refuse("has no node with role: control-plane")
    nodes.give(("control_plane", "count"), len(control_plane) or 1)
    return control_plane, workers


def pool_name(index: int) -> str:
    return f"pool{index + 1}-worker" if index else "worker"


def release_of(image: Setting) -> str | None:
    """Return the Kubernetes release that the tag of a node's image names, or warn that it names none."""
    tag = re.search(r":v?(1\.[0-9]{1,3}\.[0-9]{1,3})(@|$)", image.parse(text) or "")
    if image and not tag:
        image.warn_once("is ignored: nodes are VMs, and its tag names no Kubernetes release")
    return tag[1] if tag else None
