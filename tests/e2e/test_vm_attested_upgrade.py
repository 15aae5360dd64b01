"""A control plane with TPMs is upgraded, and gains a node. kubeadm rewrites the kubelet's files in both."""

import os

import pytest

from tests.lab.labkit import kinds
from tests.support import attestation
from tests.support.priority import favoured

pytestmark = [pytest.mark.emulated, pytest.mark.long]

OLD, NEW = "1.33.4", "1.34.3"


def test_the_keys_stay_sealed_through_an_upgrade_and_the_join_of_a_control_plane_node(own):
    live = own("attested", kubernetes=OLD, control_plane={"count": 1, "tpm": True})
    for version in (OLD, NEW):
        live.cli("image", "build", "--kubernetes", version, env=os.environ | kinds.SETTINGS["native"])
    with favoured("attested.cp1"), favoured("attested.cp2"):
        live.deploy()
        before = attestation.opened(live, "cp1")
        live.cli("upgrade", live.name, NEW, "--yes", timeout=3600)
        assert (live.status()["kubernetes"], attestation.opened(live, "cp1")) == (NEW, before)
        live.deploy_with("--yes", kubernetes=NEW, control_plane={"count": 2, "tpm": True})
        live.consists_of("cp1", "cp2")

    keys = {node: attestation.opened(live, node) for node in ("cp1", "cp2")}
    records = {node: live.ssh(node, f"sudo cat {attestation.SEALED}") for node in keys}
    for node in keys:
        live.ssh(node, "sync")
    live.cli("kill", live.name)
    for node, key in keys.items():
        attestation.check_not_on_disk(f"{live.name}.{node}", records[node], key)
