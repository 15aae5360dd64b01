"""The user who called the lab: getting root for the set-up, and running their command as them."""

import grp
import os
import pwd
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from . import kinds
from .layout import CACHES, CHECKOUT, LAB, MIRROR_URL, PARTS, SOURCE
from .shell import LabError, say


@dataclass(frozen=True)
class Caller:
    uid: int
    umask: int
    path: str

    @classmethod
    def identify(cls, arguments):
        """Return the caller, and the arguments without those that `become_root` added."""
        match arguments:
            case ["--caller", uid, umask, path, *rest]:
                return cls(int(uid), int(umask), path), rest
        return cls(os.getuid(), os.umask(0o022), os.environ.get("PATH", os.defpath)), arguments

    @property
    def cache(self):
        return CACHES / str(self.uid)

    def become_root(self, arguments):
        if os.geteuid() == 0:
            return
        if not shutil.which("sudo"):
            raise LabError("making namespaces needs root, and sudo is not installed")
        program = [sys.executable, "-IB", str(SOURCE.parent / "main.py")]
        identity = ["--caller", str(self.uid), str(self.umask), self.path]
        os.execvp("sudo", ["sudo", "--preserve-env", *program, *identity, *arguments])

    def make_cache(self):
        self.cache.mkdir(parents=True, exist_ok=True)
        os.chown(self.cache, self.uid, -1)

    def execute(self, command):
        environment = self._environment()
        if os.getuid() != self.uid:
            user = pwd.getpwuid(self.uid)
            os.setgroups([*os.getgrouplist(user.pw_name, user.pw_gid), grp.getgrnam("libvirt").gr_gid])
            os.setgid(user.pw_gid)
            os.setuid(self.uid)
            environment |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
        os.umask(self.umask)
        # Python ignores these two, and an ignored signal stays ignored across exec.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        try:
            os.execvpe(command[0], command, environment)
        except OSError as error:
            say(f"{command[0]}: {error.strerror}")
            sys.exit(127 if isinstance(error, FileNotFoundError) else 126)

    def _environment(self):
        # Not os.environ, to which Python adds a locale.
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        given = dict(entry.split("=", 1) for entry in entries if "=" in entry)
        return {name: value for name, value in given.items() if not name.lower().endswith("_proxy")} | {
            "PATH": f"{PARTS / 'kubernetes/bin'}:{CHECKOUT / '.venv/bin'}:{self.path}",
            "LIBVIRT_DEFAULT_URI": "qemu:///system",
            "PROVISIONER_MIRROR": MIRROR_URL,
            "PROVISIONER_ACCEL": "tcg",
            **kinds.SETTINGS[kinds.chosen()],
            "PROVISIONER_CACHE_DIR": str(self.cache),
            "PROVISIONER_LAB": str(LAB),
        }
