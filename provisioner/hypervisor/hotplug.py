"""Lends a running VM one more disk, read-only. Its definition is untouched, so the loan ends at power-off."""

from __future__ import annotations

import contextlib
import xml.etree.ElementTree as ET
from uuid import UUID

import libvirt

from provisioner.hypervisor.calls import Connections, calling, render

# The guest finds the disk by this, as /dev/disk/by-id/virtio-node-image.
SERIAL = "node-image"


class Loans:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def lend(self, vm: UUID, path: str) -> None:
        with calling("attach the node image to a VM"):
            domain = self._connections.domain(vm)
            if _lent(domain) is None:
                domain.attachDeviceFlags(
                    render("loan", path=path, serial=SERIAL), libvirt.VIR_DOMAIN_AFFECT_LIVE
                )

    def take_back(self, vm: UUID) -> str | None:
        """None once the disk is gone. The guest has a say in it, so that may take several calls."""
        with calling("detach the node image from a VM"):
            domain = self._connections.domain(vm)
            if (disk := _lent(domain)) is not None:
                # QEMU refuses a second request while the guest is still acting on the first.
                with contextlib.suppress(libvirt.libvirtError):
                    domain.detachDeviceFlags(
                        ET.tostring(disk, encoding="unicode"), libvirt.VIR_DOMAIN_AFFECT_LIVE
                    )
            return None if _lent(domain) is None else "the VM has not let go of the node image"


def _lent(domain: libvirt.virDomain) -> ET.Element | None:
    return ET.fromstring(domain.XMLDesc()).find(f"devices/disk[serial='{SERIAL}']")
