"""Whether this machine is ready, as far as that can be told without libvirt. Nothing is changed."""

from __future__ import annotations

import grp
import os
import shlex
import shutil
import sys
from pathlib import Path

from packaging.version import Version

from provisioner.host import dns_port, facts, firewalls
from provisioner.host.checks import folders, network
from provisioner.host.dns.system import System
from provisioner.host.findings import Finding
from provisioner.host.settings import Settings


def local_findings(settings: Settings, libvirt: Version | None = None) -> list[Finding]:
    """`libvirt` is the version of this machine's libvirt, if it answers."""
    system, firewall = System(), firewalls.inspect(facts.run, libvirt)
    return [
        libvirt_group(),
        kvm(settings.accel),
        *tools(),
        *folders.pool(settings.pool_dir),
        folders.writable("state folder", settings.state_dir, "--state-dir"),
        folders.writable("cache folder", settings.cache_dir, "--cache-dir"),
        network.forwarding(system),
        network.forward_policy(firewall),
        network.input_policy(firewall, settings.mirror),
        network.firewalld(system, settings.mirror),
        network.proxy(settings.subnets),
        dns_port.finding(facts.run),
        network.host_dns(system),
    ]


def libvirt_group() -> Finding:
    check, user = "libvirt group", facts.user()
    if os.geteuid() == 0:
        return Finding(check, "ok", "root needs no group")
    try:
        group = grp.getgrnam("libvirt")
    except KeyError:
        return Finding(check, "warning", "there is no libvirt group", "install libvirt's daemon: make setup")
    if group.gr_gid in (os.getegid(), *os.getgroups()):
        return Finding(check, "ok", f"{user} is a member")
    if user in group.gr_mem:
        message = f"{user} was added to the libvirt group after this login began"
        return Finding(check, "warning", message, "log out and in again, or run: newgrp libvirt")
    remedy = f"run `sudo usermod -aG libvirt {shlex.quote(user)}`, then log out and in again"
    return Finding(check, "warning", f"{user} is not in the libvirt group", remedy)


def kvm(accel: str, device: Path = Path("/dev/kvm")) -> Finding:
    if accel == "tcg":
        return Finding("KVM", "ok", "not needed with --accel tcg")
    # QEMU opens the device under its own account, so this user's rights to it do not matter.
    if device.is_char_device():
        return Finding("KVM", "ok", f"{device} is present")
    remedy = "turn on VT-x or AMD-V in the firmware (in a VM, nested virtualisation), or use --accel tcg"
    if accel == "kvm":
        return Finding("KVM", "error", f"there is no {device}", remedy)
    return Finding("KVM", "warning", f"there is no {device}: guests will be emulated, and slow", remedy)


def tools() -> list[Finding]:
    beside_python = shutil.which("ansible-playbook", path=Path(sys.executable).parent)
    paths_and_packages = {
        "ssh": (shutil.which("ssh"), "openssh-client (openssh-clients with dnf)"),
        "ansible-playbook": (
            beside_python or shutil.which("ansible-playbook"),
            f"ansible-core: {shlex.quote(sys.executable)} -m pip install ansible-core",
        ),
        "dnsmasq": (facts.find_tool("dnsmasq"), "dnsmasq-base (dnsmasq with dnf)"),
        "ip": (facts.find_tool("ip"), "iproute2 (iproute with dnf)"),
    }
    return [
        Finding(name, "ok", path) if path else Finding(name, "error", "not found", f"install {package}")
        for name, (path, package) in paths_and_packages.items()
    ]
