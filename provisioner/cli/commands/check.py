"""The command check."""

import typer

from provisioner.cli import options
from provisioner.cli.app import Invocation, app, with_shared_flags
from provisioner.cli.options import Name, Timeout
from provisioner.cli.progress import progress


@app.command()
@with_shared_flags
def check(invocation: Invocation, name: Name, timeout: Timeout = None) -> None:
    """Prove that a cluster runs pods and carries their traffic.

    It tries pods, logs, exec, the pod network, a Service, DNS and the way out, and whichever of volumes, load
    balancers, an ingress, metrics and NetworkPolicy the cluster has. It exits with 1 if any of them fails.
    """
    limit = options.seconds(timeout)
    with invocation.connect() as host, progress() as on_event:
        found = host.cluster(name).check(on_event=on_event, timeout=limit)

    def text() -> str:
        width = max(len(each.check) for each in found)
        lines = []
        for each in found:
            start = f"{each.result:9}{each.check:{width}}  "
            lines.append(start + each.message.replace("\n", "\n" + " " * len(start)))
        return "\n".join(lines)

    invocation.show([each.to_json() for each in found], text)
    if any(each.result == "failed" for each in found):
        invocation.check_results()
        raise typer.Exit(1)
