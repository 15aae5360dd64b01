"""Installing and removing a zone. A fault of the host is a warning: no cluster depends on host DNS."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from provisioner.errors import ConfigError, DeadlineError
from provisioner.host.dns.dnsmasq import Dnsmasq
from provisioner.host.dns.networkmanager import NetworkManager
from provisioner.host.dns.resolved import Resolved
from provisioner.host.dns.resolver import Resolver
from provisioner.host.dns.steps import Step, perform, script
from provisioner.host.dns.system import System
from provisioner.host.dns.zone import UUID, DnsZone
from provisioner.waiting import Deadline

SETTLE_SECONDS = 15.0


@dataclass(frozen=True)
class DnsOutcome:
    changed: bool = False
    warnings: tuple[str, ...] = ()


def detect(*, system: System | None = None) -> str | None:
    """The mode that `auto` stands for in this network namespace."""
    serving = (mode for mode, each in _resolvers(system).items() if each.running() and each.serves_host())
    return next(serving, None)


def install(zone: DnsZone, mode: str, *, system: System | None = None) -> DnsOutcome:
    """Route the zone through the resolver that `mode` names, and through no other."""
    system = system or System()
    resolvers = _resolvers(system)
    if mode not in ("auto", "none", *resolvers):
        hint = f"write auto, {', '.join(resolvers)} or none"
        raise ConfigError(f"{mode!r} is not a host_dns mode", hint=hint)
    if mode == "none":
        return remove(zone.uuid, system=system)
    with system.locked():
        chosen = detect(system=system) if mode == "auto" else mode
        if chosen is None:
            return _warning(f"no supported resolver here: names in {zone.name} will not resolve on this host")
        removals = [_remove(zone.uuid, each) for each in resolvers.values() if each.mode != chosen]
        return _merged([*removals, _install(zone, resolvers[chosen])])


def remove(uuid: str, *, system: System | None = None) -> DnsOutcome:
    """Call this once the bridge is gone, or a restarted dnsmasq may try to listen on it."""
    system = system or System()
    if not installed(uuid, system=system):
        return DnsOutcome()
    with system.locked():
        return _merged([_remove(uuid, each) for each in _resolvers(system).values()])


def installed(uuid: str, *, system: System | None = None) -> tuple[Path, ...]:
    return tuple(each.path(uuid) for each in _resolvers(system).values() if _holds(each, uuid))


def _resolvers(system: System | None) -> dict[str, Resolver]:
    """The supported resolvers by mode, in the order in which a lookup passes through them."""
    system = system or System()
    return {each.mode: each for each in (Resolved(system), NetworkManager(system), Dnsmasq(system))}


def _holds(resolver: Resolver, uuid: str) -> bool:
    return UUID.fullmatch(uuid) is not None and resolver.holds(uuid)


def _install(zone: DnsZone, resolver: Resolver) -> DnsOutcome:
    goal = f"route {zone.name} through {resolver.title}"
    file = resolver.file(zone)
    obstacle = resolver.obstacle() if resolver.running() else "it is not running here"
    if obstacle is None and os.path.lexists(file.path) and not resolver.holds(zone.uuid):
        obstacle = f"{file.path} is not this cluster's file"
    if obstacle:
        return _warning(f"could not {goal}: {obstacle}. Change that, or network.host_dns, and deploy again")

    steps: list[Step] = []
    if resolver.system.read(file.path) != file.content:
        steps = [file, *resolver.load(zone)]
    elif not resolver.has_loaded(zone):
        steps = resolver.load(zone)
    changed, warning = perform(steps, resolver.system, goal)
    if warning is None and steps and not _settles(zone, resolver):
        warning = f"{resolver.title} has not taken up {file.path}: see its log in journalctl"
    if warning is None and not resolver.serves_host():
        warning = f"{zone.name} is routed through {resolver.title}, but /etc/resolv.conf does not lead there"
    return DnsOutcome(changed, (*([warning] if warning else []), *_leftovers(zone, resolver)))


def _settles(zone: DnsZone, resolver: Resolver) -> bool:
    """Wait until the zone is in effect, because nmcli returns before the new dnsmasq has started."""
    try:
        Deadline().within(SETTLE_SECONDS).wait(lambda: None if resolver.has_loaded(zone) else zone.name, 0.1)
    except DeadlineError:
        return False
    return True


def _leftovers(zone: DnsZone, resolver: Resolver) -> list[str]:
    """Warn of other clusters' files for the same zone or bridge, which a cleanup without root leaves."""
    return [
        f"{resolver.path(owner.uuid)}, from another cluster, also claims {owner.zone} on {owner.bridge}. "
        f"If that cluster is gone, run this and deploy again:{script(resolver.unload(owner.uuid))}"
        for owner in resolver.owners()
        if owner.uuid != zone.uuid
        and (owner.zone == zone.name or owner.bridge == zone.bridge)
        and _holds(resolver, owner.uuid)
    ]


def _remove(uuid: str, resolver: Resolver) -> DnsOutcome:
    if not _holds(resolver, uuid):
        return DnsOutcome()
    goal = f"remove the cluster's route from {resolver.title}"
    changed, warning = perform(resolver.unload(uuid), resolver.system, goal)
    return DnsOutcome(changed, (warning,) if warning else ())


def _warning(text: str) -> DnsOutcome:
    return DnsOutcome(warnings=(text,))


def _merged(done: list[DnsOutcome]) -> DnsOutcome:
    return DnsOutcome(
        any(each.changed for each in done), tuple(text for each in done for text in each.warnings)
    )
