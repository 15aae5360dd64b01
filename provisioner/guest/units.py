"""Notices that one of the services that provisioner puts on a node keeps failing."""

from __future__ import annotations

import re

from provisioner.guest.probes import CRASH_LIMIT, one_line_per_entry
from provisioner.guest.ssh import Shell

# In this order, as the kubelet cannot run without containerd.
UNITS = ("containerd", "kubelet", "haproxy", "keepalived", "provisioner-masquerade")
# Each answer is one line, with two spaces between one unit and the next.
_SHOW = (
    "while read -r _; do"
    f" systemctl show -p Id,NRestarts,ActiveState {' '.join(UNITS)} 2>/dev/null | tr '\\n' ' '; echo; done"
)
# An error line, in the forms that klog, Go's flag parsers, containerd, haproxy and nft use.
_ERROR = re.compile(r"^[EF]\d{4} |^(Error|error|panic|containerd):|level=fatal|\[ALERT\]|: Error:")
_KLOG_PREFIX = re.compile(r"^[EF]\d{4} [^\]]*\] ")
_HAPROXY_SUMMARY = re.compile(r"Fatal errors found|Error\(s\) found|Exiting")


class UnitWatch:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._before: dict[str, int] = {}
        self._failed: set[str] = set()

    def crashing(self) -> tuple[str, str] | None:
        """Return the name of a unit that keeps failing, and its log up to its last error."""
        failed, failing = set(), []
        for block in filter(None, self._shell.ask(_SHOW, root=False).split("  ")):
            unit = dict(re.findall(r"(\w+)=(\S*)", block))
            name, restarts = unit["Id"].removesuffix(".service"), int(unit.get("NRestarts") or 0)
            # A restart by hand, as kubeadm's, starts the count again.
            self._before[name] = min(restarts, self._before.get(name, restarts))
            # systemd has given up on such a unit, unless it is just about to start it again.
            if unit["ActiveState"] == "failed":
                failed.add(name)
            if restarts - self._before[name] >= CRASH_LIMIT or name in failed & self._failed:
                failing.append(name)
        self._failed = failed
        return (failing[0], self._log(failing[0])) if failing else None

    def _log(self, unit: str) -> str:
        journal = "journalctl --boot --no-pager --all --output=cat --lines=400"
        # A process that ends at once may be gone before the journal has asked for its unit.
        own = f"_SYSTEMD_UNIT={unit}.service + SYSLOG_IDENTIFIER={unit}"
        output = self._shell.run(f"{journal} {own} | grep . || {journal} --unit={unit}", root=True)
        return up_to_last_error(output)


def up_to_last_error(log: str) -> str:
    """After its error a program may print its usage, or the first lines of its next start."""
    lines = [line for line in one_line_per_entry(log).splitlines() if line.strip()]
    errors = [n for n, line in enumerate(lines) if _ERROR.search(line) and not _HAPROXY_SUMMARY.search(line)]
    if not errors:
        return "\n".join(lines)
    return "\n".join([*lines[: errors[-1]], _KLOG_PREFIX.sub("", lines[errors[-1]])])
