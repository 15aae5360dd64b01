"""Directory pools and their volumes. libvirt creates and fills them all, so the user needs no root."""

from __future__ import annotations

import contextlib
import xml.etree.ElementTree as ET
from collections.abc import Callable
from pathlib import Path
from typing import IO
from uuid import UUID

import libvirt

from provisioner.hypervisor.calls import calling, render, unless_gone
from provisioner.plan.model.seen import SeenPool

# The most that one message of libvirt's stream protocol carries on every version.
CHUNK = 262_120


class Storage:
    def __init__(self, connection: libvirt.virConnect) -> None:
        self._connection = connection

    def all(self) -> tuple[SeenPool, ...]:
        with calling("list storage pools"):
            pools = self._connection.listAllStoragePools()
            return tuple(SeenPool(pool.name(), UUID(pool.UUIDString())) for pool in pools)

    def find(self, uuid: UUID) -> Pool | None:
        with calling("look up a storage pool"):
            pool = unless_gone(self._connection.storagePoolLookupByUUIDString, str(uuid))
        return Pool(self._connection, pool) if pool else None

    def ensure(self, name: str, uuid: UUID, folder: Path) -> Pool:
        """The running pool, made in `folder` if it does not exist. Other processes may be making it too."""
        with calling(f"make the storage pool {name} in {folder}"):
            lookup = self._connection.storagePoolLookupByUUIDString
            pool = unless_gone(lookup, str(uuid))
            if pool is None:
                try:
                    pool = self._connection.storagePoolDefineXML(
                        render("pool", name=name, uuid=uuid, path=folder)
                    )
                except libvirt.libvirtError:
                    if (pool := unless_gone(lookup, str(uuid))) is None:
                        raise
            if not pool.autostart():
                pool.setAutostart(True)
        found = Pool(self._connection, pool)
        found.start()
        return found


class Pool:
    def __init__(self, connection: libvirt.virConnect, pool: libvirt.virStoragePool) -> None:
        self._connection = connection
        self._pool = pool
        self.name: str = pool.name()

    def start(self) -> None:
        with calling(f"start the storage pool {self.name}"):
            try:
                if not self._pool.isActive():
                    self._pool.create(libvirt.VIR_STORAGE_POOL_CREATE_WITH_BUILD)
            except libvirt.libvirtError:
                if not self._pool.isActive():
                    raise

    def refresh(self) -> None:
        with calling(f"read the storage pool {self.name}"):
            self._pool.refresh()

    def free_space(self) -> int:
        """The free bytes, as of the last refresh."""
        with calling(f"look at the storage pool {self.name}"):
            return int(self._pool.info()[3])

    def volumes(self) -> list[str]:
        with calling(f"list the volumes of {self.name}"):
            return sorted(volume.name() for volume in self._pool.listAllVolumes())

    def path(self, name: str) -> str:
        with calling(f"find the volume {name}"):
            return str(self._pool.storageVolLookupByName(name).path())

    def capacity(self, name: str) -> int:
        """A volume's size as a guest sees it."""
        with calling(f"look at the volume {name}"):
            return int(self._pool.storageVolLookupByName(name).info()[1])

    def space_taken(self, name: str) -> int:
        with calling(f"look at the volume {name}"):
            return int(self._pool.storageVolLookupByName(name).info()[2])

    def space_taken_by_all(self) -> int:
        """A volume that another command deletes meanwhile is left out."""
        with calling(f"look at the volumes of {self.name}"):
            found = (unless_gone(volume.info) for volume in self._pool.listAllVolumes())
            return sum(info[2] for info in found if info)

    def backing(self, name: str) -> str | None:
        """The path of the file that a volume is an overlay on."""
        with calling(f"look at the volume {name}"):
            document = self._pool.storageVolLookupByName(name).XMLDesc()
        return ET.fromstring(document).findtext("backingStore/path")

    def create_disk(self, name: str, size: int, backing: str | None = None) -> str:
        """A new, thin qcow2 volume, in place of any of that name. Returns its path."""
        with calling(f"create the volume {name}"):
            return str(self._create(name, size, "qcow2", backing).path())

    def upload(
        self, name: str, source: IO[bytes], size: int, progress: Callable[[int], None] | None = None
    ) -> str:
        """A new volume with the bytes of `source`, in place of any of that name. Returns its path."""
        with calling(f"write the volume {name}"):
            volume = self._create(name, 0, "raw", None)
            stream = self._connection.newStream()
            volume.upload(stream, 0, size)
            try:
                sent = 0
                while chunk := source.read(CHUNK):
                    sent += len(chunk)
                    while chunk:
                        chunk = chunk[stream.send(chunk) :]
                    if progress:
                        progress(sent)
                stream.finish()
            except BaseException:
                with contextlib.suppress(libvirt.libvirtError):
                    stream.abort()
                raise
            return str(volume.path())

    def read(self, name: str, limit: int, offset: int = 0) -> bytes | None:
        with calling(f"read the volume {name}"):
            volume = unless_gone(self._pool.storageVolLookupByName, name)
            if volume is None:
                return None
            stream = self._connection.newStream()
            volume.download(stream, offset, limit)
            data = b"".join(iter(lambda: stream.recv(CHUNK), b""))
            stream.finish()
            return data

    def download(self, name: str, write: Callable[[bytes], object]) -> None:
        with calling(f"read the volume {name}"):
            stream = self._connection.newStream()
            self._pool.storageVolLookupByName(name).download(stream, 0, 0)
            try:
                while chunk := stream.recv(CHUNK):
                    write(chunk)
                stream.finish()
            except BaseException:
                with contextlib.suppress(libvirt.libvirtError):
                    stream.abort()
                raise

    def file_size(self, name: str) -> int:
        with calling(f"look at the volume {name}"):
            volume = self._pool.storageVolLookupByName(name)
            return int(volume.infoFlags(libvirt.VIR_STORAGE_VOL_GET_PHYSICAL)[2])

    def await_format(self, name: str, wanted: str) -> str | None:
        """A condition for `Deadline.wait`: None once libvirt has detected an uploaded volume's format.

        Detection takes a refresh of the pool, which libvirt refuses while the pool is busy.
        """
        with contextlib.suppress(libvirt.libvirtError):
            self._pool.refresh()
        with calling(f"look at the volume {name}"):
            document = ET.fromstring(self._pool.storageVolLookupByName(name).XMLDesc())
        known = document.find(f"target/format[@type='{wanted}']") is not None
        return None if known else f"libvirt does not see {name} as {wanted}"

    def grow(self, name: str, size: int) -> None:
        if self.capacity(name) < size:
            with calling(f"resize the volume {name}"):
                self._pool.storageVolLookupByName(name).resize(size)

    def delete(self, name: str) -> None:
        with calling(f"delete the volume {name}"):
            if volume := unless_gone(self._pool.storageVolLookupByName, name):
                unless_gone(volume.delete)

    def remove(self) -> None:
        """Delete the pool, its folder and everything in it."""
        self.start()
        self.refresh()
        for name in self.volumes():
            self.delete(name)
        with calling(f"remove the storage pool {self.name}"):
            self._pool.destroy()
            self._pool.delete()
            self._pool.undefine()

    def _create(self, name: str, size: int, form: str, backing: str | None) -> libvirt.virStorageVol:
        self.delete(name)
        return self._pool.createXML(render("volume", name=name, size=size, format=form, backing=backing))
