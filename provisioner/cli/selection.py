"""Commands that take `NAME...` or `--tag`, and go on to the next cluster when one fails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import typer

from provisioner import ConfigError, Event, NotFoundError, ProvisionerError
from provisioner.cli import output, views
from provisioner.cli.app import Invocation
from provisioner.cli.progress import progress

if TYPE_CHECKING:
    from provisioner import Cluster, Host, Status

T = TypeVar("T")


def select(
    host: Host,
    names: Sequence[str] | None,
    tags: Sequence[str] | None,
    *,
    expired: bool = False,
    any_owner: bool = False,
    optional: bool = False,
) -> list[Cluster]:
    """The clusters that the names, the tags or `expired` select.

    Tags and `expired` skip other users' clusters unless `any_owner` is set. Selecting no cluster is an error
    unless `optional` is set.
    """
    if names and tags:
        raise ConfigError("both names and --tag were given", hint="give one or the other")
    if not (names or tags or expired):
        raise ConfigError("no cluster was named", hint="give NAME or --tag; `provisioner list` shows them")
    named = list(dict.fromkeys(name.lower() for name in names or ()))
    if named and not expired:
        return [host.cluster(name) for name in named]
    matches = [c for c in host.clusters(tags=tags or (), expired=expired) if not named or c.name in named]
    own = {cluster.name for cluster in (matches if any_owner else host.clusters(mine=True))}
    for cluster in matches:
        if cluster.name not in own:
            output.warn(f"{cluster.name} is another user's, and is left alone")
    chosen = [cluster for cluster in matches if cluster.name in own]
    if not (chosen or optional):
        raise NotFoundError(
            f"no cluster of yours has the tag {' or '.join(tags or ())}",
            hint="`provisioner list` shows the tags",
        )
    if not matches:
        output.warn("no cluster matches")
    return chosen


def for_each(
    invocation: Invocation,
    clusters: Sequence[Cluster],
    act: Callable[[Cluster, Callable[[Event], None]], T],
    document: Callable[[T], dict[str, object]],
    text: Callable[[T], str],
) -> None:
    """Run `act` on each cluster, and print its result: as `document` with --json, or else as `text`."""
    documents: list[object] = []
    errors: list[ProvisionerError] = []
    for cluster in clusters:
        try:
            with progress() as on_event:
                result = act(cluster, on_event)
        except ProvisionerError as error:
            if len(clusters) == 1:
                raise
            invocation.complain(error)
            errors.append(error)
            documents.append({"name": cluster.name, "error": error.to_json()})
        else:
            documents.append(document(result))
            if not invocation.json:
                invocation.results.text(text(result))
    invocation.show(documents, str)
    finish(errors, len(clusters))


def act_and_show_state(
    invocation: Invocation,
    names: Sequence[str] | None,
    tags: Sequence[str] | None,
    act: Callable[[Cluster, Callable[[Event], None]], None],
    *,
    gets_ready: bool,
) -> None:
    """Run `act` on each selected cluster, and print the state that the cluster is in afterwards.

    Set `gets_ready` if `act` waits for Ready. A cluster that has just come up may be slow to answer, so it
    then gets more time before it counts as down.
    """

    def act_and_ask(cluster: Cluster, on_event: Callable[[Event], None]) -> Status:
        act(cluster, on_event)
        return cluster.status(patient=gets_ready)

    with invocation.connect() as host:
        for_each(
            invocation, select(host, names, tags), act_and_ask, lambda found: found.to_json(), views.state
        )


def finish(errors: Sequence[ProvisionerError], total: int) -> None:
    """Exit with the status for these errors, which came from `total` clusters.

    Status 2 promises that nothing changed, so it is used only if every cluster was refused.
    """
    if errors:
        raise typer.Exit(min(error.exit_status for error in errors) if len(errors) == total else 1)
