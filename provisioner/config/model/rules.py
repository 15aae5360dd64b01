"""Rules and warnings that look at more than one key."""

from __future__ import annotations

from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network
from itertools import combinations, count
from urllib.parse import urlsplit

from provisioner import secrecy
from provisioner.config.model import addons
from provisioner.config.model.capacity import (
    AUTO_PREFIX,
    MAX_BALANCERS,
    MAX_MEMBERS,
    MAX_NODES,
    address_slots,
    pod_slots,
    range_slots,
)
from provisioner.config.model.keys import ClusterKeys
from provisioner.config.model.sections import ControlPlane, CustomImage, WorkerPool
from provisioner.config.presets import PRESETS
from provisioner.config.values.names import MAX_DNS_NAME, MAX_NODE_NAME, ZONE_LABEL
from provisioner.config.values.ranges import is_public
from provisioner.config.yaml.faults import Fault
from provisioner.config.yaml.tree import KeyPath

MAX_EXTRA_DISKS = 16


def faults_of(spec: ClusterKeys) -> Iterator[Fault]:
    of_nodes = (_dedicated, _zones, _room_for_nodes, _node_names, _pools, _devices, _host_names)
    for rule in (_image_checksum, _overlaps, _dual_stack, *of_nodes, _access, _extras):
        yield from rule(spec)


def _access(spec: ClusterKeys) -> Iterator[Fault]:
    if bridge := spec.network.bridge:
        yield from (fault.under("network", "bridge") for fault in bridge.faults())
        if spec.network.cidr not in ("auto", bridge.cidr):
            yield Fault(("network", "cidr"), f"differs from the bridge's {bridge.cidr}; remove it")
    if spec.expose:
        counts = {"cp": spec.control_plane.count, "etcd": spec.etcd.count, "lb": spec.load_balancer.count}
        nodes = [f"{prefix}{number + 1}" for prefix, size in counts.items() for number in range(size)]
        nodes += (name for pool in spec.workers for name in pool.node_names)
        yield from (fault.under("expose") for fault in spec.expose.faults(nodes))


def _extras(spec: ClusterKeys) -> Iterator[Fault]:
    has_disks = any(pool.count and pool.extra_disks for pool in spec.workers)
    yield from (fault.under("addons") for fault in addons.faults_of(spec.addons, spec.network.cni, has_disks))
    yield from (fault.under("hooks") for fault in spec.hooks.faults())
    for key, value in spec.model_dump(mode="json").items():
        if secrecy.MASK in str(value) and secrecy.MASK in secrecy.secrets_in(value):
            yield Fault((key,), f"holds {secrecy.MASK}, which `validate` prints in place of a secret")


def _image_checksum(spec: ClusterKeys) -> Iterator[Fault]:
    if isinstance(spec.os, CustomImage) and spec.os.is_url and not spec.os.sha256:
        yield Fault(("os", "sha256"), "is required for an image that is downloaded")


def _ranges(spec: ClusterKeys) -> dict[str, IPv4Network | IPv6Network]:
    network = spec.network
    ranges = {"bridge" if network.bridge else "cidr": network.subnet, "pods": network.pods}
    ranges["services"] = network.services
    return {**{key: value for key, value in ranges.items() if value != "auto"}, **network.ranges6}


def _overlaps(spec: ClusterKeys) -> Iterator[Fault]:
    ranges = _ranges(spec)
    for first, second in combinations(ranges, 2):
        if ranges[first].version == ranges[second].version and ranges[first].overlaps(ranges[second]):
            key, other = (second, first) if second in spec.network.model_fields_set else (first, second)
            rule = f"overlaps network.{other} ({ranges[other]}); the ranges must be apart"
            yield Fault(("network", key), rule, (("network", other),))


def _dual_stack(spec: ClusterKeys) -> Iterator[Fault]:
    network, family = spec.network, ("network", "ip_family")
    if network.ip_family != "dual":
        for key in network.ranges6:
            yield Fault(("network", key), "needs `ip_family: dual` beside it", (family,))
        return
    if network.bridge:
        rule = "dual needs a network of the cluster's own, on one host; remove it, or network.bridge"
        yield Fault(family, rule)
    manager = spec.kubeadm.get("ClusterConfiguration", {}).get("controllerManager") or {}
    if any(flag["name"] == "node-cidr-mask-size" for flag in manager.get("extraArgs") or ()):
        rule = "a dual-stack cluster refuses node-cidr-mask-size; write node-cidr-mask-size-ipv4"
        yield Fault(("kubeadm", "ClusterConfiguration", "controllerManager", "extraArgs"), rule)


def _dedicated(spec: ClusterKeys) -> Iterator[Fault]:
    if spec.etcd.count > MAX_MEMBERS:
        yield Fault(("etcd", "count"), f"must be at most {MAX_MEMBERS}; 1, 3 and 5 are usual")
    if spec.load_balancer.count > MAX_BALANCERS:
        yield Fault(("load_balancer", "count"), "must be 0, 1 or 2: only one serves at a time")


def _zones(spec: ClusterKeys) -> Iterator[Fault]:
    names = [zone.name.lower() for zone in spec.zones]
    for index, zone in enumerate(spec.zones):
        if zone.uri and not spec.network.bridge:
            rule = "needs network.bridge, on a network that all the hosts share"
            yield Fault(("zones", index, "uri"), rule, (("network",),))
        if names.index(names[index]) != index:
            yield Fault(("zones", index), "repeats a zone's name")
    for path, group in _groups(spec):
        if names and ZONE_LABEL in group.labels:
            yield Fault((*path, "labels", ZONE_LABEL), "is set by zones; remove one of the two")


