"""Sizes and durations, to and from text."""

from __future__ import annotations

import math
import re
from datetime import datetime, timedelta
from fractions import Fraction

from provisioner.config.values.scalars import text, word
from provisioner.config.yaml.faults import shown
from provisioner.errors import ConfigError

MIB = 1024**2
GIB = 1024**3
TIB = 1024**4
MAX_SIZE = 64 * TIB
MAX_DURATION = timedelta(days=3650)

_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,9})?"
_BYTES = {"k": 1024, "m": MIB, "g": GIB, "t": TIB}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_WEEK = 7 * _SECONDS["d"]
_UNIT = r"w(?:eeks?|ks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?"
_DURATION_PART = rf"({_NUMBER})\s*({_UNIT})\s*"
_DATE = re.compile(
    r"(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2})"
    r"(?:[t ](?P<time>[0-9]{2}:[0-9]{2}(?::[0-9]{2})?)(?:\.[0-9]+)? ?(?P<zone>z|utc|[-+][0-9]{2}:[0-9]{2})?)?"
)


def size(value: object, *, least: int, bare_limit: int, reason: str = "") -> int:
    """Parse a size into bytes, rounded up to whole MiB.

    A number without a unit is GiB. Above `bare_limit` it is refused, because another unit was surely meant.
    """
    if isinstance(value, int) and value >= MIB:  # A Python caller gives sizes in bytes.
        if value % MIB:
            raise ValueError("a size in bytes must be a whole number of MiB")
        amount = value
    else:
        amount = _typed_size(word(value), bare_limit)
    if amount < least:
        raise ValueError(f"must be at least {format_size(least)}{reason}")
    if amount > MAX_SIZE:
        raise ValueError(f"must be at most {format_size(MAX_SIZE)}")
    return amount


def _typed_size(typed: str, bare_limit: int) -> int:
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])i?b?)?", typed)
    if not match:
        raise ValueError("must be a size, such as 2GiB, 1.5G or 2048MiB")
    number, unit = match.groups()
    if not unit and Fraction(number) > bare_limit:
        if Fraction(number) >= 64 * MIB:
            meant = format_size(math.ceil(Fraction(number) / MIB) * MIB)
        else:
            meant = f"{number}MiB"
        raise ValueError(f"a bare number is GiB, and this one is very large; write {meant}, or add your unit")
    return math.ceil(Fraction(number) * _BYTES[unit or "g"] / MIB) * MIB


def format_size(amount: int) -> str:
    """Write a size in the largest unit that gives a whole number, such as `2GiB` or `1536MiB`.

    Args:
        amount: The size in bytes. It is rounded down to whole MiB.
    """
    for unit, factor in (("TiB", TIB), ("GiB", GIB)):
        if amount and amount % factor == 0:
            return f"{amount // factor}{unit}"
    return f"{amount // MIB}MiB"


def duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        seconds = Fraction(value.total_seconds())
    else:
        typed = word(value)
        if not re.fullmatch(f"(?:{_DURATION_PART}){{1,5}}", typed):
            raise ValueError("must be a duration with a unit, such as 90s, 10m, 8h, 2d, 1w or 1h30m")
        parts = re.findall(_DURATION_PART, typed)
        factors = {**_SECONDS, "w": _WEEK}
        seconds = sum((Fraction(number) * factors[unit[0]] for number, unit in parts), Fraction())
    if not 0 < seconds <= MAX_DURATION.total_seconds():
        raise ValueError(f"must be above zero and at most {format_duration(MAX_DURATION)}")
    return timedelta(seconds=math.ceil(seconds))


def lifetime(value: object) -> timedelta | datetime:
    """Parse a `ttl`, which is an age or a date.

    A cluster must never expire sooner than was meant. So a date alone means the end of that day, and an
    ambiguous unit is refused.
    """
    if isinstance(value, timedelta):
        return duration(value)
    typed = word(value)
    if match := _DATE.fullmatch(typed):
        zone = "+00:00" if match["zone"] in ("z", "utc") else match["zone"] or ""
        try:
            moment = datetime.fromisoformat(f"{match['day']}T{match['time'] or '23:59:59'}{zone}")
            return moment if zone else moment.astimezone()
        except (ValueError, OverflowError) as error:
            raise ValueError(f"is not a date: {error}") from None
    if re.search(r"[0-9][-/.][0-9]{1,4}[-/.][0-9]", typed):
        raise ValueError("must be a date as YEAR-MONTH-DAY, such as 2027-01-31 or 2027-01-31 18:00")
    if re.search(r"[0-9] ?(mo|y)", typed):
        raise ValueError("months and years differ in length; write days or weeks, such as 30d, or a date")
    # Beside hours or seconds, an M can only be minutes.
    if (match := re.search(rf"({_NUMBER})\s*M(?![A-Za-z])", text(value))) and not re.search(
        r"[0-9] ?[hs]", typed
    ):
        raise ValueError(
            f"is ambiguous, as M may be minutes or months; write {match[1]}m for minutes, or else use days"
        )
    return duration(value)


def format_lifetime(ttl: timedelta | datetime) -> str:
    return ttl.isoformat() if isinstance(ttl, datetime) else format_duration(ttl)


def parse_duration(typed: str) -> timedelta:
    """Read a duration as the cluster file and `--timeout` take it.

    Args:
        typed: Text such as `90s`, `10m`, `8h`, `2d`, `1w` or `1h30m`.

    Returns:
        The duration, rounded up to whole seconds.

    Raises:
        ConfigError: The text is not a duration with a unit, or is zero, or is longer than 3650 days.
    """
    try:
        return duration(typed)
    except ValueError as error:
        raise ConfigError(f"{shown(typed)} {error}") from None


def format_duration(length: timedelta) -> str:
    left, parts = int(length.total_seconds()), []
    for unit, factor in _SECONDS.items():
        count, left = divmod(left, factor)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"
