"""`doctor`: is this host ready, and if not, what to do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

from packaging.version import Version

from provisioner.config.values.urls import ssh_host
from provisioner.errors import HypervisorError, RefusedError
from provisioner.host import libvirt_daemons
from provisioner.host.checks import hardware as hardware_checks
from provisioner.host.checks import ipv6, ipv6_firewall
from provisioner.host.checks.local import local_findings
from provisioner.host.findings import Finding
from provisioner.host.settings import Settings
from provisioner.hypervisor import Hypervisor
from provisioner.plan import capacity
from provisioner.session import hardware
from provisioner.session.hosts import Link

OLDEST_LIBVIRT = Version("8.0")
SMALLEST_CLUSTER = 2 * capacity.GIB


def examine(settings: Settings) -> list[Finding]:
    version = None
    try:
        with closing(Link(settings.connect)) as link, link.naming_daemons():
            link.site.check_forwarding()
            version = link.hypervisor.version()
            found = [_version(link.hypervisor), _qemu(link, settings), _memory(link.hypervisor)]
            found += [ipv6.finding(link.site.run), ipv6_firewall.finding(link.site.run, version)]
            found += _hardware(link)
    except (RefusedError, HypervisorError) as error:
        found = [Finding("libvirt", "error", error.cause, error.hint)]
    if ssh_host(settings.connect):
        remedy = "run `provisioner doctor` on that host too"
        return [*found, Finding("host", "warning", "the remote host's own set-up is not checked", remedy)]
    return [*found, *local_findings(settings, version)]


def _version(hypervisor: Hypervisor) -> Finding:
    version = hypervisor.version()
    message = f"{version} at {hypervisor.uri}"
    if version < OLDEST_LIBVIRT:
        return Finding("libvirt", "error", message, f"upgrade to libvirt {OLDEST_LIBVIRT.major} or newer")
    return Finding("libvirt", "ok", message)


def _qemu(link: Link, settings: Settings) -> Finding:
    types = link.hypervisor.domain_types()
    if not types & {"kvm", "qemu"}:
        return Finding(
            "QEMU", "error", "libvirt cannot run x86-64 guests", "install qemu-system-x86, or qemu-kvm"
        )
    if "kvm" in types or settings.accel == "tcg":
        return Finding(
            "QEMU", "ok", "guests are emulated" if settings.accel == "tcg" else "guests run under KVM"
        )
    daemon = libvirt_daemons.qemu_daemon(link.site.run)
    remedy = f"load kvm_intel or kvm_amd and restart {daemon}, or pass --accel tcg"
    return Finding("QEMU", "error" if settings.accel == "kvm" else "warning", "libvirt offers no KVM", remedy)


def _hardware(link: Link) -> Iterator[Finding]:
    """Most clusters need none of this, so a call that fails is only a warning."""
    for check, look, findings in (
        ("UEFI and TPM", hardware.features, hardware_checks.features),
        (hardware_checks.PASSTHROUGH, hardware.devices, hardware_checks.passthrough),
    ):
        try:
            yield from findings(look(link.hypervisor, link.site.run))
        except HypervisorError as error:
            yield Finding(check, "warning", error.cause, error.hint)


def _memory(hypervisor: Hypervisor) -> Finding:
    left = capacity.memory_left(hypervisor.survey())
    message = f"{capacity.gib(left)} is left for nodes"
    if left < SMALLEST_CLUSTER:
        return Finding("memory", "warning", message, "stop a cluster or another VM, or pass --overcommit")
    return Finding("memory", "ok", message)
