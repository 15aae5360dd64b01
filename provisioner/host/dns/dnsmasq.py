"""The host's own dnsmasq service, as opposed to those that libvirt and NetworkManager start."""

from __future__ import annotations

import re

from provisioner.host.dns.resolver import Resolver
from provisioner.host.dns.steps import Delete, Run, Step, Write
from provisioner.host.dns.system import Process
from provisioner.host.dns.zone import DnsZone

_UNIT = "dnsmasq.service"
# SIGHUP does not reread `server=` lines. Without reset-failed, the sixth cluster in ten seconds would hit
# systemd's start limit and leave the host without DNS.
_RESTART = (Run(("systemctl", "reset-failed", _UNIT)), Run(("systemctl", "restart", _UNIT)))


class Dnsmasq(Resolver):
    mode = "dnsmasq"
    title = "the dnsmasq service"
    folder = "etc/dnsmasq.d"

    def running(self) -> bool:
        return bool(self._processes())

    def serves_host(self) -> bool:
        server = self.system.nameserver()
        return self.system.asks_loopback() or server in self.system.dns_listeners() - {"127.0.0.53"}

    def obstacle(self) -> str | None:
        by_argument = any("/etc/dnsmasq.d" in " ".join(process.arguments) for process in self._processes())
        by_file = re.search(r"^\s*conf-dir\s*=\s*/etc/dnsmasq\.d", self.system.read("etc/dnsmasq.conf"), re.M)
        if by_argument or by_file:
            return None
        return "/etc/dnsmasq.conf lacks the line conf-dir=/etc/dnsmasq.d/,*.conf"

    def file(self, zone: DnsZone) -> Write:
        content = zone.file(
            f"server=/{zone.name}/{zone.gateway}",
            f"rebind-domain-ok=/{zone.name}/",
            # libvirt's dnsmasq has port 53 there, and dnsmasq never forwards to an address it listens on.
            f"except-interface={zone.bridge}",
        )
        return Write(self.path(zone.uuid), content, zone.folder / f"dnsmasq-{zone.name}.conf")

    def has_loaded(self, zone: DnsZone) -> bool:
        # The oldest process is the server. The others are children that it forks for TCP queries.
        oldest = min(self._processes(), key=lambda process: process.started, default=None)
        return oldest is not None and oldest.started_after(self.path(zone.uuid))

    def load(self, zone: DnsZone) -> list[Step]:
        return [*_RESTART]

    def unload(self, uuid: str) -> list[Step]:
        delete = Delete(self.path(uuid))
        return [delete, *_RESTART] if self.running() else [delete]

    def _processes(self) -> list[Process]:
        return [process for process in self.system.processes("dnsmasq") if f"/{_UNIT}" in process.cgroup]
