"""What `doctor` says of UEFI, TPMs and PCI passthrough, and the packages that bring the first two."""

from __future__ import annotations

import re
from collections.abc import Iterator

from provisioner.host import facts
from provisioner.host.findings import Finding
from provisioner.plan.model.hardware import GROUP_REMEDY, IOMMU_REMEDY, Feature, HostHardware

PASSTHROUGH = "PCI passthrough"
# By the host's distribution, or one that it is like: the command that installs, and each feature's packages.
_PACKAGES: dict[str, tuple[str, dict[Feature, str]]] = {
    "debian": ("apt install", {"uefi": "ovmf", "tpm": "swtpm swtpm-tools"}),
    "fedora": ("dnf install", {"uefi": "edk2-ovmf", "tpm": "swtpm swtpm-tools"}),
    "suse": ("zypper install", {"uefi": "qemu-ovmf-x86_64", "tpm": "swtpm"}),
    "arch": ("pacman -S", {"uefi": "edk2-ovmf", "tpm": "swtpm"}),
}
_FEATURES: dict[Feature, tuple[str, str, str]] = {
    "uefi": ("UEFI", "OVMF", "firmware: uefi"),
    "tpm": ("TPM", "swtpm", "tpm: true"),
}


def remedy(run: facts.Run, feature: Feature) -> str:
    release = facts.output(run, "cat", "/etc/os-release") or ""
    families = re.findall(r"\w+", " ".join(re.findall(r"(?m)^ID(?:_LIKE)?=(.*)$", release)))
    for install, packages in (_PACKAGES[family] for family in families if family in _PACKAGES):
        return f"run `sudo {install} {packages[feature]}` on libvirt's host"
    return f"install {_FEATURES[feature][1]} on libvirt's host, from its distribution's packages"


def features(hardware: HostHardware) -> Iterator[Finding]:
    for feature, (check, program, key) in _FEATURES.items():
        if feature in hardware.lacking:
            message = f"libvirt finds no {program}, which only `{key}` needs"
            yield Finding(check, "warning", message, hardware.lacking[feature])
        else:
            yield Finding(check, "ok", f"libvirt has {program}")


def passthrough(hardware: HostHardware) -> Iterator[Finding]:
    """One finding for the IOMMU, and one for each GPU that the host does not use."""
    groups = {device.group for device in hardware.devices.values()} - {None}
    if not groups:
        yield Finding(
            PASSTHROUGH, "warning", "the host has no IOMMU, which only `devices` needs", IOMMU_REMEDY
        )
        return
    yield Finding(PASSTHROUGH, "ok", f"the IOMMU has {len(groups)} groups")
    for address, gpu in sorted(hardware.devices.items()):
        if not gpu.is_gpu or gpu.host_use or gpu.group is None:
            continue
        group = hardware.group_of(address)
        card = address.rpartition(".")[0]
        if user := next((user for user in hardware.users if user.address == address), None):
            yield Finding("GPU", "ok", f"{gpu} belongs to the VM {user.vm}")
        elif strangers := [str(each) for each in group if not each.address.startswith(card) or each.host_use]:
            message = f"{gpu} shares the IOMMU group {gpu.group} with {', '.join(strangers)}"
            yield Finding("GPU", "warning", message, f"for a node to have it alone, {GROUP_REMEDY}")
        else:
            yield Finding(
                "GPU", "ok", f"{gpu} is free: devices: [{', '.join(each.address for each in group)}]"
            )
