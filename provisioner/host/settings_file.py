"""Reading the host's settings file, with each value as it was typed and the line it is on."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterator
from pathlib import Path

import yaml

from provisioner.config.yaml.syntax import NOT_UTF8, UNDECODABLE, compose_all, decode
from provisioner.errors import ConfigError
from provisioner.host.setting_values import Given

_SIZE_LIMIT = 64 << 10
_FORM = "write one `key: value` per line"


def read_settings_file(path: Path, keys: Collection[str], *, required: bool) -> dict[str, Given]:
    root = _compose(path, required)
    if root is None or _is_null(root):
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"{path} is not a mapping of settings", hint=_FORM)

    return dict(_entries(root, path, keys, ""))


def _entries(
    mapping: yaml.MappingNode, path: Path, keys: Collection[str], prefix: str
) -> Iterator[tuple[str, Given]]:
    """A key within a section, such as `memory` in `limits`, is named `limits.memory`."""
    known = dict.fromkeys(
        key.removeprefix(prefix).partition(".")[0] for key in keys if key.startswith(prefix)
    )
    seen: set[str] = set()
    for key, value in mapping.value:
        place = f"{path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(f"{place}: a key must be a word", hint=_FORM)
        word = key.value.lower().replace("-", "_")
        if word not in known:
            raise unknown_key(key.value, place, known)
        if (name := prefix + word) in seen:
            raise ConfigError(f"{place}: {name} is set twice", hint="remove one of the two")
        seen.add(name)
        if _is_null(value):
            continue
        if name not in keys:
            if not isinstance(value, yaml.MappingNode):
                inner = " and ".join(each.partition(".")[2] for each in keys if each.startswith(f"{name}."))
                raise ConfigError(
                    f"{place}: {name} takes a mapping", hint=f"write {inner} under it, indented"
                )
            yield from _entries(value, path, keys, f"{name}.")
        elif not isinstance(value, yaml.ScalarNode):
            raise ConfigError(f"{place}: {name} takes a single value", hint=_FORM)
        elif UNDECODABLE in value.value:
            raise ConfigError(f"{place}: {name} {NOT_UTF8}")
        else:
            yield name, Given(value.value, f"{name} in {place}", base=path.parent)


def unknown_key(name: str, place: str, keys: Collection[str]) -> ConfigError:
    near = difflib.get_close_matches(name.lower(), keys, n=1)
    hint = f"did you mean {near[0]}?" if near else f"the settings are {', '.join(keys)}"
    return ConfigError(f"{place}: unknown setting {name!r}", hint=hint)


def _compose(path: Path, required: bool) -> yaml.Node | None:
    try:
        with path.open("rb") as file:
            content = file.read(_SIZE_LIMIT + 1)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not required:
            return None
        raise ConfigError(
            f"cannot read the settings file {path}: {error.strerror}",
            hint="make it readable, or name another in PROVISIONER_CONFIG",
        ) from error
    if len(content) > _SIZE_LIMIT:
        raise ConfigError(f"{path} is over {_SIZE_LIMIT >> 10} KiB", hint="check that it is the right file")
    try:
        roots = compose_all(decode(content))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: not valid YAML: {error.problem}", hint=_FORM) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid YAML", hint=f"{_FORM}, in UTF-8") from error
    if len(roots) > 1:
        raise ConfigError(f"{path} holds more than one YAML document", hint="remove the `---` between them")
    return next(iter(roots), None)


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"
