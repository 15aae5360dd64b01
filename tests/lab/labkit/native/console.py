"""A node's console, joined to a terminal that libvirt takes for the VM's serial port."""

import os
import pty
import re
import tty
from contextlib import suppress

QEMUS_TERMINAL = re.compile(rb'"pty:/dev/pts/\d+"')


class Console:
    """`ends` are the descriptors to call `copy` for. The node's side is at `path`."""

    def __init__(self, log):
        (node, inner), (libvirt, outer) = pty.openpty(), pty.openpty()
        tty.setraw(outer)
        self.path, self._port = os.ttyname(inner), os.ttyname(outer)
        self.ends = {node: libvirt, libvirt: node}
        for end in self.ends:
            os.set_blocking(end, False)
        log.parent.mkdir(exist_ok=True)
        self._log = log.open("wb", buffering=0)

    def copy(self, end):
        """As on a serial line, what nobody reads is lost."""
        with suppress(OSError):
            data = os.read(end, 1 << 16)
            self._log.write(data)
            os.write(self.ends[end], data)

    def in_place_of_qemus(self, answer):
        return QEMUS_TERMINAL.sub(f'"pty:{self._port}"'.encode(), answer)
