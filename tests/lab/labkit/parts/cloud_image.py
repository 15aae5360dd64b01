"""A stand-in for Debian's generic cloud image, which boots by itself, by BIOS and by UEFI."""

import lzma
import re
import shutil
import struct
from pathlib import Path

from .. import guest
from ..debian import GUEST_SUITE, Suite, unpack
from ..layout import FILES, PARTS, SOURCE
from ..publish import checksum_line, site
from ..shell import call
from . import rootfs

INPUTS = (rootfs, SOURCE / "guest.py", FILES / "init", FILES / "syslinux.cfg")
MIB, SECTOR = 1 << 20, 512
BOOT = range(1 * MIB, 64 * MIB)
ROOT = range(64 * MIB, 3072 * MIB)
MBR_CODE = Path("/usr/lib/syslinux/mbr/mbr.bin")
EFI_SYSTEM, LINUX = 0xEF, 0x83
SYSTEMD_BOOT = "usr/lib/systemd/boot/efi/systemd-bootx64.efi"


def build(out, work):
    tree = work / "private/tree"
    tree.parent.mkdir(mode=0o700)
    call("cp", "--archive", PARTS / "rootfs/tree", tree)
    guest.configure(tree)
    suite = Suite(GUEST_SUITE, work, status=tree / "var/lib/dpkg/status")
    release = _add_kernel(suite, tree)
    initramfs = _initramfs(suite, tree, release, work)

    disk = work / "disk.raw"
    _partition(disk)
    kernel = {"vmlinuz": tree / f"boot/vmlinuz-{release}", "initrd": initramfs}
    _write_boot(disk, kernel | _uefi_loader(suite, work), work)
    offset = f"offset={ROOT.start},lazy_itable_init=0,lazy_journal_init=0"
    call("mkfs.ext4", "-qF", "-L", "root", "-E", offset, "-d", tree, disk, f"{len(ROOT) // MIB}M")

    image = (
        site(out, f"cloud.debian.org/images/cloud/{GUEST_SUITE}/latest")
        / "debian-13-genericcloud-amd64.qcow2"
    )
    call("qemu-img", "convert", "-f", "raw", "-O", "qcow2", disk, image)
    image.with_name("SHA512SUMS").write_text(checksum_line(image, "sha512"))


def _add_kernel(suite, tree):
    """Unpack the kernel without installing it, which would bring a large and slow initramfs."""
    debs = suite.closure("linux-image-cloud-amd64")
    unpack(
        [deb for deb in debs if deb.name.startswith(("linux-image-", "linux-modules-", "linux-binary-"))],
        tree,
    )
    (release,) = (folder.name for folder in (tree / "usr/lib/modules").iterdir())
    call("chroot", tree, "depmod", release)
    return release


def _initramfs(suite, tree, release, work):
    folder = work / "initramfs"
    for name in ("bin", "dev", "modules", "root"):
        (folder / name).mkdir(parents=True)
    busybox = unpack(suite.download("busybox-static"), work / "busybox") / "usr/bin/busybox"
    shutil.copy(busybox, folder / "bin")
    shutil.copyfile(FILES / "init", folder / "init")
    (folder / "init").chmod(0o755)
    drivers = ("virtio_pci", "virtio_blk", "crc32c", "ext4")
    steps = call("chroot", tree, "modprobe", "--set-version", release, "--show-depends", "--all", *drivers)
    modules = dict.fromkeys(line.split()[1] for line in steps.splitlines() if line.startswith("insmod"))
    for order, module in enumerate(modules):
        packed = tree / module.lstrip("/")
        (folder / f"modules/{order:02}-{packed.stem}").write_bytes(lzma.decompress(packed.read_bytes()))
    names = "".join(f"{path.relative_to(folder)}\n" for path in sorted(folder.rglob("*")))
    call(busybox, "cpio", "-o", "-H", "newc", "-F", work / "initrd", input=names, cwd=folder)
    return work / "initrd"


def _uefi_loader(suite, work):
    """systemd-boot, where firmware looks on a disk that it has no entry for. It takes syslinux's options."""
    folder = work / "uefi"
    (folder / "EFI/BOOT").mkdir(parents=True)
    (folder / "loader/entries").mkdir(parents=True)
    package = unpack(suite.download("systemd-boot-efi"), work / "systemd-boot")
    shutil.copyfile(package / SYSTEMD_BOOT, folder / "EFI/BOOT/BOOTX64.EFI")
    [options] = re.findall(r"(?m)^ *APPEND (.*)$", (FILES / "syslinux.cfg").read_text())
    (folder / "loader/entries/linux.conf").write_text(f"linux /vmlinuz\ninitrd /initrd\noptions {options}\n")
    (folder / "loader/loader.conf").write_text("default linux.conf\ntimeout 0\n")
    return {path.name: path for path in folder.iterdir()}


def _partition(disk):
    with disk.open("wb") as file:
        file.write(MBR_CODE.read_bytes().ljust(440, b"\0") + b"lab0\0\0")
        for flags, kind, span in ((0x80, EFI_SYSTEM, BOOT), (0, LINUX, ROOT)):
            file.write(struct.pack("<B3xB3xII", flags, kind, span.start // SECTOR, len(span) // SECTOR))
        file.seek(510)
        file.write(b"\x55\xaa")
        file.truncate(ROOT.stop)


def _write_boot(disk, files, work):
    volume = work / "boot.fat"
    call("mkfs.vfat", "-C", "-F", "16", "-h", BOOT.start // SECTOR, volume, len(BOOT) // 1024)
    for name, source in (files | {"syslinux.cfg": FILES / "syslinux.cfg"}).items():
        call("mcopy", "-s", "-i", volume, source, f"::{name}")
    call("syslinux", "--install", volume)
    with disk.open("r+b") as file:
        file.seek(BOOT.start)
        file.write(volume.read_bytes())
