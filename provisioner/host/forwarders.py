"""The socat processes that forward the host's ports to a cluster, for the cluster file's `expose`.

They are found again by the cluster's UUID in their arguments. Where the host has systemd, they are services.
"""

from __future__ import annotations

import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from ipaddress import IPv4Address
from uuid import UUID

from provisioner.errors import ProvisionerError, RefusedError
from provisioner.host import facts
from provisioner.host.services import Services, services_of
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


def sockets(site: Site, cluster: UUID, owner: str) -> list[str]:
    """Each address and port that has a forwarder of the cluster's, or a service for one."""
    with _explaining("look for the cluster's forwarders"):
        services = services_of(site, owner)
        units = services.listed(_unit_prefix(cluster)) if services else {}
    named = {":".join(unit.removeprefix(_unit_prefix(cluster)).split("-")[:2]) for unit in units}
    return sorted(named | {f"{forward.address}:{forward.port}" for forward in running(site, cluster)})


def converge(
    site: Site,
    cluster: UUID,
    wanted: Collection[Forward],
    *,
    owner: str | None = None,
    at_boot: bool = False,
    warn: Callable[[str], None] = lambda _: None,
) -> bool:
    """Start and end forwarders until exactly the `wanted` ones run. Return whether that changed anything.

    Where the host has systemd, each is a service of `owner`, who is by default the caller.
    """
    units = {_unit(cluster, forward): forward for forward in wanted}
    with _explaining("change the cluster's forwarders"):
        services = services_of(site, owner or site.user())
        defined = services.listed(_unit_prefix(cluster)) if services else {}
        if services and (surplus := defined.keys() - units.keys()):
            services.remove(surplus)
        if services and wanted and (remedy := services.obstacle()):
            warn(
                "the exposed ports may close when you log out, and stay closed after a reboot;"
                f" {remedy} on the host, and then run `provisioner start`"
            )
            services = None
        # A forwarder that is no service yet has to make way for one.
        kept = [forward for name, forward in units.items() if not services or name in defined]
        ended = _end_all_but(site, cluster, kept)
        missing = sorted(set(wanted) - running(site, cluster).keys())
        _start(site, cluster, missing, services)
        unlike = [name for name in units if services and defined.get(name, False) != at_boot]
        if services and unlike:
            services.set_at_boot(unlike, at_boot)
    return bool(defined.keys() - units.keys() or ended or missing or unlike)


def _end_all_but(site: Site, cluster: UUID, kept: Collection[Forward]) -> bool:
    def surplus() -> dict[Forward, list[str]]:
        return {forward: pids for forward, pids in running(site, cluster).items() if forward not in kept}

    def end_one() -> str | None:
        for forward, pids in surplus().items():
            with suppress(subprocess.CalledProcessError):  # one may have ended by itself
                site.run("sh", "-c", 'kill "$@"', "-", *pids)
            return f"socat on {forward.address}:{forward.port} does not end, and may be another user's"
        return None

    if count := len(surplus()):
        Deadline().within(SETTLE_SECONDS + count).wait(end_one, 0.05)
    return bool(count)


def _start(site: Site, cluster: UUID, forwards: Sequence[Forward], services: Services | None) -> None:
    def not_listening() -> str | None:
        alive, taken = running(site, cluster), _listening(site)
        dead = [f for f in forwards if f not in alive or (f.address, f.port) not in taken]
        return f"socat cannot listen on {dead[0].address}:{dead[0].port}" if dead else None

    if not forwards:
        return
    for forward in forwards:
        if services:
            description = f"provisioner: {forward.address}:{forward.port} to the cluster {cluster}"
            services.define(_unit(cluster, forward), description, _command(cluster, forward))
        else:
            site.run("sh", "-c", _DETACHED, "-", *_command(cluster, forward))
    if services:
        services.start([_unit(cluster, forward) for forward in forwards])
    Deadline().within(SETTLE_SECONDS).wait(not_listening, 0.05)


def _unit_prefix(cluster: UUID) -> str:
    return f"provisioner-expose-{cluster.hex}-"


def _unit(cluster: UUID, forward: Forward) -> str:
    """The name says all that the unit does, so a unit never has to be changed."""
    return f"{_unit_prefix(cluster)}{'-'.join(map(str, astuple(forward)))}.service"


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
