"""The variables that the roles get for one node. Python decides here, and Ansible applies.

Each role describes its variables in `meta/argument_specs.yml`. A role whose variables are absent is skipped.
"""

from __future__ import annotations

import json
from collections.abc import Mapping

from provisioner.config import ClusterSpec
from provisioner.config.distributions import DISTRIBUTIONS, Distribution
from provisioner.guest import kubeadm, registries
from provisioner.guest.playbooks.recipe import recipe_version
from provisioner.guest.seed import INTERFACE
from provisioner.plan.cluster import Plan
from provisioner.plan.membership import Leaver
from provisioner.plan.model.records import Role
from provisioner.plan.network.addresses import API_PORT, API_SERVER_PORT, BALANCER_NAME_PORT
from provisioner.plan.network.exposure import INGRESS_PORTS
from provisioner.plan.nodes import Node
from provisioner.plan.releases import ingress_ports

Variables = dict[str, object]


def of_node(plan: Plan, node: Node, mirror: str | None, ca: str) -> Variables:
    """What holds for as long as the node lives. `ca` is the certificate of the cluster's CA."""
    variables = _emulation(plan) | trust(plan.spec)
    if _distribution(plan.spec).package_manager == "dnf":
        servers = plan.spec.network.bridge.dns if plan.spec.network.bridge else ()
        variables["base_name_servers"] = [str(server) for server in servers or [plan.addresses.gateway]]
    if node.role is not Role.LOAD_BALANCER:
        variables |= containerd(plan, mirror) | {"kubelet_standalone": node.role is Role.ETCD}
    if node.role.in_kubernetes and plan.spec.network.cni == "builtin":
        variables["pod_network_node_range"] = str(node.pods)
        variables["pod_network_cluster_range"] = str(plan.spec.network.pods)
        variables["pod_network_service_range"] = str(plan.spec.network.services)
        if ipv6 := plan.record.ipv6:
            variables["pod_network_ipv6"] = {
                "node_range": str(ipv6.pod_subnet(node.slot)),
                "gateway": str(ipv6.pod_subnet(node.slot)[1]),
                "cluster_range": str(ipv6.pods),
                "service_range": str(ipv6.services),
            }
    if node.role.in_kubernetes and plan.record.ipv6:
        variables["ipv6_forwarding"] = True
    if node.tpm:
        variables["attestation_enabled"] = True
    if node.role is plan.layout.balancer:
        variables |= load_balancer(plan, node) | {"load_balancer_ca": ca}
    return variables


def of_new_node(plan: Plan, node: Node, pki: Mapping[str, bytes]) -> Variables:
    """What holds only until the node has been Ready."""
    image = plan.image
    fresh = (
        image
        and image.recipe == recipe_version()
        and (not node.seen or node.seen.record.image == image.digest)
    )
    return {"base_image_is_fresh": bool(fresh), **kubeadm_input(plan, node, pki)}


def kubeadm_input(plan: Plan, node: Node, pki: Mapping[str, bytes]) -> Variables:
    """What kubeadm reads on a new node. `pki` has the node's keys and certificates by relative path."""
    if node.role is Role.LOAD_BALANCER:
        return {}
    patches = {f"{target}.json": _json(patch) for target, patch in kubeadm.patches(plan).items()}
    if node.role is plan.layout.etcd and (flags := kubeadm.etcd_patch(plan)):
        patches["etcd-flags+json.json"] = _json(flags)
    if peers := kubeadm.founders_patch(plan, node):
        patches["etcd-founders+json.json"] = _json(peers)
    keys = {name: pem.decode() for name, pem in pki.items() if name.endswith(".key")}
    return {
        "kubeadm_action": _action(plan, node),
        # A member that its peers have seen cannot start again with no data.
        "kubeadm_etcd_folder": "" if peers else kubeadm.etcd_folder(plan.spec.kubeadm),
        "kubeadm_configuration": "---\n".join(map(_json, kubeadm.configuration(plan, node))),
        "kubeadm_patches": patches,
        "kubeadm_certificates": {name: pem.decode() for name, pem in pki.items() if name not in keys},
        "kubeadm_keys": keys,
        "kubeadm_standalone_kubelet": _json(kubeadm.standalone_kubelet(plan))
        if node.role is Role.ETCD
        else "",
    }


