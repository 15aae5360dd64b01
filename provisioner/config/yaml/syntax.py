"""Decodes and parses YAML, and explains the syntax errors that the parser's own messages leave unclear."""

from __future__ import annotations

import json
import re

import yaml

from provisioner.config.yaml.faults import Place
from provisioner.errors import ConfigError

MAX_DEPTH = 32
# libyaml accepts what Ansible and Go programs accept, such as JSON that is indented with tabs.
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# The limit for manifests and playbooks. A CustomResourceDefinition is nested far deeper than a cluster file.
MAX_FOREIGN_DEPTH = 200
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
NOT_UTF8 = "has bytes that are not UTF-8; save the file as UTF-8"

_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_ODD_SPACE = re.compile(r"(^ *|[:-])[\xa0\u2000-\u200b\u202f\u3000]")


def decode(content: bytes) -> str:
    """Turn a YAML or JSON file's bytes into text. Both formats mark UTF-8, UTF-16 and UTF-32 in the same way.

    Any other byte becomes `UNDECODABLE`. That does no harm in a comment, and callers refuse it in a value.
    """
    return content.decode(json.detect_encoding(content), errors="replace")


def compose_all(content: str | bytes) -> list[yaml.Node]:
    """Parse each document into a tree of nodes. Pass what this raises to `syntax_error`."""
    depth = 0
    # The depth is checked first, because libyaml builds the tree by recursion and could overflow the stack.
    for event in yaml.parse(content, Loader=LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_FOREIGN_DEPTH:
            raise RecursionError
    return list(yaml.compose_all(content, Loader=LOADER))


def syntax_error(error: Exception, text: str, source: str) -> ConfigError:
    """Turn the parser's error into one that names the line and the likely cause."""
    if isinstance(error, RecursionError):
        return ConfigError(f"{source}: is nested too deeply")
    lines = re.split(r"\r\n?|\n", text)
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        place = Place(source, next((n for n, line in enumerate(lines, 1) if _NOT_TEXT.search(line)), None))
        return ConfigError(f"{place}: has a character that is not text; is this a YAML or JSON file?")
    number = min(error.problem_mark.line + 1, len(lines))
    line = lines[number - 1]
    # After a colon and a no-break space the parser reads on, so it reports a later line than the faulty one.
    odd = next((n for n in range(1, number + 1) if _ODD_SPACE.search(lines[n - 1].partition("#")[0])), None)
    if re.match(r" *\t", line) or line[error.problem_mark.column :].startswith("\t"):
        rule = "has a tab, and YAML is indented with spaces only; replace the tabs"
    elif line.startswith("```"):
        rule = "is a Markdown code fence; remove it, and its twin"
    elif "nesting depth" in str(error.problem):  # libyaml may reach its own limit before we reach ours.
        rule = TOO_DEEP
    elif odd:
        number, rule = odd, "has a no-break space, as text copied from a web page does; retype the spaces"
    else:
        rule = f"is not valid YAML: {error.problem}"
        if error.context and error.context_mark:
            rule += f" ({error.context} from line {error.context_mark.line + 1})"
        elif "mapping values" in rule:
            rule += "; check the indentation, and the space after each colon, here and on the line above"
    return ConfigError(f"{Place(source, number)}: {rule}")
