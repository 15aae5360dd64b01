"""Reads a cluster file into a `ClusterSpec`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from provisioner.config import foreign
from provisioner.config.foreign import kind
from provisioner.config.foreign.translation import Default
from provisioner.config.model.spec import FIRST_TRANSLATION, TRANSLATION, ClusterSpec, Readings
from provisioner.config.overrides import apply_override, set_name
from provisioner.config.values import names
from provisioner.config.yaml.document import Document, read_document, read_standard_input
from provisioner.config.yaml.faults import (
    Fault,
    InvalidSpecError,
    Place,
    describe,
    nearest,
    printable,
    summary,
)
from provisioner.config.yaml.tree import fold, follow, is_empty
from provisioner.errors import ConfigError

STANDARD_INPUT = "-"


def load(
    path: str | os.PathLike[str] | None, *, name: str | None = None, overrides: Sequence[str] = ()
) -> ClusterSpec:
    """Read a cluster file, or a file written for kind or libvirt-k8s-provisioner.

    Args:
        path: A YAML or JSON file. Relative paths in it start at its folder. `-` is standard input, where
            they start at the current folder. With None, the spec has only `name` and `overrides`.
        name: A name for the cluster, which replaces the one in the file.
        overrides: Changes in the form `KEY=VALUE`, such as `workers.count=2`, as `--set` takes them.

    Returns:
        The checked spec. Its `warnings` name whatever was ignored or looks unintended.

    Raises:
        ConfigError: The file cannot be read or is not valid. One error lists all the faults, with their
            lines.
    """
    source = _read(path)
    file = None if path is None or os.fspath(path) == STANDARD_INPUT else Path(os.path.realpath(path))

    def build(document: Document) -> ClusterSpec:
        spec = _spec(document, name, overrides)
        return spec.with_file(file) if file else spec

    return _both_readings(source, build) if kind.recognises(source.data) else build(_translated(source))


def _spec(document: Document, name: str | None, overrides: Sequence[str]) -> ClusterSpec:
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
    return spec.with_warnings(document.warnings)


def _both_readings(
    source: Document, build: Callable[[Document], ClusterSpec], *, ipv6: bool = True
) -> ClusterSpec:
    """Read a kind file by both translations, as only a deploy finds out which of them its cluster has."""
    first: ClusterSpec | str
    try:
        first = build(kind.translate_as_first_released(deepcopy(source)))
    except ConfigError as error:
        first = error.cause
    ipv4_only = None
    if ipv6 and kind.asks_for_ipv6(source.data):
        with suppress(ConfigError):
            ipv4_only = _both_readings(deepcopy(source), build, ipv6=False)
    document = kind.translate(source, ipv6=ipv6)
    try:
        current = build(document)
    except ConfigError as error:
        if isinstance(first, str):
            raise
        note = f"a new cluster, or --retranslate, would be refused: {error.cause}"
        readings = Readings(first, error.cause, (), ipv4_only=ipv4_only)
        return first.with_warnings([note]).with_readings(FIRST_TRANSLATION, readings)
    ranges = [
        k for k in ("pods", "services") if isinstance(follow(document.data, ("network", k))[2], Default)
    ]
    return current.with_readings(TRANSLATION, Readings(first, current, tuple(ranges), ipv4_only=ipv4_only))


def cluster_name(path: str | os.PathLike[str]) -> str:
    """Read the cluster's name from a file, even if the file's other keys are faulty.

    Args:
        path: A cluster file, in any format that `load` reads.

    Raises:
        ConfigError: The file cannot be parsed, or the name is missing, invalid or given more than once.
    """
    document = _translated(_read(path))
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


def _read(path: str | os.PathLike[str] | None) -> Document:
    if path is None:
        return Document({}, {(): Place("the command line")})
    document = read_standard_input() if os.fspath(path) == STANDARD_INPUT else read_document(Path(path))
    if document.data is None:
        document.data = {}
    if not isinstance(document.data, dict):
        raise ConfigError(
            f"{document.places[()]}: must be a mapping of keys to values, such as `name: test1`"
        )
    return document


def _translated(source: Document) -> Document:
    document = foreign.translate(source)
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
