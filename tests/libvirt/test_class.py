"""Thirty clusters as libvirt objects, what they use, the host's limits, and copies of running disks."""

import contextlib
import json
import os
import sys
from pathlib import Path

import pytest

import provisioner
from provisioner import CapacityError, ConfigError, ConflictError, NotFoundError, RefusedError
from provisioner.deploy import runner, sequence
from provisioner.deploy.phase import Phase
from provisioner.host.site import Site
from provisioner.plan.model import names
from provisioner.session import admission
from tests.support import host as lab
from tests.support.programs import ROOT, background, cli, cli_json, eventually, run, virsh

START = """
import sys, provisioner
from tests.support.idle import idle_guests
with idle_guests():
    print("waiting", flush=True)
    open(sys.argv[2]).read()
    try:
        provisioner.connect().cluster(sys.argv[1]).start()
    except provisioner.CapacityError:
        print("refused")
"""


@pytest.fixture
def limit(home, monkeypatch):
    def write(text):
        (home / "settings.yml").write_text(f"limits: {text}\n")
        monkeypatch.setenv("PROVISIONER_CONFIG", str(home / "settings.yml"))
        return provisioner.connect()

    return write


def test_thirty_are_planned_defined_listed_and_removed(host, file, home, monkeypatch):
    (home / "names.csv").write_text("\ufeffName\r\n" + "".join(f"Student{n},\r\n" for n in range(30)))
    arguments = file("class", expose={"api": "auto"}), "--names", "names.csv", "--tag", "term", "--suspend"
    planned = cli_json("plan", *arguments)
    assert [each["name"] for each in planned["clusters"]] == [f"student{n}" for n in range(30)]
    assert (len({each["cidr"] for each in planned["clusters"]}), planned["totals"]["nodes"]) == (30, 30)
    assert (
        "may grow to 600 GiB" in cli("plan", *arguments).stderr
        or Site().free_space(lab.pool_dir()) > 600 << 30
    )
    assert "of the 30 clusters fit" in cli("plan", *arguments[:-1], status=2).stderr

    end = next(n for n, phase in enumerate(sequence.PHASES) if phase.name == "boot" and not phase.extra)
    monkeypatch.setattr(runner, "PHASES", sequence.PHASES[:end])
    specs = [
        provisioner.load(arguments[0], name=n, overrides=["tags=term"])
        for n in provisioner.load_names("names.csv")
    ]
    done = host.deploy_all(specs)
    assert [each.error for each in done] == [None] * 30
    assert len({each.status.cidr for each in done}) == len({each.status.exposed.api for each in done}) == 30
    assert virsh("list", "--all", "--name").count("student") == len(cli_json("usage", "--tag", "term")) == 30
    removal = cli("cleanup", "--tag", "term")
    assert (len(removal.stdout.splitlines()), len(removal.stderr.splitlines())) == (31, 30)


def test_clusters_that_do_not_fit_together_take_turns_if_each_is_suspended(host, spec, idle, limit):
    specs, limited = [spec(f"turn{n}") for n in range(4)], limit("{memory: 5GiB}")
    assert [each.status.state for each in limited.deploy_all(specs, suspend=True)] == ["suspended"] * 4
    again = limited.deploy_all(specs, suspend=True)
    assert [(each.status.state, each.changed) for each in again] == [("suspended", False)] * 4
    [tagged] = limited.deploy_all([spec("turn0", tags=["new"])], suspend=True)
    assert (tagged.status.state, tagged.status.tags) == ("suspended", ("new",))
    [large] = limited.deploy_all([spec("large", control_plane=3)], suspend=True)
    assert (type(large.error), large.status) == (CapacityError, None)


def test_a_cluster_that_fails_makes_room_for_those_that_wait(host, spec, idle, limit, monkeypatch):
    def fail(run):
        if run.plan.record.name == "bad":
            raise provisioner.GuestError("it has failed")
        yield from ()

    end = next(n for n, phase in enumerate(sequence.PHASES) if phase.name == "configure")
    phases = [*sequence.PHASES[:end], Phase("fail", "fail", fail), *sequence.PHASES[end:]]
    monkeypatch.setattr(runner, "PHASES", phases)
    bad, good = limit("{clusters: 1}").deploy_all([spec("bad"), spec("good")], suspend=True, parallel=1)
    assert (bad.error.cause, bad.status.nodes[0].power.value) == ("it has failed", "off")
    assert (good.error, good.status.state) == (None, "suspended")


