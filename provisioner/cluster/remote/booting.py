"""Follows VMs from power-on until they answer over SSH."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from provisioner.cluster.remote.shells import Shells
from provisioner.cluster.remote.vms import Vm
from provisioner.cluster.remote.waiter import Waiter
from provisioner.errors import DeadlineError, GuestError
from provisioner.guest.ssh import Shell
from provisioner.hypervisor.domains import Domains
from provisioner.session.reporter import Reporter

# This matches each panic once. The report's last line has the same words, but not right after a time stamp.
PANIC = b"] Kernel panic"
# OVMF says the first when it finds no loader. A build that has a shell starts that instead.
NO_LOADER = (b"No bootable option or device was found", b"UEFI Interactive Shell")


def wait_for_ssh(shells: Shells, waiter: Waiter, report: Reporter, vms: Sequence[Vm]) -> None:
    """Meanwhile, each VM's console goes to a log, and a VM whose kernel panics is reset once."""
    waiting, consoles = list(vms), _Consoles(waiter.domains, report, vms)

    def pending() -> str | None:
        waiter.check_alive(vms)
        consoles.read()
        reason = None
        for vm, error in shells.each(waiting, Shell.connect).items():
            if error:
                reason = reason or f"the VM does not answer ({error.cause})"
            else:
                waiting.remove(vm)
                report.done("up", vm.name)
        return reason

    with closing(consoles):
        for vm in vms:
            report.say("waiting for SSH", vm.name)
        try:
            waiter.deadline.or_within(waiter.tuning.boot).wait(pending, waiter.tuning.boot_poll)
        except (DeadlineError, GuestError) as error:
            error.node = error.node or waiting[0].name
            error.log = consoles.log_of(error.node)
            raise


class _Consoles:
    def __init__(self, domains: Domains, report: Reporter, vms: Sequence[Vm]) -> None:
        self._domains, self._report = domains, report
        self._open = {vm: console for vm in vms if (console := domains.console(vm.uuid))}
        self._panicked: set[Vm] = set()

    def log_of(self, node: str) -> Path | None:
        return self._report.log and self._report.log.with_name(f"{node}-console.log")

    def read(self) -> None:
        for vm, console in self._open.items():
            output = console.read()
            if output and (path := self.log_of(vm.name)):
                with contextlib.suppress(OSError), path.open("ab") as log:
                    log.write(output)
            if any(words in output for words in NO_LOADER):
                raise GuestError(
                    "UEFI finds no boot loader on the node's disk",
                    node=vm.name,
                    hint="use `firmware: bios`, or an image that boots both by BIOS and by UEFI",
                )
            if PANIC in output:
                self._reset_once(vm)

    def close(self) -> None:
        for console in self._open.values():
            console.close()

    def _reset_once(self, vm: Vm) -> None:
        # QEMU's emulation now and then corrupts a register of a booting guest. A real fault comes again.
        if vm in self._panicked:
            raise GuestError("the guest's kernel has panicked", node=vm.name, hint="read the console's log")
        self._panicked.add(vm)
        self._report.warn(f"the kernel of {vm.name} has panicked while booting, so the VM is reset")
        self._domains.reset(vm.uuid)
