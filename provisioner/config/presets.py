"""The presets: add-ons that a cluster file can ask for by name. Each is a list of Helm releases."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Literal


class Fact(Enum):
    """A placeholder for a value that depends on the cluster. `plan/releases.py` fills it in."""

    PODS = auto()
    PODS6 = auto()
    HTTP_PORT = auto()
    HTTPS_PORT = auto()
    BALANCER_RANGES = auto()
    CALICO_DATAPLANE = auto()
    LACKS_CEPH = auto()
    CEPH_COPIES = auto()
    CEPH_MONITORS = auto()
    CEPH_SETTINGS = auto()
    CSI_CONTROLLERS = auto()
    POLICY_IMAGE = auto()


@dataclass(frozen=True)
class Part:
    """One Helm release of a preset. It is either a chart with its `values`, or plain Kubernetes `objects`.

    In a dual-stack cluster, `dual_values` are laid over the `values`.
    """

    name: str
    namespace: str
    chart: str | None = None
    repo: str | None = None
    version: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    objects: tuple[Mapping[str, Any], ...] = ()
    dual_values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Preset:
    """The releases to install, in order. `warning` is shown to whoever uses the preset.

    `late_pods` is for an operator that goes on making pods, in several steps, after Helm has finished.
    `hidden_images` is for an operator that chooses container images which its chart does not name.
    """

    parts: tuple[Part, ...]
    kind: Literal["cni", "ingress", "other"] = "other"
    warning: str | None = None
    late_pods: bool = False
    hidden_images: bool = False


def _chart(name: str, source: str, version: str, values: Mapping[str, Any], namespace: str = "") -> Part:
    """`source` is an OCI reference, or a repository's URL and the chart's name, joined by a slash."""
    repo, _, chart = source.rpartition("/")
    if source.startswith("oci://"):
        return Part(name, namespace or name, source, None, version, values)
    return Part(name, namespace or name, chart, repo, version, values)


def _metallb(kind: str, spec: Mapping[str, Any]) -> Mapping[str, Any]:
    return {"apiVersion": "metallb.io/v1beta1", "kind": kind, "metadata": {"name": "default"}, "spec": spec}


_NODE_PORTS = {"http": Fact.HTTP_PORT, "https": Fact.HTTPS_PORT}
_ROOK, _ROOK_VERSION = "https://charts.rook.io/release", "v1.19.10"
_ROOK_OPERATOR = {
    "csi": {
        # No two controllers of a driver may share a node, and Rook counts tainted nodes too.
        "provisionerReplicas": Fact.CSI_CONTROLLERS,
        # By the chart's defaults, the two drivers ask for more memory than a default worker has.
        "csiRBDProvisionerResource": "",
        "csiRBDPluginResource": "",
        "csiCephFSProvisionerResource": "",
        "csiCephFSPluginResource": "",
    }
}
_CEPH_SECRETS = {
    f"csi.storage.k8s.io/{use}-secret-{key}": value
    for use, secret in (
        ("provisioner", "provisioner"),
        ("controller-expand", "provisioner"),
        ("controller-publish", "provisioner"),
        ("node-stage", "node"),
    )
    for key, value in (("name", f"rook-csi-rbd-{secret}"), ("namespace", "rook-ceph"))
}
_CEPH = {
    "configOverride": Fact.CEPH_SETTINGS,
    "cephClusterSpec": {
        "mon": {"count": Fact.CEPH_MONITORS},
        "mgr": {"count": 1},
        # The chart's default resource requests are more than a lab's nodes have.
        "resources": None,
        "storage": {"useAllDevices": False, "devicePathFilter": "^/dev/disk/by-id/virtio-extra[0-9]+$"},
    },
    "cephBlockPools": [
        {
            "name": "ceph-blockpool",
            "spec": {
                "failureDomain": "host",
                "replicated": {"size": Fact.CEPH_COPIES, "requireSafeReplicaSize": False},
            },
            "storageClass": {
                "enabled": True,
                "name": "ceph-block",
                "isDefault": True,
                "allowVolumeExpansion": True,
                "parameters": {"imageFormat": "2", "imageFeatures": "layering", **_CEPH_SECRETS},
            },
        }
    ],
    "cephFileSystems": [],
    "cephObjectStores": [],
}

_LOCAL_PATH = _chart(
    "local-path",
    "oci://ghcr.io/rancher/local-path-provisioner/charts/local-path-provisioner",
    "0.0.37",
    {"storageClass": {"defaultClass": Fact.LACKS_CEPH}},
    "local-path-storage",
)
_METRICS = _chart(
    "metrics-server",
    "https://kubernetes-sigs.github.io/metrics-server/metrics-server",
    "3.13.1",
    {},
    "kube-system",
)
_METALLB = _chart(
    "metallb",
    "https://metallb.github.io/metallb/metallb",
    "0.16.1",
    # kubeadm labels control-plane nodes as excluded from load balancers, so a cluster with no worker would
    # announce no address. FRR is needed only for BGP.
    {"speaker": {"ignoreExcludeLB": True}, "frrk8s": {"enabled": False}},
    "metallb-system",
)
_METALLB_POOL = Part(
    "metallb-pool",
    "metallb-system",
    objects=(
        _metallb("IPAddressPool", {"addresses": Fact.BALANCER_RANGES}),
        _metallb("L2Advertisement", {"ipAddressPools": ["default"]}),
    ),
)

# Upstream publishes this image, and no chart. The objects are ours.
POLICY_IMAGE, POLICY_VERSION = "registry.k8s.io/networking/kube-network-policies", "v1.1.1"
_AGENT, _RBAC = "kube-network-policies", "rbac.authorization.k8s.io"
_AGENT_POD = {
    "serviceAccountName": _AGENT,
    "hostNetwork": True,
    # Policies have no effect on a node without the agent.
    "priorityClassName": "system-node-critical",
    "tolerations": [{"operator": "Exists"}],
    "containers": [
        {
            "name": "agent",
            "image": Fact.POLICY_IMAGE,
            "command": ["/bin/netpol", "--hostname-override=$(NODE)", "--nfqueue-id=98"],
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "resources": {"requests": {"cpu": "50m", "memory": "50Mi"}},
            "securityContext": {"privileged": True},
            # Through these, containerd tells the agent a pod's address before the pod starts.
            "volumeMounts": [
                {"name": "nri", "mountPath": "/var/run/nri"},
                {"name": "netns", "mountPath": "/var/run/netns", "mountPropagation": "HostToContainer"},
            ],
        }
    ],
    "volumes": [
        {"name": name, "hostPath": {"path": f"/var/run/{name}", "type": "DirectoryOrCreate"}}
        for name in ("nri", "netns")
    ],
}


def _agents(version: str, kind: str, **body: object) -> Mapping[str, Any]:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": _AGENT}, **body}


_NETWORK_POLICY = Part(
    "network-policy",
    "kube-system",
    objects=(
        _agents("v1", "ServiceAccount"),
        _agents(
            f"{_RBAC}/v1",
            "ClusterRole",
            rules=[
                {"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]}
                for group, resources in (
                    ("", ["pods", "namespaces"]),
                    ("networking.k8s.io", ["networkpolicies"]),
                )
            ],
        ),
        _agents(
            f"{_RBAC}/v1",
            "ClusterRoleBinding",
            roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": _AGENT},
            subjects=[{"kind": "ServiceAccount", "name": _AGENT, "namespace": "kube-system"}],
        ),
        _agents(
            "apps/v1",
            "DaemonSet",
            spec={
                "selector": {"matchLabels": {"app": _AGENT}},
                "template": {"metadata": {"labels": {"app": _AGENT}}, "spec": _AGENT_POD},
            },
        ),
    ),
)
_TRAEFIK = _chart(
    "traefik",
    "https://traefik.github.io/charts/traefik",
    "41.3.0",
    {
        "service": {"spec": {"type": "NodePort"}},
        "ports": {"web": {"nodePort": Fact.HTTP_PORT}, "websecure": {"nodePort": Fact.HTTPS_PORT}},
    },
)
_HAPROXY = _chart(
    "haproxy",
    "https://haproxytech.github.io/helm-charts/kubernetes-ingress",
    "1.52.1",
    {
        "controller": {
            "replicaCount": 1,
            "ingressClassResource": {"default": True},
            "service": {"type": "NodePort", "nodePorts": _NODE_PORTS},
        }
    },
    "haproxy-controller",
)
_CONTOUR = _chart(
    "contour",
    "https://projectcontour.github.io/helm-charts/contour",
    "0.7.0",
    {
        "envoy": {
            "service": {"type": "NodePort", "externalTrafficPolicy": "Cluster", "nodePorts": _NODE_PORTS}
        }
    },
    "projectcontour",
)
_NGINX = _chart(
    "ingress-nginx",
    "https://kubernetes.github.io/ingress-nginx/ingress-nginx",
    "4.15.1",
    {
        "controller": {
            "ingressClassResource": {"default": True},
            "service": {"type": "NodePort", "nodePorts": _NODE_PORTS},
        }
    },
)
_FLANNEL = _chart(
    "flannel",
    "https://flannel-io.github.io/flannel/flannel",
    "v0.28.9",
    {"podCidr": Fact.PODS},
    "kube-flannel",
)
# Without a tunnel, a host with br_netfilter and rp_filter drops pods' replies to a node.
_CALICO_POOL = {"cidr": Fact.PODS, "encapsulation": "VXLAN"}
_CALICO_DUAL = {
    "installation": {
        "calicoNetwork": {
            "nodeAddressAutodetectionV6": {"kubernetes": "NodeInternalIP"},
            # Calico masquerades an IPv6 pool only if it is told to.
            "ipPools": [_CALICO_POOL, {**_CALICO_POOL, "cidr": Fact.PODS6, "natOutgoing": "Enabled"}],
        }
    }
}
_CALICO = _chart(
    "calico",
    "https://docs.tigera.io/calico/charts/tigera-operator",
    "v3.31.7",
    {
        "installation": {
            "calicoNetwork": {
                "linuxDataplane": Fact.CALICO_DATAPLANE,
                # Left to itself, Calico might take the API address for a node's own.
                "nodeAddressAutodetectionV4": {"kubernetes": "NodeInternalIP"},
                "ipPools": [_CALICO_POOL],
            }
        },
        "goldmane": {"enabled": False},
        "whisker": {"enabled": False},
    },
    "tigera-operator",
)
_CILIUM = _chart(
    "cilium",
    "https://helm.cilium.io/cilium",
    "1.19.6",
    {"ipam": {"mode": "kubernetes"}, "operator": {"replicas": 1}},
    "kube-system",
)

PRESETS: Mapping[str, Preset] = {
    "network-policy": Preset((_NETWORK_POLICY,)),
    "local-path": Preset((_LOCAL_PATH,)),
    "metrics-server": Preset((_METRICS,)),
    "metallb": Preset((_METALLB, _METALLB_POOL)),
    "traefik": Preset((_TRAEFIK,), "ingress"),
    "haproxy": Preset((_HAPROXY,), "ingress"),
    "contour": Preset((_CONTOUR,), "ingress"),
    "nginx": Preset(
        (_NGINX,),
        "ingress",
        "ingress-nginx was retired in March 2026 and gets no security fixes; try traefik",
    ),
    "rook-ceph": Preset(
        (
            _chart("rook-ceph", f"{_ROOK}/rook-ceph", _ROOK_VERSION, _ROOK_OPERATOR),
            _chart("rook-ceph-cluster", f"{_ROOK}/rook-ceph-cluster", _ROOK_VERSION, _CEPH, "rook-ceph"),
        ),
        late_pods=True,
        hidden_images=True,
    ),
    "flannel": Preset((replace(_FLANNEL, dual_values={"podCidrv6": Fact.PODS6}),), "cni"),
    "calico": Preset((replace(_CALICO, dual_values=_CALICO_DUAL),), "cni", hidden_images=True),
    "cilium": Preset((replace(_CILIUM, dual_values={"ipv6": {"enabled": True}}),), "cni"),
}

# This name stands for several presets.
ESSENTIALS = "essentials"
ESSENTIAL_PRESETS = ("network-policy", "local-path", "metrics-server", "metallb", "traefik")
PRESET_NAMES = (*PRESETS, ESSENTIALS)
# The pod networks that enforce NetworkPolicies themselves, and those that are known not to.
ENFORCING_CNIS = ("calico", "cilium")
PLAIN_CNIS = ("builtin", "flannel")
