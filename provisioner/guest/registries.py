"""How containerd reaches registries: through mirrors, and through a proxy."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from urllib.parse import urlsplit

from provisioner.config.model.runtime import RegistryMirror
from provisioner.guest import kubeadm
from provisioner.plan.cluster import Plan

# The host that serves each registry, by the name that an image's reference has for it.
REGISTRIES = {
    "registry.k8s.io": "registry.k8s.io",
    "docker.io": "registry-1.docker.io",
    "quay.io": "quay.io",
    "ghcr.io": "ghcr.io",
    "gcr.io": "gcr.io",
}


def mirrored(mirror: str | None, own: Mapping[str, RegistryMirror]) -> list[dict[str, object]]:
    """The role's `containerd_registries`.

    `mirror` is the setting `--mirror`, which replaces the usual registries. `own` are the cluster file's
    mirrors, which containerd tries first.
    """
    found: dict[str, dict[str, object]] = {}
    if mirror is not None:
        found = {name: {"server": f"{mirror}/{host}/v2"} for name, host in REGISTRIES.items()}
    for name, settings in own.items():
        found[name] = found.get(name, {}) | _mirror(settings)
    return [{"name": name, **settings} for name, settings in found.items()]


def _mirror(mirror: RegistryMirror) -> dict[str, object]:
    settings: dict[str, object] = {
        "mirror": mirror.url,
        "override_path": "v2" in urlsplit(mirror.url).path.split("/"),
    }
    if mirror.ca:
        settings["ca"] = mirror.ca
    if mirror.username is not None:
        settings["login"] = base64.b64encode(f"{mirror.username}:{mirror.password}".encode()).decode()
    return settings


def proxy_environment(plan: Plan) -> dict[str, str]:
    """The role's `containerd_proxy`. The cluster's own addresses and names bypass the proxy."""
    spec = plan.spec
    if not (spec.proxy.http or spec.proxy.https):
        return {}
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
    return {name: value for name, value in values.items() if value}
