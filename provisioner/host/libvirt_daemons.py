"""Which of libvirt's daemons a host uses, and how to start those that are off.

A host has either the one daemon libvirtd, as Debian and Ubuntu do, or a daemon for each driver, as Fedora and
RHEL do. Those also install libvirtd, but to start it there would stop the others.
"""

from __future__ import annotations

import subprocess
from dataclasses import dataclass

from provisioner.host.facts import Run

MONOLITHIC = "libvirtd"
QEMU = "virtqemud"
# The modular daemons that clusters need. virtqemud's own unit starts virtlogd.
MODULAR = (QEMU, "virtnetworkd", "virtstoraged")


@dataclass(frozen=True)
class Daemon:
    """It is `on` if it runs, or if systemd listens on its socket and would start it."""

    name: str
    installed: bool
    on: bool
    enabled: bool
    masked_units: tuple[str, ...]


def remedy(run: Run) -> str | None:
    """Say how to start the daemons that are off. None if all are on, or if the host has no systemd."""
    off = [daemon for daemon in _in_use(run) if not daemon.on]
    if not off:
        return None
    # libvirtd's service enables its sockets too.
    units = [daemon.name if daemon.name == MONOLITHIC else f"{daemon.name}.socket" for daemon in off]
    commands = [f"sudo systemctl enable --now {' '.join(units)}"]
    if masked := [unit for daemon in off for unit in daemon.masked_units]:
        commands.insert(0, f"sudo systemctl unmask {' '.join(masked)}")
    missing = [daemon.name for daemon in off if not daemon.installed]
    if missing == [MONOLITHIC]:
        # It depends on the distribution which daemons it will get.
        return "install and start libvirt with `make setup`, and join the `libvirt` group"
    install = f"install {' and '.join(missing)} with `make setup`, and " if missing else ""
    return f"{install}run `{' && '.join(commands)}`"


def qemu_daemon(run: Run) -> str:
    """The name of the daemon that runs the VMs."""
    return next((daemon.name for daemon in _in_use(run)), MONOLITHIC)


def _in_use(run: Run) -> list[Daemon]:
    """The daemons of the kind that runs, or else of the kind that the host is set up for."""
    try:
        libvirtd, qemu, *others = _daemons(run)
    except (OSError, subprocess.SubprocessError, ValueError):
        return []
    if qemu.on or libvirtd.on:
        is_modular = qemu.on
    elif qemu.enabled != libvirtd.enabled:
        is_modular = qemu.enabled
    else:
        is_modular = qemu.installed and not (qemu.masked_units and libvirtd.installed)
    return [qemu, *others] if is_modular else [libvirtd]


def _daemons(run: Run) -> list[Daemon]:
    names = (MONOLITHIC, *MODULAR)
    units = [f"{name}.{kind}" for name in names for kind in ("socket", "service")]
    blocks = run("systemctl", "show", "--property=LoadState,ActiveState,UnitFileState", *units).split("\n\n")
    states = {unit: block.split() for unit, block in zip(units, blocks, strict=True)}

    def having(name: str, state: str) -> tuple[str, ...]:
        return tuple(unit for unit in (f"{name}.socket", f"{name}.service") if state in states[unit])

    return [
        Daemon(
            name,
            installed=f"{name}.service" not in having(name, "LoadState=not-found"),
            on=bool(having(name, "ActiveState=active")),
            enabled=bool(having(name, "UnitFileState=enabled")),
            masked_units=having(name, "LoadState=masked"),
        )
        for name in names
    ]
