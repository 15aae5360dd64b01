"""The distributions a node can run. Each difference between them is a column here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal


@dataclass(frozen=True)
class TrustStore:
    """`folder` takes an admin's own CAs, and the shell command `update` puts them into effect."""

    folder: str
    update: str


# Debian's program leaves the links to a deleted CA behind, unless it is told to make all links anew.
_DEBIAN_TRUST = TrustStore(
    "/usr/local/share/ca-certificates", "find /etc/ssl/certs -xtype l -delete && update-ca-certificates"
)
_RED_HAT_TRUST = TrustStore("/etc/pki/ca-trust/source/anchors", "update-ca-trust extract")


@dataclass(frozen=True)
class Distribution:
    """A BIOS-bootable qcow2 cloud image, and what turns it into a node.

    `repository_edits` are `sed -E` expressions for the image's repository files. They replace mirror
    lists, whose answers would lead past `--mirror`, with plain `baseurl=` lines.
    `static_containerd` is set where glibc is older than the 2.35 that containerd's usual build needs.
    `boots_by_uefi` is set where the image has an EFI system partition too.
    `netem_packages` have tc and the running kernel's sch_netem, as words for the node's shell.
    """

    name: str
    image_url: str
    checksum_url: str
    package_manager: Literal["apt", "dnf"]
    packages: tuple[str, ...]
    masked_units: tuple[str, ...]
    repository_edits: tuple[str, ...]
    static_containerd: bool = False
    trust_store: TrustStore = _DEBIAN_TRUST
    grub_folder: str = "/boot/grub"
    boots_by_uefi: bool = True
    netem_packages: tuple[str, ...] = ("iproute2", "linux-image-$(uname -r)")


_APT_PACKAGES = ("haproxy", "keepalived", "nftables", "iptables", "conntrack", "socat", "ethtool")
_APT_UNITS = ("apt-daily.timer", "apt-daily-upgrade.timer", "unattended-upgrades.service")
_DNF_PACKAGES = (
    "haproxy",
    "keepalived",
    "nftables",
    "iptables-nft",
    "conntrack-tools",
    "socat",
    "ethtool",
    "tar",
)
_DNF_NETEM = ("iproute-tc", "kernel-modules-extra-$(uname -r)")
_DNF_UNITS = ("dnf-makecache.timer", "firewalld.service")

_DEBIAN = "https://cloud.debian.org/images/cloud/trixie/latest"
_UBUNTU = "https://cloud-images.ubuntu.com/releases/noble/release"
_ROCKY = "https://dl.rockylinux.org/pub/rocky/9/images/x86_64/Rocky-9-GenericCloud-Base.latest.x86_64.qcow2"
_CENTOS = (
    "https://cloud.centos.org/centos/9-stream/x86_64/images/CentOS-Stream-GenericCloud-9-latest.x86_64.qcow2"
)


def _centos_baseurl(repository: str, path: str) -> str:
    metalink = rf"^metalink=.*[?&]repo=centos-{repository}-(\$stream|9-stream)&.*"
    return f"s,{metalink},baseurl=https://mirror.stream.centos.org/{path}/,"


_ROWS = (
    Distribution(
        name="debian-13",
        image_url=f"{_DEBIAN}/debian-13-genericcloud-amd64.qcow2",
        checksum_url=f"{_DEBIAN}/SHA512SUMS",
        package_manager="apt",
        packages=_APT_PACKAGES,
        masked_units=_APT_UNITS,
        repository_edits=(),
    ),
    Distribution(
        name="ubuntu-24.04",
        image_url=f"{_UBUNTU}/ubuntu-24.04-server-cloudimg-amd64.img",
        checksum_url=f"{_UBUNTU}/SHA256SUMS",
        package_manager="apt",
        packages=_APT_PACKAGES,
        masked_units=(*_APT_UNITS, "ufw.service"),
        netem_packages=("iproute2", "linux-modules-$(uname -r)", "linux-modules-extra-$(uname -r)"),
        repository_edits=(),
    ),
    Distribution(
        name="rocky-9",
        image_url=_ROCKY,
        checksum_url=f"{_ROCKY}.CHECKSUM",
        package_manager="dnf",
        packages=_DNF_PACKAGES,
        masked_units=_DNF_UNITS,
        repository_edits=("/^mirrorlist=/d", "s,^# *baseurl=,baseurl=,"),
        static_containerd=True,
        trust_store=_RED_HAT_TRUST,
        grub_folder="/boot/grub2",
        netem_packages=_DNF_NETEM,
    ),
    Distribution(
        name="centos-stream-9",
        image_url=_CENTOS,
        checksum_url=f"{_CENTOS}.SHA256SUM",
        package_manager="dnf",
        packages=_DNF_PACKAGES,
        masked_units=_DNF_UNITS,
        repository_edits=(
            _centos_baseurl("baseos", "9-stream/BaseOS/$basearch/os"),
            _centos_baseurl("appstream", "9-stream/AppStream/$basearch/os"),
            _centos_baseurl("extras-sig-extras-common", "SIGs/9-stream/extras/$basearch/extras-common"),
        ),
        static_containerd=True,
        trust_store=_RED_HAT_TRUST,
        grub_folder="/boot/grub2",
        boots_by_uefi=False,
        netem_packages=_DNF_NETEM,
    ),
)

DISTRIBUTIONS: Mapping[str, Distribution] = MappingProxyType({row.name: row for row in _ROWS})
