"""The addresses of the servers that a cluster depends on: name servers, mirrors and the proxy."""

from __future__ import annotations

import re
from functools import cache, partial
from ipaddress import IPv4Address
from urllib.parse import urlsplit

from provisioner.config import ClusterSpec
from provisioner.host import facts

# Where systemd-resolved runs, the first names only its stub, and the second the servers behind that.
RESOLVER_FILES = ("/etc/resolv.conf", "/run/systemd/resolve/resolv.conf")


class Servers:
    """Asks the libvirt host, whose resolver also answers the nodes. It asks each question once.

    A name that the host cannot resolve is left out, as a proxy may be the only one that can.
    """

    def __init__(self, run: facts.Run) -> None:
        self._output = cache(partial(facts.output, run))
        self._resolve = cache(partial(facts.resolve, run))

    def of(self, spec: ClusterSpec, mirror: str | None) -> dict[IPv4Address, str]:
        """Map each address to what is there. No login is taken from the URLs."""
        urls = [
            ("the mirror", mirror),
            *((f"the mirror for {registry}", each.url) for registry, each in spec.registry_mirrors.items()),
            *(("the proxy", url) for url in (spec.proxy.http, spec.proxy.https)),
        ]
        found = dict.fromkeys(self._name_servers(), "the host's name server")
        for party, url in urls:
            if url and (name := urlsplit(url).hostname):
                found |= dict.fromkeys(self._resolve(name), party)
        return {address: party for address, party in found.items() if not address.is_loopback}

    def _name_servers(self) -> list[IPv4Address]:
        text = "\n".join(self._output("cat", file) or "" for file in RESOLVER_FILES)
        return facts.addresses_among(re.findall(r"^nameserver[ \t]+(\S+)", text, re.MULTILINE))
