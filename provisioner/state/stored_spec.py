"""Gives a spec that another release has stored exactly the keys that this release has.

Nothing is validated, because the files that a spec names may be gone and a rule may have become stricter. A
missing key gets its default, so a new key's default must describe the clusters from before that key.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import yaml
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from provisioner.config import ClusterSpec
from provisioner.config.model.section import Section, Sparse
from provisioner.config.yaml.tree import KeyPath, dotted, is_empty


def conform(
    stored: Mapping[str, Any], model: type[Section] = ClusterSpec
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Fill in the missing keys and remove the unknown ones. Returns the spec and the unknown keys' names."""
    unknown: list[str] = []
    return _section(stored, model, (), unknown), tuple(unknown)


def is_described_by(spec: ClusterSpec, cluster_file: bytes) -> bool:
    """Tell whether the folder's cluster.yml says the same as `spec`, though it may lack the newer keys."""
    try:
        document = yaml.safe_load(cluster_file)
    except (yaml.YAMLError, ValueError, RecursionError):
        return False
    return isinstance(document, dict) and conform(document) == (spec.to_json(secrets=True), ())


def _section(
    stored: Mapping[str, Any], model: type[Section], path: KeyPath, unknown: list[str]
) -> dict[str, Any]:
    fields, result = model.model_fields, {}
    unknown += (dotted((*path, key)) for key in stored if key not in fields)
    for key, field in fields.items():
        if key in stored:
            result[key] = _value(stored[key], field.annotation, (*path, key), unknown)
        elif not field.is_required() and not (issubclass(model, Sparse) and is_empty(field.default)):
            result[key] = _default(field)
    return result


def _value(stored: Any, annotation: Any, path: KeyPath, unknown: list[str]) -> Any:
    """Conform the sections within a value, which its annotation points out. Free-form mappings are kept."""
    if not isinstance(stored, dict | list):
        return stored
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _value(stored, arguments[0], path, unknown)
    if origin in (Union, UnionType):
        for alternative in arguments:
            stored = _value(stored, alternative, path, unknown)
    elif isinstance(stored, list):
        if origin is tuple:
            return [_value(item, arguments[0], (*path, n), unknown) for n, item in enumerate(stored)]
    elif origin in (dict, Mapping):
        return {key: _value(item, arguments[1], (*path, key), unknown) for key, item in stored.items()}
    elif origin is None and isinstance(annotation, type) and issubclass(annotation, Section):
        return _section(stored, annotation, path, unknown)
    return stored


def _default(field: FieldInfo) -> Any:
    """Return a field's default as `ClusterSpec.to_json` writes it, which may differ from its declaration."""
    adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
    value = adapter.validate_python(field.get_default(call_default_factory=True))
    return adapter.dump_python(value, mode="json")
