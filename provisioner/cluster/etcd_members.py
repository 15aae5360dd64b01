"""Changes to etcd's membership. Each step first asks etcd how things stand, so it can be repeated.

`running` always lists the VMs that may have a live member.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from provisioner.clock import now
from provisioner.cluster.remote.vms import Vm
from provisioner.cluster.remote.waiter import Waiter
from provisioner.kube.etcd import Etcd, EtcdMember, peer_url
from provisioner.plan.model.layout import quorum_fault
from provisioner.session.reporter import Reporter


def member_on(vm: Vm, members: Sequence[EtcdMember]) -> EtcdMember | None:
    return next((member for member in members if member.address == str(vm.address)), None)


def ask(etcd: Etcd, running: Sequence[Vm]) -> list[EtcdMember]:
    return etcd.members([vm.address for vm in running])


def removal_fault(members: Sequence[EtcdMember], going: Sequence[Vm]) -> str | None:
    """Say why etcd would lose its quorum if the members on `going` were removed, if it would."""
    alive = {member.name or member.address: member.healthy for member in members if not member.learner}
    return quorum_fault(alive, [m.name or m.address for vm in going if (m := member_on(vm, members))])


def remove(etcd: Etcd, waiter: Waiter, report: Reporter, running: Sequence[Vm], vm: Vm) -> None:
    """Remove the member on `vm`, if there is one, as soon as the quorum allows it."""

    def pending() -> str | None:
        members = ask(etcd, running)
        if (member := member_on(vm, members)) is None:
            return None
        if fault := removal_fault(members, [vm]):
            return fault
        other = _another_voter(members, member)
        if member.leader:
            etcd.hand_over(member, other)
        etcd.remove(other, member)
        report.say("taken out of etcd", vm.name)
        return None

    waiter.until([each for each in running if each != vm], pending)


def transfer_leadership(etcd: Etcd, waiter: Waiter, running: Sequence[Vm], vm: Vm) -> None:
    """Prepare for the member on `vm` to stop: wait until all are healthy, and let another one lead."""

    def pending() -> str | None:
        members = ask(etcd, running)
        if unhealthy := [member.name for member in members if not member.healthy]:
            return f"etcd on {', '.join(unhealthy)} is not healthy"
        if (member := member_on(vm, members)) and member.leader and len(members) > 1:
            etcd.hand_over(member, _another_voter(members, member))
        return None

    waiter.until(running, pending)


def add_learner(etcd: Etcd, waiter: Waiter, running: Sequence[Vm], vm: Vm) -> None:
    """A learner has no vote, so one that never starts does not cost the quorum."""

    def pending() -> str | None:
        members = ask(etcd, running)
        if (leader := _leader(members)) and member_on(vm, members) is None:
            etcd.add_learner(leader, vm.address)
        return None if leader else "etcd has no leader"

    waiter.until(running, pending)


def promote(etcd: Etcd, waiter: Waiter, running: Sequence[Vm], vm: Vm, watch: Callable[[], None]) -> None:
    """Once the member on `vm` is healthy, make it a voter if it is a learner. `watch` raises to give up."""

    def pending() -> str | None:
        watch()
        members = ask(etcd, running)
        member, leader = member_on(vm, members), _leader(members)
        if not (member and member.healthy and leader):
            return f"etcd on {vm.name} is not healthy"
        if member.learner:
            etcd.promote(leader, member)
        return None

    waiter.until(running, pending)


def _leader(members: Sequence[EtcdMember]) -> EtcdMember | None:
    return next((member for member in members if member.leader), None)


def _another_voter(members: Sequence[EtcdMember], member: EtcdMember) -> EtcdMember:
    return next(other for other in members if other != member and other.healthy and not other.learner)


def initial_cluster(voters: Sequence[Vm]) -> str:
    """The value of etcd's flag of that name, for members that start afresh from a backup."""
    return ",".join(f"{vm.name}={peer_url(vm.address)}" for vm in voters)


def revision_bump() -> int:
    """After a restore, the revision must jump past every earlier one, or clients would trust their caches."""
    return int(now().timestamp()) * 1000
