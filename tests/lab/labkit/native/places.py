"""What the lab's commands and the native nodes' programs agree on. Paths are within the lab's folder."""

from ipaddress import IPv4Network

QEMU = "/usr/bin/qemu-system-x86_64"
SEARCH_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
QEMU_USER = "libvirt-qemu"
SOCKET = "private/run/libvirt/nodes-sock"
SCRATCH = "scratch"
LOOP_DEVICES = "loop-devices"
CONSOLES = "logs/consoles"

# A VM is native if its disk is in this folder. A builder's disk is in the shared image cache, so a VM is
# also native if its network is in this range.
POOLS = "native-pools"
SUBNETS = IPv4Network("172.20.0.0/16")
