"""VMs: their definitions, power and network links."""

from __future__ import annotations

import contextlib
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from uuid import UUID

import libvirt

from provisioner.config.values.pci import address_parts
from provisioner.errors import ConflictError, HypervisorError
from provisioner.hypervisor import metadata
from provisioner.hypervisor.calls import Connections, calling, render, unless_gone
from provisioner.hypervisor.console import Console
from provisioner.hypervisor.hardware import pci
from provisioner.plan.model import names
from provisioner.plan.model.machines import Machine
from provisioner.plan.model.mounts import TAG_PREFIX, Share
from provisioner.plan.model.records import ClusterRecord, NodeRecord
from provisioner.plan.model.seen import Power, SeenDomain, SeenNode
from provisioner.waiting import Deadline

_UNDEFINE_ALL = (
    libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE
    | libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA
    | libvirt.VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA
    | libvirt.VIR_DOMAIN_UNDEFINE_NVRAM
)
# libvirt deletes a TPM's state by itself, unless someone has marked it as persistent. From 8.9 on, this flag
# deletes that too. The bindings may be older than the daemon, and lack its name.
_UNDEFINE_TPM, _UNDEFINE_TPM_SINCE = 1 << 5, 8_009_000
_POWER = {
    libvirt.VIR_DOMAIN_SHUTOFF: Power.OFF,
    libvirt.VIR_DOMAIN_PAUSED: Power.PAUSED,
    libvirt.VIR_DOMAIN_PMSUSPENDED: Power.PAUSED,
    libvirt.VIR_DOMAIN_CRASHED: Power.PAUSED,
}


def domain_xml(machine: Machine) -> str:
    return render(
        "domain",
        machine=machine,
        mac=names.mac(machine.address),
        metadata=machine.cluster and metadata.to_xml(machine.cluster, machine.node),
        targets=[_disk_target(index) for index in range(len(machine.disks) + 1)],
        devices=[address_parts(address) for address in machine.devices],
    )


def _disk_target(index: int) -> str:
    """vda to vdz, and then vdaa and so on."""
    high, low = divmod(index, 26)
    return "vd" + (chr(ord("a") + high - 1) if high else "") + chr(ord("a") + low)


