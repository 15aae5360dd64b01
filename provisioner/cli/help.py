"""The layout of `--help`, and the answer to verbs that other tools have.

Typer's own layout lists the commands in the order of import and shows Python's types, so the pages are
written here from each parameter's `metavar` and `help`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

F = TypeVar("F", bound=Callable[..., Any])

# The headings of the top-level help. A new command must be added under one of them.
COMMANDS_BY_JOB = {
    "Create, change and remove clusters": ("deploy", "plan", "clone", "cleanup"),
    "Write a cluster file": ("init", "validate", "schema"),
    "Use a cluster": (
        "list",
        "status",
        "check",
        "kubeconfig",
        "ssh",
        "console",
        "cp",
        "tunnel",
        "load-image",
    ),
    "Share a host": ("access", "usage"),
    "Switch a cluster off and on": ("start", "stop", "suspend", "resume"),
    "Rehearse failures": ("kill", "disconnect", "reconnect", "partition", "degrade", "heal", "snapshot"),
    "Maintain a cluster": ("upgrade", "replace", "certs", "etcd", "diagnose"),
    "Prepare the host": ("doctor", "image"),
}
_USE_DEPLOY = "To create a cluster, run `provisioner deploy FILE`."
_USE_CLEANUP = "To remove a cluster, run `provisioner cleanup NAME`."
_OTHER_TOOLS_VERBS = {"create": _USE_DEPLOY, "destroy": _USE_CLEANUP, "delete": _USE_CLEANUP}

# Contexts, formatters and parameters are typed as Any, because newer releases of Typer keep their classes
# in a private copy of Click.


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        required = [option for option in _parameters(self, ctx, "option") if option.required]
        return ["[OPTIONS]", *map(_label, [*required, *_parameters(self, ctx, "argument")])]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = _parameters(self, ctx, "argument")
        _write_section(formatter, "Arguments", ((_label(each), each.help) for each in arguments))
        _write_options(formatter, _parameters(self, ctx, "option"))


class Group(TyperGroup):
    """A command that has subcommands, such as `snapshot`."""

    def sections(self) -> dict[str, tuple[str, ...]]:
        return {"Commands": tuple(self.commands)}

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for heading, names in self.sections().items():
            _write_section(formatter, heading, ((name, _summary(self.commands[name])) for name in names))
        _write_options(formatter, _parameters(self, ctx, "option"))


class Program(Group):
    """`provisioner` itself."""

    def sections(self) -> dict[str, tuple[str, ...]]:
        return dict(COMMANDS_BY_JOB)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        # Parsing is "resilient" during shell completion, which must never fail.
        if args[0] in _OTHER_TOOLS_VERBS and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{args[0]}'. {_OTHER_TOOLS_VERBS[args[0]]}")
        return super().resolve_command(ctx, args)


class App(typer.Typer):
    """A Typer application whose commands all have this module's help."""

    def __init__(self, cls: type[Group] = Group, **settings: Any) -> None:
        super().__init__(
            cls=cls,
            no_args_is_help=True,
            rich_markup_mode=None,
            pretty_exceptions_enable=False,
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
            **settings,
        )

    def command(self, name: str | None = None, **settings: Any) -> Callable[[F], F]:
        return super().command(name, cls=Command, **settings)


def _parameters(command: Any, ctx: Any, kind: str) -> list[Any]:
    return [each for each in command.get_params(ctx) if each.param_type_name == kind]


def _label(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    flags = ", ".join(sorted(parameter.opts, key=len))
    return flags if parameter.is_flag else f"{flags} {parameter.metavar}"


def _summary(command: Any) -> str:
    """The first paragraph of the command's docstring."""
    return inspect.cleandoc(command.help).partition("\n\n")[0].replace("\n", " ")


def _write_options(formatter: Any, options: list[Any]) -> None:
    """An option's `rich_help_panel`, if it has one, is the heading that it goes under."""
    sections: dict[str, list[tuple[str, str]]] = {"Options": []}
    for option in options:
        heading = getattr(option, "rich_help_panel", None) or "Options"
        sections.setdefault(heading, []).append((_label(option), option.help))
    for heading, rows in sections.items():
        _write_section(formatter, heading, rows)


def _write_section(formatter: Any, heading: str, rows: Iterable[tuple[str, str]]) -> None:
    if listed := list(rows):
        with formatter.section(heading):
            formatter.write_dl(listed)
