import threading

import libvirt
import pytest

import provisioner
from provisioner.hypervisor.storage import Pool
from tests.support.programs import cli, cli_json, run, virsh


@pytest.fixture
def cluster(host, spec, idle):
    return host.deploy(spec("snap", workers=1))


def powers(cluster):
    return [node.power.value for node in cluster.status().nodes]


def test_labels_and_nodes_that_do_not_fit_are_refused_with_those_that_exist(cluster):
    cluster.create_snapshot("one")
    for arguments in (
        ["create", "snap", "--label", "one"],
        *([v, "snap", "--label", "x"] for v in ("restore", "delete")),
    ):
        assert "the snapshots are: one" in cli("snapshot", *arguments, status=2).stderr
    assert "cannot be a label" in cli("snapshot", "create", "snap", "--label", "../x", status=2).stderr
    assert "the nodes are: cp1, worker1" in cli("kill", "snap", "--node", "cp2", status=2).stderr
    assert powers(cluster) == ["running", "running"]


def test_free_space_is_checked_first(cluster, monkeypatch):
    monkeypatch.setattr(Pool, "free_space", lambda _: 1 << 30)
    with pytest.raises(provisioner.CapacityError, match=r"may need 4\.2 GiB, and the pool has 1 GiB"):
        cluster.create_snapshot("large")
    assert cluster.snapshots() == []


def test_all_nodes_are_paused_before_any_is_saved_and_a_failure_leaves_nothing(cluster, monkeypatch):
    real, seen = libvirt.virDomain.snapshotCreateXML, []

    def failing(domain, *arguments):
        seen.extend(virsh("domstate", vm) for vm in ("snap.cp1", "snap.worker1"))
        if domain.name() == "snap.worker1":
            raise libvirt.libvirtError("no space left")
        return real(domain, *arguments)

    monkeypatch.setattr(libvirt.virDomain, "snapshotCreateXML", failing)
    with pytest.raises(provisioner.HypervisorError, match="no space left"):
        cluster.create_snapshot("broken")
    assert set(seen) == {"paused"}
    assert powers(cluster) == ["running", "running"]
    assert cluster.snapshots() == []


def test_a_snapshot_that_lacks_a_node_is_not_whole_and_can_be_taken_again(cluster):
    cluster.create_snapshot("half")
    virsh("snapshot-delete", "snap.worker1", "provisioner.half")
    assert [snapshot.whole for snapshot in cluster.snapshots()] == [False]
    with pytest.raises(provisioner.ConflictError, match="not whole"):
        cluster.restore_snapshot("half")
    cluster.create_snapshot("half")
    assert [snapshot.whole for snapshot in cluster.snapshots()] == [True]


def test_a_restore_ends_with_every_node_on_and_connected(cluster):
    cluster.kill("worker1")
    cluster.disconnect("cp1")
    assert {"cp1 is disconnected", "worker1 is off"} <= set(cluster.status().notes)
    cluster.create_snapshot("mixed")
    cluster.restore_snapshot("mixed")
    assert powers(cluster) == ["running", "running"]
    assert "cp1 is disconnected" not in cluster.status().notes


def test_a_restore_removes_nodes_added_since_unless_a_snapshot_holds_them(host, spec, idle, home):
    cluster = host.deploy(spec("grown"))
    cluster.create_snapshot("small")
    host.deploy(spec("grown", workers=1)).create_snapshot("large")
    with pytest.raises(provisioner.ConflictError, match="worker1, which the snapshot large holds"):
        cluster.restore_snapshot("small")
    cluster.delete_snapshot("large")
    cluster.restore_snapshot("small")
    assert [node.name for node in cluster.status().nodes] == ["cp1"]
    assert "worker1" not in virsh("vol-list", "provisioner.grown")
    assert {path.name.partition(".")[0] for path in (home / "clusterconfigs/grown/nodes").iterdir()} == {
        "cp1"
    }
    assert provisioner.load(home / "clusterconfigs/grown/cluster.yml").worker_count == 0


