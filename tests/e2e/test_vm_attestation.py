"""A sealed credential through a cluster's life. `test_vm_hardware.py` tries it on another TPM."""

import os

import pytest

from provisioner.state.credentials import renewal
from tests.lab.labkit import kinds
from tests.support import attestation
from tests.support.priority import favoured
from tests.support.programs import cli

pytestmark = [pytest.mark.emulated, pytest.mark.long]

SPEC = {"control_plane": {"count": 1, "schedulable": True, "tpm": True}}


@pytest.fixture(scope="module", autouse=True)
def _a_core_for_the_control_plane():
    with favoured("sealed.cp1"):
        yield


@pytest.fixture
def sealed(shared):
    cli("image", "build", env=os.environ | kinds.SETTINGS["native"])
    return shared("sealed", SPEC)


def pin(live, node):
    return live.folder / f"nodes/{node}.endorsement_key"


def test_a_founder_keeps_its_renewed_and_its_new_keys_off_the_disk_and_over_a_reboot(sealed):
    first, pinned = attestation.opened(sealed, "cp1"), pin(sealed, "cp1").read_bytes()
    pin(sealed, "cp1").unlink()
    sealed.cli("certs", sealed.name, "--renew", "--yes")
    assert pin(sealed, "cp1").read_bytes() == pinned
    assert renewal.parse(attestation.opened(sealed, "cp1")) != renewal.parse(first)
    assert attestation.CURRENT in [each["path"] for each in sealed.json("certs", sealed.name)]

    sealed.cli("certs", sealed.name, "--rotate-ca", "--yes")
    new, record = attestation.opened(sealed, "cp1"), sealed.ssh("cp1", f"sudo cat {attestation.SEALED}")
    assert renewal.signer(sealed.folder / "pki", renewal.parse(new)) == "ca"
    sealed.cli("stop", sealed.name)
    attestation.check_not_on_disk(f"{sealed.name}.cp1", record, first, new)
    sealed.cli("start", sealed.name)
    assert attestation.opened(sealed, "cp1") == new


def test_a_clone_gets_a_pin_and_a_credential_of_its_own(sealed, own):
    clone = own("resealed")
    clone.cli("clone", sealed.name, "--name", clone.name)
    assert clone.is_ready
    assert pin(clone, "cp1").read_bytes() != pin(sealed, "cp1").read_bytes()
    assert renewal.signer(clone.folder / "pki", renewal.parse(attestation.opened(clone, "cp1"))) == "ca"


def test_a_replaced_node_is_pinned_anew_and_a_removed_one_leaves_no_pin(sealed):
    sealed.deploy_with("--yes", workers={"count": 1, "tpm": True})
    first = pin(sealed, "worker1").read_bytes()
    sealed.cli("replace", sealed.name, "worker1", "--yes")
    assert pin(sealed, "worker1").read_bytes() != first
    assert sealed.is_ready
    sealed.deploy("--yes")
    assert not pin(sealed, "worker1").exists()
