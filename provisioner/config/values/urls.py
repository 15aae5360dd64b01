"""Web addresses and libvirt URIs."""

from __future__ import annotations

import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from urllib.parse import parse_qsl, urlsplit

from provisioner.config.values.scalars import text

_LIBVIRT_URI = re.compile(
    r"(?P<driver>\w+)(?:\+(?P<transport>\w+))?://(?P<host>[^/]*)(?P<path>/[^?]*)(?:\?(?P<query>.*))?"
)
# No name may start with a dash, because ssh would take it for an option.
_SSH_HOST = re.compile(
    r"(?:(?P<user>\w[\w.-]*)@)?(?:(?P<name>\w[\w.-]*)|\[(?P<v6>[0-9a-fA-F:.]+)\])(?::(?P<port>[0-9]{1,5}))?",
    re.ASCII,
)
# A zone's URI is read back from libvirt's metadata, which other users can write. So no parameter is allowed
# that names a program to run.
_SSH_PARAMETERS = ("keyfile", "no_verify", "no_tty", "socket", "proxy", "mode")


@dataclass(frozen=True)
class SshHost:
    name: str
    user: str | None
    port: str | None
    parameters: Mapping[str, str]


def libvirt_uri(value: object) -> str:
    typed = text(value).strip()
    ssh_host(typed)
    return typed


def ssh_host(uri: str) -> SshHost | None:
    """Return the SSH host in a libvirt URI, or None if the URI means this machine.

    Raises:
        ValueError: provisioner cannot use this URI.
    """
    parts = _LIBVIRT_URI.fullmatch(uri)
    if parts is None or parts["driver"] not in ("qemu", "test") or not uri.isprintable():
        raise ValueError("is not the URI of libvirt's QEMU driver")
    if parts["driver"] == "qemu" and parts["path"] == "/session":
        raise ValueError("is a session connection, which cannot create networks")
    if parts["driver"] == "qemu" and parts["path"] != "/system":
        raise ValueError("is not libvirt's system connection")
    if not parts["host"] and parts["transport"] in (None, "unix"):
        return None
    host = _SSH_HOST.fullmatch(parts["host"])
    if host is None or parts["transport"] != "ssh":
        raise ValueError(
            "must be qemu+ssh://[USER@]HOST[:PORT]/system, as the nodes are reached through SSH too"
        )
    parameters = dict(parse_qsl(parts["query"] or ""))
    if unknown := [name for name in parameters if name not in _SSH_PARAMETERS]:
        raise ValueError(f"has the parameter {unknown[0]}; only {', '.join(_SSH_PARAMETERS)} are supported")
    return SshHost(host["name"] or host["v6"], host["user"], host["port"], parameters)


def web_url(value: object, schemes: tuple[str, ...] = ("http", "https")) -> str:
    typed = text(value).strip()
    try:
        url = urlsplit(typed)
        usable = url.scheme in schemes and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!#-&(-\[\]-~]+", typed):
        raise ValueError(f"must be an {' or '.join(schemes)} URL, with spaces and quotes percent-encoded")
    return url.scheme + typed[len(url.scheme) :]


def url_for_nodes(value: object) -> str:
    url = web_url(value)
    if is_loopback(urlsplit(url).hostname or ""):
        raise ValueError("is a loopback address, which on a node means the node itself")
    return url.rstrip("/")


def has_no_login(url: str) -> str:
    if "@" in urlsplit(url).netloc:
        raise ValueError("holds a login; write that as username and password")
    return url


def is_loopback(host: str) -> bool:
    """Whether `host`, used inside a guest, would mean the guest itself."""
    address: IPv4Address | IPv6Address
    try:
        # Unlike IPv4Address, inet_aton knows short forms such as 127.1, as resolvers do.
        address = IPv6Address(host) if ":" in host else IPv4Address(socket.inet_aton(host))
    except (OSError, ValueError):
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return address.is_loopback or address.is_unspecified
