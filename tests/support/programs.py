"""The product and its companions, run as a user runs them."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from provisioner.waiting import Deadline

ROOT = Path(__file__).resolve().parents[2]
PROVISIONER = (sys.executable, "-m", "provisioner")
HOSTILE = "{{ 7*7 }} \"a\" 'b' <c> & $(touch x) `d` %s \\e\nf: é"


def run(*command, status=0, timeout=3600, **options):
    """`status=None` accepts any."""
    options.setdefault("input", "")
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)
    assert status in (None, done.returncode), (
        f"{command} gave {done.returncode}\n{done.stdout}\n{done.stderr}"
    )
    return done


def cli(*arguments, **options):
    return run(*PROVISIONER, *arguments, **options)


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def virsh(*arguments, **options):
    return run("virsh", "-q", *arguments, **options).stdout.strip()


def eventually(condition, what, seconds=600, interval=1.0):
    Deadline().within(seconds).wait(lambda: None if condition() else what, interval)


@contextmanager
def every_second(action):
    """Calls `action` from another thread while the block runs."""
    done = threading.Event()

    def repeat():
        while not done.wait(1):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _hear_signals():
    """An ignored signal is inherited, and the tests may themselves run under nohup or in the background."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Background:
    """A command in a session of its own, so that a signal can reach its group as a terminal's would."""

    def __init__(self, command, output, **options):
        self._output = output
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=_hear_signals,
            **options,
        )

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def wait_for(self, text, seconds=1800):
        self.wait_until(lambda: text in self.output, f"“{text}” is in the output", seconds, interval=0.01)

    def wait_until(self, condition, what, seconds=1800, interval=1.0):
        """Fails at once if the command ends first."""

        def met():
            ended = self.process.poll() is not None
            found = condition()
            assert found or not ended, f"ended before {what}:\n{self.output}"
            return found

        eventually(met, what, seconds, interval)

    def signal(self, number, *, group=False):
        (os.killpg if group else os.kill)(self.process.pid, number)

    def end(self, status=0, seconds=3600):
        assert self.process.wait(seconds) == status, self.output
        return self.output

    def kill(self):
        self.signal(signal.SIGKILL)
        self.end(-signal.SIGKILL)


@contextmanager
def background(*command, **options):
    with tempfile.NamedTemporaryFile("a") as output:
        job = Background(command, output, **options)
        try:
            yield job
        finally:
            job.process.kill()
            job.process.wait()


def command_lines(*, every_lab=False):
    """Each process's arguments, by its ID. Those of other labs are in other network namespaces."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if every_lab or (process / "ns/net").samefile("/proc/self/ns/net"):
                words = (process / "cmdline").read_bytes()
                found[int(process.name)] = words.replace(b"\0", b" ").decode(errors="replace")
    return found


def working_for(text):
    """The processes that mention `text`, and any SSH connection of an Ansible run that has ended."""
    lines = command_lines().values()
    masters = [line for line in lines if line.startswith("ssh: /tmp/provisioner-")]
    return [line for line in lines if str(text) in line] + [
        m for m in masters if not Path(m.split()[1]).exists()
    ]
