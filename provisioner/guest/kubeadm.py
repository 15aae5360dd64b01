"""kubeadm's configuration for one node, with the cluster file's overrides merged in."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from packaging.version import Version

from provisioner.kube import etcd
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import Role
from provisioner.plan.network.addresses import API_PORT, API_SERVER_PORT
from provisioner.plan.nodes import Node
from provisioner.plan.settings import wanted

Document = dict[str, Any]

PATCHES = "/etc/kubernetes/patches"
UPGRADES = "/var/lib/provisioner/upgrade"
PKI = "/etc/kubernetes/pki"
KUBELET_PKI = "/var/lib/kubelet/pki"
# On a node with a TPM, the kubelet's keys are only in memory. The role `attestation` has these paths too.
SEALED_KUBELET_PKI = "/run/provisioner-kubelet"
_TPM_PLUGIN = {
    "apiVersion": "client.authentication.k8s.io/v1",
    "command": "/usr/local/sbin/provisioner-tpm",
    "args": ["credential"],
    "interactiveMode": "Never",
}
KUBELET_KUBECONFIG = "/etc/provisioner/kubelet/kubelet.conf"
CRI_SOCKET = "unix:///run/containerd/containerd.sock"
_KUBEADM = "kubeadm.k8s.io/v1beta4"
_NAMED_LISTS = {"extraArgs", "kubeletExtraArgs", "extraEnvs", "extraVolumes"}
_JOINED_LISTS = {"certSANs", "ignorePreflightErrors", "skipPhases", "taints"}
# The host issues the kubelet's certificate, so kubeadm need neither make one nor restart the kubelet for it.
_DONE_BY_HOST = ("kubeconfig/kubelet", "kubelet-finalize")
_DONE_BY_FIRST_FOUNDER = ("upload-config/kubeadm", "bootstrap-token", "addon", "show-join-command")
# Each of forty controllers gets its credentials with three requests. At the default rate, that takes 5 s.
_CONTROLLERS_RATE = {"kube-api-qps": "100", "kube-api-burst": "200"}


def configuration(plan: Plan, node: Node) -> list[Document]:
    if node.role is Role.ETCD:
        ours = [_init(plan, node), _cluster(plan, _founding_members(plan, node))]
    elif node in plan.founders:
        ours = [_founder(plan, node), _cluster(plan, {}), _kubelet(plan), _proxy()]
    else:
        ours = [_join(plan, node)]
    overrides = dict(plan.spec.kubeadm)
    if node in plan.founders[1:]:
        # In the cluster file, InitConfiguration is for the first node and JoinConfiguration for the others.
        overrides["InitConfiguration"] = overrides.get("JoinConfiguration", {})
    return _with_overrides(plan, node, ours, overrides)


def reconfiguration(plan: Plan, node: Node) -> list[Document]:
    """Return what single phases of `kubeadm init` read to write a living node's files anew."""
    assert node.seen is not None
    members = _founding_members(plan, node) if node.role is Role.ETCD else {}
    cluster = {**_cluster(plan, members), "kubernetesVersion": f"v{node.seen.record.kubernetes}"}
    kubelet = _kubelet(plan)
    if node.role is Role.WORKER:
        # `kubeadm init` takes a CA without a key for an external one, and demands a control plane's files.
        cluster["certificatesDir"] = "/run/provisioner-no-certificates"
        kubelet["authentication"] = {"x509": {"clientCAFile": f"{PKI}/ca.crt"}}
    ours = [_init(plan, node), cluster, kubelet, _proxy()]
    return _with_overrides(plan, node, ours, {**plan.spec.kubeadm, "InitConfiguration": {}})


def _with_overrides(
    plan: Plan, node: Node, ours: Sequence[Document], overrides: Mapping[str, Any]
) -> list[Document]:
    documents = [merge(document, overrides.get(document["kind"], {})) for document in ours]
    flags = {**plan.settings[node.name].kubelet, **({"cert-dir": SEALED_KUBELET_PKI} if node.tpm else {})}
    of_pool = {"nodeRegistration": {"kubeletExtraArgs": _named(flags)}}
    documents[0] = merge(merge(documents[0], wanted.registration(plan.spec.kubeadm, node.name)), of_pool)
    if len(documents) > 1 and node.role is not Role.ETCD and plan.layout.etcd is Role.ETCD:
        # Settings under `etcd.local` are for etcd's own VMs.
        documents[1]["etcd"] = {"external": _external_etcd(plan)}
    return documents


