"""Why a machine cannot run native nodes."""

import platform
import re
import shutil
from pathlib import Path

from . import places

PROGRAMS = ("bsdtar", "sfdisk", "partx", "e2fsck", "resize2fs", "mkfs.ext4", "ip")
DEVICES = {"dev/fuse": "FUSE", "dev/loop-control": "loop devices"}
FILE_SYSTEMS = ("cgroup2", "ext4")
OLDEST_KERNEL = (5, 14)


def obstacles(root=Path("/"), kernel=None, search_path=places.SEARCH_PATH):
    kernel = kernel or platform.release()
    if tuple(map(int, re.findall(r"\d+", kernel)[:2])) < OLDEST_KERNEL:
        yield f"Linux {kernel} cannot kill a cgroup, which takes 5.14"
    for path, feature in DEVICES.items():
        if not (root / path).exists():
            yield f"there is no /{path}, so the kernel offers no {feature}"
    if " /dev devtmpfs " not in (root / "proc/mounts").read_text():
        yield "/dev is not a devtmpfs, so new loop devices would not appear in it"
    offered = (root / "proc/filesystems").read_text().split()
    yield from (f"the kernel has no {name} file system" for name in FILE_SYSTEMS if name not in offered)
    for name in (places.QEMU, *PROGRAMS):
        if not shutil.which(name, path=search_path):
            yield f"{name} is not installed (run `make setup`)"
