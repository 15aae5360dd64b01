"""Print the public surface of whichever `provisioner` is importable, as JSON.

usage: describe.py EXAMPLES URI

EXAMPLES is a folder of cluster files, and URI is a host of libvirt's test driver with a cluster `c0`.
Each thing's name maps to its traits, which comparison.py knows how to compare.
"""

import contextlib
import dataclasses
import dis
import enum
import inspect
import io
import json
import re
import sys
import typing
from functools import cached_property
from pathlib import Path

import pydantic
import typer.main

import provisioner
import provisioner.cli
from provisioner.host import settings

PROTOCOLS = {"__call__", "__enter__", "__exit__", "__iter__", "__len__", "__contains__", "__getitem__"}


def literal(value):
    """The same text in every process."""
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(literal, value)))}}}"
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def commands(command, name):
    owner = f"command `{name}`"
    children = getattr(command, "commands", {})
    yield owner, {"runs alone": True} if not children or command.invoke_without_command else {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        traits = {"of": owner, "required": parameter.required, "arity": parameter.nargs}
        if not parameter.required:
            traits["default"] = literal(parameter.default)
        if parameter in arguments:
            yield f"argument {arguments.index(parameter) + 1} of `{name}`", traits
            continue
        traits |= {"takes a value": not parameter.is_flag, "repeatable": parameter.multiple}
        for flag in (*parameter.opts, *parameter.secondary_opts):
            yield f"flag {flag} of `{name}`", traits
    for word, child in children.items():
        yield from commands(child, f"{name} {word}")


def is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] == "provisioner"


class Library:
    """The exported names, and each class that their annotations lead to.

    A class goes by its bare name, as the modules are internal and it may move between them.
    """

    def __init__(self, exported):
        self.things, self._exported, self._seen = {}, exported, set()
        self._names = {thing: name for name, thing in exported.items() if inspect.isclass(thing)}
        for name, thing in exported.items():
            self.things[f"provisioner.{name}"] = {}
            if inspect.isfunction(thing):
                self._function(name, thing)
            else:
                self._follow(thing)

    def _follow(self, annotation):
        if typing.get_origin(annotation) is typing.Annotated:
            self._follow(typing.get_args(annotation)[0])
        elif isinstance(annotation, list):
            for each in annotation:
                self._follow(each)
        elif origin := typing.get_origin(annotation):
            self._follow([origin, *typing.get_args(annotation)])
        elif inspect.isclass(annotation) and is_ours(annotation) and annotation not in self._seen:
            self._seen.add(annotation)
            self._class(annotation)

    def _follow_hints(self, thing):
        self._follow(list(typing.get_type_hints(thing, localns=self._unimported(thing)).values()))

    def _unimported(self, thing):
        """The exported names that a module may have imported only for the type checker."""
        return self._exported | vars(sys.modules[thing.__module__])

    def _name(self, cls):
        taken = cls.__name__ in self._names.values()
        return self._names.setdefault(cls, f"{cls.__module__}.{cls.__name__}" if taken else cls.__name__)

    def _class(self, cls):
        name = self._name(cls)
        bases = [base for base in cls.__mro__[1:] if base in self._exported.values() or not is_ours(base)]
        traits = self.things[f"class {name}"] = {"bases": [base.__name__ for base in bases]}
        if issubclass(cls, enum.Enum):
            for key, member in cls.__members__.items():
                self.things[f"{name}.{key}"] = {"value": literal(member.value)}
        elif issubclass(cls, pydantic.BaseModel):
            traits["order"] = list(cls.model_fields)
            for key, field in cls.model_fields.items():
                self.things[f"{name}.{key}"] = {"of": f"class {name}", "required": field.is_required()}
                self._follow(field.annotation)
        else:
            if dataclasses.is_dataclass(cls):
                traits["order"] = [each.name for each in dataclasses.fields(cls) if each.name[0] != "_"]
                self.things |= {f"{name}.{key}": {} for key in traits["order"]}
                hints = typing.get_type_hints(cls, localns=self._unimported(cls))
                self._follow([hints[key] for key in traits["order"]])
            if inspect.isfunction(cls.__init__):
                self._constructor(name, cls)
        if issubclass(cls, provisioner.ProvisionerError):
            traits |= {"kind": cls.kind, "exit status": cls.exit_status}
        for key in {key for base in cls.__mro__ if is_ours(base) for key in vars(base)}:
            if (key[0] != "_" or key in PROTOCOLS) and not key.startswith("model_"):
                self._member(f"{name}.{key}", inspect.getattr_static(cls, key))

    def _constructor(self, name, cls):
        self._parameters(name, cls.__init__, skip=1)
        if not dataclasses.is_dataclass(cls):
            self._follow_hints(cls.__init__)
        for step in dis.get_instructions(cls.__init__):
            if step.opname == "STORE_ATTR" and step.argval[0] != "_":
                self.things.setdefault(f"{name}.{step.argval}", {})

    def _member(self, name, member):
        self.things.setdefault(name, {})
        if isinstance(member, property | cached_property):
            self._follow_hints(member.fget if isinstance(member, property) else member.func)
        elif isinstance(member, classmethod | staticmethod):
            self.things[name]["on the class"] = True
            self._function(name, member.__func__, skip=isinstance(member, classmethod))
        elif inspect.isfunction(member):
            self._function(name, member, skip=1)

    def _function(self, name, function, skip=0):
        self._parameters(name, function, skip)
        self._follow_hints(inspect.unwrap(function))

    def _parameters(self, name, function, skip):
        self.things[f"{name}()"] = {}
        for position, each in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
            stars = {each.VAR_POSITIONAL: "*args", each.VAR_KEYWORD: "**keywords"}.get(each.kind)
            traits = {"of": f"{name}()", "required": each.default is each.empty and not stars}
            if each.default is not each.empty:
                traits["default"] = literal(each.default)
            if each.kind <= each.VAR_POSITIONAL:
                traits["position"] = position
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                traits["by keyword"] = True
            self.things[f"parameter {stars or each.name} of {name}()"] = traits


