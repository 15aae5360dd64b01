"""Every file that makes a node image into one particular node, as a single installer.

Ansible takes a round trip or three for each file, and under emulation seconds for each module that it starts.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import shlex
import tarfile
from collections.abc import Mapping, Sequence

import jinja2

from provisioner.guest import kubeadm, probes, registries
from provisioner.guest.seed import INTERFACE
from provisioner.plan.cluster import Plan
from provisioner.plan.membership import Leaver
from provisioner.plan.model.records import Role
from provisioner.plan.network.addresses import API_PORT, API_SERVER_PORT, BALANCER_NAME_PORT
from provisioner.plan.network.exposure import INGRESS_PORTS
from provisioner.plan.nodes import Node
from provisioner.plan.releases import ingress_ports

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("provisioner.guest"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_UNITS = "/etc/systemd/system"
_SCRIPTS = "/usr/local/sbin"


def node_files(plan: Plan, node: Node, mirror: str | None, pki: Mapping[str, bytes]) -> dict[str, bytes]:
    """By path on the node. Free text from the cluster file reaches a template only in quotes."""
    templates = {
        f"{_SCRIPTS}/provisioner-activate": "activate.sh",
        "/etc/systemd/system.conf.d/provisioner.conf": "shutdown.conf",
    }
    services = []
    # Or else every SSH login waits for the user's service manager to start.
    files = {f"/var/lib/systemd/linger/{plan.spec.ssh.user}": ""}
    files |= {f"/etc/provisioner/pki/{name}": data.decode() for name, data in pki.items()}
    if node.role is not Role.LOAD_BALANCER:
        files |= _for_kubeadm(plan, node)
        templates[f"{_SCRIPTS}/provisioner-kubeadm"] = "etcd.sh" if node.role is Role.ETCD else "kubeadm.sh"
        templates[f"{_UNITS}/{probes.KUBEADM_UNIT}"] = "kubeadm.service"
        templates[f"{_UNITS}/containerd.service.d/proxy.conf"] = "proxy.conf"
        if plan.tuning.timer_slack or plan.spec.proxy.http or plan.spec.proxy.https:
            services.append("containerd")
        if plan.tuning.timer_slack:
            templates |= {
                f"{_UNITS}/{u}.service.d/emulation.conf": "emulation.conf" for u in ("containerd", "kubelet")
            }
    if node.role is Role.ETCD:
        files["/etc/provisioner/kubelet.yaml"] = _json(kubeadm.standalone_kubelet(plan))
        templates[f"{_UNITS}/kubelet.service.d/standalone.conf"] = "standalone.conf"
    if node.role.in_kubernetes and plan.spec.network.cni == "builtin":
        services.append("provisioner-masquerade")
        templates["/etc/cni/net.d/10-provisioner.conflist"] = "cni.conflist"
        templates["/etc/provisioner/masquerade.nft"] = "masquerade.nft"
        templates[f"{_UNITS}/provisioner-masquerade.service"] = "masquerade.service"
    if node.role is plan.layout.balancer:
        services += ["haproxy", "keepalived"]
        templates[f"{_SCRIPTS}/provisioner-check-balancer"] = "check-balancer.sh"
        templates |= {f"{_UNITS}/{u}.service.d/restart.conf": "persistent.conf" for u in services[-2:]}
    files |= _render(plan, node, templates, services)
    return _sealed(files, "digest") | live_files(plan, node, mirror)


def live_files(plan: Plan, node: Node, mirror: str | None) -> dict[str, bytes]:
    """Those that may change on a node that has been Ready."""
    runtime = {} if node.role is Role.LOAD_BALANCER else registries.node_files(plan, mirror)
    return {path: text.encode() for path, text in runtime.items()} | balancer_files(plan, node)


def runtime_digest(plan: Plan, mirror: str | None) -> str:
    return hashlib.sha256(_json(registries.node_files(plan, mirror)).encode()).hexdigest()


def balancer_files(plan: Plan, node: Node) -> dict[str, bytes]:
    """The files that name other nodes, and so change when the control plane does."""
    if node.role is not plan.layout.balancer:
        return {}
    templates = {
        "/etc/haproxy/haproxy.cfg": "haproxy.cfg",
        "/etc/keepalived/keepalived.conf": "keepalived.conf",
    }
    return _sealed(_render(plan, node, templates, ()), "balancer-digest")


def balancer_digest(plan: Plan) -> str:
    """Changes whenever any node's `balancer_files` do."""
    every = b"".join(data for node in plan.nodes for data in balancer_files(plan, node).values())
    return hashlib.sha256(every).hexdigest()


