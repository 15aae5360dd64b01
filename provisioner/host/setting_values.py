"""Parses and checks the value of each kind of host setting."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from provisioner.config.values import scalars, units, urls
from provisioner.errors import ConfigError

Accel = Literal["auto", "kvm", "tcg"]
_ACCELS: tuple[Accel, ...] = ("auto", "kvm", "tcg")
Pace = Literal["auto", "normal", "slow"]
_PACES: tuple[Pace, ...] = ("auto", "normal", "slow")
# A mirror's URL is pasted into configuration files in the guests, so it may hold only plain characters.
_MIRROR = re.compile(r"https?://(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d+)?(?:/[\w.~%+:=/-]*)?", re.ASCII)
_MOST_BARE_GIB = 1000
_MOST_CLUSTERS = 10_000


@dataclass(frozen=True)
class Given:
    """A value as it was typed, where it came from, and the folder that a relative path starts at."""

    text: str
    origin: str
    base: Path = Path()

    def refuse(self, rule: str, hint: str) -> ConfigError:
        return ConfigError(f"{self.origin}: {self.text!r} {rule}", hint=hint)


def libvirt_uri(given: Given) -> str:
    try:
        return urls.libvirt_uri(given.text)
    except ValueError as error:
        hint = f"set {given.origin} to qemu:///system, or to qemu+ssh://HOST/system"
        raise given.refuse(str(error), hint) from error


def folder(given: Given) -> Path:
    if not given.text:
        raise given.refuse("is not a folder", "give a path")
    try:
        # Symbolic links stay as they were typed, which Path.resolve would not do.
        return Path(os.path.normpath((given.base / Path(given.text).expanduser()).absolute()))
    except (RuntimeError, OSError) as error:
        raise given.refuse(f"cannot be made absolute: {error}", "give an absolute path") from error


def accel(given: Given) -> Accel:
    for choice in _ACCELS:
        if given.text.lower() == choice:
            return choice
    raise given.refuse("is not an accelerator", "write auto, kvm or tcg")


def pace(given: Given) -> Pace:
    for choice in _PACES:
        if given.text.lower() == choice:
            return choice
    raise given.refuse("is not a pace", "write auto, normal or slow")


def subnets(given: Given) -> IPv4Network | None:
    if not given.text:
        return None
    hint = "write a range such as 10.77.0.0/16"
    try:
        network = IPv4Network(given.text)
    except ValueError as error:
        raise given.refuse(f"is not an IPv4 range: {error}", hint) from error
    if network.prefixlen > 24:
        raise given.refuse("is too small: each cluster takes a /24", hint)
    if network.is_loopback or network.is_multicast or network.is_reserved or not network[0].packed[0]:
        raise given.refuse("holds addresses that a guest cannot have", hint)
    return network


def mirror(given: Given) -> str | None:
    if not given.text:
        return None
    if "@" in given.text:
        raise ConfigError(
            f"{given.origin}: the mirror's URL holds credentials, which would be copied into node images",
            hint="use a mirror that needs no login",
        )
    hint = "write it like http://mirror.example.com:8080/upstream"
    if not _MIRROR.fullmatch(given.text):
        raise given.refuse("is not a plain http(s) URL, without spaces, quotes or a query", hint)
    try:
        parts = urlsplit(given.text)
        _ = parts.port
        loopback = urls.is_loopback(parts.hostname or "")
    except ValueError as error:
        raise given.refuse(f"is not a valid URL: {error}", hint) from error
    if loopback:
        raise given.refuse(
            "is a loopback address, which guests cannot reach",
            "give an address of this host that guests can reach, and make the mirror listen on it",
        )
    return given.text.rstrip("/")


def memory_limit(given: Given) -> int:
    try:
        return units.size(given.text, least=0, bare_limit=_MOST_BARE_GIB)
    except ValueError as error:
        raise given.refuse(f"is no limit of memory: {error}", "write a size such as 16GiB") from error


def cluster_limit(given: Given) -> int:
    try:
        return scalars.integer(given.text, 0, _MOST_CLUSTERS)
    except ValueError as error:
        raise given.refuse(str(error), "write how many clusters each user may have running") from error
