"""The commands upgrade, certs, etcd and diagnose."""

from pathlib import Path
from typing import Annotated

import typer

from provisioner.cli import options, views
from provisioner.cli.app import Invocation, app, with_shared_flags
from provisioner.cli.asking import asking_first
from provisioner.cli.help import App
from provisioner.cli.options import Name, Nodes, Overcommit, Timeout, Yes
from provisioner.cli.progress import progress

etcd = App(help="Back up and restore a cluster's Kubernetes objects.")
app.add_typer(etcd, name="etcd")


@app.command()
@with_shared_flags
def upgrade(
    invocation: Invocation,
    name: Name,
    version: Annotated[
        str, typer.Argument(metavar="VERSION", help="The version of Kubernetes: 1.Y, 1.Y.Z or stable.")
    ],
    nodes: Nodes = None,
    timeout: Timeout = None,
    yes: Yes = False,
) -> None:
    """Move a cluster to a newer Kubernetes, one node at a time."""
    limit = options.seconds(timeout)
    with invocation.connect() as host:
        cluster = host.cluster(name)
        done = asking_first(
            lambda yes, tell: cluster.upgrade(version, nodes or (), yes=yes, on_event=tell, timeout=limit),
            yes,
        )
    invocation.show(done.to_json(), lambda: views.deployment(done))


@app.command()
@with_shared_flags
def certs(
    invocation: Invocation,
    name: Name,
    renew: Annotated[
        bool, typer.Option("--renew", help="Renew the certificates, even if they have expired.")
    ] = False,
    overcommit: Overcommit = False,
    timeout: Timeout = None,
    yes: Yes = False,
    rotate_ca: Annotated[
        bool, typer.Option("--rotate-ca", help="Make new CAs and keys, so that no earlier credential works.")
    ] = False,
) -> None:
    """Show when each certificate expires, renew the certificates, or replace the CAs."""
    limit = options.seconds(timeout)
    with invocation.connect() as host:
        cluster = host.cluster(name)
        if renew or rotate_ca:
            change = cluster.rotate_ca if rotate_ca else cluster.renew_certificates
            asking_first(
                lambda yes, tell: change(yes=yes, overcommit=overcommit, on_event=tell, timeout=limit), yes
            )
        with progress() as on_event:
            found = cluster.certificates(on_event=on_event)
    invocation.show([certificate.to_json() for certificate in found], lambda: views.certificates(found))


@etcd.command()
@with_shared_flags
def backup(
    invocation: Invocation,
    name: Name,
    file: Annotated[Path, options.path_argument("FILE", "The file to write.")],
    timeout: Timeout = None,
    yes: Yes = False,
) -> None:
    """Save etcd's data, Secrets included, to a file."""
    limit = options.seconds(timeout)
    with invocation.connect() as host:
        cluster = host.cluster(name)
        asking_first(lambda yes, tell: cluster.backup_etcd(file, yes=yes, on_event=tell, timeout=limit), yes)
    _show_file(invocation, cluster.name, file)


@etcd.command()
@with_shared_flags
def restore(
    invocation: Invocation,
    name: Name,
    file: Annotated[Path, options.path_argument("FILE", "A file that `etcd backup` wrote.")],
    overcommit: Overcommit = False,
    timeout: Timeout = None,
    yes: Yes = False,
) -> None:
    """Replace etcd's data with a backup, and wait for Ready."""
    limit = options.seconds(timeout)
    with invocation.connect() as host:
        cluster = host.cluster(name)
        asking_first(
            lambda yes, tell: cluster.restore_etcd(
                file, yes=yes, overcommit=overcommit, on_event=tell, timeout=limit
            ),
            yes,
        )
        found = cluster.status(patient=True)
    invocation.show(found.to_json(), lambda: views.state(found))


@app.command()
@with_shared_flags
def diagnose(
    invocation: Invocation,
    name: Name,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the archive to this file. The default is a new file in the current folder.",
        ),
    ] = None,
    timeout: Timeout = None,
    yes: Yes = False,
) -> None:
    """Collect a cluster's logs in one archive, without its secrets."""
    limit = options.seconds(timeout)
    with invocation.connect() as host:
        cluster = host.cluster(name)
        path = asking_first(
            lambda yes, tell: cluster.diagnose(output, yes=yes, on_event=tell, timeout=limit), yes
        )
    _show_file(invocation, cluster.name, path)


def _show_file(invocation: Invocation, name: str, path: Path) -> None:
    invocation.show({"name": name, "file": str(path.absolute())}, lambda: str(path.absolute()))