def test_limits_refuse_a_restore_that_makes_a_running_node_larger(host, spec, idle, limit):
    cluster = host.deploy(spec("shrunk", control_plane={"count": 1, "memory": "4GiB"}))
    cluster.create_snapshot("large")
    cluster.kill()
    host.deploy(spec("shrunk"), yes=True)
    with pytest.raises(CapacityError, match=r"need 4 GiB of memory, .* has 0 GiB running"):
        limit("{memory: 3GiB}").cluster("shrunk").restore_snapshot("large")
    limit("{memory: 4GiB}").cluster("shrunk").restore_snapshot("large")


def test_limits_refuse_a_deploy_a_start_a_resume_and_a_restore_even_with_overcommit(host, spec, idle, limit):
    for name in ("stopped", "suspended", "running"):
        host.deploy(spec(name))
    host.cluster("stopped").create_snapshot("on")
    host.cluster("stopped").kill()
    host.cluster("suspended").suspend()
    for text, message in [("{clusters: 1}", "2 clusters running"), ("{memory: 3G}", "has 2 GiB running")]:
        limited, before = limit(text), lab.inventory()
        for call in (
            lambda limited=limited: limited.deploy(spec("new"), overcommit=True),
            lambda limited=limited: limited.cluster("stopped").start(overcommit=True),
            lambda limited=limited: limited.cluster("stopped").restore_snapshot("on", overcommit=True),
            lambda limited=limited: limited.cluster("suspended").resume(overcommit=True),
        ):
            with pytest.raises(CapacityError, match=message):
                call()
        assert lab.inventory() == before
        assert not limited.deploy(spec("running")).deployment.changed
    host.cluster("running").kill()
    limited.cluster("suspended").resume()


def test_of_two_processes_that_start_together_one_gets_the_memory(host, spec, idle, home):
    size = f"{host.capacity().memory_left * 2 // 3 >> 20}MiB"
    for name in ("one", "two"):
        host.deploy(spec(name, control_plane={"count": 1, "memory": size})).kill()
        os.mkfifo(home / name)
    command, options = (sys.executable, "-c", START), {"env": os.environ | {"PYTHONPATH": str(ROOT)}}
    with (
        background(*command, "one", "one", **options) as one,
        background(*command, "two", "two", **options) as two,
    ):
        # Both pass the first check while this process has the host's lock.
        release = Site().try_lock(admission.LOCKED_FOLDER)
        for job, name in ((one, "one"), (two, "two")):
            job.wait_for("waiting")
            (home / name).write_text("go")
        for name in ("one", "two"):
            log = home / f"clusterconfigs/{name}/logs/start.log"
            eventually(lambda log=log: log.exists() and ": boot" in log.read_text(), "it is about to start")
        release()
        assert sorted("refused" in job.end() for job in (one, two)) == [False, True]
    assert sorted(each.nodes[0].power.value for each in host.statuses() if each.name in ("one", "two")) == [
        "off",
        "running",
    ]


def test_usage_counts_snapshots_and_saved_memory(host, spec, idle):
    cluster = host.deploy(spec("counted", workers=1))
    [running] = host.usage("counted")
    assert (running.cpus, running.memory, running.owner) == (2, 4 << 30, Site().user())
    assert running.memory_used > 0
    snapshot = cluster.create_snapshot("kept")
    [with_snapshot] = host.usage("counted")
    assert with_snapshot.disk_used >= running.disk_used + snapshot.size // 2 > running.disk_used
    cluster.suspend()
    [suspended] = host.usage("counted")
    assert (suspended.cpus, suspended.cpu_used, suspended.memory, suspended.memory_used) == (0, 0, 0, 0)
    files = [*(lab.pool_dir().glob("counted.*/*")), *Path("/var/lib/libvirt/qemu/save").glob("counted.*")]
    assert len(files) == 6
    assert suspended.disk_used == sum(file.stat().st_blocks * 512 for file in files)
    text = cli("usage").stdout
    assert "counted" in text
    assert "left for more nodes" in text
    with pytest.raises(NotFoundError, match="did you mean counted"):
        host.usage("countde")


