"""`doctor`'s checks of the forwarding, firewalls, proxies and DNS that guests' traffic depends on."""

from __future__ import annotations

import os
import re
import socket
from ipaddress import IPv4Network
from urllib.parse import urlsplit

from provisioner.errors import ProvisionerError
from provisioner.host import dns
from provisioner.host.dns.system import System
from provisioner.host.findings import Finding
from provisioner.host.firewalls import DNS_PORT, Firewall, Traffic

_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy")
_USUAL_PORTS = {"http": 80, "https": 443}
_FORWARDING_RULE = re.compile(r"^\s*-?net[./]ipv4[./]ip_forward\s*=\s*(\d)", re.MULTILINE)


def forwarding(system: System) -> Finding:
    check = "IP forwarding"
    files = [*sorted((system.root / "etc/sysctl.d").glob("*.conf")), system.root / "etc/sysctl.conf"]
    rules = [(file, value) for file in files for value in _FORWARDING_RULE.findall(system.read(file))]
    if rules and rules[-1][1] == "0":
        file = rules[-1][0]
        message = f"{file} turns it off, which cuts guests off whenever it is applied"
        remedy = f"set net.ipv4.ip_forward = 1 in {file}, then run: sudo sysctl --system"
        return Finding(check, "warning", message, remedy)
    if system.read("proc/sys/net/ipv4/ip_forward").strip() == "1":
        return Finding(check, "ok", "on")
    return Finding(check, "ok", "off; libvirt turns it on with the first network")


def forward_policy(firewall: Firewall) -> Finding:
    return _policy("FORWARD policy", firewall, Traffic(forwarded=True), "what guests send out")


def input_policy(firewall: Firewall, mirror: str | None) -> Finding:
    own = _own_port(mirror)
    needed = Traffic(ports=frozenset({DNS_PORT, own or DNS_PORT}))
    ports = sorted(firewall.drops(needed).ports or needed.ports)
    services = " and ".join("DNS" if port == DNS_PORT else "the mirror" for port in ports)
    return _policy("INPUT policy", firewall, needed, f"guests' requests for {services}")


def _policy(check: str, firewall: Firewall, needed: Traffic, what: str) -> Finding:
    if not (dropped := firewall.drops(needed)):
        return Finding(check, "ok", f"nothing is known to drop {what}")
    remedy = firewall.remedy(dropped)
    if firewall.rules is None:
        message = f"{remedy.culprit} may drop {what}; only root can check"
        return Finding(check, "warning", message, f"unless you have already, run:{remedy}")
    return Finding(check, "warning", f"{remedy.culprit} drops {what}", f"run:{remedy}")


def firewalld(system: System, mirror: str | None) -> Finding:
    check = "firewalld"
    if not system.processes("firewalld"):
        return Finding(check, "ok", "not running")
    if (port := _own_port(mirror)) is None:
        return Finding(check, "ok", "guests need no mirror on this host")
    services = [f"--query-service={name}" for name, usual in _USUAL_PORTS.items() if port == usual]
    queries = [f"--query-port={port}/tcp", *services]
    if any(_as_root(system, "firewall-cmd", "--zone=libvirt", query) is not None for query in queries):
        return Finding(check, "ok", f"the libvirt zone admits port {port}")
    return Finding(
        check,
        "warning",
        f"the libvirt zone keeps guests from the mirror on this host, unless port {port} is opened",
        f"sudo firewall-cmd --permanent --zone=libvirt --add-port={port}/tcp && sudo firewall-cmd --reload",
    )


def proxy(subnets: IPv4Network | None) -> Finding:
    """The variables' values are never shown: they may hold a password."""
    names = ", ".join(name for name in _PROXY_VARIABLES if os.environ.get(name))
    if not names:
        return Finding("proxy", "ok", "none is set")
    exempt = re.split(r"[\s,]+", os.environ.get("NO_PROXY") or os.environ.get("no_proxy", ""))
    if any(_exempts(entry, subnets) for entry in exempt):
        return Finding("proxy", "ok", f"downloads follow {names}")
    return Finding(
        "proxy",
        "warning",
        f"downloads follow {names}, but so would kubectl on its way to a cluster",
        f"add {subnets or '192.168.0.0/16,172.16.0.0/12,10.0.0.0/8'} to NO_PROXY",
    )


def host_dns(system: System) -> Finding:
    mode = dns.detect(system=system)
    if mode is None:
        return Finding(
            "host DNS",
            "warning",
            "no supported resolver serves this host, so nodes are reached by address only",
            "use systemd-resolved, NetworkManager or dnsmasq, or set network.host_dns to none",
        )
    rights = "" if system.privileged else "; deploy prints the commands that need root"
    return Finding("host DNS", "ok", f"auto means {mode}{rights}")


def _as_root(system: System, *command: str) -> str | None:
    """The command's output, or None if it fails. Only root runs it, as others may be asked for a password."""
    try:
        return system.run(*command) if system.privileged else None
    except ProvisionerError:
        return None


def _own_port(mirror: str | None) -> int | None:
    """The mirror's port, if the mirror is on this host."""
    url = urlsplit(mirror or "")
    return url.port or _USUAL_PORTS[url.scheme] if url.hostname and _is_own_address(url.hostname) else None


def _is_own_address(host: str) -> bool:
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((host, 0))
    except (OSError, TypeError, UnicodeError):
        return False
    return True


def _exempts(entry: str, subnets: IPv4Network | None) -> bool:
    try:
        network = IPv4Network(entry, strict=False)
    except ValueError:
        return entry == "*"
    if subnets:
        return subnets.subnet_of(network)
    return (
        network.is_private
        and not network.is_loopback
        and not network.is_link_local
        and network.prefixlen <= 16
    )
