from dataclasses import replace
from unittest.mock import Mock

import pytest

from provisioner import GuestError
from provisioner.cluster.remote import booting
from provisioner.cluster.remote.vms import vms_of
from provisioner.cluster.remote.waiter import Waiter
from provisioner.deploy.run import Run
from provisioner.plan.model.seen import Power
from provisioner.waiting import Deadline
from tests.support.plans import REQUEST, plan

PANIC = [b"[ 5.48] Kernel panic - not syncing\n", b"[ 5.49] ---[ end Kernel panic - not syncing ]---\n"]


def boot(*output):
    """SSH answers once the console has said all this."""
    lines, domains = list(output), Mock()
    domains.power.return_value = Power.RUNNING
    domains.console.return_value.read = lambda: lines.pop(0)
    deadline = Deadline(cancelled=Mock(is_set=lambda: False))
    shells = Mock(each=lambda vms, _: dict.fromkeys(vms, GuestError("no answer") if lines else None))
    waiter = Waiter(domains, deadline, plan().tuning, "tcg")
    booting.wait_for_ssh(shells, waiter, Mock(log=None), vms_of(plan().nodes))
    return domains.reset.call_count


def test_a_guest_that_panics_while_booting_is_reset_once():
    assert (boot(b"login:"), boot(*PANIC, b"login:")) == (0, 1)
    with pytest.raises(GuestError, match="panicked"):
        boot(*PANIC, *PANIC)


def test_commands_on_a_cluster_wait_at_its_own_pace():
    found = plan(request=replace(REQUEST, pace="slow"))
    assert Run(Mock(), Mock(), found.spec, found).guests.tuning == found.tuning != plan().tuning


def test_a_disk_that_uefi_cannot_boot_ends_the_wait():
    with pytest.raises(GuestError, match="UEFI finds no boot loader") as caught:
        boot(b"BdsDxe: No bootable option or device was found.\r\n", b"login:")
    assert "firmware: bios" in caught.value.hint
