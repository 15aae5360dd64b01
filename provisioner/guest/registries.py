"""How containerd reaches registries: through mirrors, and through a proxy."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Mapping, Sequence
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from provisioner.config.model.runtime import Proxy, RegistryMirror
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
    direct = [
        *(plan.record.cidr, spec.network.pods, spec.network.services),
        *(["::1", *plan.record.ipv6.by_key.values()] if plan.record.ipv6 else []),
        *(".svc", f".{kubeadm.cluster_domain(spec.kubeadm)}", f".{plan.record.dns_zone}"),
    ]
    return _environment(spec.proxy, direct)


def builder_environment(proxy: Proxy, mirror: str | None) -> dict[str, str]:
    """The role's `builder_proxy`: the variables for containerd, apt and dnf."""
    values = _environment(proxy, ())
    if proxy.https and not (proxy.http or mirror):
        # Some distributions serve their packages over plain http.
        values["HTTP_PROXY"] = proxy.https
    # apt and dnf know no ranges, so they are told by name if the mirror lies in one.
    if values and mirror and not proxy_for(mirror, values):
        values["NO_PROXY"] += f",{urlsplit(mirror).hostname}"
    return values | {name.lower(): value for name, value in values.items()}


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """Return the proxy that containerd takes to `url` with these variables, or None if it goes directly."""
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    if any(_exempts(entry, host, port) for entry in environment.get("NO_PROXY", "").split(",") if entry):
        return None
    return environment.get(f"{parts.scheme.upper()}_PROXY")


def _exempts(entry: str, host: str, port: int) -> bool:
    with contextlib.suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    name = entry.removesuffix(f":{port}").removeprefix("*")
    return entry == "*" or host == name or host.endswith(name if name.startswith(".") else f".{name}")


def _environment(proxy: Proxy, direct: Sequence[object]) -> dict[str, str]:
    if not (proxy.http or proxy.https):
        return {}
    values = {
        "HTTP_PROXY": proxy.http,
        "HTTPS_PROXY": proxy.https,
        "NO_PROXY": ",".join(map(str, ("localhost", "127.0.0.1", *direct, *proxy.no_proxy))),
    }
    return {name: value for name, value in values.items() if value}
