"""What a host uses its PCI devices for, on a made-up sysfs, and the packages that doctor names."""

import json

import pytest

from provisioner.host import facts, pci_use
from provisioner.host.checks import hardware
from provisioner.plan.model.hardware import HostHardware


def disk(name, *children, kind="disk", **columns):
    empty = {"fstype": None, "uuid": None, "mountpoint": None}
    return {"name": name, "kname": name, "type": kind, **empty, **columns, "children": list(children)}


DISKS = [
    disk("nvme0n1", disk("nvme0n1p1", kind="part", mountpoint="/", uuid="u")),
    disk("sda", disk("sda1", disk("dm-0", kind="lvm"), kind="part")),
    disk("sdb", disk("sdb1", kind="part", fstype="ext4", uuid="idle")),
    disk("sdc", fstype="btrfs", uuid="u"),
    disk("sdd", fstype="zfs_member"),
]
LINKS = [
    {"ifname": "eno1", "addr_info": [{"scope": "global"}]},
    {"ifname": "eno2", "master": "br0"},
    {"ifname": "eno3", "addr_info": [{"scope": "link"}]},
    {"ifname": "eno4"},
    {"ifname": "vlan7", "link": "eno4"},
]
# Each name's bus. nvme0n1 itself is below no PCI device, as with NVMe multipath.
BLOCK = {"nvme0c0n1": 1, "sda": 2, "sdb": 3, "sdc": 4, "sdd": 5}
NET = {"eno1": 6, "eno2": 7, "eno3": 8, "eno4": 9}


def host(*command):
    answers = {"lsblk": {"blockdevices": DISKS}, "ip": LINKS}
    return json.dumps(answers[command[0]]) if command[0] in answers else facts.run(*command)


def test_the_host_needs_its_busy_disks_and_interfaces_and_its_console(tmp_path):
    for kind, buses in (("block", BLOCK), ("net", NET)):
        (folder := tmp_path / "class" / kind).mkdir(parents=True)
        for name, bus in buses.items():
            (folder / name).symlink_to(f"../../devices/pci0000:00/0000:0{bus}:00.0/{kind}/{name}")
    for address, is_console in (("0000:00:02.0", 1), ("0000:0a:00.0", 0)):
        (folder := tmp_path / "bus/pci/devices" / address).mkdir(parents=True)
        (folder / "boot_vga").write_text(f"{is_console}\n")
    assert pci_use.uses(host, str(tmp_path)) == {
        "0000:00:02.0": "its console",
        "0000:01:00.0": "the disk nvme0n1",
        "0000:02:00.0": "the disk sda",
        "0000:04:00.0": "the disk sdc",
        "0000:05:00.0": "the disk sdd",
        "0000:06:00.0": "the network interface eno1",
        "0000:07:00.0": "the network interface eno2",
        "0000:09:00.0": "the network interface eno4",
    }


def test_a_host_that_cannot_be_read_does_not_count_as_using_nothing(tmp_path):
    assert pci_use.uses(host, str(tmp_path)) is None


@pytest.mark.parametrize(
    ("release", "uefi", "tpm"),
    [
        ("ID=ubuntu\nID_LIKE=debian\n", "apt install ovmf`", "apt install swtpm swtpm-tools`"),
        (
            'ID="rocky"\nID_LIKE="rhel centos fedora"\n',
            "dnf install edk2-ovmf`",
            "dnf install swtpm swtpm-tools`",
        ),
        ("ID=nixos\n", "install OVMF", "install swtpm"),
    ],
)
def test_doctor_names_the_packages_of_the_hosts_distribution(release, uefi, tpm):
    lacking = {feature: hardware.remedy(lambda *_: release, feature) for feature in ("uefi", "tpm")}
    first, second = hardware.features(HostHardware(lacking))
    assert (first.check, first.level, uefi in first.remedy) == ("UEFI", "warning", True)
    assert (second.check, second.level, tpm in second.remedy) == ("TPM", "warning", True)
    assert {finding.level for finding in hardware.features(HostHardware())} == {"ok"}
