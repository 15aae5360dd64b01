"""Adds up what one plan, or several together, would take from a host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from provisioner.plan import capacity, limits
from provisioner.plan.cluster import Plan
from provisioner.plan.model import names
from provisioner.plan.model.records import Limits
from provisioner.plan.model.seen import Power, SeenHost, SeenNetwork


def check(
    plans: Sequence[Plan], host: SeenHost, free_space: int | None, allowed: Limits, *, overcommit: bool
) -> tuple[str, ...]:
    """Refuse what does not fit, and return warnings. A running node that grows counts as starting."""
    gone, disks, memory = set(), [], dict[str, int]()
    starting: dict[UUID, list[capacity.Sized]] = {}
    emulated: list[tuple[capacity.Sized, int | None]] = []
    for plan in plans:
        growing = [node for node in plan.resizing if node.seen and node.memory > node.seen.memory]
        gone |= {vm.uuid for vm in plan.discard} | {node.uuid for node in growing}
        gone |= {leaver.uuid for leaver in plan.leaving if leaver.early}
        nodes = [n for n in plan.awake if n.seen is None or n.seen.power is Power.OFF or n in growing]
        emulated += [(n, plan.tuning.code_caches.get(n.role)) for n in nodes if plan.record.accel == "tcg"]
        woken = (each.seen for each in plan.lingering if each.seen and each.seen.power is Power.OFF)
        starting[plan.record.uuid] = [*nodes, *woken]
        disks += [size for node in plan.nodes if node.seen is None for size in (node.disk, *node.extra_disks)]
        disks += [node.disk - node.seen.record.disk for node in plan.resizing if node.seen]
        memory |= {node.name: node.memory for node in plan.nodes if node.role.in_kubernetes}
    for owner in {plan.record.owner for plan in plans}:
        limits.check(allowed, host.without(gone), owner, starting)
    every = [node for nodes in starting.values() for node in nodes]
    return (
        *capacity.check_fit(host.without(gone), every, overcommit=overcommit),
        *capacity.check_code_caches(host.without(gone), emulated),
        *capacity.check_disks(disks, free_space),
        *capacity.check_room_for_pods(memory),
    )


def with_networks(host: SeenHost, plans: Sequence[Plan]) -> SeenHost:
    """Return the host as it will be once these plans have claimed their subnets, ranges and ports."""
    networks = {network.uuid: network for network in host.networks}
    for record in (plan.record for plan in plans):
        bridge, ranges = (
            (record.segment.bridge, ()) if record.segment else (names.bridge(record.cidr), (record.cidr,))
        )
        claimed = SeenNetwork(names.network(record.name), record.uuid, bridge, ranges, True)
        networks[record.uuid] = replace(networks.get(record.uuid, claimed), cluster=record)
    return replace(host, networks=tuple(networks.values()))
