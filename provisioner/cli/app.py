"""What all commands share: the host's flags, `--json`, and how errors end the program."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

import provisioner
from provisioner import CancelledError, ProvisionerError
from provisioner.cli import output
from provisioner.secrecy import scrub

if TYPE_CHECKING:
    from provisioner import Host

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

_HOST_FLAGS = {
    "connect": ("URI", "The libvirt host [default: qemu:///system]."),
    "state_dir": ("DIR", "Where clusters' folders go [default: ./clusterconfigs]."),
    "mirror": ("URL", "Fetch https://HOST/PATH from URL/HOST/PATH."),
    "accel": ("auto|kvm|tcg", "KVM, or emulation [default: auto]."),
    "pace": (
        "auto|normal|slow",
        "Kubernetes' own timings, or stretched ones. `auto` is slow under emulation.",
    ),
    "pool_dir": ("DIR", "Where disks and node images go."),
    "cache_dir": ("DIR", "Where downloads go."),
    "subnets": ("CIDR", "The range that `cidr: auto` picks from."),
}
_SWITCHES = {"json": "Print one JSON document.", "debug": "Show tracebacks."}


@dataclass
class Invocation:
    """The shared flags, which may stand before the command or after it."""

    arguments: list[str]
    flags: dict[str, Any] = field(default_factory=dict)
    results: output.Results = field(default_factory=output.Results)

    @property
    def json(self) -> bool:
        return bool(self.flags.get("json"))

    @property
    def settings(self) -> dict[str, Any]:
        return {"uri" if name == "connect" else name: self.flags.get(name) for name in _HOST_FLAGS}

    def connect(self) -> Host:
        return provisioner.connect(**self.settings)

    def show(self, document: object, text: Callable[[], str]) -> None:
        if self.json:
            self.results.json(document)
        else:
            self.results.text(text())

    def check_results(self) -> None:
        """Fail if the results were lost. A reader that has had enough, as `head` may, needs no message."""
        failure, self.results.failure = self.results.failure, None
        if failure and not isinstance(failure, BrokenPipeError):
            self.complain(output.unwritable(failure))
        if failure:
            raise typer.Exit(1)

    def complain(self, error: ProvisionerError) -> None:
        if self.flags.get("debug"):
            output.tell(scrub("".join(traceback.format_exception(error))), end="")
        output.tell(f"error: {error}")

    def fail(self, error: ProvisionerError) -> NoReturn:
        self.complain(error)
        self.show({"error": error.to_json()}, str)
        raise typer.Exit(error.exit_status)


def with_shared_flags(function: Callable[..., None]) -> Callable[..., None]:
    """Make a command of a function whose first parameter is the Invocation."""

    def command(context: typer.Context, **values: Any) -> None:
        invocation: Invocation = context.obj
        shared = {name: values.pop(name) for name in (*_HOST_FLAGS, *_SWITCHES)}
        invocation.flags |= {name: value for name, value in shared.items() if value not in (None, False)}
        try:
            function(invocation, **values)
            invocation.check_results()
        except ProvisionerError as error:
            invocation.fail(error)
        except KeyboardInterrupt:
            invocation.fail(CancelledError("interrupted", hint="run the same command again to carry on"))
        except typer.Exit:
            raise
        except Exception as error:
            unexpected = ProvisionerError(
                f"unexpected {error!r}", hint="--debug shows where; please report it"
            )
            unexpected.__cause__ = error
            invocation.fail(unexpected)

    def keyword(
        name: str, annotation: object, default: object = inspect.Parameter.empty
    ) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    own = list(inspect.signature(function, eval_str=True).parameters.values())[1:]
    parameters = [
        keyword("context", typer.Context),
        *(keyword(parameter.name, parameter.annotation, parameter.default) for parameter in own),
        *(
            keyword(n, Annotated[bool, typer.Option(f"--{n}", help=text)], False)
            for n, text in _SWITCHES.items()
        ),
        *(
            keyword(
                n,
                Annotated[str | None, typer.Option(f"--{n.replace('_', '-')}", metavar=kind, help=text)],
                None,
            )
            for n, (kind, text) in _HOST_FLAGS.items()
        ),
    ]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command


@app.callback()
@with_shared_flags
def _root(_: Invocation) -> None:
    """Run several real Kubernetes clusters on one KVM host."""