def _for_kubeadm(plan: Plan, node: Node) -> dict[str, str]:
    patches = kubeadm.patches(plan)
    flags = kubeadm.etcd_patch(plan) if node.role is plan.layout.etcd else []
    return {
        "/etc/kubernetes/kubeadm-config.yaml": "---\n".join(map(_json, kubeadm.configuration(plan, node))),
        **{f"{kubeadm.PATCHES}/{name}.json": _json(patch) for name, patch in patches.items()},
        **({f"{kubeadm.PATCHES}/etcd-flags+json.json": _json(flags)} if flags else {}),
    }


def _render(plan: Plan, node: Node, templates: Mapping[str, str], services: Sequence[str]) -> dict[str, str]:
    # A leaver that heard nothing from its peers would take the API address for itself.
    serving: list[Node | Leaver] = [*plan.nodes, *plan.lingering]
    values = {
        "plan": plan,
        "node": node,
        "services": services,
        "joins_etcd": node.role is Role.CONTROL_PLANE and node != plan.founder,
        "servers": [each for each in serving if each.role is Role.CONTROL_PLANE],
        "peers": [each for each in serving if each.role is node.role and each.name != node.name],
        "ingress": dict(zip(INGRESS_PORTS, ingress_ports(plan.spec), strict=False)),
        "proxy_file": registries.PROXY_FILE,
        "interface": INTERFACE,
        "api_port": API_PORT,
        "api_server_port": API_SERVER_PORT,
        "name_port": BALANCER_NAME_PORT,
        # The folder itself may be a mount point, so only what etcd has put in it is ever removed.
        "etcd_data": shlex.quote(f"{kubeadm.etcd_folder(plan.spec.kubeadm)}/member"),
        "done_marker": probes.KUBEADM_DONE,
        "kubeadm_log": probes.KUBEADM_LOG,
        "bootstrap_kubeconfig": probes.BOOTSTRAP_KUBECONFIG,
    }
    return {path: _TEMPLATES.get_template(f"{name}.j2").render(values) for path, name in templates.items()}


def _sealed(files: Mapping[str, str], name: str) -> dict[str, bytes]:
    digest = {f"/etc/provisioner/{name}": hashlib.sha256(_json(files).encode()).hexdigest()}
    return {path: text.encode() for path, text in {**files, **digest}.items()}


def installer(files: Mapping[str, bytes]) -> bytes:
    """A shell script that puts the files in place and into effect."""
    packed = base64.encodebytes(archive(files)).decode()
    return _TEMPLATES.get_template("install.sh.j2").render(packed=packed, scripts=_SCRIPTS).encode()


def archive(files: Mapping[str, bytes]) -> bytes:
    """The same files always give the same bytes. With no directory entries, no directory's mode changes."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        for path, data in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size, entry.mtime, entry.mode = len(data), 1_000_000_000, _mode(path)
            tar.addfile(entry, io.BytesIO(data))
    return output.getvalue()


def _mode(path: str) -> int:
    if path.startswith(_SCRIPTS):
        return 0o755
    return 0o600 if path.endswith((".key", "kubeadm-config.yaml", "hosts.toml", "proxy.env")) else 0o644


def _json(document: object) -> str:
    """JSON is YAML in which no string can be taken for a number or a boolean."""
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
