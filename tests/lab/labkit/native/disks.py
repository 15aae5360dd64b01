"""A VM's disks as block devices of the machine: QEMU exports each through FUSE, behind a loop device."""

import fcntl
import json
import os
import shutil
import struct
from contextlib import contextmanager, suppress

from . import linux, loop_devices, places
from .linux import call, opened

EXT4_IOC_SHUTDOWN, WITHOUT_FLUSH = 0x8004587D, 2
SECTOR = 512


@contextmanager
def exported(monitor, disk, lab):
    """The disk's content as a plain file. Snapshots cover what is written there, as the writer is QEMU."""
    (path := lab / places.SCRATCH / disk.node).touch()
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
def root_file_system(file, lab, target):
    """Mount the disk's last partition, grown to the disk's end, and yield the disk's device."""
    grown = _grow_last_partition(file)
    with loop_devices.attached(file, lab) as device:
        partition = loop_devices.partitions(device)[-1]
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
    with opened(folder, os.O_RDONLY) as descriptor:
        linux.libc("syncfs", descriptor)


def cut_power(folder):
    """What the file system has not written by now is lost."""
    with suppress(OSError), opened(folder, os.O_RDONLY) as descriptor:
        fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSH))


@contextmanager
def seed_device(iso, lab, seed_folder):
    """The seed's files on ext4, as the kernel may lack ISO 9660. cloud-init's go in `seed_folder` too,
    because it looks at no disk in a container."""
    files, image = (lab / places.SCRATCH / name for name in ("seed", "seed.ext4"))
    files.mkdir()
    call("bsdtar", "-xf", iso, "-C", files)
    seed_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in ("meta-data", "user-data", "network-config"):
        shutil.copyfile(files / name, seed_folder / name)
    size = f"{(iso.stat().st_size >> 20) * 11 // 10 + 8}M"
    call("mkfs.ext4", "-qF", "-O", "^has_journal", "-m0", "-N64", "-L", "cidata", "-d", files, image, size)
    shutil.rmtree(files)
    with loop_devices.attached(image, lab, read_only=True) as device:
        image.unlink()
        yield device


def _grow_last_partition(file):
    table = json.loads(call("sfdisk", "--json", file))["partitiontable"]["partitions"]
    if file.stat().st_size - (table[-1]["start"] + table[-1]["size"]) * SECTOR < 16 << 20:
        return False
    call("sfdisk", "--no-reread", "--no-tell-kernel", "-N", len(table), file, input=",+\n")
    return True
