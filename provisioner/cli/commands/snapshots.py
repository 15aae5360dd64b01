"""The commands snapshot create, restore, delete and list."""

from typing import TYPE_CHECKING, Annotated

import typer

from provisioner.cli import options, selection, views
from provisioner.cli.app import Invocation, app, with_shared_flags
from provisioner.cli.help import App
from provisioner.cli.options import Name, Names, Overcommit, Parallel, Tags, Timeout

if TYPE_CHECKING:
    from provisioner import Cluster

group = App(help="Save a whole cluster at one instant, and go back to it.")
app.add_typer(group, name="snapshot")

Label = Annotated[str, typer.Option("--label", metavar="LABEL", help="The name of the snapshot.")]


@group.command()
@with_shared_flags
def create(
    invocation: Invocation,
    label: Label,
    names: Names = None,
    tags: Tags = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Delete a snapshot of this label once the new one is whole.")
    ] = False,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """Save every node's memory and disks, and the cluster's folder."""
    limit = options.seconds(timeout)
    with invocation.connect() as host:
        results = selection.run_each(
            selection.select(host, names, tags),
            lambda cluster, waiting: (
                cluster.name,
                cluster.create_snapshot(label, replace=replace, **waiting),
            ),
            limit,
            parallel,
            lambda _: "taken",
        )
    outcome = f"the snapshot {label} is taken"
    selection.report_each(
        invocation,
        results,
        lambda made: {"name": made[0], **made[1].to_json()},
        lambda made: f"{made[0]}: {outcome}",
        lambda _: outcome,
    )


@group.command()
@with_shared_flags
def restore(
    invocation: Invocation,
    label: Label,
    names: Names = None,
    tags: Tags = None,
    overcommit: Overcommit = False,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """Go back to a snapshot, and wait for Ready. Every change since the snapshot is lost."""
    selection.act_and_show_state(
        invocation,
        names,
        tags,
        lambda cluster, waiting: cluster.restore_snapshot(label, overcommit=overcommit, **waiting),
        timeout,
        parallel,
        gets_ready=True,
    )


@group.command()
@with_shared_flags
def delete(
    invocation: Invocation,
    label: Label,
    names: Names = None,
    tags: Tags = None,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """Remove a snapshot. The cluster stays as it is."""
    limit = options.seconds(timeout)

    def delete_from(cluster: "Cluster", waiting: selection.Waiting) -> str:
        cluster.delete_snapshot(label, **waiting)
        return cluster.name

    with invocation.connect() as host:
        results = selection.run_each(
            selection.select(host, names, tags), delete_from, limit, parallel, lambda _: "deleted"
        )
    outcome = f"the snapshot {label} is deleted"
    selection.report_each(
        invocation,
        results,
        lambda name: {"name": name, "label": label},
        lambda name: f"{name}: {outcome}",
        lambda _: outcome,
    )


@group.command("list")
@with_shared_flags
def list_snapshots(invocation: Invocation, name: Name) -> None:
    """Show a cluster's snapshots."""
    with invocation.connect() as host:
        found = host.cluster(name).snapshots()
    invocation.show([snapshot.to_json() for snapshot in found], lambda: views.snapshots(found))