def kubeconfig(plan: Plan, node: Node, ca: str) -> Document:
    """Return the kubeconfig with which a node joins, or which a founder's kubelet keeps."""
    server = f"https://{node.address}:{API_SERVER_PORT}" if node in plan.founders else plan.addresses.endpoint
    document = kubelet_kubeconfig(server, ca, kubelet_certificate_folder(plan, node))
    if node.tpm and node not in plan.founders:
        # `kubeadm join` would copy a key file's content into bootstrap-kubelet.conf, which is on the disk.
        document["users"][0]["user"] = {"exec": _TPM_PLUGIN}
    return document


def kubelet_kubeconfig(server: str, ca: str, certificate_folder: str) -> Document:
    certificate = f"{certificate_folder}/kubelet-client-current.pem"
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(ca.encode()).decode()}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [
            {"name": "default", "user": {"client-certificate": certificate, "client-key": certificate}}
        ],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "current-context": "default",
    }


def kubelet_certificate_folder(plan: Plan, node: Node) -> str:
    registration = configuration(plan, node)[0].get("nodeRegistration") or {}
    flags = {flag["name"]: flag["value"] for flag in registration.get("kubeletExtraArgs") or ()}
    return str(flags.get("cert-dir") or KUBELET_PKI)


def upgrade_configuration(plan: Plan, node: str) -> str:
    """Return kubeadm's UpgradeConfiguration.

    It ignores kubeadm's test Job, which gets only 15 s on nodes that may all be drained. The deploy has
    just seen the cluster Ready.
    """
    folder = wanted.patches_folder(plan.spec.kubeadm, node) or (PATCHES if plan.tuning.probes else None)
    patches = {"patches": {"directory": folder}} if folder else {}
    document = {
        "apiVersion": _KUBEADM,
        "kind": "UpgradeConfiguration",
        "apply": {**patches, "ignorePreflightErrors": ["CreateJob"]},
        "node": patches,
        "timeouts": dict(plan.tuning.kubeadm_timeouts),
    }
    return json.dumps(document)


def etcd_folder(overrides: Mapping[str, Any]) -> str:
    return _etcd_folder_as_written(overrides).rstrip("/")


def _etcd_folder_as_written(overrides: Mapping[str, Any]) -> str:
    local = overrides.get("ClusterConfiguration", {}).get("etcd", {}).get("local") or {}
    return str(local.get("dataDir") or "/var/lib/etcd")


