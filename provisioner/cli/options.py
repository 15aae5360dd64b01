"""Arguments that several commands take."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import provisioner
from provisioner import ConfigError, ProvisionerError

if TYPE_CHECKING:
    from provisioner import ClusterSpec


def _cluster_names(incomplete: str) -> list[str]:
    with contextlib.suppress(ProvisionerError), provisioner.connect() as host:
        return [cluster.name for cluster in host.clusters() if cluster.name.startswith(incomplete)]
    return []


File = Annotated[Path, typer.Argument(metavar="FILE", help="A cluster file.", readable=False)]
AnyFile = Annotated[Path, typer.Argument(metavar="FILE", readable=False)]
Name = Annotated[str, typer.Argument(metavar="NAME", autocompletion=_cluster_names)]
Names = Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", autocompletion=_cluster_names)]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="The clusters with this tag.")]
Nodes = Annotated[
    list[str] | None, typer.Option("--node", metavar="NODE", help="Only this node; repeatable.")
]
Zones = Annotated[
    list[str] | None, typer.Option("--zone", metavar="ZONE", help="Only this zone; repeatable.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
MoreFiles = Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", readable=False)]
Renames = Annotated[
    list[str] | None, typer.Option("--name", metavar="NAME", help="One cluster for each, from one file.")
]
Parallel = Annotated[int, typer.Option(min=1, help="How many clusters to build at once.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in workers.count=2."),
]
Overcommit = Annotated[bool, typer.Option("--overcommit", help="Go on though the host's memory is short.")]
Timeout = Annotated[
    str | None, typer.Option("--timeout", metavar="TIME", help="Give up after 90, 90s or 10m.")
]


def seconds(timeout: str | None) -> float | None:
    if timeout is None:
        return None
    if timeout.isascii() and timeout.replace(".", "", 1).isdigit():
        return float(timeout)
    try:
        return provisioner.parse_duration(timeout).total_seconds()
    except (ConfigError, ValueError) as error:
        raise ConfigError(f"--timeout {timeout} is not a time", hint="write 90, 90s, 10m or 1h") from error


def load(
    files: Sequence[Path], names: Sequence[str] | None, overrides: Sequence[str] | None
) -> list[ClusterSpec]:
    if names and len(files) > 1:
        raise ConfigError("--name was given with several files", hint="give one file, or no --name")
    each_name: Sequence[str | None] = names or (None,)
    return [
        provisioner.load(file, name=name, overrides=overrides or ()) for file in files for name in each_name
    ]


def name_or_file(argument: str) -> str:
    """A name holds no dot or slash, so it is never taken for a file that happens to be called the same."""
    suffix = argument.lower().endswith((".yml", ".yaml", ".json"))
    if suffix or os.sep in argument or ("." in argument and Path(argument).is_file()):
        return provisioner.cluster_name(argument)
    return argument
