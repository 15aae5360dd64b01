"""Finds the files of a local chart as Helm does: it follows links, and obeys `.helmignore`."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

IGNORE_FILE = ".helmignore"
_HELMS_OWN_RULE = "templates/.?*"


def listing(root: Path) -> list[Path]:
    """List a chart's files in sorted order. If `root` is itself a file, it is the only one."""
    if not root.is_dir():
        return [root]
    ignore = root / IGNORE_FILE
    lines = ignore.read_text("utf-8-sig", "replace").splitlines() if ignore.is_file() else []
    rules = [line for line in map(str.strip, lines) if line and not line.startswith("#")]
    return list(_walk(root, (), [*rules, _HELMS_OWN_RULE], frozenset()))


def copy(root: Path, target: Path) -> None:
    """Copy a chart's files for Helm, which fails on a broken link even if it is told to ignore it."""
    for path in listing(root):
        destination = target / path.relative_to(root)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, destination)


def _walk(path: Path, parts: tuple[str, ...], rules: Sequence[str], above: frozenset[str]) -> Iterator[Path]:
    is_folder = os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises on a link that cannot be followed
    if parts and (parts[-1] == ".git" or any(_ignores(rule, parts, is_folder) for rule in rules)):
        return
    if not is_folder:
        path.stat()  # This raises for a broken link, which must not be left out silently.
        if path.is_file():
            yield path
    elif (real := os.path.realpath(path)) not in above:
        for entry in sorted(path.iterdir()):
            yield from _walk(entry, (*parts, entry.name), rules, above | {real})


def _ignores(rule: str, parts: tuple[str, ...], is_folder: bool) -> bool:
    """Apply one rule of `.helmignore`. Unlike in git, a rule with `!` ignores all that does not match it."""
    pattern = rule.removeprefix("!").removesuffix("/")
    steps = pattern.removeprefix("/").replace("[^", "[!").split("/")
    compared = parts if "/" in pattern else parts[-1:]
    matches = len(steps) == len(compared) and all(map(fnmatchcase, compared, steps))
    return (matches and (is_folder or not rule.endswith("/"))) != rule.startswith("!")
