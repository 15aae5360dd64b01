"""What the lab does with a VM that has UEFI or a TPM, and with node images of an older cloud image."""

import json

from tests.lab.labkit import cli
from tests.lab.labkit.native import emulator, places
from tests.lab.labkit.native.command_line import CommandLine


def vm(lab, *more):
    file = {"driver": "file", "filename": str(lab / places.POOLS / "cp1.qcow2"), "node-name": "storage"}
    content = {"driver": "qcow2", "file": "storage", "node-name": "format"}
    disk = {"driver": "virtio-blk-pci", "drive": "format"}
    words = ["-blockdev", json.dumps(file), "-blockdev", json.dumps(content), "-device", json.dumps(disk)]
    return CommandLine([*words, *more])


def test_a_native_node_is_parked_without_its_uefi(tmp_path):
    flash = "pflash0=libvirt-pflash0-format,pflash1=libvirt-pflash1-format"
    words = vm(tmp_path, "-machine", f"pc-q35-7.2,usb=off,{flash},acpi=on").parked("halt", "monitor", 9)
    assert words[words.index("-machine") + 1] == "pc-q35-7.2,usb=off,acpi=on"
    assert words[-2:] == ["-bios", "halt"]


def test_a_vm_with_a_tpm_is_emulated_even_among_native_nodes(tmp_path):
    assert emulator._is_native(tmp_path, vm(tmp_path))
    assert not emulator._is_native(tmp_path, vm(tmp_path, "-tpmdev", "emulator,id=tpm-tpm0,chardev=chrtpm"))


def test_a_new_cloud_image_ends_the_old_node_images_and_leaves_their_disks(tmp_path):
    (images := tmp_path / "pools/node-images").mkdir(parents=True)
    for name in ("node-0f.json", "node-0f.qcow2"):
        (images / name).touch()
    cli.forget_node_images(tmp_path)
    assert [path.name for path in images.iterdir()] == ["node-0f.qcow2"]
