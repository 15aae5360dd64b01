"""One VM's internal snapshots. Each describes the cluster-wide snapshot that it is a part of."""

from __future__ import annotations

import json
import struct
import xml.etree.ElementTree as ET
from uuid import UUID

import libvirt
from pydantic import BaseModel, ValidationError

from provisioner.errors import HypervisorError
from provisioner.hypervisor import qcow2
from provisioner.hypervisor.calls import Connections, calling, render, unless_gone
from provisioner.hypervisor.storage import Pool
from provisioner.plan.model.records import ALTERNATE_PREFIX, SnapshotPart
from provisioner.results import Timestamp

VERSION = 1
# QEMU would take a label of digits for a snapshot's number. The prefix also marks a snapshot as ours.
PREFIX = "provisioner."


class _Description(BaseModel):
    """The JSON in a libvirt snapshot's description. Keys that a later release adds are ignored."""

    version: int
    id: str
    created: Timestamp
    members: tuple[str, ...]


class Snapshots:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def parts(self, vm: UUID) -> list[SnapshotPart]:
        with calling("list a VM's snapshots"):
            snapshots = self._connections.domain(vm).listAllSnapshots()
            documents = [unless_gone(s.getXMLDesc) for s in snapshots if s.getName().startswith(PREFIX)]
        return [part for document in documents if document and (part := _part(ET.fromstring(document)))]

    def create(self, vm: UUID, part: SnapshotPart) -> None:
        description = _Description(version=VERSION, id=part.id, created=part.created, members=part.members)
        xml = render(
            "snapshot", name=PREFIX + part.name, description=json.dumps(description.model_dump(mode="json"))
        )
        with calling(f"take the snapshot {part.label}"):
            domain = self._connections.domain(vm)
            domain.snapshotCreateXML(xml, libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_ATOMIC)

    def revert(self, vm: UUID, part: SnapshotPart) -> None:
        """Leaves the VM paused, or off if the snapshot holds no memory."""
        flags = libvirt.VIR_DOMAIN_SNAPSHOT_REVERT_FORCE
        if part.memory:
            flags |= libvirt.VIR_DOMAIN_SNAPSHOT_REVERT_PAUSED
        with calling(f"go back to the snapshot {part.label}"):
            domain = self._connections.domain(vm)
            domain.revertToSnapshot(domain.snapshotLookupByName(PREFIX + part.name), flags)

    def delete(self, vm: UUID, part: SnapshotPart) -> None:
        with calling(f"delete the snapshot {part.label}"):
            domain = self._connections.domain(vm)
            if snapshot := unless_gone(domain.snapshotLookupByName, PREFIX + part.name):
                snapshot.delete()


def sizes_in(pool: Pool, volume: str) -> dict[str, int]:
    """Return the bytes that each of our snapshots takes in a qcow2 volume, by the name of its part."""
    try:
        found = qcow2.snapshot_sizes(lambda offset, length: pool.read(volume, length, offset) or b"")
    except struct.error as error:
        raise HypervisorError(f"the volume {volume} has changed while it was read") from error
    return {name.removeprefix(PREFIX): size for name, size in found.items() if name.startswith(PREFIX)}


def _part(root: ET.Element) -> SnapshotPart | None:
    try:
        description = _Description.model_validate_json(root.findtext("description", ""))
    except ValidationError:
        return None
    if description.version != VERSION:
        return None
    name = root.findtext("name", "").removeprefix(PREFIX)
    return SnapshotPart(
        label=name.removeprefix(ALTERNATE_PREFIX),
        alternate=name.startswith(ALTERNATE_PREFIX),
        id=description.id,
        created=description.created,
        members=description.members,
        memory=root.findtext("state") != "shutoff",
        vm_memory=int(root.findtext("domain/memory", "0")) << 10,
    )
