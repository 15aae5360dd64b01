"""Runs one VM's QEMU with its CPU parked, and does to a native node what libvirt tells QEMU to do."""

import fcntl
import json
import os
import select
import signal
import socket
import struct
import subprocess
from contextlib import suppress
from functools import partial

from . import cgroups, linux, places
from .command_line import CommandLine, disk_of
from .console import Console
from .copies import Copies
from .monitor import Monitor, Relay
from .node import Node

HALTING_BIOS = b"\xf4" * (1 << 16)
ABOVE_LIBVIRTS_DESCRIPTORS = 512


def main(lab):
    """Standard input is the emulator's connection. When that closes, the VM is destroyed."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    emulator = socket.socket(fileno=0)
    message, received, _, _ = socket.recv_fds(emulator, 1 << 20, 64)
    if not message:
        return
    arguments, numbers = json.loads(message)
    descriptors = _renumber(received, numbers)
    _join(emulator)
    # Only a child is in the emulator's PID namespace, where libvirt looks for QEMU's threads.
    if child := os.fork():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for descriptor in descriptors:
            os.close(descriptor)
        os.waitpid(child, 0)
        return
    signal.signal(signal.SIGTERM, lambda *_: emulator.shutdown(socket.SHUT_RD))
    Supervisor(lab, CommandLine(arguments), descriptors).run(emulator)


def _renumber(received, numbers):
    """Give the emulator's descriptors the numbers that the command line names. Errors go to libvirt's log."""
    spare = [fcntl.fcntl(each, fcntl.F_DUPFD, ABOVE_LIBVIRTS_DESCRIPTORS) for each in received]
    for each in received:
        os.close(each)
    for each, number in zip(spare, numbers, strict=True):
        if number:
            os.dup2(each, number, inheritable=number <= 2)
        os.close(each)
    return [number for number in numbers if number > 2]


def _join(emulator):
    """Enter the emulator's namespaces, which may be those of the lab's second host."""
    pid, *_ = struct.unpack("3i", emulator.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    handle = os.pidfd_open(pid)
    linux.libc("setns", handle, linux.CLONE_NEWNS | linux.CLONE_NEWNET | linux.CLONE_NEWPID)
    os.close(handle)


class Supervisor:
    def __init__(self, lab, command_line, descriptors):
        self._lab, self._command_line, self._scratch = lab, command_line, lab / places.SCRATCH
        self._cgroup = cgroups.mount(lab) / f"{cgroups.prefix(lab)}{command_line.uuid}"
        self._console = Console(lab / places.CONSOLES / f"{command_line.name}.log")
        self._listener = socket.socket(fileno=command_line.monitor)
        self._node = self._relay = None
        self._block_nodes, self._hot_plugged = {}, {}
        self._link_up, self._done = True, False

        (bios := self._scratch / "bios").write_bytes(HALTING_BIOS)
        ours, theirs = socket.socketpair()
        with theirs:
            self._qemu = subprocess.Popen(
                [places.QEMU, *command_line.parked(bios, self._scratch / "monitor", theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *(set(descriptors) - {command_line.monitor})],
                preexec_fn=partial(linux.libc, "prctl", linux.PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        self._monitor = Monitor(ours)
        self._copies = Copies(self._monitor)

    def run(self, emulator):
        qemu_ended = os.pidfd_open(self._qemu.pid)
        try:
            while not self._done:
                handlers = dict.fromkeys([emulator, qemu_ended], self._finish) | self._handlers()
                # One at a time, as a handler may close what another would read.
                handlers[select.select(handlers, [], [])[0][0]]()
        finally:
            try:
                if self._node:
                    self._node.cut_power()
            finally:
                self._qemu.terminate()
                self._qemu.wait()

    def _handlers(self):
        handlers = {self._listener: self._accept}
        if self._relay:
            handlers[self._relay.qemu] = partial(self._pass_on, self._relay.pass_answers)
            handlers[self._relay.libvirt] = partial(self._pass_on, self._relay.pass_orders)
        if self._node:
            handlers[self._node.ended] = self._node_has_ended
        return handlers | {end: partial(self._console.copy, end) for end in self._console.ends}

    def _finish(self):
        self._done = True

    def _accept(self):
        """libvirtd connects again after a restart."""
        self._hang_up()
        libvirt, path = self._listener.accept()[0], self._scratch / "monitor"
        self._relay = Relay(libvirt, path, self._intercept, self._console.in_place_of_qemus)

    def _pass_on(self, step):
        with suppress(ConnectionError):
            if step():
                return
        self._hang_up()

    def _hang_up(self):
        if self._relay:
            self._relay.close()
        self._relay = None

    def _boot(self):
        self._node = Node(self._command_line, self._monitor, self._cgroup, self._lab, self._console.path)
        for name, disk in self._hot_plugged.items():
            self._node.plug(name, disk)
        self._node.set_link(up=self._link_up)

    def _node_has_ended(self):
        node, self._node = self._node, None
        if node.close():
            self._boot()
            return
        if self._relay:
            self._relay.announce("SHUTDOWN", guest=True, reason="guest-shutdown")
        self._finish()

    def _intercept(self, command, arguments):
        """A hot-plugged disk is the node's alone, as QEMU would wait for the parked guest to give it back."""
        node = self._node
        match command, arguments:
            case "cont", _ if node is None:
                self._boot()
            case "set_link", {"up": up}:
                self._link_up = up
                if node:
                    node.set_link(up=up)
            case "blockdev-add", {"node-name": name}:
                self._block_nodes[name] = arguments
            case _ if node is None:
                pass
            case "cont", _:
                node.resume()
            case "stop", _:
                node.pause()
            case "system_powerdown", _:
                node.press_power_button()
            case "system_reset", _:
                self._node = None
                node.cut_power()
                self._boot()
            case "device_add", {"driver": "virtio-blk-pci", "id": name}:
                node.plug(name, disk := disk_of(arguments, self._block_nodes))
                self._hot_plugged[name] = disk
                return True
            case "device_del", {"id": name} if name in self._hot_plugged:
                del self._hot_plugged[name]
                node.unplug(name)
                self._relay.announce("DEVICE_DELETED", device=name, path=f"/machine/peripheral/{name}")
                return True
            case "blockdev-mirror", _:
                self._copies.divert(arguments)
            case "block-job-cancel", {"device": job} if job in self._copies:
                node.flush()
                self._copies.make(job)
            case "job-dismiss", {"id": job}:
                self._copies.forget(job)
            case "migrate", _:
                # For a managed save, QEMU must give up the disks, which it cannot while it exports them.
                node.flush()
                self._node = None
                node.cut_power()
            case "snapshot-save" | "human-monitor-command", _:
                # The node's memory cannot be saved, so what it has yet to write must be on the disk.
                node.flush()
        return False
