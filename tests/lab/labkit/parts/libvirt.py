"""Debian 13's libvirt and QEMU, with all that the lab's daemons run. It is built only when asked for."""

from ..debian import machine_settings, source_line
from ..shell import call

INPUTS = ()
SUITE = "trixie"
PACKAGES = (
    *("libvirt-daemon", "libvirt-daemon-log", "qemu-system-x86", "qemu-utils"),
    *(f"libvirt-daemon-driver-{driver}" for driver in ("network", "nodedev", "qemu", "secret", "storage")),
    *("dnsmasq-base", "iproute2", "iptables", "nftables"),
    *("ovmf", "swtpm", "swtpm-tools", "virtiofsd"),
    # For native nodes.
    *("python3", "e2fsprogs", "fdisk", "libarchive-tools"),
)
TC = """#!/bin/sh
# libvirt's nftables back end has tc mend the checksums of DHCP replies. Nodes use no DHCP, and the
# machine's kernel may lack the means.
exit 0
"""


def build(out, work):
    # The tree holds set-uid programs.
    out.chmod(0o700)
    (work / "apt.conf").write_text(machine_settings())
    call(
        # In a mount namespace, so that a killed build leaves no /dev or /proc mounted in the tree.
        *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt", "--architectures=amd64"),
        f"--include={','.join(PACKAGES)}",
        f"--aptopt={work / 'apt.conf'}",
        *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "locale", "man")),
        *(SUITE, out / "tree", source_line(SUITE)),
    )
    (out / "tree/usr/sbin/tc").write_text(TC)
