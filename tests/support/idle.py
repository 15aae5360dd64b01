"""Deploys with every libvirt call and file write real, on VMs with a blank disk that nothing waits for."""

import os
from contextlib import contextmanager

import pytest

from provisioner.cluster import guests
from provisioner.cluster.health import probe, ready
from provisioner.deploy.phases import shrink
from provisioner.images import sources
from tests.support.programs import run


@contextmanager
def idle_guests():
    def nothing(*_, **__):
        return None

    def pull_plug(session, vms, _):
        for vm in vms:
            session.hypervisor.domains.kill(vm.uuid)

    with pytest.MonkeyPatch.context() as patch:
        for method in ("wait_for_ssh", "play", "retry", "until"):
            patch.setattr(guests.Guests, method, nothing)
        patch.setattr(guests.Guests, "each", lambda *_: {})
        patch.setattr(guests, "shut_down", pull_plug)
        patch.setattr(ready, "wait", nothing)
        patch.setattr(probe, "ask", lambda *_: probe.Health(fault="the disk is blank"))
        patch.setattr(shrink, "refuse_unsafe", nothing)
        patch.setattr(sources, "node_sources", lambda *_: ())
        yield


def blank_os(folder):
    """An `os:` with an empty disk, unlike any other."""
    path = folder / f"blank-{os.urandom(4).hex()}.qcow2"
    run("qemu-img", "create", "-q", "-f", "qcow2", path, "8G")
    with path.open("ab") as file:
        file.write(bytes(-path.stat().st_size % 512) + os.urandom(512))
    return {"image": str(path), "like": "debian-13"}
