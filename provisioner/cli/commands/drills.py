"""The commands partition, degrade and heal."""

from typing import Annotated

import typer

from provisioner.cli.app import Invocation, app, with_shared_flags
from provisioner.cli.options import Names, Parallel, Tags, Timeout, repeatable
from provisioner.cli.selection import act_and_show_state


@app.command()
@with_shared_flags
def partition(
    invocation: Invocation,
    names: Names = None,
    tags: Tags = None,
    nodes: Annotated[list[str] | None, repeatable("--node", "NODE", "Cut this node off.")] = None,
    zones: Annotated[list[str] | None, repeatable("--zone", "ZONE", "Cut this zone's nodes off.")] = None,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """Split some nodes from the rest, while the host reaches all."""
    act_and_show_state(
        invocation,
        names,
        tags,
        lambda cluster, waiting: cluster.partition(nodes or (), zones=zones or (), **waiting),
        timeout,
        parallel,
        gets_ready=False,
    )


@app.command()
@with_shared_flags
def degrade(
    invocation: Invocation,
    names: Names = None,
    tags: Tags = None,
    nodes: Annotated[
        list[str] | None, repeatable("--node", "NODE", "Degrade only this node's links.")
    ] = None,
    zones: Annotated[
        list[str] | None, repeatable("--zone", "ZONE", "Degrade only the links of this zone's nodes.")
    ] = None,
    delay: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Delay each packet by this, such as 100ms. A ping takes twice that."
        ),
    ] = None,
    loss: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Lose this share of packets each way, such as 5%.")
    ] = None,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """Delay or lose the packets between nodes."""
    act_and_show_state(
        invocation,
        names,
        tags,
        lambda cluster, waiting: cluster.degrade(
            nodes or (), zones=zones or (), delay=delay, loss=loss, **waiting
        ),
        timeout,
        parallel,
        gets_ready=False,
    )


@app.command()
@with_shared_flags
def heal(
    invocation: Invocation,
    names: Names = None,
    tags: Tags = None,
    timeout: Timeout = None,
    parallel: Parallel = 4,
) -> None:
    """End a partition, a delay and a loss, and wait for Ready."""
    act_and_show_state(
        invocation,
        names,
        tags,
        lambda cluster, waiting: cluster.heal(**waiting),
        timeout,
        parallel,
        gets_ready=True,
    )
