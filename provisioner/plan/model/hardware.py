"""What a host can give to a VM beside CPUs, memory and disks, and the PCI devices that a spec lists."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from uuid import UUID

from provisioner.config import ClusterSpec

Feature = Literal["uefi", "tpm"]

VFIO_DRIVER = "vfio-pci"
IOMMU_REMEDY = (
    "turn on VT-d or AMD-Vi in the host's firmware, add intel_iommu=on to the kernel's command line"
    " on an Intel host, and reboot"
)
GROUP_REMEDY = "move the card to another slot, or turn on ACS in the host's firmware"


@dataclass(frozen=True)
class PciDevice:
    """One function of a PCI device.

    Attributes:
        address: Its address on the host, such as `0000:01:00.0`.
        product: Its name, or else its vendor's and its model's numbers.
        group: Its IOMMU group, or None if no IOMMU serves it.
        driver: The driver that the host has bound to it.
        is_bridge: Whether it leads to another bus. VFIO neither needs nor takes such a member of a group.
        is_gpu: Whether it is a display controller or a processing accelerator.
        host_use: What the host itself needs it for, as the end of the sentence "the host uses it for ...".
    """

    address: str
    product: str = ""
    group: int | None = None
    driver: str | None = None
    is_bridge: bool = False
    is_gpu: bool = False
    host_use: str | None = None

    def __str__(self) -> str:
        return f"{self.address} ({self.product})" if self.product else self.address


@dataclass(frozen=True)
class DeviceUser:
    """A VM that has a PCI device, whether it runs or is only defined."""

    address: str
    vm: str
    uuid: UUID


@dataclass(frozen=True)
class HostHardware:
    """`lacking` has the remedy for each feature that the host cannot give. `devices` is by address."""

    lacking: Mapping[Feature, str] = field(default_factory=dict)
    devices: Mapping[str, PciDevice] = field(default_factory=dict)
    users: tuple[DeviceUser, ...] = ()

    def group_of(self, address: str) -> list[PciDevice]:
        """The devices that can only go to a VM together with this one, and the device itself."""
        group = self.devices[address].group
        members = (d for d in self.devices.values() if group is not None and d.group == group)
        return sorted((d for d in members if not d.is_bridge), key=lambda device: device.address)


@dataclass(frozen=True)
class DeviceList:
    """The PCI devices of the control plane or of a pool. `key` is how messages name the list."""

    key: str
    addresses: tuple[str, ...]
    nodes: tuple[str, ...]


def device_lists(spec: ClusterSpec) -> list[DeviceList]:
    """Return a list for each group that has nodes, even if the list is empty."""
    plane = tuple(f"cp{number + 1}" for number in range(spec.control_plane.count))
    return [
        DeviceList("control_plane.devices", spec.control_plane.devices, plane),
        *(DeviceList(f"workers.{p.name}.devices", p.devices, p.node_names) for p in spec.workers if p.count),
    ]
