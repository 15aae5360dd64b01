"""The commands: run, build, stop and restart."""

import fcntl
import os
import shutil
import stat
from contextlib import contextmanager

from . import build, daemons, kinds, namespaces
from .caller import Caller
from .layout import (
    ASKED_LIBVIRT,
    FIRST,
    FURTHER,
    IS_FURTHER,
    LAB,
    LIBVIRT_VARIABLE,
    NAMED,
    NEWER_LIBVIRT,
    POOLS,
    SOURCE,
)
from .parts import libvirt
from .shell import LabError, call, say

NAMES = "|".join(daemons.DAEMONS)
USAGE = (
    f"usage: tests/lab/run CMD... | tests/lab/build | tests/lab/stop [{NAMES}] | tests/lab/restart {NAMES}"
)
LAB_FAILED = 125


def main(arguments):
    caller, arguments = Caller.identify(arguments)
    os.umask(0o022)
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/local/bin:/usr/sbin:/sbin"
    try:
        if ASKED_LIBVIRT not in ("", NEWER_LIBVIRT):
            raise LabError(f"{LIBVIRT_VARIABLE} is {ASKED_LIBVIRT!r}: set it to {NEWER_LIBVIRT}, or unset it")
        match arguments:
            case ["run", _, *_]:
                run(caller, arguments)
            case ["build"]:
                caller.become_root(arguments)
                build_parts()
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
        # No archive can be reached from inside any lab.
        if not (nested or "PROVISIONER_LAB" in os.environ):
            build_parts()
        with locked():
            daemons.start()
        caller.make_cache()
        if not nested:
            namespaces.make_mounts()
    caller.execute(arguments[1:])


def build_parts():
    """A further lab that is named by its folder takes the usual parts as they are."""
    parts = [*(build.ORDER if NAMED == FIRST else ()), *([libvirt] if ASKED_LIBVIRT else ())]
    if not parts:
        return
    with locked(FIRST):
        rebuilt = build.refresh(parts)
    if "server" in rebuilt:
        for folder in {FIRST, LAB}:
            _stop_in(folder, "mirror")
    if {"cloud_image", "daemon_settings"} & set(rebuilt):
        for folder in (FIRST, *FURTHER.glob("*")):
            _stop_in(folder, "libvirtd")
            if "cloud_image" in rebuilt:
                forget_node_images(folder)


def forget_node_images(lab):
    """provisioner would go on using images of the old cloud image, so their manifests are deleted.

    The next bake or cleanup then removes each disk that no node needs. libvirtd must be off, as it lists a
    pool's files only now and then.
    """
    for manifest in (lab / POOLS.name / "node-images").glob("node-*.json"):
        manifest.unlink()


def stop():
    with locked():
        daemons.stop()
    if IS_FURTHER:
        shutil.rmtree(LAB)
        return
    for folder in FURTHER.glob("*"):
        _stop_in(folder)


def _stop_in(folder, *daemon):
    variables = {"PROVISIONER_LAB_DIR": str(folder), LIBVIRT_VARIABLE: ""}
    call(SOURCE.parent / "stop", *daemon, env=os.environ | variables)


@contextmanager
def locked(lab=LAB):
    lab.mkdir(parents=True, exist_ok=True)
    for folder in (lab, *lab.parents):
        if not folder.stat().st_mode & stat.S_IXOTH:
            raise LabError(f"QEMU's user cannot enter {folder}: set PROVISIONER_LAB_DIR to a public folder")
    with (lab / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("waiting for another command to prepare the lab")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
