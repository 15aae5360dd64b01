"""Split DNS through systemd-resolved.

It forgets a link's settings when the link goes away, so a unit sets them each time the bridge appears.
"""

from __future__ import annotations

import re

from provisioner.errors import ProvisionerError
from provisioner.host.dns.resolver import Resolver
from provisioner.host.dns.steps import Delete, Run, Step, Write
from provisioner.host.dns.zone import DnsZone, owner_of

_RELOAD_UNITS = Run(("systemctl", "daemon-reload"))


class Resolved(Resolver):
    mode = "resolved"
    title = "systemd-resolved"
    folder = "etc/systemd/system"
    file_name = "provisioner-dns-{uuid}.service"

    def running(self) -> bool:
        return bool(self.system.processes("systemd-resolved"))

    def serves_host(self) -> bool:
        through_nss = re.search(r"^hosts:[^#\n]*\bresolve\b", self.system.read("etc/nsswitch.conf"), re.M)
        return self.system.nameserver() == "127.0.0.53" or through_nss is not None

    def file(self, zone: DnsZone) -> Write:
        device, bridge = _device_unit(zone), zone.bridge
        content = zone.file(
            "[Unit]",
            f"Description=DNS route for {zone.name}",
            f"BindsTo={device}",
            f"After={device} systemd-resolved.service",
            "",
            "[Service]",
            "Type=oneshot",
            "RemainAfterExit=yes",
            f"ExecStart=resolvectl default-route {bridge} no",
            f"ExecStart=resolvectl dnssec {bridge} no",
            f"ExecStart=resolvectl dnsovertls {bridge} no",
            f"ExecStart=resolvectl domain {bridge} ~{zone.name}",
            # The server comes last, so that it is never asked for another name.
            f"ExecStart=resolvectl dns {bridge} {zone.gateway}",
            # There is no ExecStop, because a bridge that came back while it ran would not restart the unit.
            "",
            "[Install]",
            f"WantedBy={device}",
        )
        return Write(self.path(zone.uuid), content, zone.folder / f"resolved-{zone.name}.service")

    def has_loaded(self, zone: DnsZone) -> bool:
        unit = self.path(zone.uuid)
        if not (unit.parent / f"{_device_unit(zone)}.wants" / unit.name).is_symlink():
            return False
        if not self.system.has_interface(zone.bridge):
            return True
        try:
            domains = self.system.run("resolvectl", "domain", zone.bridge).lower().split()
            servers = self.system.run("resolvectl", "dns", zone.bridge).split()
        except ProvisionerError:
            return False
        return f"~{zone.name.lower()}" in domains and str(zone.gateway) in servers

    def load(self, zone: DnsZone) -> list[Step]:
        unit = self.path(zone.uuid).name
        # Enabling also makes systemd read the file.
        steps: list[Step] = [Run(("systemctl", "reenable", unit))]
        if self.system.has_interface(zone.bridge):
            steps.append(Run(("systemctl", "restart", unit)))
        return steps

    def unload(self, uuid: str) -> list[Step]:
        unit = self.path(uuid)
        steps: list[Step] = [Run(("systemctl", "disable", "--now", unit.name))]
        owner = owner_of(self.system.read(unit))
        if owner and self.running() and self.system.has_interface(owner.bridge):
            steps.append(Run(("resolvectl", "revert", owner.bridge)))
        return [*steps, Delete(unit), _RELOAD_UNITS]


def _device_unit(zone: DnsZone) -> str:
    escaped = zone.bridge.replace("-", r"\x2d")
    return f"sys-subsystem-net-devices-{escaped}.device"
