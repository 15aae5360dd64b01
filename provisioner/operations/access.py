"""A user's ways into a cluster."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from provisioner.errors import HypervisorError, NotFoundError, RefusedError
from provisioner.host import facts
from provisioner.operations import power
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network.addresses import API_PORT, Addresses
from provisioner.session.session import Session
from provisioner.state import files
from provisioner.state.credentials import kubeconfigs, pki
from provisioner.state.folder import Folder


@dataclass(frozen=True)
class Tunnel:
    """The API on this machine's loopback, and a kubeconfig for it."""

    endpoint: str
    kubeconfig: Path
    _session: Session = field(repr=False)

    def wait(self) -> None:
        """Block until the connection to the host is lost, and raise HypervisorError then."""
        self._session.deadline.wait(lambda: "the tunnel is open" if self._session.site.is_open() else None)
        raise HypervisorError("the SSH connection to the host was lost", hint="open the tunnel again")

    def to_json(self) -> dict[str, object]:
        return {"endpoint": self.endpoint, "kubeconfig": str(self.kubeconfig)}


def kubeconfig(cluster: SeenCluster, *, exposed: bool = False) -> Path:
    record, folder = cluster.record, Folder(cluster.record.folder)
    if exposed and record.exposure is None:
        raise NotFoundError("the cluster is not exposed", hint="add `expose:` to its file, and deploy")
    _present(record, folder.kubeconfig)
    if exposed:
        kubeconfigs.write_exposed(record)  # a restored snapshot may have had another certificate
    return folder.exposed_kubeconfig if exposed else folder.kubeconfig


def install_kubeconfig(cluster: SeenCluster, *, exposed: bool) -> Path:
    return kubeconfigs.install(cluster.record, kubeconfig(cluster, exposed=exposed))


@contextmanager
def tunnel(session: Session, record: ClusterRecord, port: int) -> Iterator[Tunnel]:
    folder = Folder(record.folder)
    _present(record, folder.kubeconfig)
    session.site.check_forwarding()
    port = session.site.open_port(port, Addresses.of(record).api, API_PORT)
    endpoint, path = f"https://127.0.0.1:{port}", folder.path / f"kubeconfig-tunnel-{port}"
    files.write(path, pki.kubeconfig(folder.pki, record.name, endpoint, verify_as=f"api.{record.dns_zone}"))
    try:
        yield Tunnel(endpoint, path, session)
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def api_access(session: Session, record: ClusterRecord) -> Iterator[Path]:
    """A kubeconfig that works from this machine."""
    if session.site.jump:
        with tunnel(session, record, 0) as opened:
            yield opened.kubeconfig
    else:
        yield Folder(record.folder).kubeconfig


def ssh_command(cluster: SeenCluster, node: str | None, command: Sequence[str]) -> list[str]:
    """One word is a command line for the node's shell; several are a program and its arguments."""
    nodes = power.select(cluster, power.Choice([node] if node else []))
    config = _present(cluster.record, Folder(cluster.record.folder).ssh_config)
    target = next((candidate for candidate in nodes if candidate.reachable), None)
    if target is None:
        raise RefusedError(
            "the node is not running and connected" if node else "no node is running and connected",
            node=node,
            hint=f"run `provisioner start {cluster.record.name}`",
        )
    remote = [shlex.join(command)] if len(command) > 1 else command
    return ["ssh", "-F", str(config), "--", target.record.name, *remote]


def _present(record: ClusterRecord, path: Path) -> Path:
    folder = Folder(record.folder)
    if folder.state_of(record.uuid) is None:
        if not os.access(folder.path, os.R_OK) and record.owner != facts.user():
            raise NotFoundError(f"{path} is missing, or only {record.owner} may read it")
        fault = folder.fault(record.uuid)
        raise NotFoundError(fault.cause, hint=fault.hint)
    if not path.exists():
        raise NotFoundError(f"{path} is missing", hint="`provisioner deploy` writes it again")
    return path
