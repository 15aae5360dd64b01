"""NVRAM and TPM state with the real OVMF and swtpm, and VMs with a PCI device, which are never started."""

import os
import xml.etree.ElementTree as ET
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from uuid import UUID

import libvirt
import pytest

import provisioner
from provisioner.cluster.credentials import attestation
from provisioner.hypervisor import Hypervisor
from provisioner.plan.hardware import saving
from provisioner.plan.model.hardware import HostHardware, PciDevice
from provisioner.session import hardware
from tests.support import host as lab
from tests.support.partial_deploy import deploy_until
from tests.support.programs import virsh

POOL = {"count": 1, "firmware": "uefi", "tpm": True}
ABSENT = "fffe:fe:1f.7"


@pytest.fixture
def unattested(idle, monkeypatch):
    """A blank disk boots no guest that could answer for its TPM."""
    for name in ("verify", "seal"):
        monkeypatch.setattr(attestation, name, lambda *_, **__: None)


@pytest.fixture
def watch():
    """Opens a running VM's NVRAM and TPM folder. The result tells of each whether it is still the same."""
    with ExitStack() as stack:

        def begin(vm):
            root = ET.fromstring(virsh("dumpxml", vm))
            paths = root.findtext("os/nvram"), Path("/var/lib/libvirt/swtpm", root.findtext("uuid"))
            descriptors = [os.open(path, os.O_RDONLY) for path in paths]
            for descriptor in descriptors:
                stack.callback(os.close, descriptor)
            return lambda: [os.fstat(descriptor).st_nlink > 0 for descriptor in descriptors]

        if os.geteuid():
            pytest.skip("only root can see a VM's NVRAM and TPM")
        yield begin


def test_doctor_finds_ovmf_and_swtpm():
    levels = {each.check: each.level for each in provisioner.doctor()}
    assert (levels["UEFI"], levels["TPM"]) == ("ok", "ok")


def test_nvram_and_tpm_last_until_the_vm_is_removed(host, spec, unattested, watch):
    def with_pool(**keys):
        return spec("lasting", control_plane=POOL, workers=POOL | keys)

    cluster = host.deploy(with_pool())
    root = ET.fromstring(virsh("dumpxml", "lasting.worker1"))
    assert (root.find("os/loader").get("type"), root.find("os/loader").get("secure", "no")) == (
        "pflash",
        "no",
    )
    assert host.plan(with_pool()).changes == ()
    plane, worker = watch("lasting.cp1"), watch("lasting.worker1")

    cluster.suspend()
    cluster.resume()
    host.deploy(with_pool(memory=1), yes=True)
    cluster.kill()
    with closing(Hypervisor(os.environ["LIBVIRT_DEFAULT_URI"])) as hypervisor:
        hypervisor.domains.set_shares(UUID(root.findtext("uuid")), ())
    cluster.start()
    with pytest.raises(provisioner.RefusedError, match=r"workers\.worker\.firmware"):
        host.deploy(with_pool(memory=1, firmware="bios"), yes=True)
    assert plane() + worker() == [True] * 4

    cluster.replace("worker1", yes=True)
    assert worker() == [False] * 2
    worker = watch("lasting.worker1")
    host.deploy(with_pool(count=0), yes=True)
    assert plane() + worker() == [True, True, False, False]
    cluster.cleanup()
    assert plane() == [False] * 2


def test_a_node_that_was_never_ready_is_made_anew_without_its_nvram_and_tpm(host, spec, idle, watch):
    deploy_until("boot", spec("anew", control_plane=POOL))
    plane = watch("anew.cp1")
    deploy_until("machines", spec("anew"))
    assert plane() == [False] * 2
    assert not any(words in virsh("dumpxml", "anew.cp1") for words in ("<tpm", "efi", "pflash"))


def test_a_uefi_node_with_a_raw_nvram_gets_only_a_snapshot_without_memory(
    host, spec, unattested, monkeypatch
):
    cluster, events = host.deploy(spec("flash", control_plane=POOL)), []
    with monkeypatch.context() as patch:
        patch.setattr(libvirt.virDomain, "suspend", lambda _: pytest.fail("a node was paused"))
        with pytest.raises(provisioner.RefusedError, match="cannot hold the memory of cp1") as caught:
            cluster.create_snapshot("warm")
    assert ("`provisioner stop flash`" in caught.value.hint, cluster.snapshots()) == (True, [])

    cluster.stop()
    assert not cluster.create_snapshot("cold", on_event=events.append).memory
    assert "does not hold the TPM of cp1" in repr(events)
    cluster.restore_snapshot("cold")
    assert virsh("domstate", "flash.cp1") == "running"
    with closing(Hypervisor(os.environ["LIBVIRT_DEFAULT_URI"])) as hypervisor:
        if hypervisor.version() < saving.NAMES_SNAPSHOT_DISKS:
            with pytest.raises(provisioner.RefusedError, match="while that UEFI guest runs"):
                cluster.delete_snapshot("cold")
            cluster.stop()
    cluster.delete_snapshot("cold")
    assert cluster.snapshots() == []


def test_a_bios_node_with_a_tpm_gets_a_snapshot_with_memory(host, spec, unattested):
    cluster = host.deploy(spec("warm", control_plane={"count": 1, "tpm": True}))
    assert cluster.create_snapshot("warm").memory
    cluster.restore_snapshot("warm")
    assert virsh("domstate", "warm.cp1") == "running"


def test_a_device_that_the_host_lacks_is_refused_before_anything_is_made(host, spec, home):
    before = lab.inventory()
    for verb in (host.plan, host.deploy):
        with pytest.raises(provisioner.ConfigError, match=f"has no PCI device {ABSENT}"):
            verb(spec("absent", workers={"count": 1, "devices": ABSENT}))
    assert (lab.inventory(), (home / "clusterconfigs/absent").exists()) == (before, False)


def test_a_device_goes_to_one_defined_vm_even_if_two_plans_have_found_it_free(host, spec, monkeypatch):
    def wanting(name):
        return spec(name, control_plane={"count": 1, "devices": ABSENT})

    def with_real_users(hypervisor, _run):
        return replace(free, users=hypervisor.inventory.users())

    free = HostHardware(devices={ABSENT: PciDevice(ABSENT, group=1)})
    monkeypatch.setattr(hardware, "devices", with_real_users)
    deploy_until("machines", wanting("first"))
    address = ET.fromstring(virsh("dumpxml", "first.cp1")).find("devices/hostdev/source/address")
    assert address.attrib == {"domain": "0xfffe", "bus": "0xfe", "slot": "0x1f", "function": "0x7"}
    with pytest.raises(provisioner.ConflictError, match=r"in use: the VM first\.cp1 has it"):
        host.plan(wanting("second"))

    monkeypatch.setattr(hardware, "devices", lambda *_: free)
    with pytest.raises(provisioner.ConflictError, match=r"first\.cp1 has just taken"):
        deploy_until("machines", wanting("second"))
    assert "second.cp1" not in virsh("list", "--all", "--name").split()
