"""Opens TCP connections to guests, whether their libvirt host is this machine or another."""

from __future__ import annotations

import socket
from ipaddress import IPv4Address, IPv6Address


class Reach:
    """Connects directly. `host.remote.RemoteSite` is the subclass that goes through SSH."""

    def socket_file(self, address: IPv4Address | IPv6Address | str, port: int) -> str | None:
        """The path of a Unix socket that is forwarded to that port, or None if a direct route exists."""
        return None

    def connect(self, address: IPv4Address | IPv6Address, port: int, timeout: float) -> socket.socket:
        if (path := self.socket_file(address, port)) is None:
            return socket.create_connection((str(address), port), timeout)
        link = socket.socket(socket.AF_UNIX)
        try:
            link.settimeout(timeout)
            link.connect(path)
        except OSError:
            link.close()
            raise
        return link


DIRECT = Reach()
