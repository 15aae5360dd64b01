"""What a cluster's status says of its add-ons. It comes from the cluster's folder, and takes no request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from typing import Literal

from provisioner.config import ClusterSpec
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.releases import listed_addons
from provisioner.results import Result
from provisioner.state.model import Installed

AddonState = Literal["installed", "unfinished", "missing"]


@dataclass(frozen=True)
class AddonStatus(Result):
    """One add-on of a `Status`.

    Attributes:
        name: The preset's name, or else the Helm release's.
        state: `installed`; `unfinished` if it has failed or is being applied; or `missing` if no deploy
            has begun to install it.
        optional: Whether a deploy goes on without it.
    """

    name: str
    state: AddonState
    optional: bool = False


@dataclass(frozen=True)
class Ingress(Result):
    """Where a cluster's ingress controller is reached.

    Attributes:
        address: The address, which serves the ports 80 and 443.
        domain: Every name under this domain leads to the address.
        address6: In a dual-stack cluster, the IPv6 address that does the same.
    """

    address: IPv4Address
    domain: str
    address6: IPv6Address | None = None


def addons_of(spec: ClusterSpec, installed: Mapping[str, Installed]) -> tuple[AddonStatus, ...]:
    def state(names: tuple[str, ...]) -> AddonState:
        if all(name in installed and installed[name].digest for name in names):
            return "installed"
        return "unfinished" if any(name in installed for name in names) else "missing"

    return tuple(
        AddonStatus(addon.preset or addon.release_names[0], state(addon.release_names), bool(addon.optional))
        for addon in listed_addons(spec)
    )


def ingress_of(spec: ClusterSpec, record: ClusterRecord) -> Ingress | None:
    if all(addon.kind != "ingress" for addon in spec.addons):
        return None
    address6 = record.ipv6.ingress if record.ipv6 else None
    return Ingress(Addresses.of(record).ingress, f"apps.{record.dns_zone}", address6)
