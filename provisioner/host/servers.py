"""The addresses of the servers that a cluster depends on: name servers, mirrors and the proxy."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address
from urllib.parse import urlsplit

from provisioner.config import ClusterSpec
from provisioner.host.facts import Run

# Where systemd-resolved runs, the first names only its stub, and the second the servers behind that.
RESOLVER_FILES = ("/etc/resolv.conf", "/run/systemd/resolve/resolv.conf")
LOOKUP_SECONDS = 3


class Servers:
    """Asks the libvirt host, whose resolver also answers the nodes. It asks each question once.

    A name that the host cannot resolve is left out, as a proxy may be the only one that can.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._output = cache(self._output_or_nothing)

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

    def _name_servers(self) -> Iterator[IPv4Address]:
        text = "\n".join(self._output("cat", file) for file in RESOLVER_FILES)
        return _addresses(re.findall(r"^nameserver[ \t]+(\S+)", text, re.MULTILINE))

    def _resolve(self, name: str) -> list[IPv4Address]:
        if literal := list(_addresses([name])):
            return literal
        answer = self._output("timeout", str(LOOKUP_SECONDS), "getent", "ahostsv4", "--", name)
        return list(_addresses(re.findall(r"^\S+", answer, re.MULTILINE)))

    def _output_or_nothing(self, *command: str) -> str:
        try:
            return self._run(*command)
        except (OSError, subprocess.SubprocessError):
            return ""


def _addresses(words: Iterable[str]) -> Iterator[IPv4Address]:
    for word in words:
        with suppress(ValueError):
            yield IPv4Address(word)