def _groups(spec: ClusterKeys) -> Iterator[tuple[KeyPath, ControlPlane | WorkerPool]]:
    yield ("control_plane",), spec.control_plane
    yield from ((("workers", index), pool) for index, pool in enumerate(spec.workers))


def _room_for_nodes(spec: ClusterKeys) -> Iterator[Fault]:
    nodes = spec.node_count
    if nodes > MAX_NODES:
        yield Fault(("workers",), f"makes {nodes} nodes in all; the limit is {MAX_NODES}")
        return
    cidr, bridge = spec.network.cidr, spec.network.bridge
    if bridge and nodes > range_slots(len(bridge.range)):
        least = next(size for size in count(nodes) if range_slots(size) >= nodes)
        yield Fault(("network", "bridge", "range"), f"is too small: {nodes} nodes need {least} addresses")
    for key, prefix, slots in (
        ("cidr", AUTO_PREFIX if cidr == "auto" else cidr.prefixlen, address_slots),
        ("pods", spec.network.pods.prefixlen, pod_slots),
    ):
        if nodes > slots(prefix) and not (bridge and key == "cidr"):
            needed = next(wider for wider in range(prefix, 0, -1) if slots(wider) >= nodes)
            rule = f"is too small for {nodes} nodes: a /{prefix} holds {slots(prefix)}; use a /{needed}"
            yield Fault(("network", key), rule)


def _node_names(spec: ClusterKeys) -> Iterator[Fault]:
    pools: dict[str, int] = {}
    owners: dict[str, int] = {}
    for index, pool in enumerate(spec.workers):
        path: KeyPath = ("workers", index, "name")
        shared = next((name for name in pool.node_names if name in owners), None)
        if pools.setdefault(pool.name, index) != index:
            rule = f"two pools are named {pool.name}; give each a name of its own"
            yield Fault(path, rule, (("workers", pools[pool.name], "name"),))
        elif shared:
            rule = f"this pool and {spec.workers[owners[shared]].name} both have a node {shared}; rename one"
            yield Fault(path, rule, (("workers", owners[shared], "name"),))
        elif pool.count and len(pool.node_names[-1]) > MAX_NODE_NAME:
            yield Fault(path, f"makes the node name {pool.node_names[-1]}, over {MAX_NODE_NAME} characters")
        owners.update(dict.fromkeys(pool.node_names, index))


def _pools(spec: ClusterKeys) -> Iterator[Fault]:
    for index, pool in enumerate(spec.workers):
        if len(pool.extra_disks) > MAX_EXTRA_DISKS:
            yield Fault(("workers", index, "extra_disks"), f"lists more than {MAX_EXTRA_DISKS} disks")
    for path, group in _groups(spec):
        seen = set()
        for position, taint in enumerate(group.taints):
            if (taint.key, taint.effect) in seen:
                yield Fault((*path, "taints", position), "repeats a taint's key and effect")
            seen.add((taint.key, taint.effect))


def _devices(spec: ClusterKeys) -> Iterator[Fault]:
    """Each of several hosts has the listed devices, so there may be more nodes than addresses."""
    hosts, owners = len({zone.uri for zone in spec.zones}) or 1, dict[str, str]()
    for path, group in ((path, group) for path, group in _groups(spec) if group.count and group.devices):
        if len(group.devices) * hosts < group.count:
            rule = f"has too few devices for {group.count} nodes: each node needs one of its own"
            yield Fault((*path, "devices"), rule, ((*path, "count"), ("zones",)))
        if shared := next((address for address in group.devices if address in owners), None):
            yield Fault(
                (*path, "devices"), f"lists {shared}, as {owners[shared]} does; a device goes to one node"
            )
        name = f"the pool {group.name}" if isinstance(group, WorkerPool) else "control_plane"
        owners |= dict.fromkeys(group.devices, name)


def _host_names(spec: ClusterKeys) -> Iterator[Fault]:
    room = MAX_DNS_NAME - MAX_NODE_NAME - len(f".{spec.name}.")
    if len(spec.domain) > room:
        rule = f"must be at most {room} characters, for <node>.{spec.name}.<domain> to fit in DNS"
        yield Fault(("domain",), rule, (("name",),))


def warnings_of(spec: ClusterKeys) -> Iterator[str]:
    if spec.control_plane.cpus == 1:
        yield "control_plane.cpus: 1 CPU works, but is slow; kubeadm asks for 2"
    if not spec.schedulable and not spec.worker_count:
        yield "control_plane.schedulable: is false and there is no worker, so ordinary pods cannot run"
    if spec.domain.rpartition(".")[2] == "local":
        yield "domain: .local belongs to multicast DNS, so the host may not resolve it; try .internal"
    for pool in spec.workers:
        if pool.model_fields_set and "count" not in pool.model_fields_set:
            yield f"workers: the pool {pool.name} has no count, so it has no nodes"
    for key, network in _ranges(spec).items():
        if is_public(network) and key != "bridge":
            yield f"network.{key}: {network} holds public addresses, which the cluster will hide"
    for key in ("http", "https"):
        url = urlsplit(getattr(spec.proxy, key) or "")
        if "@" in url.path + url.query + url.fragment:
            yield f"proxy.{key}: a /, ? or # in the login ends the address there; write it as %2F, %3F or %23"
    for preset in (addon.preset for addon in spec.addons if addon.preset):
        if warning := PRESETS[preset].warning:
            yield f"addons: {warning}"
