"""`load-image`: container images from an archive, into each node's containerd."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from provisioner.cluster.remote.guests import deployed_guests
from provisioner.cluster.remote.vms import vms_of
from provisioner.cluster.selection import NodeSelector, select_nodes
from provisioner.errors import GuestError, RefusedError
from provisioner.guest.ssh import Shell
from provisioner.results import Result
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state import image_archives

BLOCK = 1 << 20
_IMPORT = "/usr/local/bin/ctr -n k8s.io images import --local --platform linux/amd64 - && sync"


@dataclass(frozen=True)
class LoadedImages(Result):
    """What `load_image` has loaded.

    Attributes:
        name: The cluster's name.
        images: The names of the container images in the archive.
        nodes: The nodes that have got them.
    """

    name: str
    images: tuple[str, ...]
    nodes: tuple[str, ...]


def load(session: Session, name: str, archive: Path, only: Sequence[str]) -> LoadedImages:
    with locks.holding(session, name, "load-image") as held:
        images = image_archives.image_names(archive)
        nodes = [n for n in select_nodes(held.cluster, NodeSelector(only)) if n.record.role.in_kubernetes]
        if down := [node.record.name for node in nodes if not node.reachable]:
            raise RefusedError(
                f"not running and connected: {', '.join(down)}",
                hint="start them, or choose nodes with --node",
            )
        if not nodes:
            raise RefusedError(
                "none of these nodes runs pods", hint=f"`provisioner status {name}` shows the roles"
            )

        def blocks() -> Iterator[bytes]:
            with image_archives.open_plain(archive) as file:
                while block := file.read(BLOCK):
                    session.deadline.check(f"sending {archive.name}")
                    yield block

        def send(shell: Shell) -> None:
            session.report.say(f"loading {archive.name}", shell.name)
            shell.feed(_IMPORT, blocks(), guests.tuning.kubeadm)
            session.report.done("loaded", shell.name)

        with session.report.phase("load-image"), closing(deployed_guests(session, held.cluster)) as guests:
            if failed := {
                vm.name: error for vm, error in guests.shells.each(vms_of(nodes), send).items() if error
            }:
                raise GuestError(next(iter(failed.values())).cause, node=", ".join(failed))
    return LoadedImages(name, tuple(images), tuple(node.record.name for node in nodes))
