"""The settings that belong to the host and not to a cluster.

A flag wins over an environment variable, which wins over the settings file.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from provisioner.errors import ConfigError
from provisioner.host import setting_values as values
from provisioner.host.setting_values import Accel, Given, Pace
from provisioner.host.settings_file import read_settings_file, unknown_key
from provisioner.plan.model.records import NO_LIMITS, Limits

DEFAULT_FILE = Path("/etc/provisioner/config.yml")


@dataclass(frozen=True)
class Settings:
    connect: str
    state_dir: Path
    mirror: str | None
    accel: Accel
    pool_dir: Path
    cache_dir: Path
    subnets: IPv4Network | None
    pace: Pace = "auto"
    # True if a flag or a variable gave `state_dir`. It then wins over the folder in libvirt's metadata.
    state_dir_given: bool = False
    limits: Limits = NO_LIMITS


@dataclass(frozen=True)
class _Key:
    variable: str
    parse: Callable[[Given], Any]
    default: Callable[[], str]


def _default_cache_dir() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return f"{base if base.startswith('/') else '~/.cache'}/provisioner"


_KEYS = {
    "connect": _Key("LIBVIRT_DEFAULT_URI", values.libvirt_uri, lambda: "qemu:///system"),
    "state_dir": _Key("PROVISIONER_STATE_DIR", values.folder, lambda: "clusterconfigs"),
    "mirror": _Key("PROVISIONER_MIRROR", values.mirror, lambda: ""),
    "accel": _Key("PROVISIONER_ACCEL", values.accel, lambda: "auto"),
    "pace": _Key("PROVISIONER_PACE", values.pace, lambda: "auto"),
    "pool_dir": _Key("PROVISIONER_POOL_DIR", values.folder, lambda: "/var/lib/libvirt/images/provisioner"),
    "cache_dir": _Key("PROVISIONER_CACHE_DIR", values.folder, _default_cache_dir),
    "subnets": _Key("PROVISIONER_SUBNETS", values.subnets, lambda: ""),
}


# These bind every user, so only the file sets them.
_LIMITS = {"limits.memory": values.memory_limit, "limits.clusters": values.cluster_limit}


def load_settings(**flags: str | Path | None) -> Settings:
    """Resolve every setting. A flag that is None and a variable that is empty count as not given."""
    for name in flags:
        if name not in _KEYS:
            raise unknown_key(name, "the options given", _KEYS)
    named_file = os.environ.get("PROVISIONER_CONFIG")
    in_file = read_settings_file(
        Path(named_file or DEFAULT_FILE), [*_KEYS, *_LIMITS], required=bool(named_file)
    )

    def choose(name: str, key: _Key) -> Given:
        flag = f"--{name.replace('_', '-')}"
        if flags.get(name) is not None:
            return Given(str(flags[name]), flag)
        if text := os.environ.get(key.variable):
            return Given(text, key.variable)
        return in_file.get(name) or Given(key.default(), f"the default of {flag}")

    chosen = {name: choose(name, key) for name, key in _KEYS.items()}
    for given in chosen.values():
        if any(character < " " for character in given.text):
            raise ConfigError(f"{given.origin}: the value holds a control character", hint="remove it")
    return Settings(
        **{name: _KEYS[name].parse(given) for name, given in chosen.items()},
        state_dir_given=chosen["state_dir"].origin in ("--state-dir", _KEYS["state_dir"].variable),
        limits=Limits(*(parse(in_file[key]) if key in in_file else None for key, parse in _LIMITS.items())),
    )
