"""Network faults between three control-plane nodes in three zones."""

import re

import pytest

from tests.e2e.partitions import addresses, check_partition, holders, is_healed, reaches
from tests.e2e.writer import writing
from tests.support.programs import cli, eventually

# `make test` has no time for a cluster of this file's own. test_ha.py cuts off the holder of the API address.
pytestmark = pytest.mark.long


@pytest.fixture
def zoned(shared):
    return shared("zoned", {"zones": ["a", "b", "c"]})


@pytest.mark.parametrize("holds_the_address", [True, False])
def test_the_api_writes_on_without_one_zone(zoned, holds_the_address, figure):
    status = zoned.status()
    node = next(n for n in status["nodes"] if (n["name"] == status["api_holder"]) == holds_the_address)
    gap = check_partition(zoned, node["name"], "--zone", node["zone"])
    which = "the zone with" if holds_the_address else "a zone without"
    figure(f"with {which} the API address cut off, the longest gap between writes was {gap:.1f} s")


def test_a_lone_node_that_reboots_stays_cut_off_and_start_ends_that(zoned):
    # The address follows the quorum, whichever side was named.
    zoned.cli("partition", zoned.name, "--zone", "b", "--zone", "c")
    zoned.cli("suspend", zoned.name)
    assert "provisioner heal" in zoned.cli("resume", zoned.name, "--boot").stderr
    eventually(lambda: zoned.ssh("cp1", "systemctl is-active kubelet; :") == "active", "cp1 has booted", 120)
    assert zoned.ssh("cp1", "systemctl is-active keepalived; :") == "inactive"
    assert [reaches(zoned, "cp2", other) for other in ("cp1", "cp3")] == [False, True]
    with writing(zoned):
        assert holders(zoned) in (["cp2"], ["cp3"])
    zoned.cli("suspend", zoned.name)
    zoned.cli("start", zoned.name)
    is_healed(zoned)


def test_a_restore_ends_the_fault_that_its_snapshot_holds(zoned):
    zoned.cli("partition", zoned.name, "--node", "cp3")
    zoned.cli("snapshot", "create", zoned.name, "--label", "split")
    zoned.cli("heal", zoned.name)
    zoned.cli("snapshot", "restore", zoned.name, "--label", "split")
    is_healed(zoned)
    zoned.cli("snapshot", "delete", zoned.name, "--label", "split")


def test_a_loss_keeps_the_nodes_as_they_are_and_is_not_cloned(zoned):
    zoned.cli("degrade", zoned.name, "--zone", "c", "--loss", "5%")
    output = zoned.ssh("cp1", f"sudo ping -q -c 400 -i 0.01 -W 1 {addresses(zoned)['cp3']}")
    assert 5 < 400 - int(re.search(r"(\d+) received", output)[1]) < 100
    assert "provisioner heal" in zoned.deploy_with(workers=1, status=2).stderr
    try:
        [clone] = zoned.json("clone", zoned.name, "--name", "zoned-copy")
        assert (clone["state"], clone["fault"]) == ("ready", None)
        assert cli("ssh", "zoned-copy", "cp3", "--", "sudo nft list tables netdev").stdout == ""
    finally:
        cli("cleanup", "zoned-copy")
    assert zoned.status()["fault"]["loss_percent"] == 5

    zoned.cli("stop", zoned.name, "--node", "cp3")
    assert "not healed yet: cp3" in zoned.cli("heal", zoned.name).stderr
    zoned.deploy()
    is_healed(zoned)
