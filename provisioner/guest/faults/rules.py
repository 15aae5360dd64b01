"""Writes one node's part of a network fault for nftables and tc, and has `agent.py` apply it there.

nftables drops frames as they arrive, before ARP, routing or a pod network's overlay sees them. netem delays
packets as they leave. Both go by the peer's MAC address, so the host and the gateway are never affected.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from uuid import uuid4

from provisioner.guest.seed import INTERFACE
from provisioner.guest.ssh import Shell
from provisioner.plan.network.faults import Rules

TABLE = "netdev provisioner"
QDISC = "fa17:"
# Delay and loss spare VRRP and ARP. Otherwise two nodes would now and then hold the API address, and the
# host's own way to the API would suffer.
_VRRP = 112
# netem's default of 1000 would drop packets of any fast transfer.
_QUEUED_PACKETS = 100_000
_UNLIMITED = "rate 100gbit burst 16m cburst 16m quantum 65536"
_MILLION = 1_000_000

_AGENT = Path(__file__).with_name("agent.py")
_PROGRAM = "/var/lib/provisioner/fault.py"
_MARKER = "/run/provisioner-standby"
_UNITS = "/etc/systemd/system"
_UNIT = "provisioner-fault.service"
_FILES = {
    f"{_UNITS}/{_UNIT}": f"""\
[Unit]
Description=The network fault that `provisioner heal` ends
ConditionPathExists={_PROGRAM}
After=network.target nftables.service
Before=keepalived.service kubelet.service

[Service]
Type=oneshot
ExecStart=/usr/bin/env python3 {_PROGRAM}
""",
    f"{_UNITS}/keepalived.service.d/fault.conf": f"[Unit]\nConditionPathExists=!{_MARKER}\n",
}
_LINKS = {f"{_UNITS}/multi-user.target.wants/{_UNIT}": f"{_UNITS}/{_UNIT}"}


@dataclass(frozen=True)
class Lack:
    """`program`, which is `nft` or `tc`, cannot apply the rules."""

    program: str
    cause: str


def rehearse(shell: Shell, rules: Rules) -> Lack | None:
    """Find out whether the node could apply the rules. Its own network is not touched."""
    answer = _call(shell, "rehearse", {"nft": ruleset(rules, "lo"), "tc": queues(rules, "lo")})
    return Lack(**json.loads(answer)) if answer.strip() else None


def apply(shell: Shell, rules: Rules) -> None:
    """Replace the node's rules, also for its later boots. Rules without peers leave nothing behind."""
    order = {
        "id": uuid4().hex,
        "interface": INTERFACE,
        "mac": rules.mac,
        "table": TABLE,
        "nft": ruleset(rules, INTERFACE),
        "qdisc": QDISC,
        "tc": queues(rules, INTERFACE),
        "standby": rules.standby,
        "marker": _MARKER,
        "program": _PROGRAM,
        "files": _FILES,
        "links": _LINKS,
    }
    _call(shell, "apply", order | {"files": {_PROGRAM: _program("boot", order), **_FILES}})


def release(shell: Shell, addresses: Sequence[IPv4Address]) -> None:
    """Let a load balancer take part in the election, and announce those of `addresses` that it holds."""
    order = {"interface": INTERFACE, "marker": _MARKER, "addresses": [str(each) for each in addresses]}
    _call(shell, "release", order)


def ruleset(rules: Rules, interface: str) -> str:
    """Each peer has a rule of its own, as a set of a newer nft can crash the older one of kube-proxy."""
    lines = [f"ether saddr {mac} drop" for mac in rules.blocked]
    if lost := round(rules.loss_percent * _MILLION / 100):
        lines += ["ether type arp accept", f"meta l4proto {_VRRP} accept"]
        lines += [f"ether saddr {mac} numgen random mod {_MILLION} < {lost} drop" for mac in rules.impaired]
    hook = f'type filter hook ingress device "{interface}" priority -500;'
    return "\n".join([f"table {TABLE} {{", "chain fault {", hook, *lines, "}", "}", ""]) if lines else ""


def queues(rules: Rules, interface: str) -> str:
    """htb only sorts here. It sends what has no class at once, and its one class is faster than any link."""
    if not rules.delay_ms:
        return ""
    device, slow, microseconds = f"dev {interface}", f"{QDISC}1", round(rules.delay_ms * 1000)
    lines = [
        f"qdisc replace {device} root handle {QDISC} htb",
        f"class add {device} parent {QDISC} classid {slow} htb {_UNLIMITED}",
        f"qdisc add {device} parent {slow} netem delay {microseconds}us limit {_QUEUED_PACKETS}",
    ]
    for priority, (protocol, header) in enumerate((("ip", "ip"), ("ipv6", "ip6")), 1):
        match = f"filter add {device} parent {QDISC} protocol {protocol} prio {priority} u32 match"
        lines.append(f"{match} {header} protocol {_VRRP} 0xff flowid {QDISC}0")
        lines += [f"{match} ether dst {mac} flowid {slow}" for mac in rules.impaired]
    return "\n".join([*lines, ""])


def _program(function: str, order: object) -> str:
    return f"{_AGENT.read_text()}\n\n{function}(json.loads({json.dumps(order)!r}))\n"


def _call(shell: Shell, function: str, order: object) -> str:
    return shell.run("python3 -", stdin=_program(function, order), root=True)