def kubelet_credentials(plan: Plan, node: Node, ca: str, certificates: Mapping[str, bytes]) -> Variables:
    """What a new node's kubelet first shows to the API server, and to those who call it."""
    files = {name: pem.decode() for name, pem in certificates.items()}
    return {
        "kubeadm_kubelet_certificate_folder": kubeadm.kubelet_certificate_folder(plan, node),
        "kubeadm_kubelet_credentials": files | {"kubelet.conf": _json(kubeadm.kubeconfig(plan, node, ca))},
    }


def containerd(plan: Plan, mirror: str | None) -> Variables:
    return {
        "containerd_registries": registries.mirrored(mirror, plan.spec.registry_mirrors),
        "containerd_proxy": registries.proxy_environment(plan),
    }


def trust(spec: ClusterSpec) -> Variables:
    store = _distribution(spec).trust_store
    return {
        "trust_certificates": list(spec.trusted_cas),
        "trust_folder": store.folder,
        "trust_command": store.update,
    }


def load_balancer(plan: Plan, node: Node) -> Variables:
    # A leaving node stays a peer until it is gone. If it heard from no one, it would take the address.
    serving: list[Node | Leaver] = [*plan.nodes, *plan.lingering]
    ingress = [list(pair) for pair in zip(INGRESS_PORTS, ingress_ports(plan.spec), strict=False)]
    held = [plan.addresses.api, *([plan.addresses.ingress] if ingress else [])]
    held6 = [ipv6.api, *([ipv6.ingress] if ingress else [])] if (ipv6 := plan.record.ipv6) else []
    return {
        "load_balancer_name": node.name,
        "load_balancer_address": str(node.address),
        "load_balancer_virtual_addresses": [str(address) for address in held],
        **({"load_balancer_virtual_addresses6": [str(address) for address in held6]} if held6 else {}),
        "load_balancer_servers": {n.name: str(n.address) for n in serving if n.role is Role.CONTROL_PLANE},
        "load_balancer_peers": [
            str(n.address) for n in serving if n.role is node.role and n.name != node.name
        ],
        "load_balancer_router_id": plan.record.uuid.int % 255 + 1,
        "load_balancer_gateway": str(plan.addresses.gateway),
        "load_balancer_ingress_ports": ingress,
        "load_balancer_interface": INTERFACE,
        "load_balancer_api_port": API_PORT,
        "load_balancer_server_port": API_SERVER_PORT,
        "load_balancer_name_port": BALANCER_NAME_PORT,
        "load_balancer_check_interval": plan.tuning.balancer_check,
        "load_balancer_check_timeout": plan.tuning.request,
        "load_balancer_advert_interval": plan.tuning.advert,
    }


def _distribution(spec: ClusterSpec) -> Distribution:
    return DISTRIBUTIONS[spec.os if isinstance(spec.os, str) else spec.os.like]


def _emulation(plan: Plan) -> Variables:
    tuning = plan.tuning
    if tuning.timer_slack is None:
        return {}
    return {
        "emulation_timer_slack": tuning.timer_slack,
        "emulation_time_slice_ns": tuning.time_slice_ns,
        "emulation_go_environment": dict(tuning.go_env),
        "emulation_lingering_users": [plan.spec.ssh.user] if tuning.linger else [],
    }


def _action(plan: Plan, node: Node) -> str:
    if node in plan.founders:
        return "init"
    return {Role.CONTROL_PLANE: "join-control-plane", Role.WORKER: "join", Role.ETCD: "etcd"}[node.role]


def _json(document: object) -> str:
    """kubeadm reads YAML. JSON is YAML in which no string can be taken for a number or a boolean."""
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
