"""Which firewalls a host has, what they keep from guests, and the commands that let it through.

Only root may read the rules. Other users go by the settings of ufw, Docker and libvirt.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from packaging.version import Version

from provisioner.host.facts import Run, output
from provisioner.plan.model.names import BRIDGE_PREFIX

Hook = Literal["input", "forward"]
Step = tuple[str, str]

DNS_PORT = 53
NETWORK_CONF = "/etc/libvirt/network.conf"
FIRST_WITH_NFTABLES = Version("10.4")


@dataclass(frozen=True)
class Traffic:
    """Some of what guests send: all that the host forwards, and what goes to these ports of its own."""

    forwarded: bool = False
    ports: frozenset[int] = frozenset()

    def __bool__(self) -> bool:
        return self.forwarded or bool(self.ports)

    def __or__(self, other: Traffic) -> Traffic:
        return Traffic(self.forwarded or other.forwarded, self.ports | other.ports)


@dataclass(frozen=True)
class Remedy:
    """`culprit` names what drops the traffic, and `commands` let it through. With none, they are a guess."""

    culprit: str
    commands: tuple[str, ...]

    @classmethod
    def of(cls, steps: Sequence[Step]) -> Remedy:
        culprits = dict.fromkeys(culprit for culprit, _ in steps if culprit)
        return cls(" and ".join(culprits), tuple(dict.fromkeys(command for _, command in steps)))

    def __str__(self) -> str:
        return "".join(f"\n  {command}" for command in self.commands)


@dataclass(frozen=True)
class Chain:
    """A base chain of nftables whose policy is to drop. `address` is its family, table and name."""

    hook: str
    address: tuple[str, str, str]
    rules: str

    def accepting(self, match: str) -> Step:
        address = " ".join(self.address)
        rule = f"insert rule {address} {match} accept"
        return f"the nftables chain {address}", f"sudo nft {shlex.quote(rule)}"


@dataclass(frozen=True)
class Firewall:
    """What could be learnt about a host's firewalls.

    Attributes:
        backend: The firewall that libvirt puts its rules in, or None if that is unknown. Its iptables rules
            come before a policy that drops. Its nftables rules are in a table apart, and cannot overrule one.
        daemon: The service that makes libvirt's networks.
        docker: Whether Docker runs, and has not been told to leave the FORWARD policy alone.
        rules: The output of `iptables -S`, or None if it cannot be read.
        chains: The chains that drop by default, other than those of iptables.
        bridge: The host's own bridge that the guests are on, or None for libvirt's NAT networks.
    """

    backend: str | None = None
    daemon: str = "libvirtd"
    forwarding: bool = True
    ufw: bool = False
    docker: bool = False
    firewalld: bool = False
    rules: str | None = None
    chains: tuple[Chain, ...] = ()
    bridge: str | None = None

    def drops(self, needed: Traffic) -> Traffic:
        """Return the part of `needed` that the rules drop or, if they cannot be read, probably drop."""
        return Traffic(
            needed.forwarded and (self._iptables_drops("forward") or any(self._closed("forward"))),
            frozenset(
                port
                for port in needed.ports
                if self._iptables_drops("input", port) or any(self._closed("input", port))
            ),
        )

    def remedy(self, blocked: Traffic) -> Remedy:
        """Return the remedy for traffic that is known not to get through."""
        steps = [step for port in sorted(blocked.ports) for step in self._open_port(port)]
        return Remedy.of([*steps, *(self._open_forwarding() if blocked.forwarded else [])])

    @property
    def _interfaces(self) -> str:
        return self.bridge or f"{BRIDGE_PREFIX}+"

    @property
    def _nft_interfaces(self) -> str:
        return f'"{self.bridge or BRIDGE_PREFIX + "*"}"'

    def _iptables_drops(self, hook: Hook, port: int | None = None) -> bool:
        if self.backend == "iptables" and not self.bridge and port in (None, DNS_PORT):
            return False
        if self.rules is None:
            return self.ufw or (self.docker and hook == "forward")
        chains = "FORWARD|DOCKER-USER|ufw6?-user-forward" if hook == "forward" else "INPUT|ufw-user-input"
        matches = f"(-p .* --dport {port} )?" if port else r"(-o \S+ )?"
        opened = rf"^-A ({chains}) -i {re.escape(self._interfaces)} {matches}-j ACCEPT"
        return drops_by_default(self.rules, hook.upper()) and not re.search(opened, self.rules, re.MULTILINE)

    def _closed(self, hook: Hook, port: int | None = None) -> Iterator[Chain]:
        opened = rf"iifname {re.escape(self._nft_interfaces)} (.*dport {port} )?accept"
        return (chain for chain in self.chains if chain.hook == hook and not re.search(opened, chain.rules))

    def _open_port(self, port: int) -> list[Step]:
        is_dns = port == DNS_PORT
        match = f"meta l4proto {{ tcp, udp }} th dport {port}" if is_dns else f"tcp dport {port}"
        steps = [
            chain.accepting(f"iifname {self._nft_interfaces} {match}")
            for chain in self._closed("input", port)
        ]
        plain = _sudo("iptables -I INPUT -i", self._interfaces, f"-p tcp --dport {port} -j ACCEPT")
        policy = self._iptables_drops("input", port)
        if policy and self.ufw:
            protocol = "" if is_dns else " proto tcp"
            steps += [("ufw", _sudo("ufw allow in on", self._interfaces, f"to any port {port}{protocol}"))]
        elif policy:
            culprit = "iptables' INPUT policy"
            steps += self._libvirts_rules(culprit) if is_dns else [(culprit, plain)]
        # firewalld's zone for libvirt admits DNS from the start.
        if self.firewalld and not (self.bridge or is_dns):
            steps += [
                ("firewalld", f"sudo firewall-cmd --permanent --zone=libvirt --add-port={port}/tcp"),
                ("firewalld", "sudo firewall-cmd --reload"),
            ]
        return steps or (self._libvirts_rules("") if is_dns else [("", plain)])

    def _open_forwarding(self) -> list[Step]:
        if not (self.forwarding or self.bridge):
            return [("net.ipv4.ip_forward = 0", "sudo sysctl -w net.ipv4.ip_forward=1")]
        names = self._nft_interfaces
        steps = [
            chain.accepting(match)
            for chain in self._closed("forward")
            for match in (f"iifname {names}", *self._replies(names))
        ]
        policy = self._iptables_drops("forward")
        if policy and self.ufw:
            return [*steps, ("ufw", _sudo("ufw route allow in on", self._interfaces, ""))]
        if steps and not policy:
            return steps
        owner = "Docker's" if self.docker else "iptables'"
        culprit = f"{owner} FORWARD policy" if policy else ""
        if self.bridge:
            rule = f"-o {shlex.quote(self.bridge)} -j ACCEPT"
            return [*steps, (culprit, _sudo("iptables -I FORWARD -i", self.bridge, rule))]
        return [*steps, *self._libvirts_rules(culprit)]

    def _replies(self, names: str) -> list[str]:
        """On the host's own bridge, replies come in on that bridge too."""
        return [] if self.bridge else [f"oifname {names} ct state established,related"]

    def _libvirts_rules(self, culprit: str) -> list[Step]:
        """A restart puts libvirt's rules back in front. It leaves the guests running."""
        switch = [
            f"sudo sed -i '/^ *firewall_backend/d' {NETWORK_CONF}",
            f"""echo 'firewall_backend = "iptables"' | sudo tee -a {NETWORK_CONF}""",
        ]
        commands = [*(switch if self.backend != "iptables" else []), f"sudo systemctl restart {self.daemon}"]
        return [(culprit, command) for command in commands]


