"""Asks libvirt which firmware, TPM emulator and PCI devices its host has."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from dataclasses import replace
from uuid import UUID

import libvirt

from provisioner.hypervisor.calls import calling, unless_gone
from provisioner.hypervisor.hardware import pci
from provisioner.plan.model.hardware import DeviceUser, Feature, PciDevice


class Inventory:
    def __init__(self, connection: libvirt.virConnect) -> None:
        self._connection = connection

    def features(self) -> set[Feature]:
        """libvirt offers `efi` if a descriptor names an OVMF for q35, and `emulator` if it finds swtpm."""
        with calling("tell what a VM can have"):
            root = ET.fromstring(self._connection.getDomainCapabilities(None, "x86_64", "q35", None))

        def values(path: str) -> set[str | None]:
            return {value.text for value in root.iterfind(f"{path}/value")}

        # An older libvirt does not report the versions.
        versions = values("devices/tpm/enum[@name='backendVersion']") or {"2.0"}
        offered: dict[Feature, bool] = {
            "uefi": "efi" in values("os/enum[@name='firmware']"),
            "tpm": "emulator" in values("devices/tpm/enum[@name='backendModel']") and "2.0" in versions,
        }
        return {feature for feature, is_offered in offered.items() if is_offered}

    def devices(self) -> dict[str, PciDevice]:
        """The host's PCI devices, by address."""
        kinds = (
            libvirt.VIR_CONNECT_LIST_NODE_DEVICES_CAP_PCI_DEV | libvirt.VIR_CONNECT_LIST_NODE_DEVICES_CAP_MDEV
        )
        with calling("list the host's PCI devices"):
            documents = [unless_gone(each.XMLDesc) for each in self._connection.listAllDevices(kinds)]
        roots = [ET.fromstring(document) for document in documents if document]
        divided = {
            root.findtext("parent") for root in roots if root.find("capability[@type='mdev']") is not None
        }
        found = {}
        for root in (root for root in roots if root.find("capability[@type='pci']") is not None):
            device = pci.device_of(root)
            if root.findtext("name") in divided:
                device = replace(device, host_use="its mediated devices")
            found[device.address] = device
        return found

    def users(self) -> tuple[DeviceUser, ...]:
        """The devices that any VM has now, or will have at its next start."""
        found = []
        with calling("look for what uses the host's PCI devices"):
            for domain in self._connection.listAllDomains():
                for flags in (0, libvirt.VIR_DOMAIN_XML_INACTIVE):
                    addresses = pci.taken_by(ET.fromstring(unless_gone(domain.XMLDesc, flags) or "<domain/>"))
                    found += [
                        DeviceUser(each, domain.name(), UUID(domain.UUIDString())) for each in addresses
                    ]
        return tuple(dict.fromkeys(found))
