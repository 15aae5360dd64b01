"""Which PCI devices the host itself needs: for a disk in use, a network interface in use, or its console.

libvirt's node devices do not tell that, and libvirt would take such a device from the running host.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from provisioner.host import facts

_ADDRESS = re.compile(r"(?<=/)[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7](?=/)")
# Each line is a name and a path below the devices that lead to it. The last command may match no file.
_PATHS = (
    'find "$1/class/net" "$1/class/block" -mindepth 1 -maxdepth 1 -type l -printf "%f %l\\n" || exit; '
    'grep -lsx 1 "$1"/bus/pci/devices/*/boot_vga | sed "s/^/console /"'
)
# A pool or a file system of several disks is mounted through one of them at most.
_SHARED_FILE_SYSTEMS = ("zfs_member", "ceph_bluestore", "bcache")


def uses(run: facts.Run, sysfs: str = "/sys") -> dict[str, str] | None:
    """By address, what the host has a device for. None if that cannot be told."""
    listing = facts.output(run, "sh", "-c", _PATHS, "-", sysfs)
    disks = _json(run, "lsblk", "--json", "--output", "NAME,KNAME,TYPE,FSTYPE,UUID,MOUNTPOINT")
    links = _json(run, "ip", "-json", "address", "show")
    if listing is None or disks is None or links is None:
        return None
    busy_disks, busy_links = _busy_disks(disks["blockdevices"]), _busy_links(links)
    found: dict[str, str] = {}
    for name, _, path in (line.partition(" ") for line in sorted(listing.splitlines())):
        # With NVMe multipath, the disk nvme0n1 is below no PCI device, but its path nvme0c1n1 is.
        disk = re.sub(r"^(nvme\d+)c\d+", r"\1", name)
        if path.endswith("/boot_vga"):
            use = "its console"
        elif "/net/" in path:
            use = f"the network interface {name}" if name in busy_links else ""
        else:
            use = f"the disk {disk}" if disk in busy_disks else ""
        found = dict.fromkeys(_ADDRESS.findall(path) if use else (), use) | found
    return found


def _json(run: facts.Run, *command: str) -> Any:
    try:
        return json.loads(facts.output(run, *command) or "")
    except ValueError:
        return None


def _busy_disks(disks: list[dict[str, Any]]) -> set[str]:
    """A disk is busy if any part of it is mounted, is swap, or is under LVM, RAID or encryption."""
    mounted = {part["uuid"] for disk in disks for part in _parts(disk) if part["mountpoint"]} - {None}
    return {
        disk["kname"]
        for disk in disks
        for part in _parts(disk)
        if part["mountpoint"]
        or part["uuid"] in mounted
        or part["fstype"] in _SHARED_FILE_SYSTEMS
        or (part is not disk and part["type"] != "part")
    }


def _parts(device: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield device
    for child in device.get("children", ()):
        yield from _parts(child)


def _busy_links(links: list[dict[str, Any]]) -> set[str]:
    """An interface is busy if it has an address, is in a bridge or a bond, or carries a VLAN or a macvtap."""
    return {link["link"] for link in links if link.get("link")} | {
        link["ifname"]
        for link in links
        if link.get("master") or any(each.get("scope") == "global" for each in link.get("addr_info", ()))
    }
