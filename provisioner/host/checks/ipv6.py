"""Whether a host can run a dual-stack cluster's network, for which libvirt turns on IPv6 forwarding.

With forwarding on, the kernel drops the routes that it has learnt from router advertisements, unless the
interface has `accept_ra = 2`. NetworkManager and systemd-networkd read the advertisements themselves. Their
routes lack the kernel's flag, and stay.
"""

from __future__ import annotations

import re
import shlex

from provisioner.errors import RefusedError
from provisioner.host import facts
from provisioner.host.findings import Finding

_CHECK = "IPv6"
_SETTINGS = "/proc/sys/net/ipv6/conf"
_SYSCTL_FILE = "/etc/sysctl.d/99-zz-provisioner-ipv6.conf"
_RTF_ADDRCONF = 0x40000


def finding(run: facts.Run) -> Finding:
    """A fault is only a warning, as a cluster with IPv4 alone does not mind it."""
    if fault := _fault(run):
        return Finding(_CHECK, "warning", f"`ip_family: dual` would be refused: {fault[0]}", fault[1])
    return Finding(_CHECK, "ok", "on, and forwarding it for a dual-stack cluster costs the host no route")


def require_usable(run: facts.Run) -> None:
    if fault := _fault(run):
        raise RefusedError(f"a dual-stack cluster cannot run: {fault[0]}", hint=fault[1])


def _fault(run: facts.Run) -> tuple[str, str] | None:
    """Return the cause and the remedy."""
    listing = facts.output(run, "grep", "-rs", "--include=accept_ra", "--include=disable_ipv6", "", _SETTINGS)
    # grep also fails if an interface goes away while it reads, so the folder itself is asked for.
    if listing is None and facts.output(run, "test", "-d", _SETTINGS) is None:
        remedy = "take ipv6.disable=1 off the host's kernel command line, and reboot it"
        return "the host's kernel has no IPv6", remedy
    settings = dict(re.findall(rf"^{_SETTINGS}/(.+):(-?\d+)$", listing or "", re.MULTILINE))
    if off := [key for key in ("all/disable_ipv6", "default/disable_ipv6") if settings.get(key, "0") != "0"]:
        return "IPv6 is turned off on the host", _setting(off, 0)

    def is_exposed(device: str) -> bool:
        # libvirt refuses to start a network by this same rule, even if forwarding is on already.
        own = settings.get(f"{device}/accept_ra")
        return own == "1" or (own == "0" and settings.get("all/accept_ra") == "1")

    learnt = {device for _, flags, device in facts.kernel_routes6(run) if flags & _RTF_ADDRCONF}
    if devices := sorted(filter(is_exposed, learnt)):
        cause = (
            f"IPv6 forwarding would cost the host the routes that routers advertise on {', '.join(devices)}"
        )
        return cause, _setting([f"{device}/accept_ra" for device in devices], 2)
    return None


def _setting(keys: list[str], value: int) -> str:
    """The keys are written with slashes, as the name of a VLAN's interface holds a dot."""
    lines = (shlex.quote(f"net/ipv6/conf/{key} = {value}") for key in keys)
    commands = [
        *(f"echo {line} | sudo tee -a {_SYSCTL_FILE}" for line in lines),
        f"sudo sysctl -p {_SYSCTL_FILE}",
    ]
    return "on the libvirt host, run:" + "".join(f"\n  {command}" for command in commands)
