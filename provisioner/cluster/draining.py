"""Moves a node's pods away, and lets them back."""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.cluster.guests import Guests, Member
from provisioner.errors import DeadlineError
from provisioner.kube import apiserver, drain


def cordon(guests: Guests, server: Member, vms: Sequence[Member]) -> None:
    def attempt() -> None:
        api = guests.kube_on(server)
        objects = api.nodes()
        for vm in vms:
            if vm.name in objects:
                drain.cordon(api, objects[vm.name])

    guests.retry([server], attempt)


def empty(guests: Guests, server: Member, vm: Member, *, for_good: bool) -> None:
    """A node that is not Ready cannot end its pods, and is not waited for."""
    api, said = guests.kube_on(server), set()

    def pending() -> str | None:
        node = api.get(f"{apiserver.NODES}/{vm.name}")
        if node is None or not apiserver.is_ready(node):
            return None
        drain.cordon(api, node)
        reason = drain.evict(api, vm.name, for_good=for_good)
        if reason and "PodDisruptionBudget" in reason and reason not in said:
            said.add(reason)
            guests.session.say(f"draining; {reason}", vm.name)
        return reason

    if vm.role.in_kubernetes:
        guests.session.say("draining", vm.name)
        try:
            guests.until([server], pending, guests.tuning.drain)
        except DeadlineError as error:
            error.node = vm.name
            error.hint = "make room for those pods or relax their budget, and run the same command again"
            raise


def uncordon(guests: Guests, vms: Sequence[Member]) -> None:
    def attempt() -> None:
        objects = guests.kube.nodes()
        for vm in vms:
            if vm.name in objects:
                drain.uncordon(guests.kube, objects[vm.name])

    guests.retry(vms, attempt)
