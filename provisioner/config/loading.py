"""From a file to a spec."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from provisioner.config import foreign
from provisioner.config.model.spec import ClusterSpec
from provisioner.config.overrides import apply_override, set_name
from provisioner.config.values import names
from provisioner.config.yaml.document import Document, read_document
from provisioner.config.yaml.faults import Fault, InvalidSpecError, describe, nearest, printable, summary
from provisioner.config.yaml.tree import fold, follow, is_empty
from provisioner.errors import ConfigError


def load(
    path: str | os.PathLike[str], *, name: str | None = None, overrides: Sequence[str] = ()
) -> ClusterSpec:
    """Read a cluster file, or another tool's. One ConfigError lists all its faults."""
    document = _read(Path(path))
    for override in overrides:
        apply_override(document, override)
    if name is not None:
        set_name(document, name)
    try:
        spec = ClusterSpec(**document.data)
    except InvalidSpecError as error:
        raise _refusal(document, error.faults) from None
    if document.faults:
        raise _refusal(document, [])
    return spec.with_warnings(document.warnings).with_file(Path(os.path.realpath(path)))


def cluster_name(path: str | os.PathLike[str]) -> str:
    """The name in a cluster file, whatever is wrong with its other keys."""
    document = _read(Path(path))
    given = [value for key, value in document.data.items() if fold(key) == "name"]
    in_doubt = {("name",), ("k8s",), ("k8s", "clustername")}
    try:
        if len(given) > 1 or any(tuple(map(fold, key)) in in_doubt for key in document.repeated):
            raise ValueError("is given more than once, so it is not clear which cluster is meant")
        if not given or is_empty(given[0]):
            raise ValueError("is required")
        return names.cluster_name(given[0])
    except ValueError as error:
        raise ConfigError(describe(Fault(("name",), str(error)), document.data, document.places)[1]) from None


def _read(path: Path) -> Document:
    document = read_document(path)
    if document.data is None:
        document.data = {}
    if not isinstance(document.data, dict):
        raise ConfigError(f"{path}: must be a mapping of keys to values, such as `name: test1`")
    document = foreign.translate(document)
    _drop_templates(document)
    return document


def _drop_templates(document: Document) -> None:
    """Remove top-level keys that are only there to hold anchors. A misspelt key is not one of them."""
    known = [fold(key) for key in ClusterSpec.model_fields]
    for key in list(document.data):
        if key.startswith(("x-", ".")) or key == "$schema":
            del document.data[key]
        elif key in document.templates and not nearest(fold(key), known, cutoff=0.8):
            del document.data[key]
            document.warnings.append(
                f"{document.places[(key,)]}: {printable(key)}: is not a key, so only its anchors are used;"
                " start it with x- to say so"
            )


def _refusal(document: Document, faults: list[Fault]) -> ConfigError:
    found = document.faults + [describe(fault, document.data, document.places) for fault in faults]
    messages = dict.fromkeys(message for _, message in sorted(found, key=lambda entry: entry[0]))
    unnamed = follow(document.data, ("name",))[1]
    return ConfigError(
        summary(list(messages)), hint="name the cluster there, or with --name" if unnamed else None
    )
