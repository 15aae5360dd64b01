"""Brings the API of a cluster on a remote host to this machine's loopback address."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import model_serializer

from provisioner.cluster import stored
from provisioner.errors import HypervisorError
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.network.addresses import API_PORT, Addresses
from provisioner.results import Result
from provisioner.session.session import Session
from provisioner.state import files
from provisioner.state.credentials import pki
from provisioner.state.folder import Folder


@dataclass(frozen=True)
class Tunnel(Result):
    """An open tunnel to a remote cluster's API.

    Attributes:
        endpoint: The API's URL on this machine's loopback address.
        kubeconfig: A kubeconfig for that URL. It is deleted when the tunnel closes.
    """

    endpoint: str
    kubeconfig: Path
    _session: Session = field(repr=False)

    def wait(self) -> None:
        """Block until the connection to the host is lost, and raise HypervisorError then."""
        self._session.deadline.wait(lambda: "the tunnel is open" if self._session.site.is_open() else None)
        raise HypervisorError("the SSH connection to the host was lost", hint="open the tunnel again")

    @model_serializer
    def _without_session(self) -> dict[str, str | Path]:
        return {"endpoint": self.endpoint, "kubeconfig": self.kubeconfig}


@contextmanager
def tunnel(session: Session, record: ClusterRecord, port: int) -> Iterator[Tunnel]:
    folder = Folder(record.folder)
    stored.require_file(record, folder.kubeconfig)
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
    """Yield a kubeconfig that works from this machine, through a tunnel if the host is remote."""
    if session.site.jump:
        with tunnel(session, record, 0) as opened:
            yield opened.kubeconfig
    else:
        yield Folder(record.folder).kubeconfig
