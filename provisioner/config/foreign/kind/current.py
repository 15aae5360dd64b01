"""Translation 2 of kind's file, in which each setting means what it means in kind."""

from __future__ import annotations

from provisioner.config.foreign.kind import common, containerd, groups, mounts, node_patches, ports
from provisioner.config.foreign.kind.node_patches import INIT, JOIN, Node
from provisioner.config.foreign.kind.patches import Patches
from provisioner.config.foreign.translation import Default, Setting, Translation
from provisioner.config.values.names import OLDEST_MINOR
from provisioner.config.yaml.document import Document

_DEFAULT_RANGES = {"podSubnet": "10.244.0.0/16", "serviceSubnet": "10.96.0.0/16"}
_PROXY_PHASE = "addon/kube-proxy"


def translate(source: Document, *, ipv6: bool = True) -> Document:
    """Without `ipv6`, the file is read for a cluster that was deployed from it with IPv4 alone."""
    translation = Translation(source)
    root = translation.root
    common.header(root)
    networking = root["networking"]
    control_plane, workers = common.roles(root["nodes"])
    nodes = [Node(setting) for setting in (*(control_plane or [root["nodes"]]), *workers)]
    patches = Patches(mounts.translate(nodes), joined=("certSANs",))
    for theirs, default in _DEFAULT_RANGES.items():
        networking[theirs].give(("network", common.RANGES[theirs]), Default(default))
    common.features(root, patches)
    has_proxy = common.networking(networking, patches, ipv6=ipv6)
    for_all = _read_patches(root, nodes, patches)
    if _takes_proxy_from_skipped(nodes[0]) or not has_proxy:
        patches.add(networking["kubeProxyMode"], "ClusterConfiguration", {"proxy": {"disabled": True}})
    cut = len(control_plane) or 1
    shared = containerd.translate(root, patches)
    groups.give_control_plane(nodes[:cut], patches, shared, alone=len(nodes) == 1)
    groups.give_pools(nodes[cut:], for_all, shared)
    groups.give_join_settings(nodes[1:] or [for_all], for_all, patches)
    ports.translate(networking, nodes, patches)
    _version([node.setting["image"] for node in nodes])
    patches.hand_over()
    networking["dnsSearch"].ignore("the nodes' search domains are fixed")
    root.give(("addons",), [_default_storage()])
    return translation.finish()


def _default_storage() -> dict[str, object]:
    """kind's StorageClass. Its folder is kind's too, as files mount a folder of the host there."""
    values = {
        "storageClass": {"name": "standard"},
        "nodePathMap": [
            {"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["/var/local-path-provisioner"]}
        ],
        "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}],
    }
    return {"preset": "local-path", "optional": True, "values": values}


def _read_patches(root: Setting, nodes: list[Node], patches: Patches) -> Node:
    """Apply the cluster's patches, and then each node's own.

    The first node runs `kubeadm init`, so its documents are also the cluster's. Every other node reads only
    its JoinConfiguration.

    Returns:
        A worker that has no setting of its own.
    """
    unlisted = root["nodes"].within(None)
    first, plain = nodes[0], Node(unlisted)
    for holder in (root, first.setting):
        for origin, kind, body in node_patches.read(holder, patches, sets_ranges=True):
            if kind == INIT:
                first.add(origin, kind, body)
            elif kind != JOIN:
                patches.add(origin, kind, body)
            elif holder is root:
                plain.add(origin, kind, body)
            else:
                origin.warn("is ignored, as in kind: the first control-plane node does not join")
    for node in nodes[1:]:
        node.origin, node.document = plain.origin, plain.document
        for origin, kind, body in node_patches.read(node.setting, patches):
            if kind == JOIN:
                node.add(origin, kind, body)
            else:
                origin.warn_once(f"is ignored, as in kind: a node that joins does not read its {kind}")
    for node in (*nodes, plain):
        node.split()
    return plain


def _takes_proxy_from_skipped(first: Node) -> bool:
    """Tell whether the file skips kube-proxy's phase. An upgrade would forget that, so it is replaced."""
    phases = first.document.get("skipPhases")
    if not isinstance(phases, list) or _PROXY_PHASE not in phases:
        return False
    first.document["skipPhases"] = [phase for phase in phases if phase != _PROXY_PHASE]
    return True


def _version(images: list[Setting]) -> None:
    """Take the Kubernetes version from the first tag that names one."""
    first = chosen = None
    for image in images:
        if not (release := common.release_of(image)):
            continue
        if first is None:
            first = release
            chosen = release if int(release.split(".")[1]) >= OLDEST_MINOR else f"1.{OLDEST_MINOR}"
            image.give(("kubernetes",), chosen)
            if chosen != release:
                image.warn(f"Kubernetes {release} is too old, so it becomes {chosen}, the oldest supported")
            elif "kindest/node:" not in image.value:
                image.warn(f"only its Kubernetes version, {chosen}, is used: nodes are VMs")
        elif release != first:
            image.warn_once(f"{release} is ignored: every node runs Kubernetes {chosen}")
