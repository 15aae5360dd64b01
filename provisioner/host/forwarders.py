"""The socat processes that forward the host's ports to a cluster, for the cluster file's `expose`.

No file lists them. They are found again by the cluster's UUID in their arguments.
"""

from __future__ import annotations

import re
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address
from uuid import UUID

from provisioner.errors import ProvisionerError, RefusedError
from provisioner.host import facts
from provisioner.host.site import Site
from provisioner.plan.model.seen import SeenPorts
from provisioner.plan.network.exposure import ANY_ADDRESS, Forward
from provisioner.waiting import Deadline

SETTLE_SECONDS = 30
_ARGUMENTS = re.compile(r"(\d+) socat .* TCP4-LISTEN:(\d+),bind=([\d.]+),\S* TCP4:([\d.]+):(\d+),\S*")
# socat gets its own session and none of our streams, so that it outlives this command and an SSH login.
_DETACHED = 'cd /; setsid --fork "$@" </dev/null >/dev/null 2>&1'


def survey(site: Site, cluster: UUID) -> SeenPorts:
    with _explaining("look at the host's ports"):
        if missing := site.run(
            "sh", "-c", "for p in socat pgrep ss; do command -v $p >/dev/null || echo $p; done"
        ):
            raise RefusedError(
                f"expose needs {', '.join(missing.split())} on the libvirt host",
                hint="install the packages socat, procps and iproute2",
            )
        own = {(forward.address, forward.port) for forward in running(site, cluster)}
        lowest = "[ $(id -u) = 0 ] && echo 0 || cat /proc/sys/net/ipv4/ip_unprivileged_port_start"
        return SeenPorts(
            frozenset(address.ip for address in facts.addresses(site.run)),
            frozenset(_listening(site) - own),
            int(site.run("sh", "-c", lowest)),
        )


def running(site: Site, cluster: UUID) -> dict[Forward, list[str]]:
    """The forwards that run, each with its process IDs: the listener, and a child for each connection."""
    found = defaultdict(list)
    with _explaining("look for the cluster's forwarders"):
        lines = site.run("sh", "-c", 'pgrep -af "$1" || :', "-", f"^socat -lp provisioner-{cluster} ")
    for pid, port, address, target, target_port in _ARGUMENTS.findall(lines):
        found[Forward(IPv4Address(address), int(port), IPv4Address(target), int(target_port))].append(pid)
    return dict(found)


def converge(site: Site, cluster: UUID, wanted: Collection[Forward]) -> bool:
    """Start and end forwarders until exactly the `wanted` ones run. Return whether that changed anything."""
    before = set(running(site, cluster))

    def end_the_rest() -> str | None:
        surplus = {f: pids for f, pids in running(site, cluster).items() if f not in wanted}
        for forward, pids in surplus.items():
            with suppress(subprocess.CalledProcessError):  # one may have ended by itself
                site.run("sh", "-c", 'kill "$@"', "-", *pids)
            return f"socat on {forward.address}:{forward.port} does not end, and may be another user's"
        return None

    def not_listening() -> str | None:
        alive, sockets = running(site, cluster), _listening(site)
        dead = [f for f in wanted if f not in alive or (f.address, f.port) not in sockets]
        return f"socat cannot listen on {dead[0].address}:{dead[0].port}" if dead else None

    if before == set(wanted):
        return False
    with _explaining("change the cluster's forwarders"):
        Deadline().within(SETTLE_SECONDS + len(before)).wait(end_the_rest, 0.05)
        for forward in sorted(set(wanted) - before):
            site.run("sh", "-c", _DETACHED, "-", *_command(cluster, forward))
        Deadline().within(SETTLE_SECONDS).wait(not_listening, 0.05)
    return True


def _command(cluster: UUID, forward: Forward) -> list[str]:
    return [
        # A client that has closed its half of a connection still gets the answer.
        *("socat", "-lp", f"provisioner-{cluster}", "-t", "30"),
        f"TCP4-LISTEN:{forward.port},bind={forward.address},fork,reuseaddr,backlog=128,keepalive,nodelay",
        f"TCP4:{forward.target}:{forward.target_port},connect-timeout=10,keepalive,nodelay",
    ]


def _listening(site: Site) -> set[tuple[IPv4Address, int]]:
    found = set()
    for line in site.run("ss", "-Hltn").splitlines():
        host, _, port = line.split()[3].rpartition(":")
        host = host.partition("%")[0].strip("[]").removeprefix("::ffff:")
        if ":" not in host:
            found.add((ANY_ADDRESS if host == "*" else IPv4Address(host), int(port)))
    return found


@contextmanager
def _explaining(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, subprocess.SubprocessError) as error:
        raise ProvisionerError(f"cannot {action}: {getattr(error, 'stderr', None) or error}") from error
