"""containerd's settings for reaching registries: through mirrors, and through a proxy."""

from __future__ import annotations

import base64
import json
from urllib.parse import urlsplit

from provisioner.config.model.runtime import RegistryMirror
from provisioner.guest import kubeadm
from provisioner.plan.cluster import Plan

FOLDER = "/etc/containerd/certs.d"
PROXY_FILE = "/etc/provisioner/proxy.env"
# By this a node removes the files of a mirror that is no longer wanted, and no file of its user's.
LIST_FILE = "/etc/provisioner/registry-files"
# By the name in an image's reference, the host that serves it.
REGISTRIES = {
    "registry.k8s.io": "registry.k8s.io",
    "docker.io": "registry-1.docker.io",
    "quay.io": "quay.io",
    "ghcr.io": "ghcr.io",
    "gcr.io": "gcr.io",
}


def hosts_files(mirror: str | None) -> dict[str, str]:
    """Each registry's hosts.toml. The mirror replaces the registry: there is no falling back to it."""
    if mirror is None:
        return {}
    return {
        name: f"server = {json.dumps(f'{mirror}/{host}/v2')}\n"
        'capabilities = ["pull", "resolve"]\n'
        "override_path = true\n"
        for name, host in REGISTRIES.items()
    }


def node_files(plan: Plan, mirror: str | None) -> dict[str, str]:
    """By path. They are the same on each node, and may change at any time."""
    files = {f"{FOLDER}/{name}/hosts.toml": text for name, text in hosts_files(mirror).items()}
    for name, own in plan.spec.registry_mirrors.items():
        hosts = f"{FOLDER}/{name}/hosts.toml"
        files[hosts] = files.get(hosts, "") + _host_table(own)
        files |= {f"{FOLDER}/{name}/mirror-ca.pem": own.ca} if own.ca else {}
    return files | {LIST_FILE: "".join(f"{path}\n" for path in files), PROXY_FILE: _proxy(plan)}


def _host_table(mirror: RegistryMirror) -> str:
    table = f"host.{json.dumps(mirror.url)}"
    lines = ["", f"[{table}]", 'capabilities = ["pull", "resolve"]']
    if "v2" in urlsplit(mirror.url).path.split("/"):
        lines.append("override_path = true")
    if mirror.ca:
        lines.append('ca = "mirror-ca.pem"')
    if mirror.username is not None:
        login = base64.b64encode(f"{mirror.username}:{mirror.password}".encode()).decode()
        lines += [f"[{table}.header]", f'Authorization = "Basic {login}"']
    return "\n".join(lines) + "\n"


def _proxy(plan: Plan) -> str:
    spec = plan.spec
    if not (spec.proxy.http or spec.proxy.https):
        return ""
    direct = [
        *("localhost", "127.0.0.1", plan.record.cidr, spec.network.pods, spec.network.services),
        *(".svc", f".{kubeadm.cluster_domain(spec.kubeadm)}", f".{plan.record.dns_zone}"),
        *spec.proxy.no_proxy,
    ]
    values = {
        "HTTP_PROXY": spec.proxy.http,
        "HTTPS_PROXY": spec.proxy.https,
        "NO_PROXY": ",".join(map(str, direct)),
    }
    return "".join(f"{name}='{value}'\n" for name, value in values.items() if value)
