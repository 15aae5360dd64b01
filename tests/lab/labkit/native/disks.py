"""A VM's disks as block devices of the machine: QEMU exports each through FUSE, behind a loop device."""

import fcntl
import json
import os
import shutil
import struct
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from . import linux
from .linux import call

LOOP_CTL_ADD, LOOP_CTL_REMOVE, LOOP_CONFIGURE = 0x4C80, 0x4C81, 0x4C0A
LO_FLAGS_AUTOCLEAR, LO_FLAGS_PARTSCAN = 4, 8
EXT4_IOC_SHUTDOWN, WITHOUT_FLUSH = 0x8004587D, 2
SECTOR = 512
RELEASE_SECONDS = 3


@contextmanager
def exported(monitor, disk, scratch):
    """The disk's content as a plain file. Snapshots cover what is written there, as the writer is QEMU."""
    (path := scratch / disk.node).touch()
    names = {"id": disk.node, "node-name": disk.node}
    monitor.execute(
        "block-export-add", type="fuse", mountpoint=str(path), writable=not disk.read_only, **names
    )
    try:
        yield path
    finally:
        with suppress(OSError):  # QEMU may have ended.
            monitor.execute("block-export-del", id=disk.node, mode="hard")


@contextmanager
def loop_device(file, *, read_only=False):
    """A new device, which lets go of the file by itself if this process dies."""
    mode = os.O_RDONLY if read_only else os.O_RDWR
    with _opened("/dev/loop-control", os.O_RDWR) as control:
        number = fcntl.ioctl(control, LOOP_CTL_ADD, -1)
        path = Path(f"/dev/loop{number}")
        try:
            with _opened(path, mode) as device:
                with _opened(file, mode) as backing:
                    # No direct I/O: QEMU's export mixes up the data of writes that overlap in time.
                    flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_PARTSCAN
                    fcntl.ioctl(device, LOOP_CONFIGURE, struct.pack("II52xI240x", backing, SECTOR, flags))
                # The kernel may have no reader of partition tables. Status 1 means that there is no table.
                call("partx", "--update", path, statuses=(0, 1))
                yield path
        finally:
            _remove(control, number)


def partitions(device):
    return [Path("/dev", entry.name) for entry in sorted(Path("/sys/block", device.name).glob("loop*p*"))]


@contextmanager
def root_file_system(file, target):
    """Mount the disk's last partition, grown to the disk's end, and yield the disk's device."""
    grown = _grow_last_partition(file)
    with loop_device(file) as device:
        partition = partitions(device)[-1]
        # The node would do this, but growing a mounted file system takes CAP_SYS_RESOURCE.
        if grown:
            call("e2fsck", "-p", partition, statuses=(0, 1))
            call("resize2fs", "-f", partition)
        target.mkdir(exist_ok=True)
        linux.mount(partition, target, "ext4", options="noinit_itable,errors=remount-ro")
        try:
            yield device
        finally:
            linux.libc("umount2", target, linux.MNT_DETACH)


def flush(folder):
    with _opened(folder, os.O_RDONLY) as descriptor:
        linux.libc("syncfs", descriptor)


def cut_power(folder):
    """What the file system has not written by now is lost."""
    with suppress(OSError), _opened(folder, os.O_RDONLY) as descriptor:
        fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSH))


@contextmanager
def seed_device(iso, scratch, seed_folder):
    """The seed's files on ext4, as the kernel may lack ISO 9660. cloud-init's go in `seed_folder` too,
    because it looks at no disk in a container."""
    files, image = scratch / "seed", scratch / "seed.ext4"
    files.mkdir()
    call("bsdtar", "-xf", iso, "-C", files)
    seed_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in ("meta-data", "user-data", "network-config"):
        shutil.copyfile(files / name, seed_folder / name)
    size = f"{(iso.stat().st_size >> 20) * 11 // 10 + 8}M"
    call("mkfs.ext4", "-qF", "-O", "^has_journal", "-m0", "-N64", "-L", "cidata", "-d", files, image, size)
    shutil.rmtree(files)
    with loop_device(image, read_only=True) as device:
        image.unlink()
        yield device


def _grow_last_partition(file):
    table = json.loads(call("sfdisk", "--json", file))["partitiontable"]["partitions"]
    if file.stat().st_size - (table[-1]["start"] + table[-1]["size"]) * SECTOR < 16 << 20:
        return False
    call("sfdisk", "--no-reread", "--no-tell-kernel", "-N", len(table), file, input=",+\n")
    return True


def _remove(control, number):
    """The kernel lets go of an unmounted device a moment later."""
    deadline = time.monotonic() + RELEASE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            fcntl.ioctl(control, LOOP_CTL_REMOVE, number)
            return
        time.sleep(0.02)


@contextmanager
def _opened(path, mode):
    descriptor = os.open(path, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
