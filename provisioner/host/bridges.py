"""The host's bridges, and which addresses on a bridge's network are already in use."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address

from provisioner.host import facts
from provisioner.host.site import Site
from provisioner.plan.model import names

PROBE_SECONDS = 1.5
AT_ONCE = 32


def bridges(site: Site) -> list[str]:
    return [link["ifname"] for link in facts.ip(site.run, "link", "show", "type", "bridge") if link]


def occupied(site: Site, bridge: str, addresses: Sequence[IPv4Address]) -> list[IPv4Address]:
    """Those of `addresses` at which a machine answers now. One that is switched off cannot be seen."""

    def has_ssh(address: IPv4Address) -> bool:
        with contextlib.suppress(OSError), site.connect(address, 22, PROBE_SECONDS) as link:
            return bool(link.recv(1))
        return False

    with ThreadPoolExecutor(AT_ONCE) as pool:
        answers = dict(zip(addresses, pool.map(has_ssh, addresses), strict=True))
    # The probes have filled the ARP cache, which also shows machines whose firewall drops SSH.
    heard = {
        entry["dst"]: entry["lladdr"]
        for entry in facts.ip(site.run, "neighbour", "show", "dev", bridge)
        if "lladdr" in entry and {"REACHABLE", "DELAY", "PROBE"} & set(entry.get("state", ()))
    }
    return [a for a in addresses if answers[a] or _is_foreign(heard.get(str(a)), a)]


def _is_foreign(mac: str | None, address: IPv4Address) -> bool:
    """Whether the MAC is not one that we give to nodes. One of ours may stay cached after its node is gone.

    Only the first four bytes are compared. A node's MAC is made from its address, but the shared API address
    answers with the MAC of whichever node holds it.
    """
    return mac is not None and mac[:11] != names.mac(address)[:11]
