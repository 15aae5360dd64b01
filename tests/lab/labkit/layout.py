"""Where the lab keeps its files, and where its mirror listens."""

import os
from pathlib import Path

from .native import places

SOURCE = Path(__file__).resolve().parent
FILES = SOURCE / "files"
CHECKOUT = SOURCE.parents[2]

LAB = Path(os.environ.get("PROVISIONER_LAB_DIR") or "/var/cache/provisioner-lab").resolve()
# A lab in another's `further` folder uses that one's parts. It is removed when either is stopped.
IS_FURTHER = LAB.parent.name == "further"
FIRST = LAB.parents[1] if IS_FURTHER else LAB
FURTHER = FIRST / "further"
PARTS = FIRST / "parts"
LOGS = LAB / "logs"
POOLS = LAB / "pools"
NATIVE_POOLS = LAB / places.POOLS
CACHES = LAB / "caches"
# First on libvirtd's PATH, so that libvirt takes the program there for QEMU.
EMULATORS = LAB / "bin"
# What the lab's processes see in place of the host's files, each under the path that it replaces.
PRIVATE = LAB / "private"

MIRROR_ADDRESS = "198.51.100.1"
MIRROR_PORT = 8080
MIRROR_URL = f"http://{MIRROR_ADDRESS}:{MIRROR_PORT}"