@pytest.fixture
def copying(monkeypatch, idle):
    """A clone of blank disks, which ends once its VMs are defined."""
    end = next(n for n, phase in enumerate(sequence.CLONE_PHASES) if phase.name == "boot")
    monkeypatch.setattr(runner, "CLONE_PHASES", sequence.CLONE_PHASES[:end])


def disk(cluster, name):
    return virsh("vol-path", "--pool", names.pool(cluster), name)


def write_in_vm(vm, command):
    virsh(
        "qemu-monitor-command",
        vm,
        "--hmp",
        f'qemu-io -d /machine/peripheral/virtio-disk0/virtio-backend "{command}"',
    )


def test_qemu_copies_what_a_running_disk_has_beyond_the_image_and_no_snapshot(host, spec, copying):
    source = host.deploy(spec("source", workers={"count": 1, "extra_disks": ["1GiB"]}))
    write_in_vm("source.cp1", "write -P 7 1M 2M")
    source.create_snapshot("kept")
    write_in_vm("source.cp1", "write -P 9 2M 1M")
    [done] = host.clone("source", "twin")
    assert done.error is None
    assert [node.power.value for node in source.status().nodes] == ["running"] * 2
    source.restore_snapshot("kept")
    source.cleanup()
    root = disk("twin", "cp1.qcow2")
    run("qemu-io", "-r", "-c", "read -P 7 1M 1M", "-c", "read -P 9 2M 1M", root)
    info = json.loads(run("qemu-img", "info", "--output=json", root).stdout)
    assert ("node-images" in info["backing-filename"], "snapshots" in info) == (True, False)
    assert info["actual-size"] < 8 << 20
    assert len(lab.volumes("twin")) == 5


@pytest.mark.parametrize("remedy", ["cleanup", "clone"])
def test_a_copy_that_has_lost_its_command_and_its_guard_is_ended(host, spec, copying, monkeypatch, remedy):
    def die(*_):
        raise provisioner.ProvisionerError("killed")

    host.deploy(spec("source"))
    with monkeypatch.context() as patch:
        patch.setattr("provisioner.deploy.cloning.resume_guard", lambda *_: contextlib.nullcontext())
        patch.setattr("provisioner.hypervisor.domains.Domains.pause", die)
        assert host.clone("source", "twin")[0].error.cause == "killed"
    assert "<mirror" in virsh("dumpxml", "source.cp1")
    if remedy == "cleanup":
        host.cluster("twin").cleanup()
    else:
        assert host.clone("source", "twin")[0].error is None
    assert "<mirror" not in virsh("dumpxml", "source.cp1")


def test_the_guard_resumes_the_source_and_ends_its_copies(host, spec, copying, monkeypatch):
    def die(*_):
        raise provisioner.ProvisionerError("killed")

    source = host.deploy(spec("source"))
    monkeypatch.setattr("provisioner.hypervisor.domains.Domains.resume", die)
    monkeypatch.setattr("provisioner.hypervisor.copies.Copies.end", lambda *_: 0)
    assert host.clone("source", "twin")[0].error.cause == "killed"
    assert source.status().nodes[0].power.value == "running"
    assert "<mirror" not in virsh("dumpxml", "source.cp1")


def test_a_clone_is_refused_before_anything_is_made(host, spec, copying, monkeypatch, home):
    host.deploy_all([spec("source"), spec("other")])
    before = lab.inventory(), set((home / "clusterconfigs").iterdir())
    for error, message, arguments in [
        (NotFoundError, "did you mean source", ("sourec", ["a"])),
        (ConfigError, "no clone was named", ("source", [])),
        (ConfigError, "more than one cluster is named source", ("source", ["a", "Source"])),
        (ConfigError, "write a-b", ("source", ["a_b"])),
        (ConflictError, "other exists, and is no clone", ("source", ["a", "other"])),
    ]:
        with pytest.raises(error, match=message):
            host.clone(*arguments)
    with monkeypatch.context() as patch, pytest.raises(CapacityError, match="so 3 need"):
        patch.setattr(Site, "free_space", lambda *_: 1 << 30)
        host.clone("source", ["a", "b", "c"])
    virsh("suspend", "source.cp1")
    with pytest.raises(RefusedError, match="provisioner start source"):
        host.clone("source", ["a"])
    assert (lab.inventory(), set((home / "clusterconfigs").iterdir())) == before
