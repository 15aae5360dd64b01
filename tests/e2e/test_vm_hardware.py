"""A UEFI worker with a TPM beside a BIOS control-plane node, both emulated. The tests share the cluster."""

import base64
import os
from pathlib import Path

import pytest

from tests.e2e.live import pod
from tests.lab.labkit import kinds
from tests.support import attestation, drills, tpm_commands
from tests.support.priority import favoured
from tests.support.programs import cli, eventually, virsh

pytestmark = [pytest.mark.emulated, pytest.mark.long]

SPEC = {"control_plane": {"count": 1}, "workers": {"count": 1, "firmware": "uefi", "tpm": True}}
# The device takes a whole command in one write, and gives the answer on the same descriptor.
ASK_TPM = (
    'exec 3<>/dev/tpmrm0 && echo "$0" | base64 -d >/tmp/command && dd if=/tmp/command bs=4096 >&3'
    " && dd bs=4096 count=1 <&3 | base64"
)


@pytest.fixture(scope="module", autouse=True)
def _a_core_for_the_control_plane():
    with favoured("hardware.cp1"):
        yield


@pytest.fixture
def live(shared):
    cli("image", "build", env=os.environ | kinds.SETTINGS["native"])
    return shared("hardware", SPEC)


def ask_tpm(live, command):
    words = ("exec", "tpm", "--", "sh", "-c", ASK_TPM, base64.b64encode(command).decode())
    return base64.b64decode(live.kubectl(*words))


def await_pod(live):
    """A pod's status may still be from before its node's reboot, so the pod itself is asked."""

    def answers():
        return live.kubectl("exec", "tpm", "--", "ls", "/dev/tpmrm0", status=None) == "/dev/tpmrm0"

    eventually(answers, "the pod has the TPM", interval=5)


def test_only_the_worker_has_uefi_and_a_tpm_and_it_has_joined(live):
    present = "for path in /sys/firmware/efi /dev/tpmrm0; do [ ! -e $path ] || echo $path; done"
    assert live.ssh("cp1", present) == ""
    assert live.ssh("worker1", present).split() == ["/sys/firmware/efi", "/dev/tpmrm0"]
    assert live.ssh("worker1", "cat /sys/class/tpm/tpm0/tpm_version_major") == "2"
    live.consists_of("cp1", "worker1")


def test_what_a_pod_stores_in_the_tpm_lasts_through_stop_and_start(live):
    reader, value = pod("default", "tpm", "exec sleep 999999", nodeName="worker1"), os.urandom(16)
    reader["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    live.create(reader)
    await_pod(live)
    ask_tpm(live, tpm_commands.define(len(value)))
    ask_tpm(live, tpm_commands.write(value))
    assert tpm_commands.value_of(ask_tpm(live, tpm_commands.read(len(value)))) == value

    before = live.boot_ids("worker1")
    live.cli("stop", live.name, "--node", "worker1")
    live.cli("start", live.name)
    assert live.boot_ids("worker1") != before
    await_pod(live)
    assert tpm_commands.value_of(ask_tpm(live, tpm_commands.read(len(value)))) == value
    live.kubectl("delete", "pod", "tpm", "--wait=false")
    live.cli("status", live.name, "--wait")


def test_a_delay_shows_between_the_nodes_and_not_from_the_host(live, figure):
    drills.check_delay(live, figure)


def test_the_workers_credential_fails_on_another_tpm(live):
    attestation.check_sealed_to_its_tpm(live, "worker1")


def test_cleanup_leaves_no_nvram_and_no_tpm_state(live):
    def traces():
        nvram = Path("/var/lib/libvirt/qemu/nvram").glob(f"{live.name}.*")
        return [path.name for path in (*nvram, *Path("/var/lib/libvirt/swtpm").glob(f"{uuid}*"))]

    uuid = virsh("domuuid", f"{live.name}.worker1")
    assert traces() == [f"{live.name}.worker1_VARS.fd", uuid]
    live.cli("cleanup", live.name)
    assert traces() == []
