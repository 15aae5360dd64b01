"""Parses a Helm chart's values. Their types are not known beforehand, so they follow from the spelling."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from provisioner.config.values.scalars import local_path, text
from provisioner.config.yaml.faults import Faults
from provisioner.config.yaml.syntax import MAX_DEPTH, TOO_DEEP
from provisioner.config.yaml.tree import BOOLEANS, is_bare, is_null


def chart_values(value: object) -> dict[str, Any] | str:
    """Parse a mapping of values, or the path of a values file."""
    if isinstance(value, list | tuple):
        raise ValueError("must be a mapping, or the path of one values file")
    return dict(_typed(value, 0)) if isinstance(value, Mapping) else str(local_path(value))


def _typed(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if not isinstance(value, Mapping | list | tuple):
        return _scalar(value)
    faults, parsed = Faults(), {}
    for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        with faults.at(step):
            parsed[text(step)] = _typed(item, depth + 1)
    faults.raise_any()
    return parsed if isinstance(value, Mapping) else list(parsed.values())


def _scalar(value: Any) -> Any:
    """Type one value. It is a number only if Helm would write it back the same, unlike `1.10` and `0123`."""
    if is_null(value):
        return None
    if is_bare(value):
        if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", value):
            return int(value)
        if re.fullmatch(r"-?[0-9]+\.[0-9]*[1-9]", value) and repr(float(value)) == value:
            return float(value)
        return BOOLEANS.get(value.lower(), str(value))
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("is not a number that Helm can read")
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else text(value)
