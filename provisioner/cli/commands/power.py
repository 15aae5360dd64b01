"""The commands start, stop, kill, suspend, resume, disconnect and reconnect."""

from typing import Annotated

import typer

from provisioner.cli.app import Invocation, app, with_shared_flags
from provisioner.cli.options import Names, Nodes, Overcommit, Parallel, Tags, Timeout, Zones
from provisioner.cli.selection import act_and_show_state

_VERBS = {
    "stop": "Shut nodes down cleanly.",
    "kill": "Cut the nodes' power, with no shutdown.",
    "disconnect": "Pull the nodes' network cables.",
    "reconnect": "Plug the network cables in again, and wait for Ready.",
}


@app.command()
@with_shared_flags
def start(
    invocation: Invocation,
    names: Names = None,
    tags: Tags = None,
    nodes: Nodes = None,
    zones: Zones = None,
    overcommit: Overcommit = False,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """Power nodes on or resume them, and wait for Ready."""
    act_and_show_state(
        invocation,
        names,
        tags,
        lambda cluster, waiting: cluster.start(
            nodes or (), zones=zones or (), overcommit=overcommit, **waiting
        ),
        timeout,
        parallel,
        gets_ready=True,
    )


@app.command()
@with_shared_flags
def suspend(
    invocation: Invocation,
    names: Names = None,
    tags: Tags = None,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """Save a cluster's memory to disk, and free it."""
    act_and_show_state(
        invocation,
        names,
        tags,
        lambda cluster, waiting: cluster.suspend(**waiting),
        timeout,
        parallel,
        gets_ready=False,
    )


@app.command()
@with_shared_flags
def resume(
    invocation: Invocation,
    names: Names = None,
    tags: Tags = None,
    boot: Annotated[
        bool, typer.Option("--boot", help="Drop the saved memory, and boot as after a power cut.")
    ] = False,
    overcommit: Overcommit = False,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """Bring a suspended cluster back as it was, and wait for Ready."""
    act_and_show_state(
        invocation,
        names,
        tags,
        lambda cluster, waiting: cluster.resume(boot=boot, overcommit=overcommit, **waiting),
        timeout,
        parallel,
        gets_ready=True,
    )


def _register(verb: str, summary: str) -> None:
    """Add the command that calls the Cluster's method of the same name."""

    @app.command(verb, help=summary)
    @with_shared_flags
    def command(
        invocation: Invocation,
        names: Names = None,
        tags: Tags = None,
        nodes: Nodes = None,
        zones: Zones = None,
        timeout: Timeout = None,
        parallel: Parallel = 4,
    ) -> None:
        act_and_show_state(
            invocation,
            names,
            tags,
            lambda cluster, waiting: getattr(cluster, verb)(nodes or (), zones=zones or (), **waiting),
            timeout,
            parallel,
            gets_ready=verb == "reconnect",
        )


for _verb, _summary in _VERBS.items():
    _register(_verb, _summary)
