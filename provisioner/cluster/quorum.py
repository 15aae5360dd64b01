"""Changes to etcd's membership. Each step looks at what etcd says now, so it can be repeated."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from provisioner.cluster.guests import Guests, Member
from provisioner.kube.etcd import EtcdMember
from provisioner.plan.model.layout import quorum_fault


def ask(guests: Guests, running: Sequence[Member]) -> list[EtcdMember]:
    return guests.etcd.members([vm.address for vm in running])


def of(vm: Member, listed: Sequence[EtcdMember]) -> EtcdMember | None:
    return next((member for member in listed if member.address == str(vm.address)), None)


def removal_fault(listed: Sequence[EtcdMember], going: Sequence[Member]) -> str | None:
    alive = {member.name or member.address: member.healthy for member in listed if not member.learner}
    return quorum_fault(alive, [m.name or m.address for vm in going if (m := of(vm, listed))])


def remove(guests: Guests, running: Sequence[Member], vm: Member) -> None:
    """`running` are the VMs that may have a live member, `vm` too if it does."""

    def pending() -> str | None:
        listed = ask(guests, running)
        if (member := of(vm, listed)) is None:
            return None
        if fault := removal_fault(listed, [vm]):
            return fault
        other = _another(listed, member)
        if member.leader:
            guests.etcd.hand_over(member, other)
        guests.etcd.remove(other, member)
        guests.session.say("taken out of etcd", vm.name)
        return None

    guests.until([each for each in running if each != vm], pending)


def relieve(guests: Guests, running: Sequence[Member], vm: Member) -> None:
    """Before a member stops: wait until all are healthy, and spare the others an election."""

    def pending() -> str | None:
        listed = ask(guests, running)
        if ailing := [member.name for member in listed if not member.healthy]:
            return f"etcd on {', '.join(ailing)} is not healthy"
        if (member := of(vm, listed)) and member.leader and len(listed) > 1:
            guests.etcd.hand_over(member, _another(listed, member))
        return None

    guests.until(running, pending)


def announce(guests: Guests, running: Sequence[Member], vm: Member) -> None:
    """Add a member as a learner, which costs no quorum if it never starts."""

    def pending() -> str | None:
        listed = ask(guests, running)
        if (leader := _leader(listed)) and of(vm, listed) is None:
            guests.etcd.add_learner(leader, vm.address)
        return None if leader else "etcd has no leader"

    guests.until(running, pending)


def await_vote(guests: Guests, running: Sequence[Member], vm: Member, watch: Callable[[], None]) -> None:
    def pending() -> str | None:
        watch()
        listed = ask(guests, running)
        member, leader = of(vm, listed), _leader(listed)
        if not (member and member.healthy and leader):
            return f"etcd on {vm.name} is not healthy"
        if member.learner:
            guests.etcd.promote(leader, member)
        return None

    guests.until(running, pending)


def _leader(listed: Sequence[EtcdMember]) -> EtcdMember | None:
    return next((member for member in listed if member.leader), None)


def _another(listed: Sequence[EtcdMember], member: EtcdMember) -> EtcdMember:
    return next(other for other in listed if other != member and other.healthy and not other.learner)
