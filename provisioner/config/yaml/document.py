"""Reads YAML into a tree of text, remembering each key's line and bounding the work."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from provisioner.config.yaml.decoding import MAX_VALUES, read_text
from provisioner.config.yaml.faults import Place, printable
from provisioner.config.yaml.syntax import LOADER, MAX_DEPTH, TOO_DEEP, syntax_error
from provisioner.config.yaml.tree import KeyPath, Text, dotted, is_null
from provisioner.errors import ConfigError

MAX_CHARACTERS = 2 * 1024**2

_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge)")


@dataclass
class Document:
    data: Any
    places: dict[KeyPath, Place]
    faults: list[tuple[int, str]] = field(default_factory=list)  # by line; they did not stop the reading
    repeated: list[KeyPath] = field(default_factory=list)
    templates: set[str] = field(default_factory=set)  # top-level keys that hold an anchor in use
    warnings: list[str] = field(default_factory=list)


@dataclass
class _Node:
    line: int
    value: Text | list[_Node] | dict[str, tuple[int, _Node]]


def read_document(path: Path) -> Document:
    text, damaged = read_text(path)
    return parse_document(text, str(path), path.absolute().parent, damaged=damaged)


def parse_document(
    text: str, source: str, folder: Path, *, damaged: bool = False, max_values: int = MAX_VALUES
) -> Document:
    try:
        return _Reader(text, source, folder, damaged, max_values).read()
    except (yaml.YAMLError, UnicodeError) as error:
        raise syntax_error(error, text, source) from None


class _Reader:
    """Works from the parser's events, so that a limit stops it before the rest is parsed."""

    def __init__(self, text: str, source: str, folder: Path, damaged: bool, max_values: int) -> None:
        self.events: Iterator[Any] = yaml.parse(str(text), Loader=LOADER)
        self.source, self.folder, self.damaged, self.max_values = source, folder, damaged, max_values
        self.document = Document(None, {})
        self.anchors: dict[str, tuple[KeyPath, _Node]] = {}
        self.values = self.characters = 0

    def read(self) -> Document:
        root = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self.events), ())
                if is_null(node.value):
                    continue
                if root:
                    line = _line(event)
                    raise self._refusal(line, "a second document starts here; give each cluster its own file")
                root = node
        if root:
            self.values = self.characters = 0
            self.document.data = self._expand(root, root.line, ())
        self.document.places[()] = Place(self.source)
        return self.document

    def _node(self, event: Any, path: KeyPath) -> _Node:
        line = _line(event)
        self._count(line, path)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line)
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            # Neither a tag nor an alias is named, as it may be a password that starts with that character.
            self._fault(line, path, "starts with !, and tags are not supported; quote it if it is text")
        if isinstance(event, yaml.ScalarEvent):
            if self.damaged and "\ufffd" in event.value:
                self._fault(line, path, "has bytes that are not UTF-8; save the file as UTF-8")
            quoted = bool(event.style) or (event.tag or "").endswith(("!", ":str"))
            node = _Node(line, Text.of(event.value, quoted=quoted, folder=self.folder))
        elif isinstance(event, yaml.SequenceStartEvent):
            items = enumerate(self._until(yaml.SequenceEndEvent))
            node = _Node(line, [self._node(item, (*path, index)) for index, item in items])
        else:
            node = _Node(line, self._mapping(path))
        if event.anchor:
            self.anchors[event.anchor] = path, node
        return node

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def _alias(self, anchor: str, line: int) -> _Node:
        if anchor not in self.anchors:
            raise self._refusal(
                line, "a value starts with *, but names no finished anchor; quote it if it is text"
            )
        path, node = self.anchors[anchor]
        self.document.templates.update(map(str, path[:1]))
        return node

    def _mapping(self, path: KeyPath) -> dict[str, tuple[int, _Node]]:
        own: dict[str, tuple[int, _Node]] = {}
        merged: dict[str, tuple[int, _Node]] = {}
        for event in self._until(yaml.MappingEndEvent):
            line = _line(event)
            key = self._node(event, (*path, "?")).value
            if not isinstance(key, Text):
                raise self._refusal(line, "a key must be text; quote a value that starts with { or [")
            node = self._node(next(self.events), (*path, str(key)))
            if key == "<<" and not key.quoted:
                for part in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(part.value, dict):
                        raise self._refusal(line, "<< takes a mapping, or a list of mappings")
                    self._count(line, path, values=len(part.value))
                    for name, entry in part.value.items():
                        merged.setdefault(name, entry)
            elif key in own:
                self._fault(line, (*path, key), f"repeats the key on line {own[key][0]}; keep one of them")
                self.document.repeated.append((*path, key))
            else:
                own[str(key)] = line, node
        return merged | own

    def _expand(self, node: _Node, line: int, path: KeyPath) -> Any:
        """Plain data, in which each use of an anchor is a copy of its own."""
        size = len(node.value) + (len(str(path[-1])) if path else 0)
        self._count(line, path, characters=size)
        self.document.places[path] = Place(self.source, line)
        if isinstance(node.value, dict):
            return {key: self._expand(item, at, (*path, key)) for key, (at, item) in node.value.items()}
        if isinstance(node.value, list):
            return [self._expand(item, item.line, (*path, index)) for index, item in enumerate(node.value)]
        return node.value

    def _count(self, line: int, path: KeyPath, *, values: int = 1, characters: int = 0) -> None:
        self.values += values
        self.characters += characters
        if len(path) > MAX_DEPTH:
            raise self._refusal(line, TOO_DEEP)
        if self.values > self.max_values or self.characters > MAX_CHARACTERS:
            raise self._refusal(line, f"expands past the limit of {self.max_values} values or 2 MiB of text")

    def _fault(self, line: int, path: KeyPath, rule: str) -> None:
        self.document.faults.append((line, f"{Place(self.source, line)}: {printable(dotted(path))}: {rule}"))

    def _refusal(self, line: int, rule: str) -> ConfigError:
        return ConfigError(f"{Place(self.source, line)}: {rule}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
