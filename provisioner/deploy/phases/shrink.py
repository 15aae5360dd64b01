"""The phases of a deploy that take nodes out of a living cluster."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial

from provisioner.cluster import draining, quorum, removal
from provisioner.cluster.guests import Member, members
from provisioner.config.model.availability import majority
from provisioner.deploy import credentials
from provisioner.deploy.phases import bootstrap, machines, network
from provisioner.deploy.run import Run
from provisioner.errors import GuestError, HypervisorError, RefusedError
from provisioner.guest import balancer, probes
from provisioner.kube import drain
from provisioner.kube.https import ApiError
from provisioner.operations import power
from provisioner.plan.membership import Leaver
from provisioner.plan.model.records import Role
from provisioner.session.session import now


def refuse_unsafe(run: Run) -> None:
    """The plan takes a running VM for a live member. Where all that could run does, etcd is asked too."""
    plan = run.plan
    going = [leaver for leaver in plan.leaving if leaver.role is plan.layout.etcd]
    if not going or any(change.action == "start" for change in plan.changes):
        return
    hint = f"see `provisioner status {plan.record.name}`, and mend the other members first"
    try:
        fault = quorum.removal_fault(quorum.ask(run.guests, _etcd_nodes(run, plan.leaving)), members(going))
    except ApiError as error:
        raise RefusedError(f"no member can be removed while {error.cause}", hint=hint) from error
    if fault:
        raise RefusedError(fault, hint=hint)


def retire(run: Run) -> None:
    """The dead go first, as they would block a join, and so do those whose name a new VM needs."""
    if any(leaver.early for leaver in run.plan.leaving):
        _start_needed_voters(run)
        machines.boot(run)
        run.replan()
        _remove(run, [leaver for leaver in run.plan.leaving if leaver.early])
        run.replan()
        credentials.write(run)


def shrink(run: Run) -> None:
    if run.plan.lingering:
        bootstrap.settle(run)
        run.replan()  # some may have been started
        _remove(run, run.plan.leaving)
        run.replan()
        credentials.write(run)
        network.create(run)
        bootstrap.configure(run)


def _start_needed_voters(run: Run) -> None:
    """A member that was half added or half removed may count, so that etcd cannot vote it out without it."""
    voters = _etcd_nodes(run, run.plan.lingering)
    doubtful = [each for each in run.plan.leaving if each.early and each.role is run.plan.layout.etcd]
    if len(voters) + sum(each.reachable for each in doubtful) < majority(len(voters) + len(doubtful)):
        for leaver in doubtful:
            # Its disks may be gone already, and then so is its member.
            with contextlib.suppress(HypervisorError):
                power.wake(run.session, [leaver.seen] if leaver.seen else [])


def _remove(run: Run, leavers: Sequence[Leaver]) -> None:
    guests, server = run.guests, run.api_server
    run.changed = True
    if in_kubernetes := [leaver for leaver in leavers if leaver.role.in_kubernetes and leaver.reachable]:
        draining.cordon(guests, server, members(in_kubernetes))
    remaining = list(run.plan.leaving)
    for leaver in sorted(leavers, key=lambda each: (each.reachable, -each.place.slot)):
        [vm] = members([leaver])
        # Once it is out of etcd, a control-plane node could not report the end of a pod.
        if leaver.reachable and _is_whole(run, vm, remaining):
            draining.empty(guests, server, vm, for_good=True)
        run.update(leaving=run.state().leaving | {vm.name})
        if leaver.reachable and vm.role is run.plan.layout.balancer:
            with contextlib.suppress(GuestError):
                balancer.resign(guests.shell(vm))
        if vm.role is run.plan.layout.etcd:
            quorum.remove(guests, _etcd_nodes(run, remaining), vm)
        if leaver.reachable and vm.role is Role.ETCD:
            with contextlib.suppress(GuestError):
                probes.stop_etcd(guests.shell(vm))
        removal.remove_node(run.session, run.plan.record, vm.name)
        guests.shell(vm).close()
        run.dead[vm.name] = now()
        if vm.role.in_kubernetes:
            guests.retry([server], partial(drain.forget, guests.kube_on(server), vm.name))
        remaining.remove(leaver)
        _forget(run, vm)
        run.session.say("removed", vm.name)


def _is_whole(run: Run, vm: Member, remaining: Sequence[Leaver]) -> bool:
    if vm.role is not run.plan.layout.etcd:
        return True
    running = _etcd_nodes(run, remaining)
    listed = run.guests.retry([], lambda: quorum.ask(run.guests, running))
    member = quorum.of(vm, listed or ())
    return member is not None and member.healthy


def _etcd_nodes(run: Run, leavers: Sequence[Leaver]) -> list[Member]:
    staying = [node for node in run.plan.awake if node.seen]
    running = [*members(staying), *members([each for each in leavers if each.reachable or not each.early])]
    return [vm for vm in running if vm.role is run.plan.layout.etcd]


def _forget(run: Run, vm: Member) -> None:
    """A node that is to be made anew keeps its place and its host key."""
    state = run.state()
    places = dict(state.places)
    if all(node.name != vm.name for node in run.plan.nodes):
        credentials.forget(run.folder, vm.name)
        places.pop(vm.name, None)
    run.update(places=places, joined=state.joined - {vm.name}, leaving=state.leaving - {vm.name})
