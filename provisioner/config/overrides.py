"""`--set KEY=VALUE` and `--name`, applied to a document before it is validated."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from provisioner.config.model.kubeadm import ARGUMENT_LISTS, TEXT_MAPS
from provisioner.config.model.runtime import RegistryMirror
from provisioner.config.model.sections import WorkerPool
from provisioner.config.model.spec import ClusterSpec
from provisioner.config.yaml.document import Document, parse_document
from provisioner.config.yaml.faults import Place, nearest, printable, summary
from provisioner.config.yaml.tree import KeyPath, Text, find_key, fold, follow, is_bare, is_empty
from provisioner.errors import ConfigError

# The keys of these mappings are the user's own, and may have dots in them.
_OPEN_MAPPINGS = {fold(key) for key in ("labels", "registry_mirrors", *ARGUMENT_LISTS, *TEXT_MAPS)}
_COUNTED = {fold(key) for key in ("control_plane", "workers", "etcd", "load_balancer")}
_POOL_KEYS = {fold(key) for key in WorkerPool.model_fields}
_TOP_KEYS = {fold(key) for key in ClusterSpec.model_fields}
_MIRRORS = fold("registry_mirrors")


def set_name(document: Document, name: str) -> None:
    _put(document, ("name",), name, Place("--name"))


def apply_override(document: Document, override: str) -> None:
    """Apply one `KEY=VALUE`. If it is faulty, add that to the document's faults instead of raising."""
    key, equals, typed = override.partition("=")
    steps = key.strip().split(".")
    try:
        if not equals or not all(steps):
            raise ValueError("must be KEY=VALUE, such as workers.count=2")
        value = _value(typed)
        _refuse_second_override(steps, value)
        for path in _paths(document, steps, value):
            _put(document, path, value, Place("--set"))
    except (ValueError, ConfigError) as error:
        # Without `=`, a secret value may follow a space or a colon, so only the first word is shown.
        shown = key if equals else re.split(r"[\s:]", key.strip())[0]
        document.faults.append((0, f"--set: {printable(shown)}: {error}"))


def _refuse_second_override(steps: list[str], value: Any) -> None:
    """Refuse `a=1,b=2`. Helm reads that as two settings, but here a comma is part of the value."""
    if not is_bare(value):
        return
    in_flag = any(step in ARGUMENT_LISTS for step in steps)
    for key, rest in re.findall(r",\s?([\w.-]{1,200})=([^,]*)", value):
        is_taint = fold(steps[-1]) == "taints" and ":" in rest
        if fold(key.partition(".")[0]) in _TOP_KEYS and not is_taint and ("." in key or not in_flag):
            raise ValueError(
                f"also seems to set {printable(key)}; give that a --set of its own,"
                " or put quotes in the value to keep it as text"
            )


def _paths(document: Document, steps: list[str], value: Any) -> list[KeyPath]:
    """Find the places in the document that a dotted key refers to. `workers=0` refers to every pool."""
    section = fold(steps[0])
    if section in _COUNTED and len(steps) == 1 and isinstance(value, Text) and not is_empty(value):
        # `--set workers=2` sets the count, and keeps the other keys that the file gives these nodes.
        pools = follow(document.data, ("workers",))[2]
        if section == "workers" and value == "0" and isinstance(pools, list) and pools:
            key, pools = _pools(document)
            return [(key, index, "count") for index in range(len(pools))]
        steps = [*steps, "count"]
    if section == "workers" and len(steps) > 1:
        pool, steps = _select_pool(document, steps[1:])
        return [(*pool, *_join_open_key(steps))]
    if section == _MIRRORS and len(steps) > 1:
        return [(steps[0], *_select_mirror(document, steps[1:], value))]
    return [tuple(_join_open_key(steps))]


def _select_mirror(document: Document, steps: list[str], value: Any) -> list[str]:
    """Split the steps after `registry_mirrors` into a registry's name and, if there is one, a key."""
    mirrors = document.data.get(find_key(document.data, "registry_mirrors"))
    spellings = {name.lower(): name for name in mirrors} if isinstance(mirrors, dict) else {}
    whole, registry, last = ".".join(steps).lower(), ".".join(steps[:-1]).lower(), steps[-1].lower()
    keys = RegistryMirror.model_fields
    # The last step may be a key of the mirror or the end of the registry's name, as in `registry.example.ca`.
    is_mirror = not isinstance(value, Text) or is_empty(value) or "://" in value
    is_key = (
        (last in keys and last != "ca") or not is_mirror or (registry in spellings and nearest(last, keys))
    )
    if whole in spellings or not (is_key and (last in keys or "." in registry or registry in spellings)):
        return [spellings.get(whole, whole)]
    name = spellings.get(registry, registry)
    if name in spellings.values() and isinstance(mirrors[name], str):
        mirrors[name] = {"url": mirrors[name]}
    return [name, steps[-1]]


