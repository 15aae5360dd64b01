"""The phases that remove nodes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial

from provisioner.clock import now
from provisioner.cluster import draining, etcd_members, folder_files, removal
from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.vms import Vm, vm_of, vms_of
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.errors import GuestError
from provisioner.guest import balancer, probes
from provisioner.kube import drain
from provisioner.plan.changes import Change
from provisioner.plan.membership import Leaver
from provisioner.plan.model.records import Role


def discard(run: Run) -> Changes:
    """This comes before the folder forgets the spec that the VMs were made from."""
    yield from (Change("delete", "vm", node.name) for node in run.plan.discard)
    removal.remove_nodes(run.session, run.plan.discard, "its settings have changed and it was never Ready")


def _retiring(run: Run) -> list[Leaver]:
    """A dead node would block a join, and a node that is replaced has the name that its successor needs."""
    return [leaver for leaver in run.plan.leaving if leaver.early]


def _remove(run: Run, leavers: Sequence[Leaver]) -> Changes:
    guests, server = run.guests, run.api_server
    yield from (Change("remove", "node", leaver.name) for leaver in leavers)
    if in_kubernetes := vms_of(each for each in leavers if each.role.in_kubernetes and each.reachable):
        draining.cordon(guests.clients.kube_on(server), guests.waiter, server, in_kubernetes)
    remaining = list(run.plan.leaving)
    for leaver in sorted(leavers, key=lambda each: (each.reachable, -each.place.slot)):
        _take_out(run, leaver, run.etcd_vms(remaining))
        remaining.remove(leaver)
        _forget(run, leaver.name)
        run.report.done("removed", leaver.name)


def _take_out(run: Run, leaver: Leaver, etcd_vms: Sequence[Vm]) -> None:
    guests, server, vm = run.guests, run.api_server, vm_of(leaver)
    kube, layout = guests.clients.kube_on(server), run.plan.layout
    # Once it is out of etcd, a control-plane node could not report that a pod has ended.
    if leaver.reachable and (vm.role is not layout.etcd or _is_healthy_member(guests, etcd_vms, vm)):
        draining.drain_node(kube, guests.waiter, run.report, server, vm, for_good=True)
    # What follows cannot be undone, so any later deploy must finish it.
    run.update(leaving=run.state().leaving | {vm.name})
    if leaver.reachable and vm.role is layout.balancer:
        with contextlib.suppress(GuestError):
            balancer.resign(guests.shells.of(vm))
    if vm.role is layout.etcd:
        etcd_members.remove(guests.clients.etcd, guests.waiter, run.report, etcd_vms, vm)
    if leaver.reachable and vm.role is Role.ETCD:
        with contextlib.suppress(GuestError):
            probes.stop_etcd(guests.shells.of(vm))
    removal.remove_node(run.session, run.plan.record, vm.name)
    guests.shells.of(vm).close()
    run.stopped_at[vm.name] = now()
    if vm.role.in_kubernetes:
        guests.waiter.retry([server], partial(drain.forget, kube, vm.name))


def _is_healthy_member(guests: Guests, etcd_vms: Sequence[Vm], vm: Vm) -> bool:
    members = guests.waiter.retry([], lambda: etcd_members.ask(guests.clients.etcd, etcd_vms))
    member = etcd_members.member_on(vm, members or ())
    return member is not None and member.healthy


def _forget(run: Run, name: str) -> None:
    """A node that is to be made anew keeps its place and its host key."""
    state = run.state()
    places = dict(state.places)
    if all(node.name != name for node in run.plan.nodes):
        folder_files.forget_node(run.folder, name)
        places.pop(name, None)
    run.update(places=places, joined=state.joined - {name}, leaving=state.leaving - {name})


DISCARD = Phase(
    "retire",
    "remove the VMs of an unfinished deploy that no longer fit the file",
    discard,
    has_work=lambda run: run.plan.discard,
    extra=True,
)
RETIRE = Phase(
    "retire",
    "remove the nodes that are dead or are being replaced",
    lambda run: _remove(run, _retiring(run)),
    has_work=_retiring,
    outdates_plan=True,
)
SHRINK = Phase(
    "shrink",
    "drain and remove the nodes that the file no longer has",
    lambda run: _remove(run, run.plan.leaving),
    has_work=lambda run: run.plan.leaving,
    outdates_plan=True,
)
