"""Reads libvirt's XML descriptions without parsing them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from uuid import UUID

import libvirt

from provisioner.hypervisor.calls import Connections, calling, unless_gone


class Documents:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._connection = connections.main

    def domain(self, uuid: UUID) -> str:
        with calling("describe a VM"):
            return str(self._connections.domain(uuid).XMLDesc())

    def network(self, uuid: UUID) -> str:
        with calling("describe the network"):
            return str(self._connection.networkLookupByUUIDString(str(uuid)).XMLDesc())

    def pool(self, uuid: UUID) -> str:
        with calling("describe the pool"):
            return str(self._connection.storagePoolLookupByUUIDString(str(uuid)).XMLDesc())

    def of_disk_users(self, but_pool: str) -> Iterator[tuple[str, str]]:
        """A label and the XML of everything that could use a disk: each VM, snapshot and volume on the host.

        The volumes of the pool named `but_pool` are left out.
        """
        with calling("look for what uses the node images"):
            for domain in self._connection.listAllDomains():
                snapshots = unless_gone(domain.listAllSnapshots) or ()
                for get in (domain.XMLDesc, *(snapshot.getXMLDesc for snapshot in snapshots)):
                    yield f"the VM {domain.name()}", unless_gone(get) or ""
            for pool in self._connection.listAllStoragePools(libvirt.VIR_CONNECT_LIST_STORAGE_POOLS_ACTIVE):
                if pool.name() == but_pool:
                    continue
                # A refresh finds files that were made without libvirt. It fails while the pool is busy.
                with contextlib.suppress(libvirt.libvirtError):
                    pool.refresh()
                for volume in unless_gone(pool.listAllVolumes) or ():
                    yield f"the volume {pool.name()}/{volume.name()}", unless_gone(volume.XMLDesc) or ""
