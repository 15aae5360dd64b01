"""Deploys with every libvirt call and file write real, on VMs with a blank disk that nothing waits for."""

import os
from contextlib import contextmanager

import pytest

from provisioner.cluster import power
from provisioner.cluster.health import probe, ready
from provisioner.cluster.remote import booting
from provisioner.cluster.remote.playbooks import Playbooks
from provisioner.cluster.remote.shells import Shells
from provisioner.cluster.remote.waiter import Waiter
from provisioner.deploy import preflight
from provisioner.images import sources
from tests.support.programs import run


@contextmanager
def idle_guests():
    def nothing(*_, **__):
        return None

    def pull_plug(domains, _report, _deadline, vms):
        for vm in vms:
            domains.kill(vm.uuid)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(booting, "wait_for_ssh", nothing)
        patch.setattr(Playbooks, "run", nothing)
        patch.setattr(Waiter, "poll", nothing)
        patch.setattr(Shells, "each", lambda *_: {})
        patch.setattr(power, "shut_down", pull_plug)
        patch.setattr(ready, "reach", nothing)
        patch.setattr(probe, "ask", lambda *_: probe.Health(fault="the disk is blank"))
        patch.setattr(preflight, "refuse_losing_quorum", nothing)
        patch.setattr(sources, "node_sources", lambda *_: ())
        yield


def blank_os(folder):
    """An `os:` with an empty disk, unlike any other."""
    path = folder / f"blank-{os.urandom(4).hex()}.qcow2"
    run("qemu-img", "create", "-q", "-f", "qcow2", path, "8G")
    with path.open("ab") as file:
        file.write(bytes(-path.stat().st_size % 512) + os.urandom(512))
    return {"image": str(path), "like": "debian-13"}
