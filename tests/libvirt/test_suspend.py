"""Saving and loading the memory of VMs with blank disks. tests/e2e/test_vm.py has a cluster in them."""

import os
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path

import libvirt
import pytest

import provisioner
from provisioner.host.site import Site
from provisioner.hypervisor import Hypervisor, saved_memory
from provisioner.waiting import Deadline, Pending
from tests.support import host as lab
from tests.support.programs import PROVISIONER, background, cli, cli_json, command_lines, virsh

VMS = ("nap.cp1", "nap.worker1")


@pytest.fixture
def cluster(host, spec, idle):
    return host.deploy(spec("nap", workers=1, autostart=True))


def states():
    return [virsh("domstate", vm) for vm in VMS]


def saved():
    return sorted(virsh("list", "--all", "--name", "--with-managed-save").split())


def autostarting():
    return sorted(virsh("list", "--all", "--name", "--autostart").split())


def memory_file(vm):
    return Path(saved_memory.FOLDER, f"{vm}.save")


def writers():
    return [pid for pid, line in command_lines().items() if "libvirt_iohelper" in line and "/nap." in line]


def watch(monkeypatch, method, look):
    """Returns a list, which gets the result of `look` before each call of that method."""
    real, seen = getattr(libvirt.virDomain, method), []

    def watched(domain, *arguments):
        seen.append(look(domain))
        return real(domain, *arguments)

    monkeypatch.setattr(libvirt.virDomain, method, watched)
    return seen


def test_no_node_runs_while_another_is_saved_or_not_yet_loaded(cluster, monkeypatch):
    at_saves = watch(monkeypatch, "managedSave", lambda _: states())
    at_resumes = watch(monkeypatch, "resume", lambda _: states())
    cluster.suspend()
    assert (len(at_saves), any("running" in each for each in at_saves)) == (2, False)
    assert [line for line in command_lines().values() if "guest=nap." in line] == []
    cluster.resume()
    assert at_resumes[0] == ["paused", "paused"]
    assert (states(), saved()) == (["running", "running"], [])


@pytest.mark.parametrize("verb", ["resume", "start", "deploy"])
def test_a_suspended_cluster_stays_so_through_a_reboot_of_the_host(cluster, host, spec, verb):
    [status] = cli_json("suspend", "nap")
    assert (status["state"], autostarting()) == ("suspended", [])
    lab.stop_network_and_pool("nap")
    lab.restart_libvirtd()
    assert cli_json("suspend", "nap")[0]["state"] == "suspended"
    events = []
    if verb == "deploy":
        host.deploy(spec("nap", workers=1, autostart=True), on_event=events.append)
    else:
        getattr(cluster, verb)(on_event=events.append)
    assert (states(), saved(), autostarting()) == (["running", "running"], [], list(VMS))
    assert [event for event in events if "boots" in event.message or event.message == "starting"] == []


def test_disk_space_and_memory_are_checked_first(cluster, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Site, "free_space", lambda *_: 1 << 30)
        with pytest.raises(provisioner.CapacityError, match=r"may need 4\.2 GiB, .*/save has 1 GiB"):
            cluster.suspend()
    assert states() == ["running", "running"]
    cluster.suspend()
    survey = Hypervisor.survey
    monkeypatch.setattr(Hypervisor, "survey", lambda self: replace(survey(self), memory=4 << 30))
    with pytest.raises(provisioner.CapacityError, match="need 4 GiB of memory"):
        cluster.resume()
    assert saved() == list(VMS)
    cluster.resume(overcommit=True)
    assert states() == ["running", "running"]


@pytest.mark.parametrize(("verb", "state"), [("suspend", "shut off"), ("resume", "running")])
def test_a_suspend_that_fails_half_way_can_be_finished_or_undone(cluster, monkeypatch, verb, state):
    def fail_worker(domain):
        if domain.name() == "nap.worker1":
            raise libvirt.libvirtError("no space left")

    with monkeypatch.context() as patch:
        watch(patch, "managedSave", fail_worker)
        with pytest.raises(provisioner.HypervisorError, match="no space left") as failure:
            cluster.suspend()
    assert "provisioner resume nap" in failure.value.hint
    assert {"cp1 is suspended", "worker1 is paused"} <= set(cluster.status().notes)
    getattr(cluster, verb)()
    assert states() == [state, state]


