"""System calls that Python 3.11 does not offer, and a way to call programs."""

import ctypes
import os
import subprocess
from contextlib import contextmanager

CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS = 0x20000, 0x2000000, 0x4000000
CLONE_NEWIPC, CLONE_NEWPID, CLONE_NEWNET = 0x8000000, 0x20000000, 0x40000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC = 0x1, 0x20, 0x1000, 0x4000
MS_PRIVATE, MS_SLAVE, MS_SHARED = 0x40000, 0x80000, 0x100000
MNT_DETACH = 2
PR_SET_PDEATHSIG, PR_CAPBSET_DROP = 1, 24

_libc = ctypes.CDLL(None, use_errno=True)


def libc(function, *arguments):
    words = [ctypes.c_long(each) if isinstance(each, int) else os.fsencode(each) for each in arguments]
    if getattr(_libc, function)(*words) < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}{tuple(map(str, arguments))}: {os.strerror(number)}")


def mount(source, target, kind="none", flags=0, options=""):
    libc("mount", source, target, kind, flags, options)


def bind(source, target, *, read_only=False):
    mount(source, target, flags=MS_BIND)
    if read_only:
        mount("none", target, flags=MS_BIND | MS_REMOUNT | MS_RDONLY)


@contextmanager
def opened(path, mode):
    descriptor = os.open(path, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def call(*command, statuses=(0,), **options):
    options.setdefault("input", "")
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode not in statuses:
        raise OSError(f"{command[0]} exited with {done.returncode}: {(done.stderr or done.stdout).strip()}")
    return done.stdout
