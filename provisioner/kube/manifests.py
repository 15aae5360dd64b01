"""Makes a chart of a plain manifest, so that Helm updates, prunes and removes its objects too."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import yaml

from provisioner.config.yaml.syntax import compose_all, syntax_error
from provisioner.errors import ConfigError, GuestError
from provisioner.kube.apiserver import Kube

CHART = {"apiVersion": "v2", "name": "manifest", "version": "1.0.0"}
TEMPLATE = "templates/objects.yaml"

_DEFINITION = "CustomResourceDefinition"
_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
# `kubectl get -o yaml` writes these. They describe one copy in one cluster, and another cluster refuses them.
_SET_BY_THE_SERVER = {
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
}
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_TEXT = "tag:yaml.org,2002:str"


@dataclass(frozen=True)
class _Object:
    """`source` is YAML in which each value is spelt as it was typed."""

    kind: str
    name: str
    source: str


def write_chart(text: str, title: str, namespace: str, folder: Path) -> dict[str, str]:
    """`title` is what errors call the manifest. Its text is included as a file, and so never evaluated.

    Returns its CustomResourceDefinitions by name, which stay out of the chart: Helm could not make an object
    beside its definition, and in pruning a definition would delete everyone's objects of that kind.
    """
    objects = _objects(text, title)
    if not objects:
        raise ConfigError(f"{title} holds no object")
    if any((each.kind, each.name) == ("Namespace", namespace) for each in objects):
        raise ConfigError(
            f"{title} makes the namespace {namespace} itself", hint="remove `namespace:` from the add-on"
        )
    (folder / TEMPLATE).parent.mkdir()
    for name, content in {
        "Chart.yaml": json.dumps(CHART),
        TEMPLATE: '{{ .Files.Get "objects.yaml" }}\n',
        "objects.yaml": _all_but_definitions(objects),
    }.items():
        (folder / name).write_text(content, encoding="utf-8")
    return {each.name: each.source for each in objects if each.kind == _DEFINITION}


def without_definitions(text: str) -> str:
    """Return the text without its CustomResourceDefinitions. A text that has none is unchanged."""
    objects = _objects(text, "Helm's record of the release") if _DEFINITION in text else []
    return _all_but_definitions(objects) if any(each.kind == _DEFINITION for each in objects) else text


def define(kube: Kube, definitions: Mapping[str, str]) -> str | None:
    """Create or update each definition. Return what is pending, or None once the API serves all."""
    waiting = []
    for name, source in definitions.items():
        found = kube.apply(f"{_DEFINITIONS}/{quote(name, safe='')}", source)
        if found["kind"] == "Status":
            raise GuestError(f"the CustomResourceDefinition {name} is refused: {found['message']}")
        conditions = found.get("status", {}).get("conditions") or ()
        waiting += [] if ("Established", "True") in [(c["type"], c["status"]) for c in conditions] else [name]
    return f"the API does not serve {waiting[0]}" if waiting else None


def _all_but_definitions(objects: Sequence[_Object]) -> str:
    return "---\n".join(each.source for each in objects if each.kind != _DEFINITION)


def _objects(text: str, title: str) -> list[_Object]:
    with contextlib.suppress(ValueError, RecursionError):
        # kubectl reads JSON as JSON, which has escapes that YAML lacks.
        text = json.dumps(json.loads(text), ensure_ascii=False, indent=1)
    try:
        documents = [node for node in compose_all(text) if node.value != ""]
        return [each for node in documents for each in _unlisted(node, title)]
    except (yaml.YAMLError, RecursionError, UnicodeError) as error:
        raise syntax_error(error, text, title) from None


def _unlisted(node: yaml.Node, title: str, implied: Mapping[str, str] | None = None) -> Iterator[_Object]:
    """Yield the object, or each item of a list. The items of a typed list may have an `implied` kind."""
    if implied and isinstance(node, yaml.MappingNode) and not _text(node, "kind"):
        node.value += [(yaml.ScalarNode(_TEXT, k), yaml.ScalarNode(_TEXT, v)) for k, v in implied.items()]
    version, kind = _text(node, "apiVersion"), _text(node, "kind")
    if not (version and kind):
        raise ConfigError(
            f"{title}, line {node.start_mark.line + 1}: an object needs an apiVersion and a kind"
        )
    items, metadata = _child(node, "items"), _child(node, "metadata")
    if isinstance(items, yaml.SequenceNode) or kind == "List":
        typed = {"apiVersion": version, "kind": kind.removesuffix("List")} if kind != "List" else None
        for item in items.value if isinstance(items, yaml.SequenceNode) else ():
            yield from _unlisted(item, title, typed)
        return
    if isinstance(metadata, yaml.MappingNode):
        metadata.value = [pair for pair in metadata.value if str(pair[0].value) not in _SET_BY_THE_SERVER]
    source = yaml.serialize(node, Dumper=_DUMPER, allow_unicode=True, width=1 << 30)
    yield _Object(kind, _text(metadata, "name"), source)


def _child(node: yaml.Node | None, key: str) -> yaml.Node | None:
    if not isinstance(node, yaml.MappingNode):
        return None
    yaml.constructor.SafeConstructor().flatten_mapping(node)
    return next((value for name, value in reversed(node.value) if name.value == key), None)


def _text(node: yaml.Node | None, key: str) -> str:
    child = _child(node, key)
    return str(child.value) if isinstance(child, yaml.ScalarNode) else ""
