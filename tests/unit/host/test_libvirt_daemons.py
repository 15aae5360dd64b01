"""The remedies for libvirt's daemons, with a stand-in for systemctl and sockets that nothing listens on."""

import os

import libvirt
import pytest

import provisioner
from provisioner.host import facts, libvirt_daemons
from provisioner.hypervisor import Hypervisor
from provisioner.hypervisor.calls import calling

STATES = {
    "absent": "LoadState=not-found\nActiveState=inactive\nUnitFileState=\n",
    "off": "LoadState=loaded\nActiveState=inactive\nUnitFileState=disabled\n",
    "stopped": "LoadState=loaded\nActiveState=failed\nUnitFileState=enabled\n",
    "masked": "LoadState=masked\nActiveState=inactive\nUnitFileState=masked\n",
    "on": "LoadState=loaded\nActiveState=active\nUnitFileState=enabled\n",
}
SYSTEMCTL = """#!/bin/sh
shift 2
cd "$(dirname "$0")"
cat "$1"
shift
for unit; do echo; cat "$unit"; done
"""
ENABLE = "sudo systemctl enable --now"
ALL_THREE = f"run `{ENABLE} virtqemud.socket virtnetworkd.socket virtstoraged.socket`"


@pytest.fixture
def units(tmp_path, monkeypatch):
    """Takes the states of libvirtd, virtqemud, virtnetworkd and virtstoraged. Each waits for its socket."""
    (tmp_path / "systemctl").write_text(SYSTEMCTL)
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(states):
        for name, state in zip(("libvirtd", *libvirt_daemons.MODULAR), states.split(), strict=True):
            (tmp_path / f"{name}.socket").write_text(STATES[state])
            (tmp_path / f"{name}.service").write_text(STATES["off" if state == "on" else state])

    return write


@pytest.mark.parametrize(
    ("states", "remedy"),
    [
        ("off off off off", ALL_THREE),
        ("absent stopped off off", ALL_THREE),
        ("off on off on", f"run `{ENABLE} virtnetworkd.socket`"),
        ("off off on off", f"run `{ENABLE} virtqemud.socket virtstoraged.socket`"),
        (
            "off on on absent",
            f"install virtstoraged with `make setup`, and run `{ENABLE} virtstoraged.socket`",
        ),
        (
            "off on masked on",
            "run `sudo systemctl unmask virtnetworkd.socket virtnetworkd.service"
            f" && {ENABLE} virtnetworkd.socket`",
        ),
        ("off on on on", None),
        ("on off off off", None),
        ("stopped off off off", f"run `{ENABLE} libvirtd`"),
        ("off masked masked masked", f"run `{ENABLE} libvirtd`"),
        ("off absent absent absent", f"run `{ENABLE} libvirtd`"),
        (
            "absent absent absent absent",
            "install and start libvirt with `make setup`, and join the `libvirt` group",
        ),
    ],
)
def test_the_remedy_starts_what_is_off_of_the_kind_that_the_host_uses(units, states, remedy):
    units(states)
    assert libvirt_daemons.remedy(facts.run) == remedy


def test_a_host_without_systemd_gets_no_command(units):
    assert libvirt_daemons.remedy(facts.run) is None


def test_doctor_and_any_command_name_every_daemon_that_is_off(units, tmp_path):
    units("off off off off")
    uri = f"qemu:///system?socket={tmp_path}/virtqemud-sock"
    assert provisioner.doctor(uri)[0].remedy == ALL_THREE
    with pytest.raises(provisioner.HypervisorError) as caught:
        provisioner.connect(uri)
    assert caught.value.hint == ALL_THREE


def reach_network_daemon(folder):
    """This raises the error that virtqemud passes on when it cannot reach that daemon."""
    with calling("list its networks"):
        libvirt.open(f"network:///system?socket={folder}/virtnetworkd-sock")


def test_a_call_that_needs_a_daemon_that_is_off_names_its_socket(tmp_path):
    with pytest.raises(provisioner.HypervisorError) as caught:
        reach_network_daemon(tmp_path)
    assert caught.value.hint.startswith(f"run `{ENABLE} virtnetworkd.socket` on libvirt's host")


def test_doctor_names_the_other_sockets_when_only_virtqemud_is_on(units, tmp_path, monkeypatch):
    units("off on off off")
    monkeypatch.setattr(Hypervisor, "survey", lambda _: reach_network_daemon(tmp_path))
    finding = provisioner.doctor("test:///default")[0]
    assert (finding.level, finding.remedy) == (
        "error",
        f"run `{ENABLE} virtnetworkd.socket virtstoraged.socket`",
    )


@pytest.mark.parametrize(
    ("states", "daemon"), [("off on on on", "virtqemud"), ("on off off off", "libvirtd")]
)
def test_doctor_restarts_the_daemon_that_the_host_uses(units, monkeypatch, states, daemon):
    units(states)
    monkeypatch.setattr(Hypervisor, "domain_types", lambda _: {"qemu"})
    [finding] = (each for each in provisioner.doctor("test:///default", accel="kvm") if each.check == "QEMU")
    assert f"restart {daemon}," in finding.remedy
