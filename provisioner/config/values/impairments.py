"""The delay and the loss that `degrade` takes. Each parser raises a ValueError that states its rule."""

from __future__ import annotations

import re
from datetime import timedelta
from decimal import Decimal

from provisioner.config.values.scalars import word

MAX_DELAY_MS = 60_000
# netem counts in microseconds, and the loss is drawn in millionths.
_FINEST_DELAY_MS = Decimal("0.001")
_FINEST_LOSS = Decimal("0.0001")
_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}"
_MILLISECONDS = {
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s", "usec"), _FINEST_DELAY_MS),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), Decimal(1)),
    **dict.fromkeys(("s", "sec", "second", "seconds"), Decimal(1000)),
}


def delay(value: object) -> float:
    """Parse a delay into milliseconds."""
    if isinstance(value, timedelta):
        value = f"{value // timedelta(microseconds=1)}us"
    number, unit = _number_and_unit(value)
    if number and not unit:
        raise ValueError(f"has no unit; write {number:f}ms for milliseconds")
    if number is None or (unit and unit not in _MILLISECONDS):
        raise ValueError("must be a time in us, ms or s, such as 100ms or 1.5s")
    amount = number * _MILLISECONDS.get(unit, 1)
    if amount and not _FINEST_DELAY_MS <= amount <= MAX_DELAY_MS:
        raise ValueError(f"must be from 1us to {MAX_DELAY_MS // 1000}s")
    return float(amount.quantize(_FINEST_DELAY_MS))


def loss(value: object) -> float:
    """Parse a share of packets into percent."""
    number, unit = _number_and_unit(value)
    if number and not unit:
        raise ValueError(f"has no unit; write {number:f}% for percent")
    if number is None or unit not in ("", "%"):
        raise ValueError("must be a percentage, such as 5% or 0.5%")
    if number and not _FINEST_LOSS <= number <= 100 - _FINEST_LOSS:
        raise ValueError(
            f"must be at least {_FINEST_LOSS}% and below 100%; `provisioner partition` drops every packet"
        )
    return float(number.quantize(_FINEST_LOSS))


def _number_and_unit(value: object) -> tuple[Decimal | None, str]:
    typed = word(value)
    if re.search("[0-9],[0-9]", typed):
        raise ValueError("has a comma; write decimals with a point, as in 1.5, and thousands with nothing")
    match = re.fullmatch(rf"({_NUMBER}) ?([^0-9]*)", typed)
    return (Decimal(match[1]), match[2].lower()) if match else (None, "")
