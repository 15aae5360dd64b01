"""Cluster and node records as libvirt `<metadata>`. The format is described in docs/architecture.md."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from datetime import datetime
from ipaddress import IPv4Address, IPv4Network, IPv6Network
from pathlib import Path
from uuid import UUID

from provisioner.config.values.ranges import span
from provisioner.plan.model import names
from provisioner.plan.model.ipv6 import Ipv6Ranges
from provisioner.plan.model.records import (
    ClusterRecord,
    Exposure,
    NodeRecord,
    Pace,
    PortMapping,
    Role,
    Segment,
    resolve_pace,
)

VERSION = "1"
PREFIX = "provisioner"
_PACES: dict[str | None, Pace] = {"normal": "normal", "slow": "slow"}
ET.register_namespace(PREFIX, names.NAMESPACE)


def to_xml(
    cluster: ClusterRecord, node: NodeRecord | None = None, *, qualified: bool = True, here: str | None = None
) -> str:
    """The element that holds the records.

    Inside a whole definition it must be `qualified` with our namespace, but setMetadata adds that itself.
    For a cluster on several hosts, `here` is the URI of the host that will store this copy.
    """
    prefix = f"{PREFIX}:" if qualified else ""
    root = _element(
        f"{prefix}cluster",
        version=VERSION,
        uuid=cluster.uuid,
        name=cluster.name,
        folder=cluster.folder,
        owner=cluster.owner,
        created=cluster.created.isoformat(),
        domain=cluster.domain,
        cidr=cluster.cidr,
        accel=cluster.accel,
        pace=None if cluster.pace == resolve_pace(cluster.accel) else cluster.pace,
        kubernetes=cluster.kubernetes,
        pool=names.pool(cluster.name),
        expires=cluster.expires and cluster.expires.isoformat(),
    )
    if qualified:
        root.set(f"xmlns:{PREFIX}", names.NAMESPACE)
    root.extend(_element(f"{prefix}tag", name=tag) for tag in cluster.tags)
    root.extend(
        _element(f"{prefix}host", uri=uri, here="yes" if uri == here else None) for uri in cluster.hosts
    )
    if segment := cluster.segment:
        root.append(
            _element(f"{prefix}bridge", name=segment.bridge, gateway=segment.gateway, range=segment.range)
        )
    if ipv6 := cluster.ipv6:
        root.append(_element(f"{prefix}ipv6", cidr=ipv6.cidr, pods=ipv6.pods, services=ipv6.services))
    if exposure := cluster.exposure:
        root.append(_expose_element(exposure, prefix))
    if node:
        root.append(
            _element(
                f"{prefix}node",
                name=node.name,
                role=node.role.value,
                slot=node.slot,
                image=node.image,
                zone=node.zone,
                disk=node.disk,
                kubernetes=node.kubernetes,
                provisioned="yes" if node.provisioned else "no",
            )
        )
    return ET.tostring(root, encoding="unicode")


def from_xml(definition: ET.Element) -> tuple[ClusterRecord | None, NodeRecord | None]:
    """The records in a domain or network. If they cannot be read, the object counts as someone else's."""
    root = definition.find(f"metadata/{{{names.NAMESPACE}}}cluster")
    if root is None or root.get("version") != VERSION:
        return None, None
    node = root.find("{*}node")
    try:
        return _cluster(root), None if node is None else _node(
            {"kubernetes": root.attrib["kubernetes"], **node.attrib}
        )
    except (KeyError, ValueError):
        return None, None


def here(definition: ET.Element) -> str | None:
    """For a cluster on several hosts, the URI of the host that this copy of its network is on."""
    host = definition.find(f"metadata/{{{names.NAMESPACE}}}cluster/{{*}}host[@here]")
    return None if host is None else host.get("uri")


def _element(tag: str, **attributes: object) -> ET.Element:
    return ET.Element(tag, {key: str(value) for key, value in attributes.items() if value is not None})


def _expose_element(exposure: Exposure, prefix: str) -> ET.Element:
    """An attribute that has its default is left out."""
    expose = _element(
        f"{prefix}expose",
        address=exposure.address,
        api=exposure.api,
        ingress="yes" if exposure.ingress else None,
    )
    expose.extend(
        _element(
            f"{prefix}port",
            host=each.host,
            to=each.port,
            node=each.node,
            protocol=None if each.protocol == "tcp" else each.protocol,
            address=None if each.address == exposure.address else each.address,
        )
        for each in exposure.mappings
    )
    return expose


def _cluster(root: ET.Element) -> ClusterRecord:
    values = root.attrib
    return ClusterRecord(
        uuid=UUID(values["uuid"]),
        name=values["name"],
        folder=Path(values["folder"]),
        owner=values["owner"],
        created=datetime.fromisoformat(values["created"]),
        domain=values["domain"],
        cidr=IPv4Network(values["cidr"]),
        accel="tcg" if values["accel"] == "tcg" else "kvm",
        kubernetes=values["kubernetes"],
        tags=tuple(tag.attrib["name"] for tag in root.iterfind("{*}tag")),
        expires=datetime.fromisoformat(values["expires"]) if "expires" in values else None,
        segment=next(map(_segment, root.iterfind("{*}bridge")), None),
        exposure=next(map(_exposure, root.iterfind("{*}expose")), None),
        hosts=tuple(host.attrib["uri"] for host in root.iterfind("{*}host")),
        pace=_PACES.get(values.get("pace"), "auto"),
        ipv6=next(map(_ipv6, root.iterfind("{*}ipv6")), None),
    )


def _ipv6(element: ET.Element) -> Ipv6Ranges:
    return Ipv6Ranges(*(IPv6Network(element.attrib[key]) for key in ("cidr", "pods", "services")))


def _segment(element: ET.Element) -> Segment:
    values = element.attrib
    return Segment(values["name"], IPv4Address(values["gateway"]), span(values["range"]))


def _exposure(element: ET.Element) -> Exposure:
    values = element.attrib
    return Exposure(
        IPv4Address(values["address"]),
        int(values["api"]),
        ingress="ingress" in values,
        mappings=tuple(_mapping(port.attrib, values["address"]) for port in element.iterfind("{*}port")),
    )


def _mapping(values: dict[str, str], address: str) -> PortMapping:
    return PortMapping(
        IPv4Address(values.get("address", address)),
        int(values["host"]),
        int(values["to"]),
        values.get("node"),
        "udp" if values.get("protocol") == "udp" else "tcp",
    )


def _node(values: dict[str, str]) -> NodeRecord:
    return NodeRecord(
        name=values["name"],
        role=Role(values["role"]),
        slot=int(values["slot"]),
        image=values["image"],
        zone=values.get("zone"),
        provisioned=values["provisioned"] == "yes",
        disk=int(values.get("disk", 0)),
        kubernetes=values["kubernetes"],
    )
