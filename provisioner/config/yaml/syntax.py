"""Names the cause of a YAML syntax error, where the parser's own words would not."""

from __future__ import annotations

import re

import yaml

from provisioner.config.yaml.faults import Place
from provisioner.errors import ConfigError

MAX_DEPTH = 32
# Go's YAML is a port of libyaml, and Ansible uses libyaml itself. PyYAML's own parser refuses more tabs.
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# A CustomResourceDefinition's schema goes far deeper than a cluster file.
MAX_FOREIGN_DEPTH = 200
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"

_NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_ODD_SPACE = re.compile(r"(^ *|[:-])[\xa0\u2000-\u200b\u202f\u3000]")


def compose_all(content: str | bytes) -> list[yaml.Node]:
    """Each document as a tree of nodes. Raises what `syntax_error` explains."""
    depth = 0
    # libyaml composes by recursion, with no regard for the size of the stack.
    for event in yaml.parse(content, Loader=LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_FOREIGN_DEPTH:
            raise RecursionError
    return list(yaml.compose_all(content, Loader=LOADER))


def syntax_error(error: Exception, text: str, source: str) -> ConfigError:
    if isinstance(error, RecursionError):
        return ConfigError(f"{source}: is nested too deeply")
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        found = _NOT_TEXT.search(text)
        place = Place(source, text.count("\n", 0, found.start()) + 1 if found else None)
        return ConfigError(f"{place}: has a character that is not text; is this a YAML or JSON file?")
    lines = text.split("\n")
    number = min(error.problem_mark.line + 1, len(lines))
    line = lines[number - 1]
    # A key that is not followed by a true space runs on, so the parser stops on a later line.
    odd = next((n for n in range(1, number + 1) if _ODD_SPACE.search(lines[n - 1].partition("#")[0])), None)
    if re.match(r" *\t", line) or line[error.problem_mark.column :].startswith("\t"):
        rule = "has a tab, and YAML is indented with spaces only; replace the tabs"
    elif line.startswith("```"):
        rule = "is a Markdown code fence; remove it, and its twin"
    elif "nesting depth" in str(error.problem):  # libyaml looks ahead, and may meet its own limit first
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
