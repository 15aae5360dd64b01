"""Where the lab keeps its files, and where its mirror listens."""

import os
from pathlib import Path

from .native import places

SOURCE = Path(__file__).resolve().parent
FILES = SOURCE / "files"
CHECKOUT = SOURCE.parents[2]

LAB = Path(os.environ.get("PROVISIONER_LAB_DIR") or "/var/cache/provisioner-lab").resolve()
PARTS = LAB / "parts"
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
