"""Reads a list of clusters' names, one on each line, as an editor or a spreadsheet saves it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from provisioner.config.values import names
from provisioner.config.yaml.faults import shown, summary
from provisioner.config.yaml.syntax import NOT_UTF8, UNDECODABLE, decode
from provisioner.errors import ConfigError

MAX_NAMES = 1000
_SIZE_LIMIT = 256 << 10
_FORM = "write one name on each line; from a spreadsheet, save the one column as CSV"
_HEADINGS = re.compile(r"((cluster|student|user)[ _-]?)?(name|id)s?|(cluster|student|user|login)s?")
# A spreadsheet's errors, such as #N/A and #REF!, are no comments.
_COMMENT = re.compile(r"(^|\s)#(?!(N/A|[A-Z/0]+[!?])\W*$).*")


def load_names(path: str | os.PathLike[str]) -> list[str]:
    """Read a file that has one cluster's name on each line.

    Blank lines, comments after `#`, and a spreadsheet's quotes and empty cells are ignored. So is a first
    line that is a column's heading, such as `Name`.

    Args:
        path: The file, in UTF-8 or UTF-16.

    Returns:
        The names in lower case, in the file's order.

    Raises:
        ConfigError: The file cannot be read, or has a bad or repeated name. One error lists them all, with
            their lines.
    """
    lines: dict[str, int] = {}
    faults = []
    for position, (number, cells) in enumerate(_rows(Path(path))):
        if position == 0 and len(cells) == 1 and _HEADINGS.fullmatch(cells[0].lower()):
            continue
        try:
            if (name := _name(cells)) in lines:
                raise ValueError(f"repeats the name on line {lines[name]}")
            lines[name] = number
        except ValueError as error:
            faults.append(f"{path}, line {number}: {shown(', '.join(cells))} {error}")
    if faults or not lines:
        raise ConfigError(summary(faults) if faults else f"{path} has no names", hint=_FORM)
    if len(lines) > MAX_NAMES:
        raise ConfigError(f"{path} has {len(lines)} names; the limit is {MAX_NAMES}")
    return list(lines)


def _name(cells: list[str]) -> str:
    if len(cells) > 1:
        raise ValueError(f"has {len(cells)} columns, so it is not clear which is the name")
    if UNDECODABLE in cells[0]:
        raise ValueError(NOT_UTF8)
    return names.cluster_name(cells[0])


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the filled cells of each line that has any. No name holds a separator."""
    try:
        with path.open("rb") as file:
            content = file.read(_SIZE_LIMIT + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}", hint=_FORM) from error
    if len(content) > _SIZE_LIMIT:
        raise ConfigError(f"{path} is over {_SIZE_LIMIT >> 10} KiB", hint="check that it is the right file")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ConfigError(f"{path} is a workbook, not text", hint=_FORM)
    for number, line in enumerate(re.split(r"\r\n?|\n", decode(content)), 1):
        cells = (cell.strip().strip('"').strip() for cell in re.split(r"[,;\t]", _COMMENT.sub("", line)))
        # Excel's first line may name the separator.
        if (filled := [cell for cell in cells if cell]) and filled != ["sep="]:
            yield number, filled
