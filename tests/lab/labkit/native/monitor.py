"""QEMU's monitor: a connection of the lab's own, and a relay that lets the lab hear libvirt's."""

import json
import os
import socket
import time
from contextlib import suppress

BLOCK, MOST_DESCRIPTORS = 1 << 16, 16


class Monitor:
    """Returns once QEMU is up."""

    def __init__(self, link):
        self._link, self._lines = link, link.makefile("rb")
        self._read()
        self.execute("qmp_capabilities")

    def execute(self, command, **arguments):
        self._link.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        while "event" in (answer := self._read()):
            pass
        if "error" in answer:
            raise OSError(f"{command}: {answer['error']['desc']}")
        return answer["return"]

    def _read(self):
        if not (line := self._lines.readline()):
            raise ConnectionError("QEMU has ended")
        return json.loads(line)


class Relay:
    """One connection from libvirt. `intercept` takes each command's name and arguments, and returns True if
    QEMU is not to get it. It may change the arguments, and `amend` may change each line that QEMU sends."""

    def __init__(self, libvirt, qemu_path, intercept, amend):
        self.libvirt, self.qemu = libvirt, socket.socket(socket.AF_UNIX)
        self.qemu.connect(str(qemu_path))
        self._intercept, self._amend = intercept, amend
        self._orders = self._answers = b""
        self._descriptors = []

    def pass_orders(self):
        """False once libvirt has gone."""
        data, descriptors, _, _ = socket.recv_fds(self.libvirt, BLOCK, MOST_DESCRIPTORS)
        self._descriptors += descriptors
        *lines, self._orders = (self._orders + data).split(b"\n")
        for line in lines:
            self._pass_order(line)
        return bool(data)

    def pass_answers(self):
        """False once QEMU has gone."""
        data = self.qemu.recv(BLOCK)
        *lines, self._answers = (self._answers + data).split(b"\n")
        self.libvirt.sendall(b"".join(self._amend(line) + b"\n" for line in lines))
        return bool(data)

    def announce(self, event, **data):
        with suppress(OSError):
            self._tell(event=event, data=data, timestamp={"seconds": int(time.time()), "microseconds": 0})

    def close(self):
        self.libvirt.close()
        self.qemu.close()

    def _pass_order(self, line):
        order = json.loads(line)
        try:
            handled = self._intercept(order["execute"], order.get("arguments", {}))
        except OSError as error:
            self._tell(id=order["id"], error={"class": "GenericError", "desc": f"native node: {error}"})
            return
        line = json.dumps(order).encode()
        if handled:
            self._tell(id=order["id"], **{"return": {}})
        elif self._descriptors:
            socket.send_fds(self.qemu, [line + b"\n"], self._descriptors)
            while self._descriptors:
                os.close(self._descriptors.pop())
        else:
            self.qemu.sendall(line + b"\n")

    def _tell(self, **message):
        self.libvirt.sendall(json.dumps(message).encode() + b"\r\n")
