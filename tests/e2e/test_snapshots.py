"""Snapshots that are interrupted, or of a stopped cluster. test_vm.py has those that bring memory back."""

import signal

import pytest

from tests.support import host
from tests.support.programs import PROVISIONER, background, eventually, virsh

pytestmark = pytest.mark.long


def powers(cluster):
    return {virsh("domstate", f"{cluster.name}.{node}") for node in ("cp1", "worker1")}


def labels(cluster):
    return {
        snapshot["label"]: snapshot["whole"] for snapshot in cluster.json("snapshot", "list", cluster.name)
    }


@pytest.mark.parametrize("moment", ["cp1: paused", "worker1: saving"])
def test_a_killed_snapshot_is_whole_only_if_it_is_and_leaves_no_node_paused(cluster, moment):
    with background(*PROVISIONER, "snapshot", "create", cluster.name, "--label", "cut") as job:
        job.wait_for(moment)
        job.signal(signal.SIGSTOP)
        assert "paused" in powers(cluster)
        job.kill()
    eventually(lambda: powers(cluster) == {"running"}, "both nodes run again")
    # libvirt finishes a save that it has been asked for, so any number of nodes may have theirs.
    saved = [vm for vm in ("e2e.cp1", "e2e.worker1") if "provisioner.cut" in virsh("snapshot-list", vm)]
    print(f"saved: {saved}")
    assert labels(cluster).get("cut", False) == (len(saved) == 2)
    assert cluster.json("start", cluster.name)[0]["state"] == "ready"
    if len(saved) < 2:
        cluster.cli("snapshot", "restore", cluster.name, "--label", "cut", status=2)
        cluster.cli("snapshot", "create", cluster.name, "--label", "cut")
    assert labels(cluster) == {"cut": True}
    cluster.cli("snapshot", "delete", cluster.name, "--label", "cut")


def test_a_restore_killed_half_way_shows_in_status_and_finishes_when_run_again(cluster):
    cluster.snapshot("base")
    cluster.kubectl("delete", "service", "-n", "shop", "web")
    old = virsh("domid", "e2e.cp1")
    with background(*PROVISIONER, "snapshot", "restore", cluster.name, "--label", "base") as job:
        eventually(lambda: virsh("domid", "e2e.cp1") != old, "the revert has begun", 60, 0.02)
        job.kill()
    status = cluster.status()
    assert status["state"] == "incomplete"
    assert "snapshot restore e2e --label base" in status["notes"][0]
    assert "snapshot restore" in cluster.cli("start", cluster.name, status=2).stderr
    assert cluster.json("snapshot", "restore", cluster.name, "--label", "base")[0]["state"] == "ready"
    cluster.await_shop()
    cluster.cli("snapshot", "delete", cluster.name, "--label", "base")


def test_a_stopped_cluster_can_be_snapshotted_and_restored(cluster):
    assert cluster.json("stop", cluster.name)[0]["state"] == "stopped"
    assert not cluster.json("snapshot", "create", cluster.name, "--label", "cold")[0]["memory"]
    host.restart_libvirtd()
    assert cluster.json("snapshot", "restore", cluster.name, "--label", "cold")[0]["state"] == "ready"
    cluster.await_shop()
    cluster.cli("snapshot", "delete", cluster.name, "--label", "cold")
