"""Ends a wait as soon as a system pod, or one of a node's own services, is seen to fail again and again."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.shells import AT_ONCE, Shells
from provisioner.cluster.remote.vms import Vm
from provisioner.errors import GuestError
from provisioner.guest import probes
from provisioner.guest.probes import CrashWatch
from provisioner.guest.ssh import UnreachableError
from provisioner.guest.units import UnitWatch
from provisioner.session.reporter import Reporter
from provisioner.state import files

LONGEST_CAUSE = 600


class CrashLoopError(GuestError):
    pass


class Crashes:
    """Watches the services on all of `vms`, and kubeadm's pods on those that are `with_pods`."""

    def __init__(
        self,
        shells: Shells,
        report: Reporter,
        interval: float,
        vms: Sequence[Vm],
        with_pods: Sequence[Vm] = (),
    ) -> None:
        self._report = report
        # A service that fails explains more than the pods that depend on it.
        self._watches: dict[str, list[UnitWatch | CrashWatch]] = {
            vm.name: [
                UnitWatch(shells.of(vm)),
                *([CrashWatch(shells.of(vm))] if vm in with_pods else []),
            ]
            for vm in vms
        }
        self._interval = interval
        # The first look is delayed too, so that a short wait costs the nodes nothing.
        self._next = time.monotonic() + self._interval

    def check(self) -> None:
        if time.monotonic() < self._next:
            return
        with ThreadPoolExecutor(AT_ONCE) as pool:
            for node, found in zip(self._watches, pool.map(self._look, self._watches), strict=True):
                if found:
                    raise self._error(node, *found)
        self._next = time.monotonic() + self._interval

    def _look(self, node: str) -> tuple[str, str] | None:
        with contextlib.suppress(UnreachableError):
            return next(filter(None, (watch.crashing() for watch in self._watches[node])), None)
        return None

    def _error(self, node: str, program: str, output: str) -> CrashLoopError:
        log, output = self._report.log, self._report.scrub(output)
        if log:
            log = log.with_name(f"{node}-{program}.log")
            files.write(log, output + "\n")
        last = output.rpartition("\n")[2][:LONGEST_CAUSE]
        return CrashLoopError(
            f"{program} keeps crashing: {last}",
            node=node,
            log=log,
            hint="correct the cause, most often a `kubeadm:` setting, and deploy again",
        )


def run_kubeadm(guests: Guests, playbook: str, vms: Sequence[Vm], with_pods: Sequence[Vm] = ()) -> None:
    """Run a playbook that starts kubeadm, and give up as soon as something on the nodes keeps crashing."""
    try:
        guests.playbooks.run(
            playbook,
            vms,
            guests.tuning.kubeadm,
            Crashes(guests.shells, guests.report, guests.tuning.crash_poll, vms, with_pods).check,
        )
    except CrashLoopError as error:
        # kubeadm would go on waiting for minutes, and the next deploy with it.
        stuck = [vm for vm in vms if vm.name == error.node or vm in with_pods]
        guests.shells.each(stuck, probes.stop_kubeadm)
        raise
