"""What a host's network and accounts look like now."""

from __future__ import annotations

import json
import os
import pwd
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Network
from pathlib import Path
from typing import Any

from provisioner.errors import ProvisionerError
from provisioner.plan.model.ipv6 import DEFAULT_LIKE_PREFIX
from provisioner.plan.model.seen import Route, Route6

Run = Callable[..., str]
LOOKUP_SECONDS = 3


def run(*command: str) -> str:
    """A program's output. Raises OSError or SubprocessError."""
    words = [find_tool(command[0]) or command[0], *command[1:]]
    options: dict[str, Any] = {"text": True, "errors": "replace", "stdin": subprocess.DEVNULL}
    return str(subprocess.run(words, capture_output=True, check=True, timeout=30, **options).stdout)


def output(run: Run, *command: str) -> str | None:
    """A program's output, or None if the program is missing or fails."""
    try:
        return run(*command)
    except (OSError, subprocess.SubprocessError):
        return None


def resolve(run: Run, name: str) -> list[IPv4Address]:
    """The addresses that the host's resolver gives for a name."""
    # getent gives no address, not even a literal one, on a host that has none but its loopback.
    if literal := addresses_among([name]):
        return literal
    answer = output(run, "timeout", str(LOOKUP_SECONDS), "getent", "ahostsv4", "--", name)
    return addresses_among((answer or "").split())


def addresses_among(words: Iterable[str]) -> list[IPv4Address]:
    found = []
    for word in words:
        with suppress(ValueError):
            found.append(IPv4Address(word))
    return found


def routes(run: Run = run) -> tuple[Route, ...]:
    """Every IPv4 range that is in use on the host, from all routing tables and all interface addresses."""
    found = dict.fromkeys([*_ranges(run), *_routes(run)])
    # A VPN overrides the default route with 0.0.0.0/1 and 128.0.0.0/1, which do not make a range taken.
    return tuple(route for route in found if route.network.prefixlen > 1)


def routes6(run: Run = run) -> tuple[Route6, ...]:
    """The same for IPv6, with the widest range first. The host's own addresses are among its routes."""
    found = dict.fromkeys(Route6(network, device) for network, _, device in kernel_routes6(run))
    taken = (route for route in found if route.network.prefixlen > DEFAULT_LIKE_PREFIX)
    return tuple(sorted(taken, key=lambda route: route.network.prefixlen))


def kernel_routes6(run: Run) -> Iterator[tuple[IPv6Network, int, str]]:
    """The range, flags and interface of each IPv6 route in all tables. A kernel without IPv6 has none."""
    for words in map(str.split, (output(run, "cat", "/proc/net/ipv6_route") or "").splitlines()):
        # A route through a group of next hops may name no interface.
        address, prefix, flags, device = words[0], words[1], words[8], "".join(words[9:])
        yield IPv6Network((int(address, 16), int(prefix, 16)), strict=False), int(flags, 16), device


def user() -> str:
    """The account this process runs as, or its number if it has no name."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def this_process() -> str:
    """A text that identifies this process. It has the boot and the PID namespace, as a PID alone does not."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getpid()}"


def has_ended(process: str) -> bool:
    """Whether the process that `this_process` described has ended. False if we cannot see it from here."""
    place, _, number = process.rpartition(" ")
    if place != this_process().rpartition(" ")[0] or not number.isdecimal():
        return False
    try:
        os.kill(int(number), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def find_tool(name: str) -> str | None:
    """Look on PATH, then in the folders that only root's PATH has on some distributions."""
    return shutil.which(name) or shutil.which(name, path="/usr/local/sbin:/usr/sbin:/sbin:/usr/bin")


def addresses(run: Run) -> dict[IPv4Interface, str]:
    """The host's own addresses, each with the name of its interface."""
    return {
        IPv4Interface((address["local"], address["prefixlen"])): link["ifname"]
        for link in ip(run, "address", "show")
        for address in link.get("addr_info", ())
        if "local" in address
    }


def _ranges(run: Run) -> Iterator[Route]:
    return (Route(address.network, device) for address, device in addresses(run).items())


def _routes(run: Run) -> Iterator[Route]:
    for entry in ip(run, "route", "show", "table", "all"):
        kind = entry.get("type", "unicast")
        if entry["dst"] == "default" or kind in ("broadcast", "multicast"):
            continue
        network = IPv4Network(entry["dst"], strict=False)
        is_own_address = kind == "local" and network.prefixlen == 32
        if not is_own_address:
            hop = entry["nexthops"][0] if entry.get("nexthops") else entry
            yield Route(network, hop.get("dev", kind))


def ip(run: Run, *arguments: str) -> list[dict[str, Any]]:
    try:
        return list(json.loads(run("ip", "-json", "-4", *arguments).strip() or "[]"))
    except (OSError, subprocess.SubprocessError, ValueError) as error:
        raise ProvisionerError(
            f"cannot read the host's routes: {error}",
            hint=f"install iproute2, and check that `ip -json {' '.join(arguments)}` works",
        ) from error