def _value(typed: str) -> Any:
    """Parse a list, a mapping or a quoted string as YAML. Take anything else as plain text."""
    if typed.startswith(("[", "{", '"', "'")) and not typed.startswith("{{"):
        parsed = parse_document(typed, "the value", Path())
        if parsed.faults:
            raise ValueError(summary([message for _, message in parsed.faults]))
        return parsed.data
    return Text(typed)


def _join_open_key(steps: list[str]) -> list[str]:
    """Rejoin a user's own key that was split at its dots, such as the label `example.com/tier`."""
    for position, step in enumerate(steps[:-1]):
        if fold(step) in _OPEN_MAPPINGS:
            return [*steps[: position + 1], ".".join(steps[position + 1 :])]
    return steps


def _pools(document: Document) -> tuple[str, list[dict[str, Any]]]:
    """Rewrite `workers` as a list of mappings. Returns the key as the file spells it, and that list."""
    key = find_key(document.data, "workers") or "workers"
    pools = document.data.get(key)
    if is_empty(pools):
        pools = []
    elif not isinstance(pools, list):
        pools = [pools]
        for path in [path for path in document.places if path[:1] == (key,)]:
            in_first_pool = (key, 0, *path[1:])
            document.places[in_first_pool] = document.places[path]
    pools = document.data[key] = [_as_mapping(pool, counted=True) for pool in pools]
    return key, pools


def _select_pool(document: Document, steps: list[str]) -> tuple[KeyPath, list[str]]:
    """Find the pool that the steps after `workers` refer to. Returns its path and the remaining steps."""
    key, pools = _pools(document)
    names = [_pool_name(pool) for pool in pools]
    name = steps[0].lower()
    if name in names and (len(steps) > 1 or fold(name) not in _POOL_KEYS):
        return (key, names.index(name)), steps[1:] or ["count"]
    if len(steps) > 1 and fold(name) not in _POOL_KEYS:
        document.warnings.append(f"--set: the file has no pool {printable(name)}, so one is added")
        document.places[(key, len(pools))] = Place("--set")
        pools.append({"name": name})
        return (key, len(pools) - 1), steps[1:]
    if len(pools) > 1:
        example = printable(".".join(["workers", names[0], *steps]))
        raise ValueError(f"there are several pools ({printable(', '.join(names))}); name one: {example}")
    if not pools:
        pools.append({})
    return (key, 0), steps


def _pool_name(pool: dict[str, Any]) -> str:
    _, missing, name = follow(pool, ("name",))
    return "worker" if missing or is_empty(name) else str(name).strip().lower()


def _as_mapping(value: Any, *, counted: bool) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if is_empty(value):
        return {}
    if isinstance(value, list):
        raise ValueError("is inside a list; set the whole list, as in KEY=[a, b]")
    return {"count": value} if counted else {}


def _put(document: Document, path: KeyPath, value: Any, place: Place) -> None:
    """Set a value, making the mappings that lead to it, and record that it came from `place`."""
    holder = document.data
    spelt: KeyPath = ()
    for position, step in enumerate(path):
        if isinstance(holder, dict) and not (spelt and fold(spelt[-1]) in _OPEN_MAPPINGS):
            step = find_key(holder, step) or step
        spelt = (*spelt, step)
        if position == len(path) - 1:
            holder[step] = value
            break
        if isinstance(holder, dict) and not isinstance(path[position + 1], int):
            child = holder.get(step)
            if step in ARGUMENT_LISTS and isinstance(child, list):
                others = [
                    item for item in child if not isinstance(item, dict) or item.get("name") != path[-1]
                ]
                values = value if isinstance(value, list) else [value]
                holder[step] = [*others, *({"name": path[-1], "value": item} for item in values)]
                break
            holder[step] = _as_mapping(child, counted=fold(step) in _COUNTED)
            document.places.setdefault(spelt, place)
        holder = holder[step]
    document.places = {path: at for path, at in document.places.items() if path[: len(spelt)] != spelt}
    document.places[spelt] = place
