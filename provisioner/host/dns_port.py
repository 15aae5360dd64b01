"""Finds a DNS server that listens on all of a host's addresses. libvirt can start no network beside one."""

from __future__ import annotations

import re

from provisioner.errors import ConflictError
from provisioner.host.facts import Run, output
from provisioner.host.findings import Finding
from provisioner.plan.model.names import BRIDGE_PREFIX

CHECK = "DNS port"
# ss writes * for a socket of both families. One of IPv6 alone, [::], leaves the nodes' name server alone.
_EVERY_ADDRESS = re.compile(r"^(?:\S+\s+){3}(?:0\.0\.0\.0|\*):53\s.*", re.MULTILINE)
# Only root sees another user's process. Everyone sees its service.
_PROGRAM = re.compile(r'users:\(\("([^"]+)"|cgroup:\S*/([\w@.-]+)\.service')
_REMEDIES = {
    "dnsmasq": (
        "keep dnsmasq off the clusters' bridges with these commands. They turn off its `local-service`, so "
        "if the host has a public address, also add an `interface=` line for each network to serve:\n"
        f"  printf 'bind-dynamic\\nexcept-interface={BRIDGE_PREFIX}*\\n'"
        " | sudo tee /etc/dnsmasq.d/leave-cluster-bridges.conf\n"
        "  sudo systemctl restart dnsmasq"
    ),
    "unbound": "list its addresses under `interface:` in unbound.conf, in place of 0.0.0.0, and restart it",
    "pihole-FTL": "set Pi-hole's listening mode to BIND, with the LAN's interface",
    "docker": "publish the container's port 53 on one address, as in `-p 192.0.2.10:53:53`",
}
_OTHERWISE = "make it listen on particular addresses only, and restart it; `sudo ss -ltnp sport :53` shows it"


def finding(run: Run) -> Finding:
    # Only TCP tells. Two servers can share a UDP port, and every DNS server has both.
    if (sockets := output(run, "ss", "-Hltnep", "sport", "=", ":53")) is None:
        return Finding(CHECK, "warning", "`ss` cannot list the host's sockets", "install iproute2")
    if (listener := _EVERY_ADDRESS.search(sockets)) is None:
        return Finding(CHECK, "ok", "no server has port 53 of every address")
    named = _PROGRAM.search(listener[0])
    program = (named[1] or named[2]).removesuffix("-proxy") if named else "a DNS server"
    message = f"{program} has port 53 of every address, so libvirt cannot start a network's own DNS server"
    return Finding(CHECK, "error", message, _REMEDIES.get(program, _OTHERWISE))


def require_free(run: Run) -> None:
    if (found := finding(run)).level == "error":
        raise ConflictError(found.message, hint=found.remedy)