def test_an_interrupted_restore_blocks_all_but_its_own_end(cluster, host, spec, monkeypatch):
    def failing(*_):
        raise libvirt.libvirtError("cut")

    cluster.create_snapshot("one")
    with monkeypatch.context() as patch:
        patch.setattr(libvirt.virDomain, "revertToSnapshot", failing)
        with pytest.raises(provisioner.HypervisorError):
            cluster.restore_snapshot("one")
    assert cluster.status().state == "incomplete"
    for blocked in (
        cluster.start,
        lambda: cluster.create_snapshot("two"),
        lambda: cluster.delete_snapshot("one"),
        lambda: host.deploy(spec("snap", workers=1)),
    ):
        with pytest.raises(provisioner.ConflictError, match="was interrupted"):
            blocked()
    cluster.restore_snapshot("one")
    assert cluster.status().state != "incomplete"
    assert powers(cluster) == ["running", "running"]


def test_memory_saved_at_the_hosts_shutdown_is_not_laid_over_restored_disks(cluster):
    cluster.create_snapshot("one")
    virsh("managedsave", "snap.cp1")
    cluster.restore_snapshot("one")
    assert virsh("list", "--all", "--with-managed-save") == ""


def test_a_vm_that_was_saved_while_paused_starts_at_the_first_try(cluster):
    virsh("managedsave", "snap.cp1", "--paused")
    cluster.start()
    assert powers(cluster) == ["running", "running"]


def test_a_restore_can_be_cancelled_and_then_finished(cluster):
    cluster.create_snapshot("one")
    cancel = threading.Event()
    with pytest.raises(provisioner.CancelledError):
        cluster.restore_snapshot("one", on_event=lambda _: cancel.set(), cancel=cancel)
    cluster.restore_snapshot("one")
    assert powers(cluster) == ["running", "running"]


def test_a_snapshot_is_replaced_only_by_a_whole_one(cluster, home, monkeypatch):
    def failing(*_):
        raise libvirt.libvirtError("no space left")

    cluster.kill()
    cluster.create_snapshot("clean")
    cluster.start()
    with monkeypatch.context() as patch:
        patch.setattr(libvirt.virDomain, "snapshotCreateXML", failing)
        with pytest.raises(provisioner.HypervisorError):
            cluster.create_snapshot("clean", replace=True)
    assert [(each.label, each.whole, each.memory) for each in cluster.snapshots()] == [("clean", True, False)]

    for _ in range(3):
        assert cluster.create_snapshot("clean", replace=True).memory
        assert len(virsh("snapshot-list", "snap.cp1", "--name").split()) == 1
        cluster.restore_snapshot("clean")
    cluster.delete_snapshot("clean")
    assert (cluster.snapshots(), list((home / "clusterconfigs/snap/snapshots").iterdir())) == ([], [])


def test_a_replacement_that_is_cut_short_leaves_one_snapshot_that_is_whole(cluster, monkeypatch):
    real = libvirt.virDomainSnapshot.delete

    def failing(snapshot):
        if snapshot.getDomain().name() == "snap.worker1":
            raise libvirt.libvirtError("cut")
        real(snapshot)

    cluster.create_snapshot("clean")
    with monkeypatch.context() as patch:
        patch.setattr(libvirt.virDomainSnapshot, "delete", failing)
        with pytest.raises(provisioner.HypervisorError):
            cluster.create_snapshot("clean", replace=True)
    assert [(each.label, each.whole) for each in cluster.snapshots()] == [("clean", True)]
    cluster.restore_snapshot("clean")
    cluster.delete_snapshot("clean")
    assert virsh("snapshot-list", "snap.worker1", "--name") == ""


def test_a_snapshots_size_is_its_memory_and_what_only_it_has_of_the_disks(cluster):
    disk = virsh("vol-path", "--pool", "provisioner.snap", "worker1.qcow2")
    assert cluster.create_snapshot("running").size > 0
    cluster.kill()
    run("qemu-io", "-c", "write 0 5M", disk)
    assert cluster.create_snapshot("stopped").size == 0
    run("qemu-io", "-c", "write 0 3M", disk)
    assert {each["label"]: each["size"] for each in cli_json("snapshot", "list", "snap")}[
        "stopped"
    ] == 3 << 20
    assert " 3MiB " in cli("snapshot", "list", "snap").stdout
