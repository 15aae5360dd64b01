"""Cordons, drains and uncordons nodes. `server` is the node whose API server `kube` talks to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from provisioner.cluster.remote.vms import Vm
from provisioner.cluster.remote.waiter import Waiter
from provisioner.errors import DeadlineError
from provisioner.kube import apiserver, drain
from provisioner.kube.apiserver import Kube
from provisioner.kube.https import Object
from provisioner.session.reporter import Reporter


def cordon(kube: Kube, waiter: Waiter, server: Vm, vms: Sequence[Vm]) -> None:
    waiter.retry([server], partial(_for_each_node, drain.cordon, kube, vms))


def uncordon(kube: Kube, waiter: Waiter, vms: Sequence[Vm]) -> None:
    waiter.retry(vms, partial(_for_each_node, drain.uncordon, kube, vms))


def drain_node(kube: Kube, waiter: Waiter, report: Reporter, server: Vm, vm: Vm, *, for_good: bool) -> None:
    """Evict the node's pods. A node that is not Ready cannot end its pods, so it is not waited for."""
    if not vm.role.in_kubernetes:
        return
    said = set()

    def pending() -> str | None:
        node = kube.get(f"{apiserver.NODES}/{vm.name}")
        if node is None or not apiserver.is_ready(node):
            return None
        drain.cordon(kube, node)
        if (holdup := drain.evict(kube, vm.name, for_good=for_good)) is None:
            return None
        if holdup.by_budget and holdup not in said:
            said.add(holdup)
            report.say(f"draining; {holdup.reason}", vm.name)
        return holdup.reason

    report.say("draining", vm.name)
    try:
        waiter.until([server], pending, waiter.tuning.drain)
    except DeadlineError as error:
        error.node = vm.name
        error.hint = "make room for those pods or relax their budget, and run the same command again"
        raise


def _for_each_node(change: Callable[[Kube, Object], None], kube: Kube, vms: Sequence[Vm]) -> None:
    objects = kube.nodes()
    for vm in vms:
        if vm.name in objects:
            change(kube, objects[vm.name])
