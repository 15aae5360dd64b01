"""Which node gets which hardware, and what is refused."""

import re
from contextlib import nullcontext
from dataclasses import replace
from uuid import UUID

import pytest
from packaging.version import Version

from provisioner.errors import CapacityError, ConflictError, RefusedError
from provisioner.plan.hardware import devices, saving
from provisioner.plan.model.hardware import DeviceUser, HostHardware, PciDevice
from provisioner.plan.model.seen import Power, SeenDomain
from tests.support import plans
from tests.support.plans import HOST, REQUEST, spec

A, A_AUDIO, B, B_AUDIO, C = "0000:01:00.0", "0000:01:00.1", "0000:02:00.0", "0000:02:00.1", "0000:03:00.0"
BRIDGE, NVME, SATA, UNSERVED = "0000:00:01.0", "0000:04:00.0", "0000:05:00.0", "0000:06:00.0"
DEVICES = (
    PciDevice(BRIDGE, group=1, is_bridge=True),
    PciDevice(A, "GA102", 1, "vfio-pci", is_gpu=True),
    PciDevice(A_AUDIO, "GA102 Audio", 1),
    PciDevice(B, group=2, driver="nouveau", is_gpu=True),
    PciDevice(B_AUDIO, group=2),
    PciDevice(C, group=3),
    PciDevice(NVME, group=4, host_use="the disk nvme0n1"),
    PciDevice(SATA, group=4),
    PciDevice(UNSERVED),
)
HARDWARE = HostHardware(devices={device.address: device for device in DEVICES})
CARDS = [A, A_AUDIO, B, B_AUDIO]


def plan(hardware=HARDWARE, host=HOST, overcommit=False, **keys):
    return plans.plan(host, replace(REQUEST, hardware={None: hardware}, overcommit=overcommit), **keys)


def deployed(done, *, ready=True):
    vms = zip((host := plans.deployed(done, ready=ready)).domains, done.nodes, strict=True)
    domains = (replace(vm, devices=node.devices, firmware=node.firmware, tpm=node.tpm) for vm, node in vms)
    return replace(host, domains=tuple(domains))


def replan(done, *, ready=True, request=(), hardware=HARDWARE, host=None, **keys):
    host = host or deployed(done, ready=ready)
    users = tuple(DeviceUser(address, vm.name, vm.uuid) for vm in host.domains for address in vm.devices)
    request = {"hardware": {None: replace(hardware, users=users)}, **dict(request)}
    return plans.replan(done, host=host, request=request, **keys)


def pool(count, listed, **keys):
    return {"name": "gpu", "count": count, "devices": listed, **keys}


def dealt(found):
    return {node.name: list(node.devices) for node in found.nodes if node.devices}


def test_each_group_has_its_own_firmware_and_tpm():
    found = plan(control_plane={"count": 1, "tpm": True}, workers={"count": 1, "firmware": "uefi"}, etcd=1)
    assert {node.name: (node.firmware, node.tpm) for node in found.nodes} == {
        "cp1": ("bios", True),
        "etcd1": ("bios", False),
        "worker1": ("uefi", False),
    }


@pytest.mark.parametrize(("feature", "keys"), [("uefi", {"firmware": "uefi"}), ("tpm", {"tpm": True})])
def test_a_host_that_lacks_a_feature_is_refused_only_for_a_new_node_that_needs_it(feature, keys):
    lacking, workers = HostHardware({feature: "install it"}), {"count": 1, **keys}
    with pytest.raises(RefusedError, match="libvirt does not find") as caught:
        plan(lacking, workers=workers)
    assert caught.value.hint == "install it"
    assert len(plan(lacking, workers=1).nodes) == 2
    assert replan(plan(workers=workers), hardware=lacking, workers=workers).changes == ()


def test_a_cloud_image_without_an_efi_partition_is_refused():
    with pytest.raises(RefusedError, match="centos-stream-9 has no EFI partition"):
        plan(os="centos-stream-9", workers={"count": 1, "firmware": "uefi"})


@pytest.mark.parametrize(
    ("count", "listed", "expected"),
    [
        (1, CARDS, {"gpu1": CARDS}),
        (2, CARDS, {"gpu1": [A, A_AUDIO], "gpu2": [B, B_AUDIO]}),
        (2, [B, A, A_AUDIO, B_AUDIO], {"gpu1": [B, B_AUDIO], "gpu2": [A, A_AUDIO]}),
        (2, [C, *CARDS], {"gpu1": [C], "gpu2": [A, A_AUDIO]}),
    ],
)
def test_iommu_groups_are_dealt_evenly_in_the_order_of_the_list(count, listed, expected):
    assert dealt(plan(workers=pool(count, listed))) == expected