class Domains:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._connection = connections.main

    def _get(self, uuid: UUID) -> libvirt.virDomain:
        return self._connections.domain(uuid)

    def all(self) -> tuple[SeenDomain, ...]:
        with calling("list VMs"):
            seen = (unless_gone(_describe, domain) for domain in self._connection.listAllDomains())
            return tuple(domain for domain in seen if domain)

    def define(self, machine: Machine) -> None:
        with calling(f"define the VM {machine.name}"):
            self._connections.for_vm(machine.uuid).defineXML(domain_xml(machine))

    def create_transient(self, machine: Machine) -> None:
        """Start a VM that libvirt destroys when this connection closes, however that comes about."""
        with calling(f"start the VM {machine.name}"):
            self._connection.createXML(domain_xml(machine), libvirt.VIR_DOMAIN_START_AUTODESTROY)

    def try_lock(self, name: str, holder: str) -> UUID | None:
        """Take a host-wide lock, held until `unlock` or the end of this connection. None if it is taken.

        The lock is an empty VM that never runs: libvirt allows one of each name.
        """
        flags = libvirt.VIR_DOMAIN_START_AUTODESTROY | libvirt.VIR_DOMAIN_START_PAUSED
        with calling(f"take the lock {name}"):
            try:
                return UUID(
                    self._connection.createXML(render("lock", name=name, holder=holder), flags).UUIDString()
                )
            except libvirt.libvirtError as error:
                taken = error.get_error_code() == libvirt.VIR_ERR_OPERATION_FAILED and name in str(error)
                if taken or unless_gone(self._connection.lookupByName, name):
                    return None
                raise

    def lock_holder(self, name: str) -> tuple[UUID, str] | None:
        with calling(f"look at the lock {name}"):
            document = unless_gone(lambda: self._connection.lookupByName(name).XMLDesc())
        if document is None:
            return None
        root = ET.fromstring(document)
        return UUID(root.findtext("uuid")), root.findtext("description", "")

    def unlock(self, lock: UUID) -> None:
        """End a lock. It ends with the connection anyway, but that may be much later, so this tries twice."""
        with contextlib.suppress(libvirt.libvirtError):
            Deadline().retry(lambda: self._get(lock).destroy(), libvirt.libvirtError, tries=2)

    def remove(self, uuid: UUID) -> None:
        """Remove the VM with its saved memory, its NVRAM and its TPM's state. Its disks stay."""
        self.kill(uuid)
        with calling("remove a VM"):
            if domain := unless_gone(self._get, uuid):
                knows_tpm = self._connections.for_vm(uuid).getLibVersion() >= _UNDEFINE_TPM_SINCE
                unless_gone(domain.undefineFlags, _UNDEFINE_ALL | _UNDEFINE_TPM * knows_tpm)

    def set_records(self, uuid: UUID, cluster: ClusterRecord, node: NodeRecord) -> None:
        with calling(f"update the metadata of {node.name}"):
            domain = self._get(uuid)
            domain.setMetadata(
                libvirt.VIR_DOMAIN_METADATA_ELEMENT,
                metadata.to_xml(cluster, node, qualified=False),
                metadata.PREFIX,
                names.NAMESPACE,
                libvirt.VIR_DOMAIN_AFFECT_CONFIG | (libvirt.VIR_DOMAIN_AFFECT_LIVE * domain.isActive()),
            )

    def set_size(self, uuid: UUID, cpus: int, memory: int) -> None:
        """Set the size for the VM's next start. The rest of its definition stays, with any edits by hand."""
        with calling("change a VM's size"):
            root = ET.fromstring(self._get(uuid).XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE))
            for tag, value in (("vcpu", cpus), ("memory", memory >> 10), ("currentMemory", memory >> 10)):
                for element in root.iterfind(tag):
                    element.text = str(value)
                    element.attrib.pop("current", None)
            self._connections.for_vm(uuid).defineXML(ET.tostring(root, encoding="unicode"))

    def set_shares(self, uuid: UUID, shares: Sequence[Share]) -> None:
        """Set our virtiofs devices for the VM's next start. The rest of its definition stays."""
        with calling("change a VM's shared folders"):
            root = ET.fromstring(self._get(uuid).XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE))
            [devices] = root.findall("devices")
            for element in _shares(root).values():
                devices.remove(element)
            devices.extend(ET.fromstring(render("share", share=share)) for share in shares)
            if shares and root.find("memoryBacking") is None:
                root.append(ET.fromstring(render("shared-memory")))
            self._connections.for_vm(uuid).defineXML(ET.tostring(root, encoding="unicode"))

    def set_autostart(self, uuid: UUID, wanted: bool) -> bool:
        """Return whether that changed anything."""
        with calling("set a VM's autostart"):
            domain = self._get(uuid)
            if bool(domain.autostart()) == wanted:
                return False
            domain.setAutostart(wanted)
            return True

    def power(self, uuid: UUID) -> Power:
        with calling("tell a VM's state"):
            state = unless_gone(lambda: self._get(uuid).state())
        return _POWER.get(state[0], Power.RUNNING) if state else Power.OFF

    def cpu_seconds(self, uuid: UUID) -> float:
        """The host's CPU time that the VM has taken since it was started. It is 0 for one that is off."""
        with calling("tell a VM's CPU time"), self._unless_ending(uuid):
            return float(self._get(uuid).info()[4] / 1e9)
        return 0.0

    def resident_memory(self, uuid: UUID) -> int:
        """The bytes of the host's memory that the VM's process holds now."""
        with calling("tell a VM's resident memory"), self._unless_ending(uuid):
            return int(self._get(uuid).memoryStats().get("rss", 0) << 10)
        return 0

    def stalled_on_disk(self, uuid: UUID) -> bool:
        with calling("tell a VM's state"):
            state, reason = self._get(uuid).state()
        return bool(state == libvirt.VIR_DOMAIN_PAUSED and reason == libvirt.VIR_DOMAIN_PAUSED_IOERROR)

    def boot(self, uuid: UUID) -> None:
        with calling("start a VM"):
            self._get(uuid).create()

    def pause(self, uuid: UUID) -> None:
        if self.power(uuid) is Power.RUNNING:
            with calling("pause a VM"), self._unless_ending(uuid):
                self._get(uuid).suspend()

    def resume(self, uuid: UUID) -> None:
        if self.power(uuid) is Power.PAUSED:
            with calling("resume a VM"), self._unless_ending(uuid):
                self._get(uuid).resume()

    def reset(self, uuid: UUID) -> None:
        with calling("reset a VM"):
            self._get(uuid).reset()

    def press_power_button(self, uuid: UUID) -> None:
        self._end(uuid, "shutdown")

    def kill(self, uuid: UUID) -> None:
        self._end(uuid, "destroy")

    def _end(self, uuid: UUID, method: str) -> None:
        with calling("power off a VM"):
            domain = unless_gone(self._get, uuid)
            with self._unless_ending(uuid):
                if domain and domain.isActive():
                    getattr(domain, method)()

    @contextlib.contextmanager
    def _unless_ending(self, uuid: UUID) -> Iterator[None]:
        """Ignore a libvirt error if the VM is shutting down or off.

        A VM may power off by itself at any time. Until its QEMU has ended, it is active but refuses calls.
        """
        try:
            yield
        except libvirt.libvirtError:
            state = unless_gone(lambda: self._get(uuid).state())
            if state and state[0] not in (libvirt.VIR_DOMAIN_SHUTDOWN, libvirt.VIR_DOMAIN_SHUTOFF):
                raise

    def is_connected(self, uuid: UUID) -> bool:
        with calling("look at a VM's network link"):
            return _is_connected(ET.fromstring(self._get(uuid).XMLDesc()))

    def set_link(self, uuid: UUID, *, up: bool) -> None:
        """Plug or pull the cable of a VM that is on. A VM always boots with it plugged in."""
        with calling("change a VM's network link"):
            domain = self._get(uuid)
            for interface in ET.fromstring(domain.XMLDesc()).findall("devices/interface")[:1]:
                for link in interface.findall("link"):
                    interface.remove(link)
                ET.SubElement(interface, "link", state="up" if up else "down")
                xml = ET.tostring(interface, encoding="unicode")
                domain.updateDeviceFlags(xml, libvirt.VIR_DOMAIN_AFFECT_LIVE)

    def console(self, uuid: UUID) -> Console | None:
        """The VM's serial console, or None if it cannot be opened, as when someone else is using it."""
        with contextlib.suppress(ConflictError, HypervisorError):
            return self.open_console(uuid)
        return None

    def open_console(self, uuid: UUID, *, force: bool = False) -> Console:
        with calling("open a VM's console"):
            return Console(self._get(uuid), force=force)


