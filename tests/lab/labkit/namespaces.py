"""The lab's isolation: one network namespace for all, and the same private mounts for each process.

Mounts are made afresh for every command and daemon, from folders on disk. So a command sees the caller's
file systems as they are now, and no mount namespace has to outlive its processes.
"""

import ctypes
import os
import re
from pathlib import Path

from .layout import FILES, LAB, LIBVIRT_TREE, MIRROR_ADDRESS, NEWER_LIBVIRT_MARK, PRIVATE
from .shell import LabError, call

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
MNT_DETACH = 2

LIBVIRT_FOLDERS = ("run/libvirt", "etc/libvirt", "var/lib/libvirt", "var/log/libvirt", "var/cache/libvirt")
# swtpm's logs and its CA. A TPM's state is in libvirt's own folder. The CA's folder is left to its package
# to make, which would not set the owner of one that exists.
SWTPM_LOGS, SWTPM_CA = "var/log/swtpm", "var/lib/swtpm-localca"
# Through these, libvirt and the product would reach the host's firewalld, machined and resolver.
HOST_SERVICES = ("/run/dbus", "/run/systemd", "/run/NetworkManager")
RUNTIME = PRIVATE / "run/libvirt"
# This file exists only for the daemons and their descendants, which is how they are recognised.
DAEMON_MARK = LAB / "daemon/mark"
# What makes the programs of another Debian release run. Accounts and all other files stay the machine's.
PROGRAMS = ("usr", "etc/alternatives", "etc/ld.so.cache")
NETWORK_CONF = "etc/libvirt/network.conf"
# Native nodes find a disk's file below its format's block node, which libvirt would leave out of a raw disk.
KEEP_FORMAT_NODES = 'capability_filters = ["blockjob.backing-mask-protocol"]\n'

_libc = ctypes.CDLL(None, use_errno=True)


def inside():
    try:
        return RUNTIME.samefile("/run/libvirt")
    except OSError:
        return False


def make_network():
    _check(_libc.unshare(CLONE_NEWNET), "make a network namespace")
    # This setting is the new namespace's own. Many hosts have it, and it drops what others let pass.
    Path("/proc/sys/net/ipv4/conf/all/rp_filter").write_text("1")
    call("ip", "link", "set", "lo", "up")
    call("ip", "address", "add", f"{MIRROR_ADDRESS}/32", "dev", "lo")


def join_network(pid):
    with Path(f"/proc/{pid}/ns/net").open("rb") as namespace:
        _check(_libc.setns(namespace.fileno(), CLONE_NEWNET), "join the lab's network")


def write_private_files():
    for folder in (*LIBVIRT_FOLDERS, SWTPM_LOGS, SWTPM_CA, "var/lib/libvirt/images", "dev"):
        (PRIVATE / folder).mkdir(parents=True, exist_ok=True)
    for name in ("libvirtd.conf", "qemu.conf"):
        (PRIVATE / "etc/libvirt" / name).write_text((FILES / name).read_text())
    if NEWER_LIBVIRT_MARK.exists():
        (PRIVATE / "etc/libvirt/qemu.conf").write_text((FILES / "qemu.conf").read_text() + KEEP_FORMAT_NODES)
        (PRIVATE / NETWORK_CONF).touch()
    (PRIVATE / "etc/resolv.conf").write_text("# The lab has no name server.\n")
    # With /dev/null in its place, libvirt would probe QEMU again at every define.
    (PRIVATE / "dev/kvm").touch(mode=0)
    DAEMON_MARK.parent.mkdir(exist_ok=True)


def make_mounts():
    """Move this process, which is in the lab's network already, to a mount namespace of its own."""
    _check(_libc.unshare(CLONE_NEWNS), "make a mount namespace")
    _mount("none", "/", flags=MS_REC | MS_SLAVE)
    # sysfs lists the interfaces of the network namespace that mounted it.
    _libc.umount2(b"/sys", MNT_DETACH)
    _mount("sysfs", "/sys", "sysfs")
    for folder in LIBVIRT_FOLDERS:
        Path("/", folder).mkdir(exist_ok=True)
        _mount(PRIVATE / folder, f"/{folder}", flags=MS_BIND)
    for folder in HOST_SERVICES:
        if Path(folder).is_dir():
            _mount("tmpfs", folder, "tmpfs")
    resolver = Path("/etc/resolv.conf").resolve()
    if not resolver.exists():
        resolver.parent.mkdir(parents=True, exist_ok=True)
        resolver.touch()
    _mount(PRIVATE / "etc/resolv.conf", resolver, flags=MS_BIND)
    if Path("/dev/kvm").exists():
        _mount(PRIVATE / "dev/kvm", "/dev/kvm", flags=MS_BIND)


def make_daemon_mounts(*, with_libvirt):
    make_mounts()
    _mount("tmpfs", DAEMON_MARK.parent, "tmpfs")
    DAEMON_MARK.touch()
    Path("/", SWTPM_LOGS).mkdir(exist_ok=True)
    for folder in (SWTPM_LOGS, SWTPM_CA):
        if Path("/", folder).is_dir():
            _mount(PRIVATE / folder, f"/{folder}", flags=MS_BIND)
    if with_libvirt and NEWER_LIBVIRT_MARK.exists():
        _default_to_nftables()
        for path in PROGRAMS:
            _mount(LIBVIRT_TREE / path, f"/{path}", flags=MS_BIND)


def _default_to_nftables():
    """That is upstream's default, and Fedora's. Debian's build would take iptables."""
    text = (PRIVATE / NETWORK_CONF).read_text()
    if not re.search(r"^\s*firewall_backend\s*=", text, re.MULTILINE):
        (completed := DAEMON_MARK.with_name("network.conf")).write_text(
            f'{text}\nfirewall_backend = "nftables"\n'
        )
        _mount(completed, f"/{NETWORK_CONF}", flags=MS_BIND)


def _mount(source, target, kind="none", flags=0):
    words = [os.fsencode(word) for word in (source, target, kind)]
    _check(_libc.mount(*words, ctypes.c_ulong(flags), None), f"mount {target}")


def _check(result, action):
    if result:
        raise LabError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")
