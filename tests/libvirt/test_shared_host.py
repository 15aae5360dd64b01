"""Several processes and users at once, and what can befall a command."""

import os
import re
import signal
import sys
import threading
from contextlib import ExitStack

import pytest

import provisioner
from tests.support import host as lab
from tests.support.idle import blank_os
from tests.support.partial_deploy import deploy_until
from tests.support.programs import PROVISIONER, ROOT, background, cli, cli_json, run, virsh, working_for

UNBOOTED = (sys.executable, ROOT / "tests/support/partial_deploy.py", "host-dns")
USERS = ("nobody", "daemon")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def as_user(user, *command):
    own = [f"PROVISIONER_STATE_DIR={user}", f"PROVISIONER_CACHE_DIR={user}-cache"]
    return sys.executable, ROOT / "tests/support/as_user.py", user, "env", *own, *command


@needs_root
def test_ten_processes_of_two_users_get_distinct_subnets_bridges_and_macs(host, file):
    shared, names = file("class", workers=1, tags=["class"]), [f"student{n}" for n in range(10)]
    with ExitStack() as stack:
        # Sixteen subnets for ten clusters, so that they do collide.
        narrow = "PROVISIONER_SUBNETS=10.80.0.0/20"
        jobs = [
            stack.enter_context(background(*as_user(USERS[n % 2], narrow, *UNBOOTED, shared, name)))
            for n, name in enumerate(names)
        ]
        for job in jobs:
            job.end()
    statuses = host.statuses(tags=["class"])
    assert [status.owner for status in statuses] == [*USERS] * 5
    assert len({status.cidr for status in statuses}) == 10
    xml = "".join(virsh("net-dumpxml", f"provisioner.{name}") for name in names)
    xml += "".join(virsh("dumpxml", node.vm) for status in statuses for node in status.nodes)
    assert len(set(re.findall(r"<bridge name='(.*?)'", xml))) == 10
    assert len(set(re.findall(r"<mac address='(.*?)'", xml))) == 30


@needs_root
def test_another_users_cluster_needs_force(host, file, home):
    run(*as_user("nobody", *UNBOOTED, file("theirs", tags=["shared"])))
    other = as_user("daemon", *PROVISIONER)
    before = lab.inventory()
    assert "belongs to the user nobody" in run(*other, "cleanup", "theirs", status=2).stderr
    assert "belongs to the user nobody" in run(*other, "kill", "theirs", status=2).stderr
    assert "another user's" in run(*other, "cleanup", "--tag", "shared").stderr
    assert "theirs" in run(*other, "list").stdout
    assert lab.inventory() == before
    assert "stays" in run(*other, "cleanup", "theirs", "--force").stderr
    assert cli_json("list", "--tag", "shared") == []
    run(*as_user("nobody", *PROVISIONER, "cleanup", "theirs"))
    assert not (home / "nobody/theirs").exists()


