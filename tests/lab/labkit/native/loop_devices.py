"""Loop devices of the lab's own. Each has a file in the lab's folder until it is gone."""

import fcntl
import os
import struct
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from . import places
from .linux import call, opened

CONTROL = "/dev/loop-control"
LOOP_CTL_ADD, LOOP_CTL_REMOVE, LOOP_CONFIGURE = 0x4C80, 0x4C81, 0x4C0A
LO_FLAGS_AUTOCLEAR, LO_FLAGS_PARTSCAN = 4, 8
RELEASE_SECONDS = 3


@contextmanager
def attached(file, lab, *, read_only=False):
    """A new device, which lets go of the file by itself if this process dies."""
    mode = os.O_RDONLY if read_only else os.O_RDWR
    with opened(CONTROL, os.O_RDWR) as control:
        number = fcntl.ioctl(control, LOOP_CTL_ADD, -1)
    path, record = Path(f"/dev/loop{number}"), lab / places.LOOP_DEVICES / str(number)
    record.parent.mkdir(exist_ok=True)
    record.touch()
    try:
        with opened(path, mode) as device:
            with opened(file, mode) as backing:
                # No direct I/O: QEMU's export mixes up the data of writes that overlap in time.
                flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_PARTSCAN
                fcntl.ioctl(device, LOOP_CONFIGURE, struct.pack("I56xI240x", backing, flags))
            # The kernel may have no reader of partition tables. Status 1 means that there is no table.
            call("partx", "--update", path, statuses=(0, 1))
            yield path
    finally:
        remove(record)


def partitions(device):
    return [Path("/dev", entry.name) for entry in sorted(Path("/sys/block", device.name).glob("loop*p*"))]


def remove(record):
    """The kernel lets go of an unmounted device a moment later. If that takes long, the record stays."""
    deadline = time.monotonic() + RELEASE_SECONDS
    while Path(f"/sys/block/loop{record.name}").exists():
        with suppress(OSError), opened(CONTROL, os.O_RDWR) as control:
            fcntl.ioctl(control, LOOP_CTL_REMOVE, int(record.name))
            break
        if time.monotonic() > deadline:
            return
        time.sleep(0.02)
    record.unlink(missing_ok=True)
