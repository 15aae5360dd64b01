"""The Helm releases that a spec asks for, with the cluster's values filled in."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from provisioner.config import ClusterSpec
from provisioner.config.model.addons import Addon
from provisioner.config.presets import POLICY_IMAGE, POLICY_VERSION, PRESETS, Fact
from provisioner.errors import ConfigError
from provisioner.plan.network.addresses import Addresses

NODE_PORTS = "30000-32767"


@dataclass(frozen=True)
class Source:
    """Where a chart or a manifest comes from. A value that starts with a slash is a local path."""

    chart: str | None = field(default=None, repr=False)
    repo: str | None = field(default=None, repr=False)
    version: str | None = None
    manifest: str | None = field(default=None, repr=False)
    login: tuple[str, str] | None = field(default=None, repr=False)

    @property
    def key(self) -> str:
        """Identifies the address without giving it away, as it may hold a token."""
        address = json.dumps([self.chart, self.repo, self.version, self.manifest])
        return f"sha256:{hashlib.sha256(address.encode()).hexdigest()}"


@dataclass(frozen=True)
class Release:
    """One Helm release. If `source` is empty, the release consists of `objects`.

    Each item of `values` is a mapping or the path of a file, and later items override earlier ones.
    `owns_namespace` says that every pod in the namespace is the release's. `late_pods` is the preset's.
    A deploy goes on without a release that is `optional`.
    """

    name: str
    namespace: str
    source: Source
    values: tuple[Mapping[str, Any] | str, ...] = field(default=(), repr=False)
    objects: tuple[Mapping[str, Any], ...] = ()
    timeout: float | None = None
    pod_network: bool = False
    owns_namespace: bool = False
    late_pods: bool = False
    optional: bool = False


def plan_releases(spec: ClusterSpec, addresses: Addresses) -> tuple[Release, ...]:
    """List the releases to install, in order."""
    return tuple(release for addon in listed_addons(spec) for release in _releases(addon, spec, addresses))


def listed_addons(spec: ClusterSpec) -> list[Addon]:
    """List the pod network's preset first, and the other add-ons in the file's order."""
    listed = sorted(spec.addons, key=lambda addon: addon.kind != "cni")
    if spec.network.cni in PRESETS and all(addon.kind != "cni" for addon in listed):
        listed.insert(0, Addon(preset=spec.network.cni))
    return listed


def ingress_ports(spec: ClusterSpec) -> tuple[int, ...]:
    """Return the ingress's NodePorts for http and https, or nothing if there is no ingress."""
    ingress = next((addon for addon in spec.addons if addon.kind == "ingress"), None)
    if ingress is None:
        return ()
    flags = spec.kubeadm.get("ClusterConfiguration", {}).get("apiServer", {}).get("extraArgs", ())
    given = {flag["name"]: flag["value"] for flag in flags}.get("service-node-port-range", NODE_PORTS)
    low, _, high = given.partition("-")
    if not (low.isdecimal() and high.isdecimal()):
        raise ConfigError(
            f"service-node-port-range: {given!r} is not a range", hint=f"write it as {NODE_PORTS}"
        )
    # Kubernetes hands out the lowest ports of the range last, so these are unlikely to be taken.
    first = min(int(low) + 80, int(high) - 1)
    ports = ingress.node_ports or (first, first + 1)
    if not all(int(low) <= port <= int(high) for port in ports):
        raise ConfigError(f"addons: the node_ports of {ingress.preset} must be within {given}")
    return ports


def _releases(addon: Addon, spec: ClusterSpec, addresses: Addresses) -> Iterator[Release]:
    timeout = addon.timeout.total_seconds() if addon.timeout else None
    own, optional = (addon.values,) if addon.values else (), bool(addon.optional)
    if addon.preset is None:
        login = (addon.username, addon.password) if addon.username and addon.password else None
        source = Source(addon.chart, addon.repo, addon.version, addon.manifest, login)
        name, namespace = addon.release_names[0], addon.namespace or "default"
        yield Release(name, namespace, source, own, timeout=timeout, optional=optional)
        return
    parts, facts = PRESETS[addon.preset].parts, _facts(addon, spec, addresses)
    main = next((part for part in reversed(parts) if part.chart), None)
    for part in parts:
        dual = (_filled(part.dual_values, facts),) if addresses.ipv6 and part.dual_values else ()
        yield Release(
            part.name,
            part.namespace,
            Source(part.chart, part.repo, part.chart and (addon.version or part.version)),
            (_filled(part.values, facts), *dual, *(own if part is main else ())),
            tuple(_filled(part.objects, facts)),
            timeout,
            pod_network=addon.kind == "cni",
            owns_namespace=part.namespace != "kube-system",
            late_pods=PRESETS[addon.preset].late_pods,
            optional=optional,
        )


def _facts(addon: Addon, spec: ClusterSpec, addresses: Addresses) -> dict[Fact, object]:
    with_disks = sum(pool.count for pool in spec.workers if pool.extra_disks)
    mode = spec.kubeadm.get("KubeProxyConfiguration", {}).get("mode", "nftables")
    return {
        Fact.PODS: str(spec.network.pods),
        Fact.PODS6: str(addresses.ipv6.pods) if addresses.ipv6 else None,
        **dict(zip((Fact.HTTP_PORT, Fact.HTTPS_PORT), ingress_ports(spec), strict=False)),
        Fact.BALANCER_RANGES: _balancer_ranges(addon, addresses) if addon.preset == "metallb" else None,
        Fact.CALICO_DATAPLANE: "Nftables" if mode == "nftables" else "Iptables",
        Fact.LACKS_CEPH: all(each.preset != "rook-ceph" for each in spec.addons),
        Fact.CEPH_COPIES: min(3, with_disks),
        Fact.CEPH_MONITORS: 3 if with_disks >= 3 else 1,
        Fact.CEPH_SETTINGS: f"[global]\nosd_pool_default_size = {min(3, with_disks)}\n",
        Fact.CSI_CONTROLLERS: 2 if _untainted_nodes(spec) > 1 else 1,
        Fact.POLICY_IMAGE: f"{POLICY_IMAGE}:v{(addon.version or POLICY_VERSION).removeprefix('v')}",
    }


def _untainted_nodes(spec: ClusterSpec) -> int:
    """Count the nodes that take a pod with no tolerations."""
    pools = [pool for pool in spec.workers if all(each.effect == "PreferNoSchedule" for each in pool.taints)]
    return sum(pool.count for pool in pools) + (spec.control_plane.count if spec.schedulable else 0)


def _balancer_ranges(addon: Addon, addresses: Addresses) -> list[str]:
    if (reserved := addresses.for_services) is None:
        raise ConfigError("addons: no address is left for metallb", hint="widen network.bridge.range")
    wanted = addon.addresses or reserved
    if wanted.first not in reserved or wanted.last not in reserved:
        raise ConfigError(
            f"addons: metallb's addresses {wanted} are not within {reserved}, which is kept for Services",
            hint="remove addresses, or choose a part of that range",
        )
    return [str(wanted), *([str(addresses.ipv6.for_load_balancers)] if addresses.ipv6 else [])]


def _filled(value: Any, facts: Mapping[Fact, object]) -> Any:
    """Replace each `Fact` in a preset's values with this cluster's value."""
    if isinstance(value, Mapping):
        return {key: _filled(item, facts) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(item, facts) for item in value]
    return facts[value] if isinstance(value, Fact) else value
