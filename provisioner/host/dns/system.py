"""The running host, as far as an unprivileged user can see it from this network namespace."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from pathlib import Path

from provisioner.errors import ProvisionerError

_COMMAND_SECONDS = 60
_CLOCK_TOLERANCE_SECONDS = 0.02


@dataclass(frozen=True)
class Process:
    arguments: tuple[str, ...]
    cgroup: str
    started: float

    def started_after(self, file: Path) -> bool:
        try:
            return self.started + _CLOCK_TOLERANCE_SECONDS >= file.stat().st_mtime
        except OSError:
            return False


@dataclass(frozen=True)
class System:
    root: Path = Path("/")
    privileged: bool = field(default_factory=lambda: os.geteuid() == 0)

    def read(self, path: str | Path) -> str:
        """The text of a file under the root; empty if it is missing or unreadable."""
        try:
            return (self.root / path).read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""

    def tool(self, name: str) -> str | None:
        admin_path = os.pathsep.join(str(self.root / folder) for folder in ("usr/sbin", "sbin", "usr/bin"))
        return shutil.which(name, path=admin_path) or shutil.which(name)

    def run(self, name: str, *arguments: str) -> str:
        hint = "run that command by hand to see more"
        try:
            result = subprocess.run(
                [self.tool(name) or name, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_COMMAND_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ProvisionerError(f"{name} failed: {error}", hint=hint) from error
        if result.returncode:
            detail = " ".join(result.stderr.split()) or f"exit status {result.returncode}"
            raise ProvisionerError(f"{name} failed: {detail}", hint=hint)
        return result.stdout

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold a host-wide lock, because a resolver that another deploy is restarting would look absent."""
        with ExitStack() as stack:
            # Whoever cannot open the lock file cannot restart a resolver either.
            with suppress(OSError):
                descriptor = os.open(self.root / "run/provisioner-dns.lock", os.O_CREAT | os.O_WRONLY, 0o600)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def processes(self, name: str) -> list[Process]:
        """The processes of that name in this network namespace."""
        found = []
        for folder in (self.root / "proc").glob("[0-9]*"):
            try:
                # The kernel keeps 15 characters of a name.
                if self.read(folder / "comm").strip() == name[:15] and self._shares_network(folder):
                    found.append(self._process(folder))
            except (OSError, IndexError):
                continue  # It ended meanwhile.
        return found

    def nameserver(self) -> str:
        """The server that the C library asks first."""
        first = re.search(r"^nameserver\s+(\S+)", self.read("etc/resolv.conf"), re.MULTILINE)
        return first[1] if first else "127.0.0.1"

    def asks_loopback(self) -> bool:
        """Whether lookups go to a local server other than systemd-resolved."""
        server = self.nameserver()
        return server != "127.0.0.53" and (server.startswith("127.") or server == "::1")

    def dns_listeners(self) -> set[str]:
        """The IPv4 addresses on which something has UDP port 53."""
        addresses = re.findall(r"^\s*\d+: ([0-9A-F]{8}):0035 ", self.read("proc/self/net/udp"), re.MULTILINE)
        return {str(IPv4Address(int(address, 16).to_bytes(4, sys.byteorder))) for address in addresses}

    def has_interface(self, name: str) -> bool:
        return any(line.split(":")[0].strip() == name for line in self.read("proc/self/net/dev").splitlines())

    def _shares_network(self, folder: Path) -> bool:
        # Only root may read another user's ns/net, but each namespace has its own inode for net/dev.
        return (folder / "net/dev").stat().st_ino == (self.root / "proc/self/net/dev").stat().st_ino

    def _process(self, folder: Path) -> Process:
        ticks = int(self.read(folder / "stat").rpartition(")")[2].split()[19])
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return Process(
            arguments=tuple(self.read(folder / "cmdline").split("\0")),
            cgroup=self.read(folder / "cgroup"),
            started=booted + ticks / os.sysconf("SC_CLK_TCK"),
        )
