"""A VM's memory on the host's disk, which libvirt calls a managed save.

`suspend` makes one, and so does a host that shuts down while the VM runs.
"""

from __future__ import annotations

from pathlib import Path
from uuid import UUID

import libvirt

from provisioner.hypervisor import metadata
from provisioner.hypervisor.calls import Connections, calling, render, unless_gone
from provisioner.plan.model import names
from provisioner.waiting import Deadline

# libvirt has no call that tells this folder, and no setting that moves it.
FOLDER = Path("/var/lib/libvirt/qemu/save")


class SavedMemory:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def save(self, vm: UUID) -> None:
        """Save the memory of a VM that is on, and end its QEMU."""
        with calling("save a VM's memory"):
            self._connections.domain(vm).managedSave(libvirt.VIR_DOMAIN_SAVE_PAUSED)

    def load(self, vm: UUID) -> bool:
        """Start the VM from its saved memory, and leave it paused.

        Returns False if libvirt has found the file damaged. It then deletes it, and the VM is about to boot.
        """
        with calling("load a VM's saved memory"):
            domain = self._connections.domain(vm)
            domain.createWithFlags(libvirt.VIR_DOMAIN_START_PAUSED)
            # The file holds a copy of the VM's definition, whose records may have been updated since.
            element = libvirt.VIR_DOMAIN_METADATA_ELEMENT
            records = domain.metadata(element, names.NAMESPACE, libvirt.VIR_DOMAIN_AFFECT_CONFIG)
            domain.setMetadata(
                element, records, metadata.PREFIX, names.NAMESPACE, libvirt.VIR_DOMAIN_AFFECT_LIVE
            )
            return bool(domain.state()[1] != libvirt.VIR_DOMAIN_PAUSED_USER)

    def is_moving(self, vm: UUID) -> bool:
        """Whether libvirt is saving or loading the memory. It goes on with that if its client is killed."""
        with calling("look at a VM's job"):
            try:
                return bool(self._connections.domain(vm).jobInfo()[0] != libvirt.VIR_DOMAIN_JOB_NONE)
            except libvirt.libvirtError as error:
                # The question has to wait for a load, and is invalid once the VM is off.
                answers = {libvirt.VIR_ERR_OPERATION_TIMEOUT: True, libvirt.VIR_ERR_OPERATION_INVALID: False}
                if error.get_error_code() not in answers:
                    raise
                return answers[error.get_error_code()]

    def sizes(self) -> dict[str, int]:
        """The bytes that saved memory takes on this host's disk, by the name of each VM that has some.

        Only root can look into the folder, and libvirt tells a file's size only within a pool. So the folder
        is a transient pool for a moment. Another process may end that pool early, or have left it behind.
        """
        connection, uuid = self._connections.main, names.shared_uuid(names.SAVED_MEMORY_POOL)
        xml = render("pool", name=names.SAVED_MEMORY_POOL, uuid=uuid, path=FOLDER)

        def read() -> dict[str, int]:
            pool = unless_gone(connection.storagePoolLookupByUUIDString, str(uuid))
            pool = pool or connection.storagePoolCreateXML(xml)
            try:
                pool.refresh()
                return {file.name().removesuffix(".save"): file.info()[2] for file in pool.listAllVolumes()}
            finally:
                pool.destroy()

        with calling("tell the size of saved memory"):
            return Deadline().retry(read, libvirt.libvirtError, tries=5, pause=0.1)

    def forget(self, vm: UUID) -> None:
        """Delete any saved memory, so that the VM's next start is a boot."""
        with calling("drop a VM's saved memory"):
            domain = self._connections.domain(vm)
            if domain.hasManagedSaveImage():
                domain.managedSaveRemove()
