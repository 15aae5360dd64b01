"""Runs playbooks on VMs, and reports each task as the node's progress."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioner.cluster.remote.vms import Vm
from provisioner.cluster.remote.waiter import Waiter
from provisioner.errors import DeadlineError, GuestError
from provisioner.guest import ansible
from provisioner.session.reporter import Reporter


@dataclass(frozen=True)
class Playbooks:
    inventory: Path
    waiter: Waiter
    report: Reporter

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
            self.waiter.check_alive(vms)
            watch()

        try:
            outcome = ansible.run_playbook(
                playbook,
                self.inventory,
                [*(vm.name for vm in vms), *also],
                self.report.log or Path(os.devnull),
                on_task=lambda node, task: self.report.say(task[:1].lower() + task[1:], node),
                watch=check,
                deadline=self.waiter.deadline.or_within(seconds),
                variables=variables,
                scrub=self.report.scrub,
            )
        except DeadlineError as error:
            error.node = ", ".join(vm.name for vm in vms)
            raise
        if not (outcome.hosts or also):
            raise GuestError(f"the playbook {playbook} found none of its hosts in {self.inventory}")
        return outcome