def cluster_file(schema):
    """By each key's path in the file, whatever the schema calls its definitions."""
    things = {}

    def visit(node, path):
        traits = things.setdefault(f"cluster-file key {path}", {})
        if "default" in node:
            traits["default"] = node["default"]
        if "$ref" in node:
            visit(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for form in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())):
            visit(form, path)
        types = node.get("type", [])
        traits.setdefault("types", []).extend([types] if isinstance(types, str) else types)
        traits.setdefault("choices", []).extend(node.get("enum", [node["const"]] if "const" in node else []))
        traits |= {limit: node[limit] for limit in ("minimum", "maximum") if limit in node}
        for key, child in node.get("properties", {}).items():
            visit(child, f"{path}.{key}")
            required = key in node.get("required", ())
            things[f"cluster-file key {path}.{key}"] |= {
                "of": f"cluster-file key {path}",
                "required": required,
            }
        for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(node.get(keyword), dict):
                visit(node[keyword], path + step)

    visit(schema, "")
    return things


def host_settings():
    yield "the settings file", {"default": str(settings.DEFAULT_FILE)}
    for name, key in settings._KEYS.items():
        yield f"setting {name}", {"variable": key.variable, "default": key.default()}


def run(*arguments):
    """The command's exit status and JSON. It runs in this process, as starting one takes far longer."""
    sys.argv[1:], output, status = ["--json", *map(str, arguments)], io.StringIO(), 0
    try:
        with contextlib.redirect_stdout(output):
            provisioner.cli.main()
    except SystemExit as end:
        status = end.code or 0
    return status, json.loads(output.getvalue())


def leaves(value, path, *, numbered):
    yield path, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}", numbered=numbered)
    elif isinstance(value, list):
        for number, item in enumerate(value):
            yield from leaves(item, f"{path}[{number if numbered else ''}]", numbered=numbered)


def documents(examples, uri):
    """Only commands that change nothing. The clusters have no folders, so none of them is called."""
    file = examples / "cluster.yml"
    lines = {
        "init": ["init", "demo"],
        "validate": ["validate", file],
        "plan": ["plan", file, "--overcommit", "--subnets", "10.9.8.0/24"],
        "list": ["list"],
        "status": ["status", "c0"],
        "snapshot list": ["snapshot", "list", "c0"],
        "image list": ["image", "list"],
        "image prune": ["image", "prune", "--dry-run"],
        "cleanup": ["cleanup", "c0", "--dry-run", "--force"],
        "doctor": ["doctor"],
        "validate of no file": ["validate", "missing.yml"],
        "status of no cluster": ["status", "missing"],
    }
    things = {}
    for name, arguments in lines.items():
        status, document = run("--connect", uri, "--accel", "tcg", *arguments)
        if name != "doctor":  # Its verdict depends on the machine, and a new check may change it.
            things[f"the outcome of `{name}`"] = {"exit status": status}
        for path, value in leaves(document, "", numbered=False):
            traits = things.setdefault(f"JSON field {path or '.'} of `{name}`", {})
            if value is not None:
                traits["type"] = type(value).__name__
    return things


def loaded(examples):
    for file in sorted(examples.glob("*.yml")):
        try:
            document = provisioner.load(file).to_json(secrets=True)
        except provisioner.ConfigError as error:
            yield f"example {file.name}", {"refusal": str(error)}
            continue
        yield f"example {file.name}", {"refusal": None}
        for path, value in leaves(document, "", numbered=True):
            if not isinstance(value, dict):
                traits = {"length": len(value)} if isinstance(value, list) else {"value": value}
                yield f"{path} of example {file.name}", traits


def describe(examples, uri):
    return {
        "commands": dict(commands(typer.main.get_command(provisioner.cli.app), "provisioner")),
        "library": Library({name: getattr(provisioner, name) for name in provisioner.__all__}).things,
        "cluster file": cluster_file(provisioner.json_schema()),
        "settings": dict(host_settings()),
        "JSON": documents(examples, uri),
        "examples": dict(loaded(examples)),
        "package": str(Path(provisioner.__file__).parent),
    }


if __name__ == "__main__":
    print(json.dumps(describe(Path(sys.argv[1]), sys.argv[2])))