@pytest.mark.parametrize("verb", ["suspend", "resume", "restore", "deploy"])
def test_a_save_that_libvirt_goes_on_with_is_waited_for(cluster, host, spec, verb):
    """A killed command leaves such a save. This one's writer is stopped until the next has noticed it."""
    others = {
        "restore": partial(cluster.restore_snapshot, "before"),
        "deploy": partial(host.deploy, spec("nap", workers=1, autostart=True)),
    }
    if verb == "restore":
        cluster.create_snapshot("before")
    with background(*PROVISIONER, "suspend", "nap") as job:
        writer = Deadline().within(60).wait_for(lambda: next(iter(writers()), Pending("no save")), 0.001)
        os.kill(writer, signal.SIGSTOP)
        job.kill()

    def let_go(event):
        if "still saving" in event.message:
            os.kill(writer, signal.SIGCONT)

    (others.get(verb) or getattr(cluster, verb))(on_event=let_go)
    assert (states(), saved()) == (
        (["shut off"] * 2, list(VMS)) if verb == "suspend" else (["running"] * 2, [])
    )


def test_memory_that_cannot_be_loaded_is_kept_and_a_boot_is_offered(cluster):
    cluster.suspend()
    file = memory_file("nap.worker1")
    # QEMU's stream begins with these bytes and its version.
    file.write_bytes(file.read_bytes().replace(b"QEVM\0\0\0\3", b"QEVM\0\0\0\x09", 1))
    error = cli("resume", "nap", status=1).stderr
    assert "node worker1: libvirt could not load a VM's saved memory" in error
    assert "`provisioner resume nap --boot`" in error
    assert (states(), saved()) == (["paused", "shut off"], ["nap.worker1"])
    cluster.resume(boot=True)
    assert (states(), saved()) == (["running", "running"], [])


def test_a_boot_that_fails_after_the_memory_is_dropped_can_be_run_again(cluster, monkeypatch):
    def fail(_):
        raise libvirt.libvirtError("no memory")

    cluster.suspend()
    with monkeypatch.context() as patch:
        watch(patch, "create", fail)
        with pytest.raises(provisioner.HypervisorError, match="no memory"):
            cluster.resume(boot=True)
    cluster.resume(boot=True)
    assert states() == ["running", "running"]


def test_a_node_whose_damaged_memory_libvirt_drops_is_said_to_boot(cluster):
    cluster.suspend()
    with memory_file("nap.worker1").open("r+b") as file:
        file.write(b"LibvirtQemudPart")
    events = []
    cluster.resume(on_event=events.append)
    assert [event.message for event in events if "damaged" in event.message] == [
        "the saved memory of worker1 was damaged, so it boots as after a power cut"
    ]
    assert states() == ["running", "running"]


def test_a_node_that_was_off_stays_off_and_a_stopped_cluster_is_not_resumed(cluster):
    cluster.kill("worker1")
    cluster.suspend()
    cluster.resume()
    assert (states(), autostarting()) == (["running", "shut off"], list(VMS))
    cluster.suspend()
    cluster.kill()
    assert (cluster.status().state, saved(), autostarting()) == ("stopped", [], list(VMS))
    assert "`provisioner start nap`" in cli("resume", "nap", status=2).stderr


def test_a_change_to_a_suspended_cluster_keeps_its_memory_and_its_records(cluster, host, spec):
    cluster.suspend()
    with pytest.raises(provisioner.UnconfirmedError, match="reboots worker1"):
        host.deploy(spec("nap", workers={"count": 1, "memory": 1}))
    tagged = spec("nap", workers=1, tags=["night"])
    host.deploy(tagged)
    assert not host.deploy(tagged).deployment.changed
