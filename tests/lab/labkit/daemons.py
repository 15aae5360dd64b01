"""Starting and stopping the mirror, virtlogd, libvirtd and the daemon of the native nodes."""

import shlex
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from . import namespaces, processes
from .layout import (
    ASKED_LIBVIRT,
    EMULATORS,
    LAB,
    LIBVIRT_TREE,
    LIBVIRT_VARIABLE,
    LOGS,
    MIRROR_ADDRESS,
    MIRROR_PORT,
    NATIVE_POOLS,
    NEWER_LIBVIRT_MARK,
    PARTS,
    POOLS,
    PRIVATE,
)
from .namespaces import RUNTIME
from .native import places
from .shell import LabError, call, say

START_SECONDS = 60
ENVIRONMENT = {"PATH": f"{EMULATORS}:{places.SEARCH_PATH}", "LANG": "C.UTF-8"}
# libvirt waits until a dead QEMU has been reaped, and an init that is not systemd may take seconds over it.
# So each daemon gets a parent that adopts its orphans (PR_SET_CHILD_SUBREAPER is 36), and ends with the last.
REAPER = """
import contextlib, ctypes, os, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
"""


@dataclass(frozen=True)
class Daemon:
    command: list[str]
    address: str | tuple[str, int]
    kind: int = socket.SOCK_STREAM
    # Whether it runs the programs of the lab's libvirt, which may not be the machine's.
    with_libvirt: bool = True

    def listens(self):
        family = socket.AF_UNIX if isinstance(self.address, str) else socket.AF_INET
        with socket.socket(family, self.kind) as probe:
            probe.settimeout(1)
            return probe.connect_ex(self.address) == 0


def _libvirt_daemon(name, socket_name):
    return Daemon([name, "--pid-file", f"/run/libvirt/{name}.pid"], str(RUNTIME / socket_name))


def _native(role):
    return ["/usr/bin/python3", "-ISB", str(PARTS / "nodes/main.py"), role, str(LAB)]


DAEMONS = {
    "mirror": Daemon(
        ["python3", "-IB", str(PARTS / "server/mirror.py"), str(PARTS), MIRROR_ADDRESS, str(MIRROR_PORT)],
        (MIRROR_ADDRESS, MIRROR_PORT),
        with_libvirt=False,
    ),
    "nodes": Daemon(_native("daemon"), str(LAB / places.SOCKET), socket.SOCK_SEQPACKET),
    "virtlogd": _libvirt_daemon("virtlogd", "virtlogd-sock"),
    "libvirtd": _libvirt_daemon("libvirtd", "libvirt-sock"),
}


def start():
    """Start the daemons that are not running, and leave this process in the lab's network."""
    _choose_libvirt()
    running = processes.running()
    if not _join_any(running):
        say("starting")
        _clear_runtime()
        namespaces.make_network()
    for name, daemon in DAEMONS.items():
        if daemon.command not in running.values():
            _launch(name, daemon)


def end(name):
    processes.end(pid for pid, command in processes.running().items() if command == DAEMONS[name].command)


def stop():
    # First, so that it starts nothing more.
    end("libvirtd")
    # Then the VMs, as libvirt would: a native node's supervisor puts its devices away.
    processes.end(pid for pid, command in processes.running().items() if command[:5] == _native("emulator"))
    processes.end(processes.running())
    if (LAB / places.SCRATCH).exists():
        call(*_native("sweep"))
    _clear_runtime()


def _choose_libvirt():
    """A lab keeps the libvirt that it was first started with."""
    if not ASKED_LIBVIRT or NEWER_LIBVIRT_MARK.exists():
        return
    if PRIVATE.exists():
        raise LabError(f"the lab in {LAB} has the machine's libvirt: stop it, or unset {LIBVIRT_VARIABLE}")
    if not LIBVIRT_TREE.exists():
        raise LabError(
            f"libvirt {ASKED_LIBVIRT} has not been built, and no archive can be reached from inside a lab:"
            f" run `{LIBVIRT_VARIABLE}={ASKED_LIBVIRT} tests/lab/build` outside"
        )
    NEWER_LIBVIRT_MARK.touch()


def _join_any(pids):
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            namespaces.join_network(pid)
            return True
    return False


def _clear_runtime():
    """Empty libvirt's /run as a reboot would. The folder stays, because commands may have it mounted."""
    for entry in RUNTIME.glob("*"):
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _make_pools():
    """Whichever kind of node comes first, the image cache is in the same place."""
    (POOLS / "node-images").mkdir(parents=True, exist_ok=True)
    NATIVE_POOLS.mkdir(exist_ok=True)
    if not (NATIVE_POOLS / "node-images").is_symlink():
        (NATIVE_POOLS / "node-images").symlink_to(POOLS / "node-images")


def _write_emulator():
    """Only if it has changed, as libvirt then probes it again."""
    path, text = EMULATORS / "qemu-system-x86_64", f'#!/bin/sh\nexec {shlex.join(_native("emulator"))} "$@"\n'
    if not path.exists() or path.read_text() != text:
        EMULATORS.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)


def _launch(name, daemon):
    if not shutil.which(daemon.command[0], path=ENVIRONMENT["PATH"]):
        raise LabError(f"{daemon.command[0]} is not installed: run `make setup`")
    namespaces.write_private_files()
    LOGS.mkdir(exist_ok=True)
    _make_pools()
    _write_emulator()
    log = LOGS / f"{name}.log"
    with log.open("ab") as output:
        subprocess.run(
            ["setsid", "--fork", "python3", "-IBc", REAPER, *daemon.command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env=ENVIRONMENT,
            preexec_fn=partial(namespaces.make_daemon_mounts, with_libvirt=daemon.with_libvirt),
            check=True,
        )
    deadline = time.monotonic() + START_SECONDS
    while not daemon.listens():
        if time.monotonic() > deadline:
            raise LabError(f"{name} did not start: see {log}")
        time.sleep(0.05)