def test_a_spare_device_and_a_gpu_with_a_driver_of_the_host_get_a_warning():
    [spare] = plan(workers=pool(2, [C, *CARDS])).warnings
    assert f"no node gets {B}, {B_AUDIO} until the count grows" in spare
    [driver] = plan(workers=pool(1, CARDS)).warnings
    assert f"take {B} from the host's driver nouveau" in driver


def test_nodes_keep_their_devices_while_the_pool_grows_and_shrinks():
    one = plan(workers=pool(1, [C]))
    three = replan(one, workers=pool(3, [*CARDS, C]))
    assert dealt(three) == {"gpu1": [C], "gpu2": [A, A_AUDIO], "gpu3": [B, B_AUDIO]}
    shrunk = replan(three, workers=pool(1, [*CARDS, C]))
    assert dealt(shrunk) == dealt(replan(three, workers=pool(1, [C]))) == {"gpu1": [C]}
    assert replan(shrunk, workers=pool(1, [*CARDS, C])).changes == ()
    assert dealt(replan(shrunk, workers=pool(2, [*CARDS, C]))) == {"gpu1": [C], "gpu2": [A, A_AUDIO]}


def test_a_replaced_node_gets_the_devices_that_its_old_vm_frees():
    done = plan(workers=pool(2, CARDS))
    found = replan(done, request={"replace": frozenset({"gpu1"})}, workers=pool(2, CARDS))
    assert (found.nodes[1].seen, dealt(found)) == (None, dealt(done))


@pytest.mark.parametrize(
    ("workers", "cause", "remedy"),
    [
        (pool(1, ["09:00.0"]), "has no PCI device 0000:09:00.0", "lspci -D"),
        (pool(1, [UNSERVED]), "has no IOMMU", "intel_iommu=on"),
        (pool(1, [BRIDGE]), "is a bridge", "behind it"),
        (pool(1, [NVME, SATA]), "in use: the host has it for the disk nvme0n1", "another device"),
        (pool(1, [A]), rf"shares the IOMMU group 1 with {A_AUDIO} \(GA102 Audio\)", f"add {A_AUDIO} to"),
        (pool(1, [SATA]), f"shares the IOMMU group 4 with {NVME}", "^move the card"),
        (pool(2, [A, A_AUDIO]), "no device is left for gpu2.*one IOMMU group", "lower the count"),
    ],
)
def test_a_device_that_a_node_cannot_have_is_refused(workers, cause, remedy):
    with pytest.raises(RefusedError, match=f"workers.gpu.devices: .*{cause}") as caught:
        plan(workers=workers)
    assert re.search(remedy, caught.value.hint)


def test_a_device_of_another_vm_is_refused():
    with pytest.raises(ConflictError, match="in use: the VM windows has it"):
        plan(replace(HARDWARE, users=(DeviceUser(C, "windows", UUID(int=9)),)), workers=pool(1, [C]))


def test_a_device_moves_to_another_pool_in_two_deploys():
    with pytest.raises(ConflictError, match=r"the VM test1\.gpu1 has it") as caught:
        replan(plan(workers=pool(1, [C])), workers=pool(1, [C], name="new"))
    assert "with one deploy" in caught.value.hint


def test_clusters_of_one_command_cannot_share_a_device():
    first = spec(workers=pool(1, [C]))
    devices.refuse_sharing([first, spec(name="other", workers=pool(1, CARDS)), spec(name="plain")])
    with pytest.raises(ConflictError, match=f"test1 and test2 both list {C}"):
        devices.refuse_sharing([first, spec(name="test2", control_plane={"count": 1, "devices": C})])


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        (pool(1, []), pool(1, [], firmware="uefi"), r'workers.gpu.firmware \(from "bios" to "uefi"\)'),
        (pool(1, [], tpm=True), pool(1, []), r"workers.gpu.tpm \(from true to false\)"),
        (pool(1, []), pool(1, [C]), "for gpu1, which was made without them"),
        (pool(1, []), pool(2, CARDS), "for gpu1, which was made without them"),
        (pool(1, [C]), pool(1, []), f"without {C}, which gpu1 has"),
        (pool(1, [C]), pool(1, [C, A, A_AUDIO]), f"{A}, {A_AUDIO} would go to no node"),
        (pool(1, CARDS), pool(2, CARDS), "no device is left for gpu2"),
    ],
)
def test_a_living_node_keeps_its_hardware_and_one_that_was_never_ready_is_made_anew(before, after, cause):
    done = plan(workers=before)
    with pytest.raises(RefusedError, match=cause):
        replan(done, workers=after)
    remade = replan(done, ready=False, workers=after)
    assert [vm.record.name for vm in remade.discard] == ["gpu1"]
    assert dealt(remade) == dealt(plan(workers=after))


