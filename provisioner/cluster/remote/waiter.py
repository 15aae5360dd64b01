"""Waits for something in a cluster while watching its VMs, so that a VM's death ends the wait at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from provisioner.cluster.remote.vms import Vm
from provisioner.errors import GuestError
from provisioner.guest.ssh import UnreachableError
from provisioner.hypervisor.domains import Domains
from provisioner.kube.https import ApiError, Refusals
from provisioner.plan.model.records import Accel
from provisioner.plan.model.seen import Power
from provisioner.plan.tuning import Tuning
from provisioner.waiting import Deadline, Pending

T = TypeVar("T")


@dataclass(frozen=True)
class Waiter:
    domains: Domains
    deadline: Deadline
    tuning: Tuning
    accel: Accel

    def check_alive(self, vms: Sequence[Vm]) -> None:
        """Raise GuestError, with the likely reason, if one of the VMs is not running."""
        for vm in vms:
            state = self.domains.power(vm.uuid)
            if state is Power.RUNNING:
                continue
            cause, hint = "the VM has paused", "run the same command again"
            if state is Power.OFF:
                cause, hint = "the VM has stopped", "see whether the host ran out of memory, and run it again"
            elif self.domains.stalled_on_disk(vm.uuid):
                cause, hint = "the VM cannot write to its disk", "free space in the pool, and run it again"
            elif self.accel == "kvm":
                hint = "if KVM is at fault, as on some nested hosts, pass --accel tcg"
            raise GuestError(cause, node=vm.name, hint=hint)

    def retry(self, vms: Sequence[Vm], call: Callable[[], T]) -> T:
        """Repeat `call` until SSH and the API server answer it, and return its result."""
        return self.poll(vms, call, self.tuning.ready)

    def until(
        self, vms: Sequence[Vm], missing: Callable[[], str | None], seconds: float | None = None
    ) -> None:
        """Poll until `missing` returns None. A server that does not answer counts as something missing."""
        self.poll(
            vms,
            lambda: None if (reason := missing()) is None else Pending(reason),
            seconds or self.tuning.ready,
        )

    def poll(self, vms: Sequence[Vm], look: Callable[[], T | Pending], seconds: float) -> T:
        """Poll until `look` returns anything but a Pending, and return that."""
        refusals = Refusals(self.tuning.request)

        def attempt() -> T | Pending:
            self.check_alive(vms)
            try:
                found = look()
            except (ApiError, UnreachableError) as error:
                refusals.note(error)
                return Pending(str(error))
            refusals.note(None)
            return found

        return self.deadline.or_within(seconds).wait_for(attempt, self.tuning.poll)
