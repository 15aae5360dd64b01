"""Runs playbooks on VMs, and reports each task as the node's progress."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from provisioner.cluster.remote.vms import Vm
from provisioner.cluster.remote.waiter import Waiter
from provisioner.errors import DeadlineError, GuestError
from provisioner.guest.playbooks import ansible
from provisioner.session.reporter import Reporter


class Playbooks:
    def __init__(self, inventory: Path, waiter: Waiter, report: Reporter) -> None:
        self._inventory, self._waiter, self._report = inventory, waiter, report
        self._running: ansible.Playbook | None = None
        self._expected: list[tuple[str, set[Vm]]] = []

    def prepare(self, playbook: str, parts: Mapping[str, Sequence[Vm]]) -> None:
        """Start Ansible now, on a playbook that imports each of `parts` and waits before each.

        `parts` has the VMs of each. It serves the coming calls of `run` for as long as they ask for just
        these parts, in this order. Any other call ends it, and gets an Ansible of its own.
        """
        self.close()
        hosts = sorted({vm.name for vms in parts.values() for vm in vms})
        self._running = self._start(playbook, hosts, turns=list(parts))
        self._expected = [(name, set(vms)) for name, vms in parts.items() if vms]

    def run(
        self,
        playbook: str,
        vms: Sequence[Vm],
        seconds: float,
        watch: Callable[[], None] = lambda: None,
        variables: Mapping[str, str] | None = None,
        also: Sequence[str] = (),
    ) -> ansible.Outcome:
        """Run a playbook on `vms`. `watch` is called every second, and raises to end the run.

        `also` names further hosts that a user's playbook may run on. Without it, a playbook that finds
        none of its hosts is an error.
        """

        def check() -> None:
            self._waiter.check_alive(vms)
            watch()

        if self._running is None or self._expected[:1] != [(playbook, set(vms))]:
            self.close()
            self._running = self._start(playbook, [*(vm.name for vm in vms), *also], variables)
        later, self._expected = self._expected[1:], []
        try:
            outcome = self._running.carry_on(check, self._waiter.deadline.or_within(seconds))
            self._expected = later
        except DeadlineError as error:
            error.node = ", ".join(vm.name for vm in vms)
            raise
        finally:
            if not self._expected:
                self.close()
        if not (outcome.hosts or also):
            raise GuestError(f"the playbook {playbook} found none of its hosts in {self._inventory}")
        return outcome

    def close(self) -> None:
        running, self._running, self._expected = self._running, None, []
        if running:
            running.close()

    def _start(
        self,
        playbook: str,
        hosts: Sequence[str],
        variables: Mapping[str, str] | None = None,
        turns: Sequence[str] = (),
    ) -> ansible.Playbook:
        return ansible.Playbook(
            playbook,
            self._inventory,
            hosts,
            self._report.log or Path(os.devnull),
            on_task=lambda node, task: self._report.say(task[:1].lower() + task[1:], node),
            variables=variables,
            scrub=self._report.scrub,
            turns=turns,
        )
