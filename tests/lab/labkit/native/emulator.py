"""What libvirt runs as QEMU. For all but a native node, it becomes the real one.

It runs as QEMU's user, so it hands its arguments and descriptors to a supervisor that has root. It then stays
for as long as that does, because libvirt takes this process for the VM.
"""

import json
import os
import signal
import socket
import sys
from ipaddress import IPv4Address
from pathlib import Path

from . import places
from .command_line import CommandLine
from .linux import call


def main(lab, *arguments):
    if not _is_native(lab, CommandLine(arguments)):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(places.QEMU, [places.QEMU, *arguments])
    listed = [int(entry.name) for entry in Path("/proc/self/fd").iterdir()]
    descriptors = [number for number in listed if Path(f"/proc/self/fd/{number}").is_symlink()]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        signal.signal(signal.SIGTERM, lambda *_: link.shutdown(socket.SHUT_WR))
        link.connect(str(lab / places.SOCKET))
        socket.send_fds(link, [json.dumps([arguments, descriptors]).encode()], descriptors)
        link.recv(1)
    sys.exit(0)


def _is_native(lab, command_line):
    # Only a kernel of the node's own can drive its TPM.
    if command_line.has_tpm or not (disks := command_line.disks):
        return False
    if disks[0].file.resolve().is_relative_to(lab / places.POOLS):
        return True
    if not (bridge := command_line.bridge):
        return False
    links = json.loads(call("ip", "-json", "-4", "address", "show", bridge))
    return any(IPv4Address(each["local"]) in places.SUBNETS for link in links for each in link["addr_info"])
