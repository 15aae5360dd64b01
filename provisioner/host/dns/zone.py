"""A cluster's subdomain, and the header line that marks a file on the host as that cluster's."""

from __future__ import annotations

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from provisioner.errors import ConfigError

UUID = re.compile(r"[A-Za-z0-9-]{1,64}")
_NAME = re.compile(r"[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63})+")
_BRIDGE = re.compile(r"\w[\w.-]{0,14}", re.ASCII)
_HEADER = re.compile(r"# provisioner cluster (\S+): (\S+) on (\S+) ")


@dataclass(frozen=True)
class DnsZone:
    uuid: str
    cluster: str
    domain: str
    gateway: IPv4Address
    bridge: str
    cidr: IPv4Network
    folder: Path

    def __post_init__(self) -> None:
        # These values end up in files that root's services read.
        for value, rule in ((self.uuid, UUID), (self.name, _NAME), (self.bridge, _BRIDGE)):
            if not rule.fullmatch(value):
                raise ConfigError(
                    f"{value!r} cannot be used in the host's DNS settings",
                    hint="use only letters, digits, hyphens and dots",
                    cluster=self.cluster,
                )

    @property
    def name(self) -> str:
        return f"{self.cluster}.{self.domain}"

    def file(self, *lines: str) -> str:
        header = f"# provisioner cluster {self.uuid}: {self.name} on {self.bridge} ({self.cidr})"
        return "\n".join((header, *lines, ""))


@dataclass(frozen=True)
class Owner:
    """What the header of an installed file says."""

    uuid: str
    zone: str
    bridge: str


def owner_of(content: str) -> Owner | None:
    header = _HEADER.match(content)
    return Owner(*header.groups()) if header else None
