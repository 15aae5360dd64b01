"""Translates libvirt-k8s-provisioner's `k8s_cluster.yml`.

Its sizes are numbers of GB without a unit. The cluster file reads such numbers as GiB, so they are copied.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from provisioner.config.foreign.translation import Setting, Translation
from provisioner.config.values.scalars import boolean, choice, integer
from provisioner.config.yaml.document import Document
from provisioner.config.yaml.tree import KeyPath, follow

_SYSTEMS = {"CentOS": "centos-stream-9", "Ubuntu": "ubuntu-24.04"}
_SIZES = {"vcpu": "cpus", "mem": "memory", "disk": "disk"}
_NETWORK: dict[str, KeyPath] = {
    "domain": ("domain",),
    "network_cidr": ("network", "cidr"),
    "pod_cidr": ("network", "pods"),
    "service_cidr": ("network", "services"),
    "additional_san": ("network", "extra_sans"),
}


def recognises(data: dict[str, Any]) -> bool:
    _, missing, section = follow(data, ("k8s",))
    return not missing and isinstance(section, dict)


def translate(source: Document) -> Document:
    translation = Translation(source)
    root = translation.root
    k8s = root["k8s"]
    k8s["cluster_name"].give(("name",), k8s["cluster_name"].value)
    _software(k8s)
    _nodes(k8s)
    _network(k8s["network"])
    _metallb(root["metallb"])
    _rook(root["rook_ceph"], k8s)
    _ingress(root["ingress_controller"])
    _without_preset(k8s["storage"], "nfs_enabled", "NFS storage")
    _without_preset(root["rancher"], "install_rancher", "Rancher")
    return translation.finish()


def _software(k8s: Setting) -> None:
    k8s["cluster_version"].carry("kubernetes")
    system, runtime = k8s["cluster_os"], k8s["container_runtime"]
    if name := system.parse(partial(choice, choices=_SYSTEMS)):
        system.give(("os",), _SYSTEMS[name])
    name = runtime.parse(partial(choice, choices=("containerd", "cri-o", "docker")))
    if name and name != "containerd":
        runtime.warn(
            f"{'CRI-O (crio)' if name == 'cri-o' else name} becomes containerd, the only runtime here"
        )


def _nodes(k8s: Setting) -> None:
    control_plane, workers = k8s["control_plane"], k8s["worker_nodes"]
    count = control_plane["vms"].parse(partial(integer, low=1, high=9))
    control_plane["vms"].give(("control_plane", "count"), count or 1)
    k8s["master_schedulable"].carry("control_plane", "schedulable")
    _sizes(control_plane, k8s, ("control_plane",))
    workers["vms"].give(("workers", 0, "count"), workers["vms"].value or 0)
    _sizes(workers, k8s, ("workers", 0))
    if workers["additional_storage"].value != "0":
        workers["additional_storage"].carry("workers", 0, "extra_disks")
    control_plane["additional_storage"].ignore("only workers take extra disks")


def _sizes(nodes: Setting, k8s: Setting, target: KeyPath) -> None:
    if not nodes["disk"]:
        k8s["ephemeral_storage"].carry(*target, "disk")
    for theirs, ours in _SIZES.items():
        nodes[theirs].carry(*target, ours)


def _network(network: Setting) -> None:
    for theirs, ours in _NETWORK.items():
        network[theirs].carry(*ours)
    plugin = network["cni_plugin"]
    if name := plugin.parse(partial(choice, choices=("calico", "cilium", "flannel"))):
        plugin.give(("network", "cni"), name)


def _rook(rook: Setting, k8s: Setting) -> None:
    if not rook["install_rook"].parse(boolean):
        rook.ignore("Rook is switched off")
        return
    pool: KeyPath = ("workers", 1)
    rook["install_rook"].give((*pool, "name"), "rook")
    rook["rook_cluster_size"].give((*pool, "count"), rook["rook_cluster_size"].value or 3)
    rook["volume_size"].carry(*pool, "extra_disks")
    _sizes(k8s["worker_nodes"], k8s, pool)
    _add_preset(rook["install_rook"], "rook-ceph")


def _metallb(metallb: Setting) -> None:
    if metallb["install_metallb"].parse(boolean):
        metallb["l2"]["iprange"].carry(*_add_preset(metallb["install_metallb"], "metallb"), "addresses")
    else:
        metallb.ignore("MetalLB is switched off")


def _ingress(ingress: Setting) -> None:
    if not ingress["install_ingress_controller"].parse(boolean):
        ingress.ignore("the ingress controller is switched off")
        return
    name = ingress["type"].parse(partial(choice, choices=("nginx", "haproxy", "contour")))
    place = _add_preset(ingress["install_ingress_controller"], name or "haproxy")
    http, https = (ingress["node_port"][key] for key in ("http", "https"))
    if http and https:
        https.accept()
        http.give((*place, "node_ports"), [http.value, https.value])


def _add_preset(switch: Setting, name: str) -> KeyPath:
    place = ("addons", len(switch.translation.result.data.get("addons", ())))
    switch.give((*place, "preset"), name)
    return place


def _without_preset(section: Setting, switch: str, product: str) -> None:
    if section[switch].parse(boolean):
        section.ignore(f"{product} has no preset; add its chart under addons")
    else:
        section.ignore(f"{product} is switched off")
