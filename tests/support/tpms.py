"""A real swtpm in a folder, and a node that runs the real program against it."""

import os
import shlex
import shutil
import subprocess
import sys
import tty

import pytest

from provisioner.errors import GuestError
from provisioner.guest.tpm.orders import PROGRAM
from tests.support.programs import eventually

needs_swtpm = pytest.mark.skipif(not shutil.which("swtpm"), reason="needs swtpm")


class Swtpm:
    """`device` is a terminal that stands for /dev/tpmrm0. The state lasts from one `start` to the next."""

    def __init__(self, state):
        self.state, self._process = state, None
        state.mkdir(parents=True)
        self.start()

    def start(self):
        self._ends = os.openpty()
        tty.setraw(self._ends[1])
        self.device = os.ttyname(self._ends[1])
        self._run("chardev", f"--fd={self._ends[0]}", pass_fds=self._ends[:1])

    def cut_power(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        for end in self._ends:
            os.close(end)
        self._process, self._ends = None, ()

    def tools(self, script):
        """Start anew on a socket, and run a script of tpm2-tools in the state's folder."""
        self.cut_power()
        # The paths are relative, as that of a socket holds only 107 bytes.
        self._run("socket", "--server=type=unixio,path=tpm", "--ctrl=type=unixio,path=tpm.ctrl")
        eventually((self.state / "tpm").exists, "swtpm listens", 60, 0.05)
        environment = os.environ | {"TPM2TOOLS_TCTI": "swtpm:path=tpm"}
        done = subprocess.run(["sh", "-ec", script], cwd=self.state, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr

    def _run(self, *arguments, **options):
        command = ["swtpm", *arguments, "--tpm2", "--tpmstate=dir=.", "--flags=not-need-init,startup-clear"]
        self._process = subprocess.Popen(command, cwd=self.state, **options)


class TpmNode:
    """Stands in for a node's `Shell`. Its `disk` is /var/lib/provisioner, and its `memory` is under /run."""

    def __init__(self, name, home):
        self.name, self.home, self.sent = name, home, []
        self.disk, self.memory, self.tpm = home / "disk", home / "memory", Swtpm(home / "tpm")

    def feed(self, script, blocks, patience):
        self.sent.append(b"".join(blocks).decode())
        *_, program, verb = shlex.split(script)
        return self.run_program(verb, self.sent[-1], program)

    def run_program(self, verb, stdin="", program=None):
        command = [sys.executable, "-IS", "-c", self.confined(program or PROGRAM.read_text()), verb]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise GuestError(done.stderr.strip(), node=self.name)
        return done.stdout

    def confined(self, program):
        for path, own in {
            '"/dev/tpmrm0': self.tpm.device,
            '"/var/lib/provisioner': self.disk,
            '"/run/provisioner-kubelet': self.memory,
        }.items():
            assert program.count(path) == 1
            program = program.replace(path, f'"{own}')
        return program

    def reboot(self):
        self.tpm.cut_power()
        shutil.rmtree(self.memory, ignore_errors=True)
        self.tpm.start()

    def boot_with(self, tpm):
        """Returns the TPM that it had, which is off."""
        old, self.tpm = self.tpm, tpm
        old.cut_power()
        self.reboot()
        return old

    def opened(self, name="kubelet-client"):
        return (self.memory / f"{name}-current.pem").read_bytes()