def _describe(domain: libvirt.virDomain) -> SeenDomain:
    root = ET.fromstring(domain.XMLDesc())
    name, uuid = root.findtext("name", ""), UUID(root.findtext("uuid"))
    power = _POWER.get(domain.state()[0], Power.RUNNING)
    cpus, memory = int(root.findtext("vcpu", "1")), int(root.findtext("memory", "0")) << 10
    files = tuple(source.attrib["file"] for source in root.iterfind("devices/disk//source[@file]"))
    cluster, node = metadata.from_xml(root)
    devices, nvram = pci.taken_by(root), root.find("os/nvram")
    is_uefi = (
        root.find("os[@firmware='efi']") is not None or root.find("os/loader[@type='pflash']") is not None
    )
    # A copy that someone made of a node has our metadata but another UUID, and is not ours.
    if cluster and node and uuid == names.vm_uuid(cluster.uuid, node.name):
        return SeenNode(
            name,
            uuid,
            power,
            cpus,
            memory,
            cluster,
            node,
            files=files,
            connected=_is_connected(root),
            autostart=bool(domain.autostart()),
            suspended=power is Power.OFF and bool(domain.hasManagedSaveImage()),
            shares=tuple(sorted(_shares(root))),
            devices=devices,
            firmware="uefi" if is_uefi else "bios",
            nvram_format=None if nvram is None else nvram.get("format", "raw"),
            tpm=root.find("devices/tpm") is not None,
        )
    return SeenDomain(name, uuid, power, cpus, memory, files=files, devices=devices)


def _shares(root: ET.Element) -> dict[Share, ET.Element]:
    return {
        Share(target.attrib["dir"], source.attrib["dir"]): element
        for element in root.iterfind("devices/filesystem")
        for source in element.iterfind("source[@dir]")
        for target in element.iterfind("target[@dir]")
        if target.attrib["dir"].startswith(TAG_PREFIX)
    }


def _is_connected(root: ET.Element) -> bool:
    return root.find("devices/interface[1]/link[@state='down']") is None
