"""Reading the command line that libvirt gives QEMU, and changing it so that the VM stays parked."""

import fcntl
import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path

TUNGETIFF = 0x800454D2
MONITOR = re.compile(r"socket,id=charmonitor,fd=(\d+),")


@dataclass(frozen=True)
class Disk:
    """`node` is QEMU's name for the disk's content."""

    node: str
    file: Path
    serial: str | None = None
    read_only: bool = False


class CommandLine:
    def __init__(self, arguments):
        self._arguments = arguments

    @property
    def name(self):
        return self._values("-name")[0].removeprefix("guest=").partition(",")[0]

    @property
    def uuid(self):
        return self._values("-uuid")[0]

    @property
    def disks(self):
        nodes = {node["node-name"]: node for node in self._objects("-blockdev")}
        return [disk_of(device, nodes) for device in self._devices("virtio-blk-pci")]

    @property
    def has_tpm(self):
        return "-tpmdev" in self._arguments

    @property
    def mac(self):
        return self._devices("virtio-net-pci")[0]["mac"]

    @property
    def bridge(self):
        """The bridge that libvirt has put the VM's tap device on, or None."""
        for tap in self._objects("-netdev"):
            request = fcntl.ioctl(int(tap["fd"]), TUNGETIFF, bytes(40))
            return Path("/sys/class/net", request.partition(b"\0")[0].decode(), "master").resolve().name
        return None

    @property
    def monitor(self):
        """The descriptor of the socket that libvirt connects to."""
        return next(int(found[1]) for value in self._values("-chardev") if (found := MONITOR.match(value)))

    def parked(self, bios, monitor_path, own_monitor):
        """The same VM, with firmware that does nothing, and disks that QEMU may export."""
        changed = list(self._arguments)
        for index, (option, value) in enumerate(itertools.pairwise(self._arguments), 1):
            if option == "-chardev" and MONITOR.match(value):
                changed[index] = f"socket,id=charmonitor,path={monitor_path},server=on,wait=off"
            elif option == "-machine":  # With UEFI's flash, QEMU would ignore -bios and boot the disk.
                changed[index] = re.sub(r",pflash[01]=[^,]*", "", value)
            elif option == "-sandbox":  # It forbids the mount of an export.
                changed[index] = "off"
            elif option == "-device" and '"virtio-blk-pci"' in value:
                changed[index] = json.dumps(json.loads(value) | {"share-rw": True})
            elif option == "-blockdev":  # A node's data need not outlive a crash of the machine.
                changed[index] = json.dumps(json.loads(value) | {"cache": {"no-flush": True}})
        own = ["-chardev", f"socket,id=lab,fd={own_monitor}", "-mon", "chardev=lab,mode=control"]
        return [*changed, *own, "-bios", str(bios)]

    def _values(self, option):
        return [value for before, value in itertools.pairwise(self._arguments) if before == option]

    def _objects(self, option):
        return [json.loads(value) for value in self._values(option) if value.startswith("{")]

    def _devices(self, driver):
        return [device for device in self._objects("-device") if device["driver"] == driver]


def disk_of(device, nodes):
    """`nodes` are QEMU's block nodes by name."""
    content = nodes[device["drive"]]
    file = Path(nodes[content["file"]].get("filename", "/"))
    return Disk(device["drive"], file, device.get("serial"), content.get("read-only", False))
