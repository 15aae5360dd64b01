"""Translates `extraPortMappings`, `apiServerAddress` and `apiServerPort` into the key `expose`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from ipaddress import ip_address
from typing import Any

from provisioner.config.foreign.kind.node_patches import Node
from provisioner.config.foreign.kind.patches import Patches
from provisioner.config.foreign.translation import Setting
from provisioner.config.values.scalars import choice, integer, text

_EVERY_ADDRESS = "0.0.0.0"
_AS_IPV4 = {"::": _EVERY_ADDRESS, "::1": "127.0.0.1"}
_NODE_PORTS = range(30000, 32768)
_API_SERVER_PORT = 6443


def translate(networking: Setting, nodes: Sequence[Node], patches: Patches) -> None:
    ports: list[tuple[Setting, dict[str, Any]]] = []
    for node in nodes:
        for mapping in node.setting["extraPortMappings"].items():
            port = _port(mapping)
            # A NodePort without a node leads to the first one, and to the others while that is down.
            if port and not (node is nodes[0] and port["port"] in _NODE_PORTS):
                port["node"] = node.name
            # A file for both families lists each port twice, once with an IPv6 address.
            if port and not any(port == other for _, other in ports):
                ports.append((mapping, port))
    api, listener = networking["apiServerPort"], networking["apiServerAddress"]
    number, address = _host_port(api), _address(listener)
    if address == _EVERY_ADDRESS:
        # `expose.address` goes into the API's certificate, so it cannot stand for every address.
        port = {"host": number, "port": _API_SERVER_PORT, "node": nodes[0].name, "address": address}
        ports.append((api or listener, port))
    elif address or number != "auto":
        listener.give(("expose", "address"), address or "127.0.0.1")
        api.give(("expose", "api"), number)
    if address or number != "auto":
        names = ["localhost", *([address] if address == _EVERY_ADDRESS else [])]
        patches.add(api or listener, "ClusterConfiguration", {"apiServer": {"certSANs": names}})
    for index, (origin, port) in enumerate(ports):
        for key, value in port.items():
            place = origin["hostPort"] if key == "host" and isinstance(origin.value, dict) else origin
            place.give(("expose", "ports", index, key), value)
        origin.translation.result.places["expose", "ports", index] = origin.place


def _port(mapping: Setting) -> dict[str, Any] | None:
    host, listener = _host_port(mapping["hostPort"]), mapping["listenAddress"]
    port = mapping["containerPort"].parse(partial(integer, low=1, high=65535))
    protocol = mapping["protocol"].parse(partial(choice, choices=("TCP", "UDP", "SCTP"))) or "TCP"
    address = _address(listener) if listener else _EVERY_ADDRESS
    if not mapping["containerPort"]:
        mapping.refuse("needs a containerPort")
    elif protocol == "SCTP":
        mapping.warn("is ignored: only TCP and UDP are forwarded")
    elif port and address:
        return {"host": host, "port": port, "protocol": protocol.lower(), "address": address}
    return None


def _host_port(setting: Setting) -> int | str:
    """In kind, 0 and -1 ask for any free port."""
    number = setting.parse(partial(integer, low=-1, high=65535))
    return number if number and number > 0 else "auto"


def _address(setting: Setting) -> str | None:
    address = setting.parse(_ip_address)
    if not address or ":" not in address:
        return address
    if address in _AS_IPV4:
        setting.warn_once(f"ports are exposed on IPv4 alone, so {address} becomes {_AS_IPV4[address]}")
    else:
        setting.warn("ports are exposed on IPv4 alone, so nothing listens there")
    return _AS_IPV4.get(address)


def _ip_address(value: object) -> str:
    try:
        return str(ip_address(text(value).strip()))
    except ValueError:
        raise ValueError("must be an IP address, such as 127.0.0.1") from None
