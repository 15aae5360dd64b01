"""The three commands: run, stop and restart."""

import fcntl
import os
import shutil
import stat
from contextlib import contextmanager

from . import build, daemons, kinds, namespaces
from .caller import Caller
from .layout import FURTHER, IS_FURTHER, LAB, SOURCE
from .shell import LabError, call, say

NAMES = "|".join(daemons.DAEMONS)
USAGE = f"usage: tests/lab/run CMD... | tests/lab/stop [{NAMES}] | tests/lab/restart {NAMES}"
LAB_FAILED = 125


def main(arguments):
    caller, arguments = Caller.identify(arguments)
    os.umask(0o022)
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/local/bin:/usr/sbin:/sbin"
    try:
        match arguments:
            case ["run", _, *_]:
                run(caller, arguments)
            case ["stop"]:
                caller.become_root(arguments)
                stop()
            case ["stop", name] if name in daemons.DAEMONS:
                caller.become_root(arguments)
                with locked():
                    daemons.end(name)
            case ["restart", name] if name in daemons.DAEMONS:
                caller.become_root(arguments)
                with locked():
                    daemons.end(name)
                    daemons.start()
            case _:
                say(USAGE)
                return 2
    except (LabError, OSError) as error:
        say(error)
        return LAB_FAILED
    except KeyboardInterrupt:
        return 130
    return 0


def run(caller, arguments):
    kinds.require(kinds.chosen())
    nested = namespaces.inside()
    if not nested or os.geteuid() == 0:
        caller.become_root(arguments)
        with locked():
            # No archive can be reached from inside.
            if not (nested or IS_FURTHER) and "server" in build.refresh():
                daemons.end("mirror")
            daemons.start()
        caller.make_cache()
        if not nested:
            namespaces.make_mounts()
    caller.execute(arguments[1:])


def stop():
    with locked():
        daemons.stop()
    if IS_FURTHER:
        shutil.rmtree(LAB)
        return
    for folder in FURTHER.glob("*"):
        call(SOURCE.parent / "stop", env=os.environ | {"PROVISIONER_LAB_DIR": str(folder)})


@contextmanager
def locked():
    LAB.mkdir(parents=True, exist_ok=True)
    for folder in (LAB, *LAB.parents):
        if not folder.stat().st_mode & stat.S_IXOTH:
            raise LabError(f"QEMU's user cannot enter {folder}: set PROVISIONER_LAB_DIR to a public folder")
    with (LAB / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("waiting for another command to prepare the lab")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
