"""Commands that take `NAME...` or `--tag`, and go on to the next cluster when one fails."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict, TypeVar

import typer

from provisioner import ConfigError, Event, NotFoundError, ProvisionerError
from provisioner.cli import options, output, views
from provisioner.cli.app import Invocation
from provisioner.cli.progress import progress
from provisioner.waiting import in_threads

if TYPE_CHECKING:
    from provisioner import Cluster, Host, Status

T = TypeVar("T")


class Waiting(TypedDict):
    """The keyword arguments of every method of `Cluster` that waits."""

    on_event: Callable[[Event], None]
    timeout: float | None
    cancel: threading.Event


Act = Callable[["Cluster", Waiting], T]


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


def run_each(
    clusters: Sequence[Cluster],
    act: Act[T],
    timeout: float | None,
    parallel: int,
    outcome: Callable[[T], str] | None,
) -> dict[str, T | ProvisionerError]:
    """Run `act` on the clusters, and return each one's result or error. A lone cluster's error is raised.

    With several clusters, each one's `outcome` is its line of progress.
    """
    cancel = threading.Event()
    with progress(len(clusters)) as on_event:
        waiting = Waiting(on_event=on_event, timeout=timeout, cancel=cancel)
        if len(clusters) == 1:
            return {clusters[0].name: act(clusters[0], waiting)}

        def one(cluster: Cluster) -> T | ProvisionerError:
            result: T | ProvisionerError
            try:
                result = act(cluster, waiting)
            except ProvisionerError as error:
                result = error
            if outcome:
                line = "failed" if isinstance(result, ProvisionerError) else outcome(result)
                on_event(Event("info", line, cluster.name, state="done"))
            return result

        results = in_threads(one, clusters, parallel, cancel)
        return {cluster.name: result for cluster, result in zip(clusters, results, strict=True)}


def report(
    invocation: Invocation,
    results: Mapping[str, T | ProvisionerError],
    documents: Callable[[T], Sequence[object]],
    text: Callable[[], str],
) -> None:
    """Print the errors, and then the results: as one array of `documents` with --json, or else as `text`."""
    errors = [result for result in results.values() if isinstance(result, ProvisionerError)]
    for error in errors:
        invocation.complain(error)
    array: list[object] = []
    for name, result in results.items():
        array += (
            [{"name": name, "error": result.to_json()}]
            if isinstance(result, ProvisionerError)
            else documents(result)
        )
    invocation.show(array, text)
    finish(errors, len(results))


def successes(results: Mapping[str, T | ProvisionerError]) -> list[T]:
    return [result for result in results.values() if not isinstance(result, ProvisionerError)]


def report_each(
    invocation: Invocation,
    results: Mapping[str, T | ProvisionerError],
    document: Callable[[T], object],
    text: Callable[[T], str],
    outcome: Callable[[T], str],
) -> None:
    """Like `report`. A lone cluster's result is shown as `text`, and several as a table of `outcome`s."""

    def table() -> str:
        if len(results) < 2:
            return "".join(map(text, successes(results)))
        rows = [
            [name, views.failure(result) if isinstance(result, ProvisionerError) else outcome(result)]
            for name, result in results.items()
        ]
        return views.table(["NAME", "OUTCOME"], rows)

    report(invocation, results, lambda result: [document(result)], table)


def act_and_show_state(
    invocation: Invocation,
    names: Sequence[str] | None,
    tags: Sequence[str] | None,
    act: Act[None],
    timeout: str | None,
    parallel: int,
    *,
    gets_ready: bool,
) -> None:
    """Run `act` on each selected cluster, and print the state that the cluster is in afterwards.

    Set `gets_ready` if `act` waits for Ready. A cluster that has just come up may be slow to answer, so it
    then gets more time before it counts as down.
    """
    limit = options.seconds(timeout)

    def act_and_ask(cluster: Cluster, waiting: Waiting) -> Status:
        act(cluster, waiting)
        return cluster.status(patient=gets_ready)

    with invocation.connect() as host:
        results = run_each(select(host, names, tags), act_and_ask, limit, parallel, lambda found: found.state)
    report_each(invocation, results, lambda found: found.to_json(), views.state, views.state_in_a_line)


def finish(errors: Sequence[ProvisionerError], total: int) -> None:
    """Exit with the status for these errors, which came from `total` clusters.

    Status 2 promises that nothing changed, so it is used only if every cluster was refused.
    """
    if errors:
        raise typer.Exit(min(error.exit_status for error in errors) if len(errors) == total else 1)
