"""Rebuilds a spec from the JSON that a deploy has stored.

The stored spec was checked when it was deployed, and is not checked again here. The files that it names may
be gone and a rule may have become stricter since, and the cluster must be usable all the same.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import timedelta
from ipaddress import IPv4Address, IPv4Network, IPv6Network
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from provisioner.config.model.addons import Addon
from provisioner.config.model.section import Section
from provisioner.config.model.sections import Taint, Zone, taint_parts
from provisioner.config.values.ranges import Span, span
from provisioner.config.values.units import lifetime, size

S = TypeVar("S", bound=Section)

# These types are stored as text. Each function turns the text back into the value.
_FROM_TEXT: Mapping[type, Callable[[str], object]] = {
    int: lambda text: int(text) if text.isdecimal() else size(text, least=0, bare_limit=0),
    timedelta: lifetime,  # A ttl may also be a date, which `lifetime` reads too.
    IPv4Address: IPv4Address,
    IPv4Network: IPv4Network,
    IPv6Network: IPv6Network,
    Span: span,
    Addon: lambda text: rebuild(Addon, {"preset": text}),
    Taint: lambda text: rebuild(Taint, taint_parts(text)),
    Zone: lambda text: rebuild(Zone, {"name": text}),
}


def rebuild(model: type[S], stored: Mapping[str, Any]) -> S:
    """Build a section from its JSON. A missing key gets its default, and an unknown key is ignored."""
    values = {
        key: _value(stored[key] if field.is_required() else stored.get(key, field.default), field.annotation)
        for key, field in model.model_fields.items()
    }
    return cast(S, model.model_construct(set(stored) & set(values), **values))


def _value(stored: Any, annotation: Any) -> Any:
    """Convert a JSON value to the type that its field is annotated with."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if stored is None:
        return None
    if origin is Annotated:
        return _value(stored, arguments[0])
    if origin in (Union, UnionType):
        return _value(stored, _alternative_for(stored, arguments))
    if origin is tuple:
        items = stored if isinstance(stored, list | tuple) else [stored]
        return tuple(_value(item, arguments[0]) for item in items)
    if isinstance(stored, str) and annotation in _FROM_TEXT:
        return _FROM_TEXT[annotation](stored)
    if isinstance(stored, Mapping) and origin in (dict, Mapping):
        return {_value(key, arguments[0]): _value(item, arguments[1]) for key, item in stored.items()}
    return rebuild(annotation, stored) if _is_section(annotation) else stored


def _alternative_for(stored: object, alternatives: tuple[Any, ...]) -> Any:
    """Choose the member of a union that a value was stored from. Most values come from the first."""
    for alternative in alternatives:
        if get_origin(alternative) is Literal and stored in get_args(alternative):
            return alternative
        if get_origin(alternative) is tuple and isinstance(stored, list):
            return alternative
        if _is_section(alternative) and isinstance(stored, Mapping):
            return alternative
    return alternatives[0]


def _is_section(annotation: Any) -> bool:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Section)