def drops_by_default(rules: str, chain: str) -> bool:
    """Whether, in the output of `iptables -S` or `ip6tables -S`, the chain drops what no rule accepts."""
    return bool(re.search(rf"^-P {chain} DROP|^-A {chain} -j (DROP|REJECT)", rules, re.MULTILINE))


def _sudo(before: str, interfaces: str, after: str) -> str:
    return f"sudo {before} {shlex.quote(interfaces)} {after}".strip()


def inspect(run: Run, libvirt: Version | None, bridge: str | None = None, *, ipv6: bool = False) -> Firewall:
    """Look at the host that `run` runs programs on. `libvirt` is the version of its libvirt, if known.

    With `ipv6`, the rules and the chains are those for that family.
    """
    ask, family = partial(output, run), "ip6" if ipv6 else "ip"

    def has(pattern: str, path: str) -> bool:
        return bool(re.search(pattern, ask("cat", path) or "", re.MULTILINE))

    listed = json.loads(ask("nft", "--json", "list", "chains") or "{}").get("nftables", [])
    chains = [entry["chain"] for entry in listed if "chain" in entry]
    setting = r'^[ \t]*(#?)firewall_backend\s*=\s*"(\w+)"'
    settings = dict(re.findall(setting, ask("cat", NETWORK_CONF) or "", re.MULTILINE)[::-1])
    backend: str | None
    if libvirt and libvirt < FIRST_WITH_NFTABLES:
        backend = "iptables"
    elif "" in settings:
        # This comes before the rules, because libvirt leaves its empty table behind when it changes over.
        backend = settings[""]
    elif any(chain["table"] == "libvirt_network" for chain in chains):
        backend = "nftables"
    else:
        # The file shows the build's default as a comment. On Red Hat's systems only root may read it.
        usual = "iptables" if has(r'^PLATFORM_ID="platform:el9"', "/etc/os-release") else None
        backend = settings.get("#") or usual
    return Firewall(
        backend=backend,
        daemon="libvirtd" if ask("test", "-S", "/run/libvirt/virtnetworkd-sock") is None else "virtnetworkd",
        forwarding=ipv6 or not has("^0$", "/proc/sys/net/ipv4/ip_forward"),
        ufw=has("^ENABLED=yes", "/etc/ufw/ufw.conf"),
        docker=has("^ *docker0:", "/proc/self/net/dev")
        and not has(r'"ip-forward-no-drop"\s*:\s*true', "/etc/docker/daemon.json"),
        firewalld=ask("systemctl", "is-active", "--quiet", "firewalld") is not None,
        rules=ask(f"{family}tables", "-w", "-S"),
        chains=tuple(
            Chain(chain["hook"], address, ask("nft", "list", "chain", *address) or "")
            for chain in chains
            if chain.get("policy") == "drop" and chain["family"] in (family, "inet")
            if (address := (chain["family"], chain["table"], chain["name"]))[:2] != (family, "filter")
            or chain["name"] not in ("INPUT", "FORWARD", "OUTPUT")
        ),
        bridge=bridge,
    )
