"""Which ports of the host a cluster gets, and where each leads."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from ipaddress import IPv4Address

from provisioner.config import ClusterSpec
from provisioner.errors import ConfigError, ConflictError, RefusedError
from provisioner.plan.model.records import ClusterRecord, Exposure
from provisioner.plan.model.seen import SeenHost, SeenPorts
from provisioner.plan.network.addresses import API_PORT, Addresses

# These lie below Kubernetes' NodePorts, and below the ports that Linux gives to outgoing connections.
AUTO_PORTS = range(16443, 20443)
INGRESS_PORTS = (80, 443)
ANY_ADDRESS = IPv4Address(0)


@dataclass(frozen=True, order=True)
class Forward:
    address: IPv4Address
    port: int
    target: IPv4Address
    target_port: int


def plan_exposure(
    spec: ClusterSpec, old: Exposure | None, host: SeenHost, ports: SeenPorts
) -> Exposure | None:
    if (wanted := spec.expose) is None:
        return None
    others = _claimed(host, spec.name)
    api = wanted.api if wanted.api != "auto" else old.api if old and old.api not in wanted.ports else None
    if api is None:
        used = {port for _, port in (*others, *ports.taken)} | set(wanted.ports)
        start = zlib.crc32(spec.name.encode()) % len(AUTO_PORTS)
        api = next((p for p in (*AUTO_PORTS[start:], *AUTO_PORTS[:start]) if p not in used), AUTO_PORTS[0])
    ingress = any(addon.kind == "ingress" for addon in spec.addons)
    exposure = Exposure(wanted.address, api, tuple(sorted(wanted.ports.items())), ingress)
    for address, port in sorted((exposure.sockets & others.keys()) - (old.sockets if old else set())):
        raise ConflictError(
            f"{address}:{port} belongs to the cluster {others[address, port]}", hint="choose another port"
        )
    check_free(exposure, ports)
    return exposure


def is_contested(record: ClusterRecord, host: SeenHost) -> bool:
    return bool(record.exposure and record.exposure.sockets & _claimed(host, record.name).keys())


def _claimed(host: SeenHost, but: str) -> dict[tuple[IPv4Address, int], str]:
    """Map the ports of all other clusters to their names. A stopped cluster keeps its ports."""
    return {
        socket: cluster.record.name
        for cluster in host.clusters
        if cluster.record.exposure and cluster.record.name != but
        for socket in cluster.record.exposure.sockets
    }


def check_free(exposure: Exposure, ports: SeenPorts) -> None:
    if exposure.address not in ports.addresses and not exposure.address.is_loopback:
        raise ConfigError(
            f"expose.address: the host does not have the address {exposure.address}",
            hint=f"write one of {', '.join(map(str, sorted(ports.addresses)))}",
        )
    for address, port in sorted(exposure.sockets):
        if {(address, port), (ANY_ADDRESS, port)} & ports.taken:
            raise ConflictError(
                f"another program listens on {address}:{port}",
                hint="end it (`ss -ltnp` names it), or choose another port under expose",
            )
        if port < ports.lowest_allowed:
            raise RefusedError(
                f"only root may listen on port {port}", hint=f"choose a port from {ports.lowest_allowed} up"
            )


def forwards(record: ClusterRecord, node: IPv4Address) -> set[Forward]:
    """List where each exposed port leads. Ports that are not the API's or the ingress's lead to `node`."""
    if (exposure := record.exposure) is None:
        return set()
    addresses = Addresses.of(record)
    found = {Forward(exposure.address, exposure.api, addresses.api, API_PORT)}
    for outer, inner in exposure.ports:
        target = addresses.ingress if exposure.ingress and inner in INGRESS_PORTS else node
        found.add(Forward(exposure.address, outer, target, inner))
    return found
