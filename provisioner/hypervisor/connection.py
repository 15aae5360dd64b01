"""One connection to a libvirt host, and the survey of what is on it."""

from __future__ import annotations

import contextlib
import xml.etree.ElementTree as ET
from uuid import UUID

import libvirt
from packaging.version import Version

from provisioner.errors import HypervisorError, RefusedError
from provisioner.hypervisor.calls import Connections, calling, starting_daemon
from provisioner.hypervisor.copies import Copies
from provisioner.hypervisor.documents import Documents
from provisioner.hypervisor.domains import Domains
from provisioner.hypervisor.hardware.inventory import Inventory
from provisioner.hypervisor.hotplug import Hotplug
from provisioner.hypervisor.images import Images
from provisioner.hypervisor.networks import Networks
from provisioner.hypervisor.saved_memory import SavedMemory
from provisioner.hypervisor.snapshots import Snapshots
from provisioner.hypervisor.storage import Storage
from provisioner.plan.model.seen import SeenHost


class Hypervisor:
    def __init__(self, uri: str) -> None:
        try:
            self._connection = libvirt.open(uri)
            self.uri: str = self._connection.getURI()
        except libvirt.libvirtError as error:
            denied = "Permission denied" in str(error) or "authentication" in str(error)
            if denied and "+ssh:" in uri:
                raise RefusedError(
                    f"your account may not use libvirt at {uri}: {error}",
                    hint="join the `libvirt` group on that host",
                ) from error
            hint = starting_daemon(error) or "install libvirt (`make setup`), start it, and join its group"
            raise HypervisorError(
                f"cannot connect to libvirt at {uri}: {error}",
                hint="join the `libvirt` group, and log in again" if denied else hint,
            ) from error
        self._connections = Connections(self._connection)
        self.domains = Domains(self._connections)
        self.networks = Networks(self._connection)
        self.storage = Storage(self._connection)
        self.images = Images(self.storage)
        self.copies = Copies(self._connections)
        self.documents = Documents(self._connections)
        self.hotplug = Hotplug(self._connections)
        self.inventory = Inventory(self._connection)
        self.saved_memory = SavedMemory(self._connections)
        self.snapshots = Snapshots(self._connections)

    def close(self) -> None:
        with contextlib.suppress(libvirt.libvirtError):
            self._connection.close()

    def place(self, vm: UUID, host: Hypervisor) -> None:
        """Record that the VM is on another host, so that all calls about it go there."""
        self._connections.elsewhere[vm] = host._connection

    def survey(self) -> SeenHost:
        """The host's size, and all the networks, pools and VMs on it, whoever owns them."""
        with calling("describe the host"):
            _, memory_mib, cpus, *_ = self._connection.getInfo()
        return SeenHost(cpus, memory_mib << 20, self.networks.all(), self.storage.all(), self.domains.all())

    def version(self) -> Version:
        with calling("tell its version"):
            major, rest = divmod(self._connection.getLibVersion(), 1_000_000)
        return Version(f"{major}.{rest // 1000}")

    def identity(self) -> tuple[str | None, str]:
        """The host's UUID and name, which are the same through every URI that leads to it."""
        with calling("tell its identity"):
            capabilities = ET.fromstring(self._connection.getCapabilities())
            return capabilities.findtext("host/uuid"), self._connection.getHostname()

    def domain_types(self) -> set[str]:
        """How this host can run x86-64 guests: `kvm`, and `qemu` for emulation."""
        with calling("tell its capabilities"):
            capabilities = ET.fromstring(self._connection.getCapabilities())
        return {
            domain.attrib["type"] for domain in capabilities.iterfind("guest/arch[@name='x86_64']/domain")
        }
