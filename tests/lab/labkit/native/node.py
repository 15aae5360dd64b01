"""One boot of a native node, with its disks and its network cable."""

import os
import signal
import stat
from contextlib import ExitStack, suppress

from . import cgroups, container, disks, loop_devices, places
from .linux import call

POWER_OFF = signal.SIGRTMIN + 4


class Node:
    """`ended` becomes readable when the node's systemd has exited."""

    def __init__(self, command_line, monitor, cgroup, lab, console):
        self._monitor, self._cgroup, self._lab = monitor, cgroup, lab
        self._root, self._bridge = lab / places.SCRATCH / "root", command_line.bridge
        self._cable = f"node{command_line.uuid.replace('-', '')[:11]}"
        self._plugged = {}
        system, *extra, seed = command_line.disks
        with ExitStack() as stack:
            file = stack.enter_context(disks.exported(monitor, system, lab))
            device = stack.enter_context(disks.root_file_system(file, lab, self._root))
            container.furnish(self._root, console)
            self._show(device)
            seed_folder = self._root / "var/lib/cloud/seed/nocloud"
            self._show(stack.enter_context(disks.seed_device(seed.file, lab, seed_folder)), "by-label/cidata")
            stack.callback(lambda: [self.unplug(name) for name in list(self._plugged)])
            for disk in extra:
                self.plug(disk.node, disk)
            cgroups.remove(cgroup)
            cgroup.mkdir()
            stack.callback(cgroups.remove, cgroup)
            self._pid = container.start(self._root, cgroup, command_line.mac, self._cable)
            self.ended = os.pidfd_open(self._pid)
            stack.callback(os.close, self.ended)
            self._link("master", self._bridge, "up")
            self._held = stack.pop_all()

    def pause(self):
        """The machine's kernel would go on answering for the node, so it also leaves the bridge."""
        cgroups.freeze(self._cgroup, frozen=True)
        self._link("nomaster")

    def resume(self):
        self._link("master", self._bridge)
        cgroups.freeze(self._cgroup, frozen=False)

    def set_link(self, *, up):
        self._link("up" if up else "down")

    def flush(self):
        disks.flush(self._root)

    def press_power_button(self):
        os.kill(self._pid, POWER_OFF)

    def plug(self, name, disk):
        with ExitStack() as stack:
            file = stack.enter_context(disks.exported(self._monitor, disk, self._lab))
            device = stack.enter_context(loop_devices.attached(file, self._lab, read_only=disk.read_only))
            for path in self._show(device, f"by-id/virtio-{disk.serial}"):
                stack.callback(path.unlink, missing_ok=True)
            self._plugged[name] = stack.pop_all()

    def unplug(self, name):
        self._plugged.pop(name).close()

    def cut_power(self):
        """Nobody hears that the node's connections close, and what it has not synced is lost."""
        self._remove_cable()
        disks.cut_power(self._root)
        cgroups.kill(self._cgroup)
        self.close()

    def close(self):
        """Wait for the node's end, and return whether it asked for a reboot."""
        self._remove_cable()
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        self._held.close()
        return status == -signal.SIGHUP

    def _show(self, device, alias=None):
        """Do what udev would, and return the files that this has made."""
        dev, made = self._root / "dev", []
        for each in (device, *loop_devices.partitions(device)):
            made.append(dev / each.name)
            os.mknod(made[-1], stat.S_IFBLK | 0o600, each.stat().st_rdev)
        if alias:
            made.append(dev / "disk" / alias)
            made[-1].parent.mkdir(parents=True, exist_ok=True)
            made[-1].symlink_to(f"../../{device.name}")
        return made

    def _link(self, *settings):
        call("ip", "link", "set", self._cable, *settings)

    def _remove_cable(self):
        with suppress(OSError):
            call("ip", "link", "delete", self._cable)
