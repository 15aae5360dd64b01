"""Working with running VMs while keeping an eye on them, so that a VM's death ends any wait at once."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from provisioner.errors import DeadlineError, GuestError
from provisioner.guest import ansible
from provisioner.guest.ssh import Shell, UnreachableError
from provisioner.kube.apiserver import Kube
from provisioner.kube.etcd import Etcd
from provisioner.kube.https import ApiError, Refusals
from provisioner.plan.membership import Leaver
from provisioner.plan.model.records import Accel, Pace, Role
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.plan.network.addresses import API_SERVER_PORT, Addresses
from provisioner.plan.nodes import Node
from provisioner.plan.tuning import tuning_for
from provisioner.session.session import Session
from provisioner.state.folder import Folder, State

T = TypeVar("T")

AT_ONCE = 20
# Once for each panic: the line that ends it has these words too, but no time stamp before them.
PANIC = b"] Kernel panic"


@dataclass(frozen=True)
class Member:
    name: str
    uuid: UUID
    address: IPv4Address
    role: Role = Role.WORKER


def members(nodes: Sequence[Node | Leaver | SeenNode]) -> list[Member]:
    return [
        Member(n.record.name, n.uuid, Addresses.of(n.cluster).node(n.record.slot), n.record.role)
        if isinstance(n, SeenNode)
        else Member(n.name, n.uuid, n.address, n.role)
        for n in nodes
    ]


class Guests:
    def __init__(
        self,
        session: Session,
        folder: Folder,
        user: str,
        accel: Accel,
        endpoint: str = "",
        pace: Pace = "auto",
    ) -> None:
        self.session = session
        self.tuning = tuning_for(accel, pace)
        self.folder, self._user, self._accel, self._endpoint = folder, user, accel, endpoint
        self._domains = session.hypervisor.domains
        self._shells: dict[str, Shell] = {}
        self._panicked: set[Member] = set()
        self._kubes: dict[str, Kube] = {}

    def close(self) -> None:
        for shell in self._shells.values():
            shell.close()
        for client in (*self._kubes.values(), *filter(None, [vars(self).pop("etcd", None)])):
            client.close()
        self._kubes.clear()

    @property
    def kube(self) -> Kube:
        return self._kube(self._endpoint)

    def kube_on(self, vm: Member) -> Kube:
        """Past the balancer, for work that may move the API address or end a server behind it."""
        return self._kube(f"https://{vm.address}:{API_SERVER_PORT}")

    @cached_property
    def etcd(self) -> Etcd:
        return Etcd(self.folder.pki, self.tuning.request, self.session.site)

    def _kube(self, endpoint: str) -> Kube:
        if endpoint not in self._kubes:
            self._kubes[endpoint] = Kube(endpoint, self.folder.pki, self.tuning.request, self.session.site)
        return self._kubes[endpoint]

    def shell(self, vm: Member) -> Shell:
        login = self._user, self.folder.key, self.folder.known_hosts
        made = Shell(vm.name, vm.address, *login, self.tuning.request, self.session.site)
        return self._shells.setdefault(vm.name, made)

    def each(self, vms: Sequence[Member], call: Callable[[Shell], T]) -> dict[Member, T | GuestError]:
        """Call with every VM's shell, all at once."""

        def attempt(shell: Shell) -> T | GuestError:
            try:
                return call(shell)
            except GuestError as error:
                return error

        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            return dict(zip(vms, pool.map(attempt, [self.shell(vm) for vm in vms]), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def check_alive(self, vms: Sequence[Member]) -> None:
        for vm in vms:
            power = self._domains.power(vm.uuid)
            if power is Power.RUNNING:
                continue
            if power is Power.OFF:
                cause, hint = "the VM has stopped", "see whether the host ran out of memory, and run it again"
            elif self._domains.stalled_on_disk(vm.uuid):
                cause, hint = "the VM cannot write to its disk", "free space in the pool, and run it again"
            elif self._accel == "kvm":
                cause, hint = (
                    "the VM has paused",
                    "if KVM is at fault, as on some nested hosts, pass --accel tcg",
                )
            else:
                cause, hint = "the VM has paused", "run the same command again"
            raise GuestError(cause, node=vm.name, hint=hint)

    def retry(self, vms: Sequence[Member], call: Callable[[], T]) -> T:
        """Call until SSH and the API server answer it."""
        results: list[T] = []
        self.until(vms, lambda: results.append(call()))
        return results[0]

    def until(
        self, vms: Sequence[Member], missing: Callable[[], str | None], seconds: float | None = None
    ) -> None:
        """Call until nothing is missing. A server that does not answer counts as something missing."""
        refusals = Refusals(self.tuning.request)

        def pending() -> str | None:
            self.check_alive(vms)
            try:
                reason = missing()
            except (ApiError, UnreachableError) as error:
                refusals.note(error)
                return str(error)
            refusals.note(None)
            return reason

        self.session.deadline.or_within(seconds or self.tuning.ready).wait(pending, self.tuning.poll)

    def wait_for_ssh(self, vms: Sequence[Member]) -> None:
        """Meanwhile, each VM's console goes to its log."""
        waiting = list(vms)
        consoles = {vm: console for vm in vms if (console := self._domains.console(vm.uuid))}

        def pending() -> str | None:
            self.check_alive(vms)
            for vm, console in consoles.items():
                self._record(vm, console.read())
            reason = None
            for vm, error in self.each(waiting, Shell.connect).items():
                if error:
                    reason = reason or f"the VM does not answer ({error.cause})"
                else:
                    waiting.remove(vm)
                    self.session.say("up", vm.name)
            return reason

        for vm in vms:
            self.session.say("waiting for SSH", vm.name)
        try:
            self.session.deadline.or_within(self.tuning.boot).wait(pending)
        except (DeadlineError, GuestError) as error:
            error.node = error.node or waiting[0].name
            error.log = self._console_log(error.node)
            raise
        finally:
            for console in consoles.values():
                console.close()

    def play(
        self,
        playbook: str,
        vms: Sequence[Member],
        seconds: float,
        watch: Callable[[], None] = lambda: None,
        variables: Mapping[str, str] | None = None,
        also: Sequence[str] = (),
    ) -> ansible.Outcome:
        """`also` names further hosts that the plays may run on, as a hook's may. Ours must find a host."""

        def check() -> None:
            self.check_alive(vms)
            watch()

        try:
            outcome = ansible.run_playbook(
                playbook,
                self.folder.inventory,
                [*(vm.name for vm in vms), *also],
                self.session.log or Path(os.devnull),
                on_task=lambda node, task: self.session.say(task[:1].lower() + task[1:], node),
                watch=check,
                deadline=self.session.deadline.or_within(seconds),
                variables=variables,
                scrub=self.session.scrub,
            )
        except DeadlineError as error:
            error.node = ", ".join(vm.name for vm in vms)
            raise
        if not (outcome.hosts or also):
            raise GuestError(f"the playbook {playbook} found none of its hosts in {self.folder.inventory}")
        return outcome

    def shut_down(self, vms: Sequence[Member]) -> None:
        shut_down(self.session, vms, self.tuning.shutdown)

    def _console_log(self, node: str) -> Path | None:
        return self.session.log and self.session.log.with_name(f"{node}-console.log")

    def _record(self, vm: Member, output: bytes) -> None:
        if output and (path := self._console_log(vm.name)):
            with contextlib.suppress(OSError), path.open("ab") as log:
                log.write(output)
        if PANIC not in output:
            return
        if vm in self._panicked:
            raise GuestError("the guest's kernel has panicked", node=vm.name, hint="read the console's log")
        # QEMU's emulation now and then corrupts a register of a booting guest. A real fault comes again.
        self._panicked.add(vm)
        self.session.warn(f"the kernel of {vm.name} has panicked while booting, so the VM is reset")
        self._domains.reset(vm.uuid)


def deployed(cluster: SeenCluster) -> tuple[State, dict[str, Any]]:
    """The folder's state, and the spec in it."""
    folder = Folder(cluster.record.folder)
    state = folder.state_of(cluster.record.uuid)
    if state is None or state.spec is None:
        raise folder.fault(cluster.record.uuid)
    return state, state.spec


def guests_of(session: Session, cluster: SeenCluster) -> Guests:
    record, (_, spec) = cluster.record, deployed(cluster)
    return Guests(
        session,
        Folder(record.folder),
        spec["ssh"]["user"],
        record.accel,
        Addresses.of(record).endpoint,
        record.pace,
    )


def shut_down(session: Session, vms: Sequence[Member], seconds: float) -> None:
    domains = session.hypervisor.domains
    running = list(vms)

    def pending() -> str | None:
        for vm in list(running):
            if domains.power(vm.uuid) is Power.OFF:
                running.remove(vm)
                session.say("off", vm.name)
            else:
                # Again and again, because a guest that is still booting does not hear it.
                domains.resume(vm.uuid)
                domains.press_power_button(vm.uuid)
        return f"{', '.join(vm.name for vm in running)} did not shut down" if running else None

    for vm in vms:
        session.say("shutting down", vm.name)
    session.deadline.or_within(seconds).wait(pending)