def test_the_control_planes_firmware_is_fixed_too():
    with pytest.raises(RefusedError, match=r"control_plane\.firmware"):
        replan(plan(), control_plane={"count": 1, "firmware": "uefi"})


def test_hardware_that_was_added_to_a_vm_by_hand_is_left_alone():
    host = deployed(done := plan(workers=1))
    edited = replace(host, domains=tuple(replace(vm, devices=(C,), tpm=True) for vm in host.domains))
    assert replan(done, host=edited, workers=1).changes == ()


def test_pinned_memory_cannot_be_overcommitted():
    other = SeenDomain("other", UUID(int=9), Power.RUNNING, 1, 4 << 30)
    host, workers = replace(HOST, memory=8 << 30, domains=(other,)), pool(1, [C], memory=4)
    assert dealt(plan(host=host, overcommit=True, workers=workers))
    with pytest.raises(CapacityError, match="would pin 4 GiB of memory, and only 3 GiB"):
        plan(host=replace(host, domains=(replace(other, devices=(A,)),)), overcommit=True, workers=workers)


def node(**fields):
    return [replace(deployed(plan()).domains[0], **fields)]


@pytest.mark.parametrize(
    ("libvirt", "power", "nvram", "refusal"),
    [
        ("9.0", Power.RUNNING, "raw", "takes libvirt 10.10 and a qcow2 NVRAM"),
        ("10.9", Power.PAUSED, "qcow2", "the host has libvirt 10.9"),
        ("11.3", Power.RUNNING, "raw", "and a raw one"),
        ("9.2", Power.OFF, "raw", "takes no snapshot of cp1"),
        ("10.10", Power.RUNNING, "qcow2", None),
        ("9.0", Power.OFF, None, None),
        ("11.3", Power.OFF, "raw", None),
    ],
)
def test_which_libvirt_takes_a_snapshot_of_a_uefi_node(libvirt, power, nvram, refusal):
    saving.refuse_snapshot(node(power=power), Version(libvirt), "stop it")
    with pytest.raises(RefusedError, match=refusal) if refusal else nullcontext():
        saving.refuse_snapshot(node(power=power, firmware="uefi", nvram_format=nvram), Version(libvirt), "")


def test_an_old_libvirt_deletes_a_snapshot_of_a_uefi_node_only_while_that_is_off():
    saving.refuse_deleting_snapshot(node(firmware="uefi", power=Power.OFF), Version("9.0"))
    saving.refuse_deleting_snapshot(node(firmware="uefi"), Version("10.9"))
    with pytest.raises(RefusedError, match="while that UEFI guest runs"):
        saving.refuse_deleting_snapshot(node(firmware="uefi"), Version("10.8"))


def test_a_node_with_a_device_is_neither_saved_nor_cloned():
    saving.refuse_saving_devices(node(devices=(C,), power=Power.OFF), "stop it")
    with pytest.raises(RefusedError, match="memory of cp1 cannot be saved"):
        saving.refuse_saving_devices(node(devices=(C,)), "stop it")
    saving.refuse_cloning(spec(workers=pool(0, [C])))
    with pytest.raises(RefusedError, match=r"cannot be cloned: it has workers\.gpu\.devices"):
        saving.refuse_cloning(spec(workers=pool(1, [C])))
    with pytest.raises(RefusedError, match="could not be suspended"):
        saving.refuse_suspending_later([spec(workers=pool(1, [C]))])


def test_a_tpm_that_is_left_out_of_a_copy_gets_a_warning():
    assert saving.snapshot_warnings(node(tpm=True)) == saving.clone_warnings(node()) == []
    assert "does not hold the TPM of cp1" in saving.snapshot_warnings(node(tpm=True, power=Power.OFF))[0]
    assert "cp1 gets a new TPM" in saving.clone_warnings(node(tpm=True))[0]