def standalone_kubelet(plan: Plan) -> Document:
    """For a VM whose kubelet only runs etcd, and knows no API server."""
    return {
        **_kubelet(plan),
        "serverTLSBootstrap": False,
        "enableServer": False,
        "staticPodPath": "/etc/kubernetes/manifests",
        "containerRuntimeEndpoint": CRI_SOCKET,
        "authentication": {"anonymous": {"enabled": False}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }


def merge(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Document:
    """Merge the cluster file's overrides, `theirs`, into our document. Their values win.

    In a list of named entries, theirs replace ours of the same name, and may repeat a name.
    """
    merged = dict(ours)
    for key, value in theirs.items():
        old = ours.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            merged[key] = merge(old, value)
        elif isinstance(old, list) and isinstance(value, list) and key in _NAMED_LISTS:
            named = [entry.get("name") for entry in value if isinstance(entry, dict)]
            merged[key] = [entry for entry in old if entry["name"] not in named] + value
        elif isinstance(old, list) and isinstance(value, list) and key in _JOINED_LISTS:
            merged[key] = old + [entry for entry in value if entry not in old]
        else:
            merged[key] = value
    return merged


def patches(plan: Plan) -> dict[str, Document]:
    """kubeadm's patch files, by the target that each is named after."""
    tuning = plan.tuning

    def pod(container: str, *probes: str) -> Document:
        settings: Document = {"name": container, **{p: dict(tuning.probes[p]) for p in probes}}
        if container in tuning.cpu_requests:
            settings["resources"] = {"requests": {"cpu": tuning.cpu_requests[container]}}
        return {"spec": {"containers": [settings]}}

    if not tuning.probes:
        # CoreDNS is never ready at its first probe, and Kubernetes would wait 10 s for the second.
        quick = {"name": "coredns", "readinessProbe": {"periodSeconds": 1, "failureThreshold": 10}}
        return {"corednsdeployment": {"spec": {"template": {"spec": {"containers": [quick]}}}}}
    alive = ("startupProbe", "livenessProbe")
    # The scheduler's readiness probe makes a TLS handshake every second. Before 1.33 it may have none.
    newer = ["readinessProbe"] if Version(plan.record.kubernetes) >= Version("1.33") else []
    return {
        "etcd": pod("etcd", *alive, "readinessProbe"),
        "kube-apiserver": pod("kube-apiserver", *alive, "readinessProbe"),
        "kube-controller-manager": pod("kube-controller-manager", *alive),
        "kube-scheduler": pod("kube-scheduler", *alive, *newer),
        "corednsdeployment": {"spec": {"template": pod("coredns", "livenessProbe", "readinessProbe")}},
    }


def etcd_patch(plan: Plan) -> list[Document]:
    """Return a JSON patch that sets how often etcd reports the progress of a watch.

    The flag is renamed in etcd 3.6. An upgrade can replace a patch, but would keep the old `extraArgs`.
    """
    flag, theirs = (
        "watch-progress-notify-interval",
        str(plan.spec.kubeadm.get("ClusterConfiguration", {}).get("etcd")),
    )
    if not plan.tuning.watch_progress or flag in theirs or "imageTag" in theirs:
        return []
    prefix = "experimental-" if Version(plan.record.kubernetes) < Version("1.34") else ""
    value = f"--{prefix}{flag}={plan.tuning.watch_progress}"
    return [{"op": "add", "path": "/spec/containers/0/command/-", "value": value}]


def founders_patch(plan: Plan, node: Node) -> list[Document]:
    """Return a JSON patch that tells a founder's etcd of its peers. etcd takes the last of a repeated flag.

    As `extraArgs`, the list would be stored in the cluster, and mislead every member that joins later.
    """
    if not _founds_etcd_with_others(plan, node):
        return []
    flag = f"--initial-cluster={_peers(plan.founders)}"
    return [{"op": "add", "path": "/spec/containers/0/command/-", "value": flag}]


def cluster_domain(overrides: Mapping[str, Any]) -> str:
    networking = overrides.get("ClusterConfiguration", {}).get("networking", {})
    return str(networking.get("dnsDomain", "cluster.local"))


def has_kube_proxy(overrides: Mapping[str, Any]) -> bool:
    disabled = (overrides.get("ClusterConfiguration", {}).get("proxy") or {}).get("disabled")
    skipped = overrides.get("InitConfiguration", {}).get("skipPhases") or ()
    return not (disabled or "addon/kube-proxy" in skipped)


def certifies_kubelets(overrides: Mapping[str, Any]) -> bool:
    return bool(overrides.get("KubeletConfiguration", {}).get("serverTLSBootstrap", True))


def elected(overrides: Mapping[str, Any]) -> list[str]:
    """The components that hold a leader's Lease."""

    def elects(section: str) -> bool:
        flags = overrides.get("ClusterConfiguration", {}).get(section, {}).get("extraArgs", ())
        return not any(
            f["name"] == "leader-elect" and f["value"].lower() in ("false", "f", "0") for f in flags
        )

    components = {"kube-controller-manager": "controllerManager", "kube-scheduler": "scheduler"}
    return [name for name, section in components.items() if elects(section)]


def _named(values: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items()]


def _both(ipv4: object, ipv6: object | None) -> str:
    """The family that comes first is the cluster's primary one."""
    return f"{ipv4},{ipv6}" if ipv6 else str(ipv4)


def _node(plan: Plan, node: Node) -> Document:
    return {
        "apiVersion": _KUBEADM,
        "nodeRegistration": {
            "name": node.name,
            "criSocket": CRI_SOCKET,
            # Left to itself, the kubelet might take the API address for the node's own.
            "kubeletExtraArgs": _named({"node-ip": _both(node.address, node.address6)}),
            "taints": [{"key": t.key, "value": t.value or "", "effect": t.effect} for t in node.taints],
            # The cluster file has its own checks of these, made before a bake and a boot.
            "ignorePreflightErrors": ["NumCPU", "Mem"],
        },
        "timeouts": dict(plan.tuning.kubeadm_timeouts),
        "patches": {"directory": PATCHES},
    }


def _endpoint(node: Node) -> Document:
    return {"localAPIEndpoint": {"advertiseAddress": str(node.address), "bindPort": API_SERVER_PORT}}


def _init(plan: Plan, node: Node) -> Document:
    return {
        **_node(plan, node),
        "kind": "InitConfiguration",
        **_endpoint(node),
        # kubeadm insists on making a token. Nothing uses it, so it expires at once.
        "bootstrapTokens": [{"ttl": "1s"}],
    }


def _founder(plan: Plan, node: Node) -> Document:
    skipped = _DONE_BY_HOST if node == plan.founder else (*_DONE_BY_HOST, *_DONE_BY_FIRST_FOUNDER)
    document = {**_init(plan, node), "skipPhases": list(skipped)}
    if _founds_etcd_with_others(plan, node):
        # Such a member keeps its data for a second try.
        check = f"DirAvailable-{_etcd_folder_as_written(plan.spec.kubeadm).replace('/', '-')}"
        document["nodeRegistration"]["ignorePreflightErrors"].append(check)
    return document


def _founds_etcd_with_others(plan: Plan, node: Node) -> bool:
    return node in plan.founders and len(plan.founders) > 1 and plan.layout.etcd is node.role


def _peers(members: Sequence[Node]) -> str:
    return ",".join(f"{member.name}={etcd.peer_url(member.address)}" for member in members)


def _join(plan: Plan, node: Node) -> Document:
    return {
        **_node(plan, node),
        "kind": "JoinConfiguration",
        "discovery": {"file": {"kubeConfigPath": KUBELET_KUBECONFIG}},
        **({"controlPlane": _endpoint(node)} if node.role is Role.CONTROL_PLANE else {}),
    }


def _founding_members(plan: Plan, node: Node) -> dict[str, str]:
    """A new etcd starts with all its members. Later ones join in order, each knowing those before it."""
    every = plan.having(Role.ETCD)
    known = [m for m in every if not plan.was_ready or m.provisioned or every.index(m) <= every.index(node)]
    return {
        "initial-cluster": _peers(known),
        "initial-cluster-state": "existing" if plan.was_ready else "new",
        "initial-cluster-token": str(plan.record.uuid),
    }


def _external_etcd(plan: Plan) -> Document:
    return {
        "endpoints": [etcd.client_url(member.address) for member in plan.having(Role.ETCD)],
        "caFile": f"{PKI}/etcd/ca.crt",
        "certFile": f"{PKI}/apiserver-etcd-client.crt",
        "keyFile": f"{PKI}/apiserver-etcd-client.key",
    }


def _cluster(plan: Plan, etcd_arguments: Mapping[str, str]) -> Document:
    spec, tuning = plan.spec, plan.tuning

    def component(arguments: Mapping[str, str]) -> Document:
        return {"extraArgs": _named(arguments), "extraEnvs": _named(tuning.go_env)}

    verification = (
        {"kubelet-certificate-authority": f"{PKI}/ca.crt"} if certifies_kubelets(spec.kubeadm) else {}
    )
    exposed = [str(plan.record.exposure.address)] if plan.record.exposure else []
    ipv6 = plan.record.ipv6
    addresses = [*exposed, *([str(ipv6.api)] if ipv6 else [])]
    allocation = {"allocate-node-cidrs": "false"} if spec.network.cni == "builtin" else {}
    return {
        "apiVersion": _KUBEADM,
        "kind": "ClusterConfiguration",
        "clusterName": spec.name,
        "kubernetesVersion": f"v{plan.record.kubernetes}",
        "controlPlaneEndpoint": f"{plan.addresses.api}:{API_PORT}",
        "networking": {
            "podSubnet": _both(spec.network.pods, ipv6 and ipv6.pods),
            "serviceSubnet": _both(spec.network.services, ipv6 and ipv6.services),
        },
        "apiServer": {
            **component({**verification, **tuning.api_server_args}),
            "certSANs": [f"api.{plan.record.dns_zone}", *map(str, spec.network.extra_sans), *addresses],
        },
        "controllerManager": component({**tuning.election_args, **allocation, **_CONTROLLERS_RATE}),
        "scheduler": component(tuning.election_args),
        "etcd": {"local": component({**tuning.etcd_args, **etcd_arguments})},
        "encryptionAlgorithm": tuning.key_algorithm,
    }


def _kubelet(plan: Plan) -> Document:
    """`cgroupDriver` is deprecated and left out: the kubelet asks containerd, which uses systemd's."""
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "serverTLSBootstrap": True,
        **plan.tuning.kubelet,
    }


def _proxy() -> Document:
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": "nftables",
    }
