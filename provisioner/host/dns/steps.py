"""Changes to the host. Each can be made here, or handed to the user as a shell command."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioner.errors import ProvisionerError
from provisioner.host.dns.system import System


@dataclass(frozen=True)
class Write:
    """Write a file. Without root, the content is saved at `copy`, from where the user installs it."""

    path: Path
    content: str
    copy: Path

    def apply(self, system: System) -> None:
        self.path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        _write(self.path, self.content)

    def command(self) -> tuple[str, ...]:
        return ("install", "-D", "-m", "644", str(self.copy.absolute()), str(self.path))


@dataclass(frozen=True)
class Delete:
    path: Path

    def apply(self, system: System) -> None:
        self.path.unlink(missing_ok=True)

    def command(self) -> tuple[str, ...]:
        return ("rm", "-f", str(self.path))


@dataclass(frozen=True)
class Run:
    arguments: tuple[str, ...]

    def apply(self, system: System) -> None:
        system.run(*self.arguments)

    def command(self) -> tuple[str, ...]:
        return self.arguments


Step = Write | Delete | Run


def perform(steps: Sequence[Step], system: System, goal: str) -> tuple[bool, str | None]:
    """Do the steps. Return whether any was done, and a warning with the commands for any that remain."""
    if not steps:
        return False, None
    done, obstacle = 0, "that needs root"
    if system.privileged:
        try:
            for step in steps:
                step.apply(system)
                done += 1
            return True, None
        except ProvisionerError as error:
            obstacle = error.cause
        except OSError as error:
            obstacle = str(error)

    warning = f"could not {goal} ({obstacle})"
    try:
        for step in steps[done:]:
            if isinstance(step, Write) and system.read(step.copy.absolute()) != step.content:
                _write(step.copy, step.content)
    except OSError as error:
        return done > 0, f"{warning}, nor save the files for it in the cluster's folder: {error.strerror}"
    return done > 0, f"{warning}. To do it, run:{script(steps[done:])}"


def script(steps: Sequence[Step]) -> str:
    return "".join(f"\n  sudo {shlex.join(step.command())}" for step in steps)


def _write(path: Path, content: str) -> None:
    # dnsmasq, NetworkManager and systemd all skip a name with this prefix and suffix.
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix="~")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            os.fchmod(descriptor, 0o644)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
