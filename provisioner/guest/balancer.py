"""Asks haproxy which node it runs on, and makes keepalived give up the API address."""

from __future__ import annotations

from ipaddress import IPv4Address, IPv6Address

from provisioner.guest.ssh import Shell
from provisioner.plan.network.addresses import BALANCER_NAME_PORT
from provisioner.reach import Reach


def name_at(reach: Reach, address: IPv4Address | IPv6Address, timeout: float) -> str | None:
    """Return the node whose haproxy answers at `address`. For the API address, that node holds it."""
    try:
        with reach.connect(address, BALANCER_NAME_PORT, timeout) as link:
            link.sendall(b"GET / HTTP/1.0\r\n\r\n")
            reply = link.makefile("rb").read(1024)
    except OSError:
        return None
    return reply.partition(b"\r\n\r\n")[2].decode(errors="replace") or None


def resign(shell: Shell) -> None:
    """Give up the API address. A peer takes it at once, but would need seconds to notice a dead node."""
    shell.run("systemctl stop keepalived", root=True)
