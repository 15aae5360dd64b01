"""Clones of a prepared cluster."""

import pytest

from tests.e2e import credentials
from tests.support import host
from tests.support.programs import cli, cli_json, virsh

PAIR = {"control_plane": {"count": 1, "schedulable": True}, "workers": {"count": 1, "extra_disks": ["1GiB"]}}
EXTRA = "/dev/disk/by-id/virtio-extra1"


@pytest.fixture
def clones(own):
    """Returns handles on the clones that a source's home is to have, and removes them."""

    def make(source, *names):
        made = [own(name) for name in names]
        for live in made:
            live.home = source.home
        return made

    return make


def prepare(live):
    live.deploy()
    live.open_shop()
    live.ssh("worker1", "echo precious | sudo tee /srv/note")


def is_whole(live, source_cidr):
    live.await_shop()
    assert live.ssh("worker1", "cat /srv/note") == "precious"
    prefix = source_cidr.rpartition(".")[0].replace(".", "[.]") + "[.]"
    assert live.ssh("cp1", f"sudo grep -rl '{prefix}' /etc /var/lib/kubelet/*.*; :") == ""
    assert source_cidr.rpartition(".")[0] + "." not in live.kubectl(
        "get", "nodes,configmaps", "-A", "-o", "json"
    )
    assert not live.json("deploy", live.folder / "cluster.yml")[0]["changed"]
    live.has_not_drifted()


def test_three_clones_have_all_of_the_source_and_none_of_its_keys_and_outlive_it(own, clones, tmp_path):
    source = own("lesson", **PAIR, expose={"api": "auto"}, tags=["prepared"])
    prepare(source)
    source.ssh("worker1", f"echo raw | sudo dd of={EXTRA} status=none conv=fsync")
    source.ssh("worker1", "sudo ctr -n k8s.io images tag docker.io/library/busybox:latest example.test/own:1")
    source.cli("access", "grant", source.name, "--user", "ana")
    source.snapshot("prepared")
    loot, boots = credentials.take(source, tmp_path / "source"), source.boot_ids("cp1", "worker1")
    cidr, copies = source.status()["cidr"], clones(source, "lesson-1", "lesson-2", "lesson-3")

    done = source.json("clone", "lesson", "--count", 3, "--tag", "class")
    assert [(each["name"], each["state"], each["tags"]) for each in done] == [
        (live.name, "ready", ["class"]) for live in copies
    ]
    assert len({cidr, *(each["cidr"] for each in done)}) == 4
    assert len({each["exposed"]["api"] for each in (source.status(), *done)}) == 4
    assert (source.is_ready, source.boot_ids("cp1", "worker1")) == (True, boots)
    source.has_not_drifted()
    assert loot.accepted_by(source) == credentials.KINDS

    first, second, third = copies
    theirs = credentials.take(first, tmp_path / "first")
    assert theirs.accepted_by(first) == credentials.KINDS
    assert loot.accepted_by(first) == theirs.accepted_by(source) == theirs.accepted_by(second) == set()
    for command in ("cat /etc/machine-id", "cat /etc/ssh/ssh_host_ed25519_key.pub"):
        assert len({live.ssh("cp1", command) for live in (source, *copies)}) == 4
    assert "provisioner:ana" not in first.kubectl("get", "clusterrolebindings")
    assert first.json("snapshot", "list", first.name) == []
    assert not any(each["changed"] for each in source.json("clone", "lesson", "--count", 3))

    cli("cleanup", "lesson")
    for live in copies:
        is_whole(live, cidr)
    assert first.ssh("worker1", f"sudo head -c 3 {EXTRA}") == "raw"
    first.runs_a_new_pod("own", "worker1", image="example.test/own:1", imagePullPolicy="Never")
    cli("cleanup", first.name, second.name)
    third.cli("stop", third.name)
    third.cli("start", third.name)
    [grown] = third.json("deploy", third.folder / "cluster.yml", "--set", "workers.count=2")
    assert [node["ready"] for node in grown["nodes"]] == [True] * 3


@pytest.mark.long
def test_a_clone_that_is_killed_in_any_phase_goes_on_or_cleans_up_whole(own, clones):
    source = own("lesson", **PAIR)
    prepare(source)
    cidr, before, [live] = source.status()["cidr"], host.inventory(), clones(source, "copy")
    command = "clone", "lesson", "--name", "copy"
    source.killed_at("copying its disks", *command)
    cli("cleanup", "copy")
    assert (host.inventory(), live.folder.exists()) == (before, False)
    for text in (
        "copying its disks",
        "waiting for SSH",
        "getting new keys",
        "waiting for the API",
        "copy: ready",
    ):
        source.killed_at(text, *command)
        assert live.status()["state"] == "incomplete"
        if text == "waiting for SSH":
            assert (
                "clone lesson --name copy" in live.cli("deploy", live.folder / "cluster.yml", status=2).stderr
            )
            source.snapshot("undisturbed")
            assert "<mirror" not in virsh("dumpxml", "lesson.cp1")
            source.has_not_drifted()
            cli("cleanup", "lesson")
        if text == "getting new keys":
            cli("kill", "copy")
    live.cli(*command)
    is_whole(live, cidr)


@pytest.mark.long
@pytest.mark.parametrize(
    "shape",
    [{"control_plane": {"count": 3, "schedulable": True}}, {"etcd": 3, "load_balancer": 1}],
    ids=["ha", "tiers"],
)
def test_a_clone_of_several_members_of_etcd_is_an_ordinary_cluster(own, clones, shape):
    source = own("lesson", **PAIR | shape)
    prepare(source)
    cidr, [live, grandchild] = source.status()["cidr"], clones(source, "copy", "again")
    source.cli("clone", "lesson", "--name", "copy")
    cli("cleanup", "lesson")
    is_whole(live, cidr)
    assert [member["healthy"] for member in live.status()["etcd"]["members"]] == [True] * 3
    live.cli("replace", "copy", "etcd2" if "etcd" in shape else "cp2", "--yes")
    [status] = cli_json("clone", "copy", "--name", "again", "--suspend", cwd=live.home)
    assert status["state"] == "suspended"
    cli("cleanup", "copy")
    cli("resume", "again")
    grandchild.cli("check", "again")