def in_threads(*calls):
    outcomes = [None] * len(calls)

    def attempt(index):
        try:
            outcomes[index] = calls[index]()
        except provisioner.ProvisionerError as error:
            outcomes[index] = error

    threads = [threading.Thread(target=attempt, args=[index]) for index in range(len(calls))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return outcomes


def test_status_and_a_command_that_waits_name_the_one_that_runs(host, file):
    with background(*PROVISIONER, "deploy", file("busy")) as job:
        job.wait_for("waiting for SSH")
        status = cli_json("status", "busy")
        running = {"command": "deploy", "user": status["owner"], "pid": job.process.pid}
        assert running.items() <= status["running"].items()
        named = f"`deploy`, which {status['owner']} has been running"
        assert (status["state"], [named in note for note in status["notes"]]) == ("incomplete", [True])
        assert named in cli("kill", "busy", "--timeout", "1", status=1).stderr
        job.kill()
    assert cli_json("status", "busy")["running"] is None


def test_two_deploys_of_one_cluster_never_interleave(host, spec):
    order = []

    def deploy(who):
        return lambda: deploy_until(
            "host-dns", spec("same", workers=3), lambda e: order.append((who, e.phase))
        )

    runs = in_threads(deploy("a"), deploy("b"))
    acting = [who for who, phase in order if phase != "plan"]
    assert acting in (sorted(acting), sorted(acting, reverse=True))
    assert sorted(finished.changed for finished in runs) == [False, True]


def test_of_two_folders_that_race_for_a_name_one_is_refused_and_removed(host, spec, home):
    planned = threading.Barrier(2)

    def deploy(folder):
        def meet(event):
            return event.kind == "phase" and event.phase == "network" and planned.wait(60)

        return lambda: deploy_until("machines", spec("wanted"), meet, state_dir=folder)

    [loser] = [outcome for outcome in in_threads(deploy("a"), deploy("b")) if isinstance(outcome, Exception)]
    assert (loser.kind, loser.exit_status) == ("conflict", 2)
    assert list(home.glob("*/wanted")) == [host.cluster("wanted").status().folder]


def test_of_two_overlapping_subnets_that_race_one_is_refused(host, spec):
    planned = threading.Barrier(2)

    def deploy(name, cidr):
        def meet(event):
            return event.kind == "phase" and event.phase == "network" and planned.wait(60)

        return lambda: deploy_until("network", spec(name, network={"cidr": cidr}), meet)

    outcomes = in_threads(deploy("wide", "10.81.0.0/22"), deploy("narrow", "10.81.1.0/24"))
    assert sum(isinstance(outcome, provisioner.ConflictError) for outcome in outcomes) >= 1
    assert len([status for status in host.statuses() if status.name in ("wide", "narrow")]) <= 1


def test_two_first_deploys_bake_one_image(host, spec, idle, home):
    fresh, before, events = blank_os(home), lab.image_files(), []
    runs = in_threads(*(lambda n=n: deploy_until("machines", spec(n, os=fresh), events.append) for n in "ab"))
    made = lab.image_files() - before
    for name in made:
        virsh("vol-delete", "--pool", "provisioner-images", name)
    assert runs[0].plan.image == runs[1].plan.image
    assert len(made) == 2
    assert sum("baking a node image" in event.message for event in events) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_during_a_bake_leaves_no_process_and_cleanup_leaves_nothing(host, file, home, number):
    images = lab.image_files()
    with background(*PROVISIONER, "deploy", file("cut", os=blank_os(home))) as job:
        job.wait_for("builder: waiting for SSH")
        job.signal(number, group=number == signal.SIGINT)
        output = job.end(-number if number == signal.SIGKILL else 130, seconds=60)
    assert "Traceback" not in output
    cli("cleanup", "cut")
    assert working_for(home) == working_for("provisioner-builder") == []
    assert lab.image_files() == images


def test_the_lock_of_a_bake_that_died_with_libvirtd_is_taken_over(host, file, home):
    images = lab.image_files()
    with background(*PROVISIONER, "deploy", file("orphan", os=blank_os(home))) as job:
        job.wait_for("builder: waiting for SSH")
        lab.restart_libvirtd(crash=True)
        job.end(1, seconds=60)
    assert "provisioner-lock-" in virsh("list", "--name")
    cli("cleanup", "orphan")
    assert "provisioner-" not in virsh("list", "--name")
    assert lab.image_files() == images


def test_a_restart_of_libvirtd_ends_a_deploy_and_a_rerun_carries_on(host, file, spec, idle):
    with background(*PROVISIONER, "deploy", file("restarted")) as job:
        job.wait_for("waiting for SSH")
        lab.restart_libvirtd()
        assert "cluster restarted, phase boot: libvirt could not" in job.end(1, seconds=60)
    assert host.deploy(spec("restarted")).status().state != "incomplete"


@needs_root
@pytest.mark.parametrize("kibibytes", [4, 24, 80])
def test_a_full_disk_is_named_and_a_rerun_converges_once_there_is_room(host, spec, home, idle, kibibytes):
    (home / "clusterconfigs").mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={kibibytes}k", "none", "clusterconfigs")
    try:
        with pytest.raises(provisioner.StorageError, match="No space left on device"):
            host.deploy(spec("full"))
        run("mount", "-o", "remount,size=10m", "clusterconfigs")
        assert host.deploy(spec("full")).status().state != "incomplete"
        host.cluster("full").cleanup()
        assert list((home / "clusterconfigs").iterdir()) == []
    finally:
        run("umount", "clusterconfigs")
