"""Whether a host's firewall lets a dual-stack cluster's IPv6 through.

A firewall for IPv4 never sees ARP. Its counterpart in IPv6 is a part of ICMPv6, and belongs to no connection.
So a firewall that lets in only replies keeps the host from finding any node.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from packaging.version import Version

from provisioner.host import facts, firewalls
from provisioner.host.findings import Finding
from provisioner.host.firewalls import Firewall, Remedy, Step, Traffic
from provisioner.plan.model.names import BRIDGE_PREFIX

_CHECK = "IPv6 firewall"
_DROPS = "drops a dual-stack cluster's IPv6 packets"
_UFW_DEFAULTS = "/etc/default/ufw"
_BRIDGES, _NFT_BRIDGES = f"{BRIDGE_PREFIX}+", f'"{BRIDGE_PREFIX}*"'
# By hook, what has to be accepted there.
_IP6TABLES_MATCHES = {
    "INPUT": (f"-i {_BRIDGES} -p ipv6-icmp", f"-i {_BRIDGES} -m conntrack --ctstate ESTABLISHED"),
    "OUTPUT": (f"-o {_BRIDGES}",),
}
_NFT_MATCHES = {
    "input": (
        f"iifname {_NFT_BRIDGES} meta l4proto ipv6-icmp",
        f"iifname {_NFT_BRIDGES} ct state established",
    ),
    "output": (f"oifname {_NFT_BRIDGES}",),
}


def finding(run: facts.Run, libvirt: Version) -> Finding:
    if remedy := _remedy(run, libvirt):
        return Finding(_CHECK, "warning", f"{remedy.culprit} {_DROPS}", f"for such a cluster, run:{remedy}")
    return Finding(_CHECK, "ok", f"nothing is known that {_DROPS}")


def warnings(run: facts.Run, libvirt: Version) -> list[str]:
    """This is no refusal, as a rule that is not understood here may yet let the packets through."""
    remedy = _remedy(run, libvirt)
    return [f"{remedy.culprit} on the host {_DROPS}; run these commands there:{remedy}"] if remedy else []


def _remedy(run: facts.Run, libvirt: Version) -> Remedy | None:
    firewall = firewalls.inspect(run, libvirt, ipv6=True)
    steps = list(_for_nftables(firewall))
    defaults = facts.output(run, "cat", _UFW_DEFAULTS) if firewall.ufw else None
    if defaults and not re.search(r"""^IPV6=["']?(yes|YES)\b""", defaults, re.MULTILINE):
        commands = (
            f"sudo sed -i '/^IPV6=/d' {_UFW_DEFAULTS}",
            f"echo IPV6=yes | sudo tee -a {_UFW_DEFAULTS}",
            "sudo ufw reload",
            f"sudo ufw route allow in on {_BRIDGES}",
            # With IPV6=no, ufw empties the whole table, and libvirt makes its chains there only once.
            f"sudo systemctl restart {firewall.daemon}",
        )
        steps += [("ufw's IPV6=no", command) for command in commands]
    elif firewall.rules is not None or firewall.chains:
        steps += _for_ip6tables(firewall.rules or "")
        if forwarded := firewall.drops(Traffic(forwarded=True)):
            forwarding = firewall.remedy(forwarded)
            steps += [(forwarding.culprit, command) for command in forwarding.commands]
    return Remedy.of(steps) if steps else None


def _for_nftables(firewall: Firewall) -> Iterator[Step]:
    opened = rf"(icmpv6|ipv6-icmp).* accept|ifname {re.escape(_NFT_BRIDGES)} accept"
    for chain in (chain for chain in firewall.chains if not re.search(opened, chain.rules)):
        yield from map(chain.accepting, _NFT_MATCHES.get(chain.hook, ()))


def _for_ip6tables(rules: str) -> Iterator[Step]:
    """A rule for ICMPv6 in a chain of the user's or of ufw's counts for both directions."""
    for chain, matches in _IP6TABLES_MATCHES.items():
        opened = (
            rf"^-A ({chain}|(?!(INPUT|OUTPUT|FORWARD) )\S+) .*-p ipv6-icmp .*-j ACCEPT"
            rf"|^-A {chain} -[io] {re.escape(_BRIDGES)} -j ACCEPT"
        )
        if firewalls.drops_by_default(rules, chain) and not re.search(opened, rules, re.MULTILINE):
            for match in matches:
                yield f"ip6tables' {chain} policy", f"sudo ip6tables -I {chain} {match} -j ACCEPT"
