"""The commands access grant, list and revoke."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from provisioner import ConfigError, NotFoundError, ProvisionerError
from provisioner.cli import options, selection, views
from provisioner.cli.app import Invocation, app, with_shared_flags
from provisioner.cli.help import App
from provisioner.cli.options import Names, Parallel, Tags, Timeout

if TYPE_CHECKING:
    from provisioner import Grant

group = App(help="Give people kubeconfigs that expire, and take them back.")
app.add_typer(group, name="access")

Users = Annotated[list[str], options.repeatable("--user", "USER", "The name of the user.")]


@group.command()
@with_shared_flags
def grant(
    invocation: Invocation,
    users: Users,
    names: Names = None,
    tags: Tags = None,
    role: Annotated[
        str | None,
        typer.Option(
            metavar="view|edit|admin|cluster-admin",
            help="What the user may do. The default is edit with --namespace, and otherwise cluster-admin.",
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Keep the user within this namespace, which is made if need be."
            " In it, {user} stands for each user.",
        ),
    ] = None,
    quota: Annotated[
        list[str] | None,
        options.repeatable("--quota", "KEY=VALUE", "Limit the namespace, as in pods=10 or memory=2GiB."),
    ] = None,
    ttl: Annotated[
        str,
        typer.Option(
            metavar="TIME", help="End the grant after this time, or on this date. The default is 8h."
        ),
    ] = "8h",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Write the files here. The default is access/ in the cluster's folder.",
        ),
    ] = None,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """Write a kubeconfig for each user and cluster. It ends the user's earlier one."""
    limits, limit = _pairs(quota or ()), options.seconds(timeout)
    with invocation.connect() as host:
        results = selection.run_each(
            selection.select(host, names, tags),
            lambda cluster, waiting: cluster.grant(
                users, role=role, namespace=namespace, quota=limits, ttl=ttl, output=output, **waiting
            ),
            limit,
            parallel,
            lambda _: "granted",
        )
    _show(invocation, results)


@group.command("list")
@with_shared_flags
def list_grants(invocation: Invocation, names: Names = None, tags: Tags = None) -> None:
    """Show who has which access, and until when."""
    with invocation.connect() as host:
        clusters = selection.select(host, names, tags)
        results = selection.run_each(clusters, lambda cluster, _: cluster.grants(), None, 4, None)
    _show(invocation, results)


@group.command()
@with_shared_flags
def revoke(
    invocation: Invocation,
    users: Users,
    names: Names = None,
    tags: Tags = None,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """End the users' access at once. Their namespaces stay."""
    limit = options.seconds(timeout)
    with invocation.connect() as host:
        results = selection.run_each(
            selection.select(host, names, tags),
            lambda cluster, waiting: cluster.revoke(users, **waiting),
            limit,
            parallel,
            lambda ended: "revoked" if ended else "no such grant",
        )
    done = selection.successes(results)
    revoked = {each.user for ended in done for each in ended}
    # A misspelt name must not pass for a revocation.
    unknown = [user for user in users if user.strip().lower() not in revoked and len(done) == len(results)]
    error = NotFoundError(
        f"there is no grant for {', '.join(unknown)}", hint="`provisioner access list` shows them"
    )
    if unknown and not revoked:
        raise error
    _show(invocation, results, "revoked:\n" if revoked else "")
    if unknown:
        invocation.complain(error)
        raise typer.Exit(1)


def _pairs(entries: Sequence[str]) -> dict[str, str]:
    """Like kubectl's `--hard`, one entry may hold several pairs with commas between them."""
    pairs: dict[str, str] = {}
    for pair in (pair for entry in entries for pair in entry.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or key.lower() in pairs:
            fault = f"{key} is given twice" if equals else f"{pair!r} is not KEY=VALUE"
            raise ConfigError(
                f"--quota: {fault}", hint="write it as in --quota pods=10 --quota memory=1.5GiB"
            )
        pairs[key.lower()] = value
    return pairs


def _show(
    invocation: Invocation, results: Mapping[str, "list[Grant] | ProvisionerError"], title: str = ""
) -> None:
    every = [each for found in selection.successes(results) for each in found]
    selection.report(
        invocation,
        results,
        lambda found: [each.to_json() for each in found],
        lambda: title + views.grants(every),
    )
