"""Copies the disks of a VM that goes on running, by libvirt's block copy.

QEMU copies what the disk has beyond its backing file, and from then on mirrors each write. When the job is
ended, the copy is the disk as it was at that instant. The VM's own files and snapshots stay as they are.
"""

from __future__ import annotations

import xml.etree.ElementTree as ET
from pathlib import PurePosixPath
from uuid import UUID

import libvirt

from provisioner.hypervisor.calls import Connections, calling, render, unless_gone

_FLAGS = (
    libvirt.VIR_DOMAIN_BLOCK_COPY_SHALLOW
    | libvirt.VIR_DOMAIN_BLOCK_COPY_REUSE_EXT
    | libvirt.VIR_DOMAIN_BLOCK_COPY_TRANSIENT_JOB
)


class Copies:
    """A job is known by the name of the folder that it copies into, so that no one else's is touched."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def start(self, vm: UUID, source: str, target: str) -> None:
        """`target` must be an empty overlay on the backing file of `source`."""
        with calling(f"copy the disk {source}"):
            self._connections.domain(vm).blockCopy(source, render("copy-target", path=target), {}, _FLAGS)

    def caught_up(self, vm: UUID, folder: str) -> dict[str, bool]:
        """Tell for each disk that is being copied whether its copy is whole. A failed job is left out."""
        with calling("look at the copies of a VM's disks"):
            document = unless_gone(lambda: self._connections.domain(vm).XMLDesc())
        return {
            disk.findall("target")[0].attrib["dev"]: disk.find("mirror[@ready='yes']") is not None
            for disk in ET.fromstring(document or "<domain/>").iterfind("devices/disk")
            for target in disk.iterfind("mirror/source[@file]")
            if PurePosixPath(target.attrib["file"]).parent.name == folder
        }

    def end(self, vm: UUID, folder: str) -> int:
        """End the jobs, and return how many of the copies are whole."""
        jobs = self.caught_up(vm, folder)
        with calling("end the copy of a VM's disk"):
            for disk in jobs:
                self._connections.domain(vm).blockJobAbort(disk, 0)
        return sum(jobs.values())
