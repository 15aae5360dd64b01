"""The commands that connect you to a cluster: kubeconfig, tunnel and ssh."""

import contextlib
import json
import os
import shlex
from typing import Annotated

import typer

from provisioner import ProvisionerError
from provisioner.cli import output
from provisioner.cli.app import Invocation, app, with_shared_flags
from provisioner.cli.options import Name


@app.command()
@with_shared_flags
def kubeconfig(
    invocation: Invocation,
    name: Name,
    content: Annotated[
        bool, typer.Option("--print", help="Print the kubeconfig itself, not its path.")
    ] = False,
    exposed: Annotated[
        bool,
        typer.Option(
            "--exposed", help="Use the kubeconfig for the address that the cluster file's `expose` names."
        ),
    ] = False,
    install: Annotated[
        bool, typer.Option("--install", help="Copy the kubeconfig into ~/.kube. `cleanup` removes the copy.")
    ] = False,
) -> None:
    """Print the path of a cluster's kubeconfig."""
    with invocation.connect() as host:
        cluster = host.cluster(name)
        if install:
            path = cluster.install_kubeconfig(exposed=exposed)
        else:
            path = cluster.exposed_kubeconfig if exposed else cluster.kubeconfig
    if content:
        text = path.read_text()
        document = json.dumps({"kubeconfig": str(path), "content": text}, indent=2)
        invocation.results.verbatim(document if invocation.json else text.rstrip())
    else:
        invocation.show({"kubeconfig": str(path)}, lambda: str(path))


@app.command()
@with_shared_flags
def tunnel(
    invocation: Invocation,
    name: Name,
    port: Annotated[
        int,
        typer.Option(
            min=0,
            max=65535,
            metavar="PORT",
            help="Listen on this local port. The default, 0, picks a free one.",
        ),
    ] = 0,
) -> None:
    """Forward a local port to a remote cluster's API, until Ctrl-C."""
    with invocation.connect() as host, host.cluster(name).tunnel(port) as opened:
        output.tell(f"the API of {name} is at {opened.endpoint}, until Ctrl-C")
        invocation.show(opened.to_json(), lambda: f"export KUBECONFIG={shlex.quote(str(opened.kubeconfig))}")
        invocation.check_results()
        # Ctrl-C is the normal way to end a tunnel, so it is not an error.
        with contextlib.suppress(KeyboardInterrupt):
            opened.wait()


@app.command()
@with_shared_flags
def ssh(
    invocation: Invocation,
    name: Name,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NODE] [-- COMMAND]",
            help="The node, by default the first that runs, and a command to run in place of a shell.",
        ),
    ] = None,
) -> None:
    """Open a shell on a node, or run a command there and exit with its status."""
    # The parser drops `--`, so the raw arguments must tell whether the first word came before it (a node)
    # or after it (the command).
    arguments, words = invocation.arguments, words or []
    after = len(arguments) - arguments.index("--") - 1 if "--" in arguments else 0
    node = words.pop(0) if len(words) > after else None
    with invocation.connect() as host:
        command = host.cluster(name).ssh_command(node, words)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        raise ProvisionerError(
            f"cannot run ssh: {error.strerror}", hint="install OpenSSH's client"
        ) from error
