"""kubeconfig, tunnel and ssh."""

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
    content: Annotated[bool, typer.Option("--print", help="The content in place of the path.")] = False,
    exposed: Annotated[bool, typer.Option("--exposed", help="The one for the address under expose.")] = False,
    install: Annotated[bool, typer.Option("--install", help="Copy it into ~/.kube, until cleanup.")] = False,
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
    port: Annotated[int, typer.Option(min=0, max=65535, help="The local port; 0 takes a free one.")] = 0,
) -> None:
    """Give kubectl a remote cluster's API on loopback, until Ctrl-C."""
    with invocation.connect() as host, host.cluster(name).tunnel(port) as opened:
        output.tell(f"the API of {name} is at {opened.endpoint}, until Ctrl-C")
        invocation.show(opened.to_json(), lambda: f"export KUBECONFIG={shlex.quote(str(opened.kubeconfig))}")
        invocation.check_results()
        # That is how a tunnel is meant to end.
        with contextlib.suppress(KeyboardInterrupt):
            opened.wait()


@app.command()
@with_shared_flags
def ssh(
    invocation: Invocation,
    name: Name,
    words: Annotated[list[str] | None, typer.Argument(metavar="[NODE] [-- COMMAND]")] = None,
) -> None:
    """Open a shell on a node, or run a command there and exit with its status."""
    # The parser drops `--`, and only its place tells a command from a node.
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
