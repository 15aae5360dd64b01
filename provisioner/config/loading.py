"""Reads a cluster file into a `ClusterSpec`."""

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
    """Read a cluster file, or a file written for kind or libvirt-k8s-provisioner.

    Args:
        path: A YAML or JSON file. Relative paths in it start at its folder.
        name: A name for the cluster, which replaces the one in the file.
        overrides: Changes in the form `KEY=VALUE`, such as `workers.count=2`, as `--set` takes them.

    Returns:
        The checked spec. Its `warnings` name whatever was ignored or looks unintended.

    Raises:
        ConfigError: The file cannot be read or is not valid. One error lists all the faults, with their
            lines.
    """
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
    """Read the cluster's name from a file, even if the file's other keys are faulty.

    Args:
        path: A cluster file, in any format that `load` reads.

    Raises:
        ConfigError: The file cannot be parsed, or the name is missing, invalid or given more than once.
    """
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
    """Remove the top-level keys that exist only to hold YAML anchors.

    A key that resembles a real one is kept, so that it is reported as misspelt.
    """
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
    """Build one error that lists every fault, in the order of the file's lines."""
    found = document.faults + [describe(fault, document.data, document.places) for fault in faults]
    messages = dict.fromkeys(message for _, message in sorted(found, key=lambda entry: entry[0]))
    unnamed = follow(document.data, ("name",))[1]
    return ConfigError(
        summary(list(messages)), hint="name the cluster there, or with --name" if unnamed else None
    )
