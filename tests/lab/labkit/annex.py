"""Further machines of the lab, for tests that run inside it as root: a workstation, or a second libvirt host.

Each is a set of namespaces with a cable to the lab and none beyond. All in it ends when it is closed, or when
the test dies.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from .daemons import ENVIRONMENT
from .layout import FILES, LAB, NATIVE_POOLS, PARTS, POOLS
from .namespaces import LIBVIRT_FOLDERS
from .shell import LabError, call

SSH = PARTS / "tools/ssh"
START_SECONDS = 60
ACCOUNTS = "sshd:*:65533:65534::/nonexistent:/bin/false\nvisitor:*:65532:65534::/:/bin/sh\n"
# As the first process of its namespace, it reaps orphans, and takes all others with it.
INIT = (
    "import signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); print(flush=True); sys.stdin.read()"
)


class Machine:
    def __init__(self, folder, pid):
        self.folder, self._pid, self._daemons = folder, pid, {}

    def inside(self, *command):
        return [
            "nsenter",
            f"--target={self._pid}",
            "--mount",
            "--net",
            "--pid",
            f"--wd={Path.cwd()}",
            *command,
        ]

    def sh(self, script, *arguments):
        return call(*self.inside("sh", "-ec", script, "-", *arguments))

    def plug(self, name, ours, theirs):
        """A cable of its own, with the lab's address and the machine's."""
        self._cable(name)
        call("ip", "address", "add", ours, "dev", name)
        self.sh('ip address add "$2" dev "$1"', name, theirs)

    def join(self, bridge, address):
        """A bridge of that name here too, with a cable to the lab's."""
        self._cable(cable := f"{bridge}-wire")
        call("ip", "link", "set", cable, "master", bridge)
        self.sh('ip link add "$1" up type bridge; ip link set "$2" master "$1"', bridge, cable)
        self.sh('ip address add "$2" dev "$1"', bridge, address)

    def leave_the_labs_libvirt(self):
        for number, folder in enumerate([*(f"/{each}" for each in LIBVIRT_FOLDERS), POOLS, NATIVE_POOLS]):
            (own := self.folder / f"mount{number}").mkdir()
            self.sh('mount --bind "$1" "$2"', own, folder)
        self.sh('cp "$@" /etc/libvirt', FILES / "libvirtd.conf", FILES / "qemu.conf")

    def start_libvirt(self):
        self.leave_the_labs_libvirt()
        self.sh('echo "$1" >>/etc/libvirt/libvirtd.conf', f'host_uuid = "{uuid.uuid4()}"')
        for daemon, socket in (("virtlogd", "virtlogd-sock"), ("libvirtd", "libvirt-sock")):
            self._start(
                daemon, [daemon, "--pid-file", f"/run/libvirt/{daemon}.pid"], f"test -S /run/libvirt/{socket}"
            )

    def start_sshd(self, keys, address, *options):
        accounts = self.folder / "passwd"
        if not accounts.exists():
            accounts.write_text(Path("/etc/passwd").read_text() + ACCOUNTS)
            shutil.copy(f"{keys.user}.pub", self.folder / "authorized_keys")
            self.sh('mount --bind "$1" /etc/passwd; mkdir -p /var/empty', accounts)
        settings = [
            *options,
            *(
                f"ListenAddress={address}",
                f"HostKey={keys.host}",
                f"AuthorizedKeysFile={self.folder}/authorized_keys",
            ),
            *("StrictModes=no", "PasswordAuthentication=no", "PidFile=/run/libvirt/annex-sshd.pid"),
            *("PerSourcePenalties=no", "SetEnv=PATH=/usr/sbin:/usr/bin:/sbin:/bin"),
        ]
        command = [SSH / "bin/sshd", "-De", "-f", "/dev/null", *(f"-o{setting}" for setting in settings)]
        self._start("sshd", command, f"ss -Hltn | grep -qF {address}:22")

    def stop_sshd(self):
        self.sh("kill $(cat /run/libvirt/annex-sshd.pid)")
        self._daemons.pop("sshd").wait(START_SECONDS)

    def _cable(self, name):
        call("ip", "link", "add", name, "up", "type", "veth", "peer", "name", name, "netns", self._pid)
        self.sh('ip link set "$1" up', name)

    def _start(self, name, command, is_up):
        log = self.folder / f"{name}.log"
        with log.open("ab") as output:
            self._daemons[name] = daemon = subprocess.Popen(
                self.inside(*command),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=ENVIRONMENT,
            )
        deadline = time.monotonic() + START_SECONDS
        while subprocess.run(self.inside("sh", "-c", is_up)).returncode:
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise LabError(f"{name} did not start: {log.read_text()[-1000:]}")
            time.sleep(0.05)

    def end(self):
        for daemon in self._daemons.values():
            daemon.wait(START_SECONDS)


@contextmanager
def machine(*, own_network=True):
    """Without a network of its own, it is a place to run an SSH server for the lab's own host."""
    folder = Path(tempfile.mkdtemp(prefix="annex-", dir=LAB))
    folder.chmod(0o755)
    spaces = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", *(["--net"] * own_network)]
    command = ["unshare", *spaces, sys.executable, "-Ic", INIT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        made = Machine(folder, int(call("pgrep", "--parent", holder.pid)))
        try:
            if own_network:
                made.sh("ip link set lo up; umount -l /sys; mount -t sysfs sysfs /sys")
            yield made
        finally:
            # A namespace's cables would go by themselves, but some time later.
            for line in made.sh("ip -o link show type veth").splitlines() if own_network else ():
                call("ip", "link", "delete", line.split()[1].partition("@")[0])
            holder.stdin.close()
            made.end()
    shutil.rmtree(folder)


@contextmanager
def bridge(name, address):
    call("ip", "link", "add", name, "up", "type", "bridge")
    try:
        call("ip", "address", "add", address, "dev", name)
        yield
    finally:
        call("ip", "link", "delete", name)


class Keys:
    """A host key and a user's. With `path` as PATH, ssh uses these and not the files in the user's home."""

    def __init__(self, folder):
        self.host, self.user, self.known_hosts = (folder / name for name in ("host", "user", "known_hosts"))
        for key in (self.host, self.user):
            call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        self.known_hosts.write_text("* " + Path(f"{self.host}.pub").read_text())
        self.config = folder / "config"
        self.config.write_text(
            f"IdentityFile {self.user}\nIdentitiesOnly yes\nUserKnownHostsFile {self.known_hosts}\n"
            "StrictHostKeyChecking yes\nUpdateHostKeys no\n"
        )
        (folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {self.config} "$@"\n')
        (folder / "ssh").chmod(0o755)
        self.path = f"{folder}:{os.environ['PATH']}"
