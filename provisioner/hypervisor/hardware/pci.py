"""Reads PCI devices from libvirt's XML: the host's node devices, and those that a domain takes."""

from __future__ import annotations

import xml.etree.ElementTree as ET

from provisioner.config.values.pci import format_address
from provisioner.plan.model.hardware import PciDevice

_PARTS = ("domain", "bus", "slot", "function")
# A domain takes a whole device as a hostdev, as a network interface or as an NVMe disk.
_TAKEN = (
    "devices/hostdev[@type='pci']/source/address",
    "devices/interface[@type='hostdev']/source/address[@type='pci']",
    "devices/disk[@type='nvme']/source/address",
)
# The first byte of the PCI class, for display controllers and processing accelerators.
_GPU_CLASSES = ("0x03", "0x12")
# Host, PCI-to-PCI and CardBus bridges. An ISA bridge is an ordinary member of its group.
_BRIDGE_CLASSES = ("0x0600", "0x0604", "0x0607")


def taken_by(domain: ET.Element) -> tuple[str, ...]:
    sources = (source for path in _TAKEN for source in domain.iterfind(path))
    return tuple(format_address(*(int(each.get(part, "0"), 0) for part in _PARTS)) for each in sources)


def device_of(node_device: ET.Element) -> PciDevice:
    [pci] = node_device.findall("capability[@type='pci']")
    group, pci_class = pci.find("iommuGroup"), pci.findtext("class", "")
    kinds = {each.get("type") for each in pci.iterfind("capability")}
    numbers = (
        each.get("id", "").removeprefix("0x") for tag in ("vendor", "product") for each in pci.iterfind(tag)
    )
    has_functions = pci.find("capability[@type='virt_functions']/address") is not None
    return PciDevice(
        address=format_address(*(int(pci.findtext(part, "0")) for part in _PARTS)),
        product=pci.findtext("product") or ":".join(numbers),
        group=None if group is None else int(group.attrib["number"]),
        driver=node_device.findtext("driver/name"),
        is_bridge=bool(kinds & {"pci-bridge", "cardbus-bridge"}) or pci_class.startswith(_BRIDGE_CLASSES),
        is_gpu=pci_class.startswith(_GPU_CLASSES),
        host_use="its virtual functions" if has_functions else None,
    )
