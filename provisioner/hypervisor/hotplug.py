"""Hot-plugs a node image into a running VM, as a read-only disk.

The VM's stored definition is not changed, so the disk is gone at the latest when the VM powers off.
"""

from __future__ import annotations

import contextlib
import xml.etree.ElementTree as ET
from uuid import UUID

import libvirt

from provisioner.hypervisor.calls import Connections, calling, render

# The guest finds the disk by this serial number, as /dev/disk/by-id/virtio-node-image.
SERIAL = "node-image"


class Hotplug:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def attach(self, vm: UUID, path: str) -> None:
        with calling("attach the node image to a VM"):
            domain = self._connections.domain(vm)
            if _attached(domain) is None:
                domain.attachDeviceFlags(
                    render("hotplug-disk", path=path, serial=SERIAL), libvirt.VIR_DOMAIN_AFFECT_LIVE
                )

    def detach(self, vm: UUID) -> str | None:
        """A condition for `Deadline.wait`: ask for the disk's removal, and return None once it is gone.

        The guest must agree to the removal, so this may take several calls.
        """
        with calling("detach the node image from a VM"):
            domain = self._connections.domain(vm)
            if (disk := _attached(domain)) is not None:
                # QEMU refuses a second request while the guest is still acting on the first.
                with contextlib.suppress(libvirt.libvirtError):
                    domain.detachDeviceFlags(
                        ET.tostring(disk, encoding="unicode"), libvirt.VIR_DOMAIN_AFFECT_LIVE
                    )
            return None if _attached(domain) is None else "the VM has not let go of the node image"


def _attached(domain: libvirt.virDomain) -> ET.Element | None:
    return ET.fromstring(domain.XMLDesc()).find(f"devices/disk[serial='{SERIAL}']")
