"""Writes YAML that every parser reads alike, by quoting any text that could be taken for another type."""

from __future__ import annotations

import re
import sys
from typing import Any

import yaml

from provisioner.config.yaml.tree import BOOLEANS

# Text that no YAML parser takes for a number or a date. All other text is quoted.
_UNMISTAKABLE = re.compile(r"[A-Za-z/][A-Za-z0-9_./-]*|[0-9]+[MGT]iB|[0-9.]+/[0-9]+")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, value: str) -> yaml.ScalarNode:
    bare = _UNMISTAKABLE.fullmatch(value) and value.lower() not in (*BOOLEANS, "y", "n", "null")
    return dumper.represent_scalar("tag:yaml.org,2002:str", value, style=None if bare else '"')


_Dumper.add_representer(str, _represent_text)


def dump_yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=sys.maxsize)
