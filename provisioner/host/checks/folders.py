"""`doctor`'s checks of the pool, state and cache folders, none of which has to exist yet."""

from __future__ import annotations

import os
import pwd
import shlex
import shutil
import stat
import struct
from pathlib import Path

from provisioner.host.findings import Finding, Level

_GIB = 1 << 30
_LEAST_GIB = 5
_COMFORTABLE_GIB = 20
_QEMU_ACCOUNTS = ("libvirt-qemu", "qemu")
_MOVE_POOL = "choose a --pool-dir under /var/lib/libvirt/images"


def pool(folder: Path) -> list[Finding]:
    real = Path(os.path.realpath(folder))
    return [_space(real), _access(real), _place(real)]


def writable(check: str, folder: Path, flag: str) -> Finding:
    existing = _existing(folder)[0]
    if not os.path.isdir(existing):  # noqa: PTH112 - Path.is_dir raises on a link that cannot be followed
        return Finding(check, "error", f"{existing} is not a folder", f"choose another {flag}")
    if not os.access(existing, os.W_OK | os.X_OK):
        remedy = f"make it writable, or choose another {flag}"
        return Finding(check, "error", f"{existing} is not writable", remedy)
    return Finding(check, "ok", f"{folder} {'is writable' if existing == folder else 'can be created'}")


def _existing(folder: Path) -> list[Path]:
    """The folder and its parents, innermost first, as far as this user can see them."""
    return [path for path in (folder, *folder.parents) if os.path.lexists(path)]


def _space(folder: Path) -> Finding:
    check = "pool space"
    try:
        free = shutil.disk_usage(_existing(folder)[0]).free / _GIB
    except OSError as error:
        return Finding(check, "warning", f"cannot measure {folder}: {error.strerror}", _MOVE_POOL)
    message = f"{free:.1f} GiB free for {folder}"
    if free >= _COMFORTABLE_GIB:
        return Finding(check, "ok", message)
    level: Level = "error" if free < _LEAST_GIB else "warning"
    remedy = f"free up to {_COMFORTABLE_GIB} GiB there, or choose another --pool-dir"
    return Finding(check, level, f"{message}; guests pause when it runs out", remedy)


def _access(folder: Path) -> Finding:
    check, qemu = "pool access", _qemu_account()
    for path in reversed(_existing(folder)):
        if not stat.S_ISDIR(path.lstat().st_mode):
            return Finding(check, "error", f"{path} is not a folder", _MOVE_POOL)
        if not _may_enter(path, qemu):
            remedy = f"{_MOVE_POOL}, or run: sudo chmod o+x {shlex.quote(str(path))}"
            return Finding(check, "warning", f"QEMU's account cannot enter {path}", remedy)
    return Finding(check, "ok", f"QEMU can reach {folder}")


def _qemu_account() -> pwd.struct_passwd | None:
    for name in _QEMU_ACCOUNTS:
        try:
            return pwd.getpwnam(name)
        except KeyError:
            continue
    return None


def _may_enter(path: Path, account: pwd.struct_passwd | None) -> bool:
    status = path.lstat()
    if account and status.st_uid == account.pw_uid:
        return bool(status.st_mode & stat.S_IXUSR)
    if account and status.st_gid in os.getgrouplist(account.pw_name, account.pw_gid):
        return bool(status.st_mode & stat.S_IXGRP)
    return bool(status.st_mode & stat.S_IXOTH) or (account is not None and _acl_admits(path, account.pw_uid))


def _acl_admits(path: Path, uid: int) -> bool:
    """Whether `setfacl -m u:ACCOUNT:x` was used, as virt-manager does."""
    try:
        acl = os.getxattr(path, "system.posix_acl_access")
    except OSError:
        return False
    named_user = 2
    entries = struct.iter_unpack("<HHI", acl[4:])
    return any(tag == named_user and who == uid and rights & os.X_OK for tag, rights, who in entries)


def _place(folder: Path) -> Finding:
    check = "pool location"
    if any(part.startswith(".") for part in folder.parts):
        where = "a hidden folder"
    elif any(folder.is_relative_to(home) for home in ("/home", "/var/home", "/root")):
        where = "a home folder"
    else:
        return Finding(check, "ok", "not under a home or hidden folder")
    message = f"{folder} is under {where}, where AppArmor or SELinux may deny QEMU its disks"
    return Finding(check, "warning", message, _MOVE_POOL)
