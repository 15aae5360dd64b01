"""One cluster, and what can be done with it."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from provisioner.clock import now
from provisioner.cluster import tunnels
from provisioner.cluster.health.status import Status, current
from provisioner.cluster.selection import NodeSelector
from provisioner.cluster.tunnels import Tunnel
from provisioner.deploy.runner import Deployment
from provisioner.events import OnEvent
from provisioner.host.settings import Settings
from provisioner.operations import (
    access,
    certs,
    cleanup,
    diagnose,
    etcd_backup,
    etcd_restore,
    load_image,
    power,
    redeploy,
    snapshot,
    status,
)
from provisioner.operations.certs import Certificate
from provisioner.operations.cleanup import Removal
from provisioner.operations.load_image import LoadedImages
from provisioner.operations.snapshot import Snapshot
from provisioner.plan.model.records import ClusterRecord
from provisioner.session.session import Session, open_session


class Cluster:
    """Holds only a name: every call asks libvirt afresh. With no `nodes` or `zones`, a call applies to all.

    `deployment` tells how the deploy went, on a handle that `Host.deploy` returned. Setting a `cancel` event
    ends a call with CancelledError.
    """

    def __init__(
        self,
        settings: Settings,
        name: str,
        deployment: Deployment | None = None,
        *,
        chosen_as: ClusterRecord | None = None,
    ) -> None:
        self._settings = settings
        self._chosen_as = chosen_as
        self.name = name
        self.deployment = deployment

    def __repr__(self) -> str:
        return f"Cluster({self.name!r})"

    @property
    def kubeconfig(self) -> Path:
        with self._session() as session:
            return access.kubeconfig(session.hosts.find(self.name))

    @property
    def exposed_kubeconfig(self) -> Path:
        """For the address under `expose`."""
        with self._session() as session:
            return access.kubeconfig(session.hosts.find(self.name), exposed=True)

    def install_kubeconfig(self, *, exposed: bool = False) -> Path:
        """Copy it into ~/.kube, from where `cleanup` removes it."""
        with self._session() as session:
            return access.install_kubeconfig(session.hosts.find(self.name), exposed=exposed)

    @contextmanager
    def tunnel(self, port: int = 0) -> Iterator[Tunnel]:
        """For the block, a remote cluster's API is on this port of loopback. 0 takes a free one."""
        with ExitStack() as stack:
            # The block's own errors are not ours to explain.
            session = stack.enter_context(open_session(self._settings, self.name, explained=False))
            with session.report.explaining():
                opened = stack.enter_context(
                    tunnels.tunnel(session, session.hosts.find(self.name).record, port)
                )
            yield opened

    def load_image(
        self,
        archive: str | Path,
        nodes: Sequence[str] = (),
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> LoadedImages:
        """Put the container images of a Docker or OCI archive on the nodes."""
        with self._session(on_event, timeout, cancel) as session:
            return load_image.load(session, self.name, Path(archive), _listed(nodes))

    def ssh_command(self, node: str | None = None, command: Sequence[str] = ()) -> list[str]:
        """The arguments that run `command`, or a shell, on `node` or else the first that is running."""
        with self._session() as session:
            return access.ssh_command(session.hosts.find(self.name), node, _listed(command))

    def status(self, *, patient: bool = False) -> Status:
        """Unless `patient`, a server that takes more than a few seconds counts as down."""
        with self._session() as session:
            return current(session.hosts.find(self.name), session.site, patient=patient)

    def wait(
        self,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Status:
        """Return once the cluster is Ready, or raise DeadlineError."""
        with self._session(on_event, timeout, cancel) as session:
            return status.wait(session, self.name)

    def cleanup(
        self,
        *,
        force: bool = False,
        dry_run: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Removal:
        """Remove all that is the cluster's. Another user's needs `force`. An unknown one is no error."""
        with self._session(on_event, timeout, cancel) as session:
            return cleanup.cleanup(
                session, self.name, force=force, dry_run=dry_run, chosen_as=self._chosen_as
            )

    def start(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Power on, and return once all that runs is Ready."""
        with self._session(on_event, timeout, cancel) as session:
            power.start(
                session, self.name, NodeSelector(_listed(nodes), _listed(zones)), overcommit=overcommit
            )

    def stop(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Shut down cleanly."""
        with self._session(on_event, timeout, cancel) as session:
            power.stop(session, self.name, NodeSelector(_listed(nodes), _listed(zones)))

    def kill(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Pull the plug."""
        with self._session(on_event, timeout, cancel) as session:
            power.kill(session, self.name, NodeSelector(_listed(nodes), _listed(zones)))

    def disconnect(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Pull the network cable."""
        with self._session(on_event, timeout, cancel) as session:
            power.disconnect(session, self.name, NodeSelector(_listed(nodes), _listed(zones)))

    def reconnect(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Plug the cable in, and return once all that is connected is Ready."""
        with self._session(on_event, timeout, cancel) as session:
            power.reconnect(session, self.name, NodeSelector(_listed(nodes), _listed(zones)))

    def replace(
        self,
        nodes: Sequence[str],
        *,
        yes: bool = False,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Deployment:
        """Give the nodes fresh VMs, with the same names and addresses. All on their disks is lost."""
        with self._session(on_event, timeout, cancel) as session:
            return redeploy.replace(session, self.name, _listed(nodes), overcommit=overcommit, yes=yes)

    def upgrade(
        self,
        version: str,
        nodes: Sequence[str] = (),
        *,
        yes: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Deployment:
        """Move the cluster, or only these nodes, to a newer Kubernetes."""
        with self._session(on_event, timeout, cancel) as session:
            return redeploy.upgrade(session, self.name, version, _listed(nodes), yes=yes)

    def certificates(self, *, on_event: OnEvent | None = None) -> list[Certificate]:
        """Those in the folder, and on the nodes that run."""
        with self._session(on_event) as session:
            return certs.listing(session, self.name)

    def renew_certificates(
        self,
        *,
        yes: bool = False,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        with self._session(on_event, timeout, cancel) as session:
            certs.renew(session, self.name, yes=yes, overcommit=overcommit)

    def backup_etcd(
        self,
        path: str | Path,
        *,
        yes: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """`yes` lets this overwrite a file."""
        with self._session(on_event, timeout, cancel) as session:
            etcd_backup.backup(session, self.name, Path(path), overwrite=yes)

    def restore_etcd(
        self,
        path: str | Path,
        *,
        yes: bool = False,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Go back to the backup's objects, and return once the cluster is Ready."""
        with self._session(on_event, timeout, cancel) as session:
            etcd_restore.restore(session, self.name, Path(path), yes=yes, overcommit=overcommit)

    def diagnose(
        self,
        path: str | Path | None = None,
        *,
        yes: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Path:
        """Write an archive of logs, by default in the current folder. `yes` lets this overwrite a file."""
        target = Path(path or f"{self.name}-diagnosis-{now():%Y%m%dT%H%M%SZ}.tar.gz").absolute()
        with self._session(on_event, timeout, cancel) as session:
            diagnose.diagnose(session, self.name, target, overwrite=yes)
        return target

    def snapshots(self) -> list[Snapshot]:
        with self._session() as session:
            return snapshot.snapshots(session, session.hosts.find(self.name))

    def create_snapshot(
        self,
        label: str,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Snapshot:
        with self._session(on_event, timeout, cancel) as session:
            return snapshot.create(session, self.name, label)

    def restore_snapshot(
        self,
        label: str,
        *,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Go back to the snapshot, and return once the cluster is Ready."""
        with self._session(on_event, timeout, cancel) as session:
            snapshot.restore(session, self.name, label, overcommit=overcommit)

    def delete_snapshot(
        self,
        label: str,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        with self._session(on_event, timeout, cancel) as session:
            snapshot.delete(session, self.name, label)

    def _session(
        self,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> AbstractContextManager[Session]:
        return open_session(self._settings, self.name, on_event, timeout, cancel)


def _listed(words: Sequence[str]) -> Sequence[str]:
    """A lone string is one word, not its letters."""
    return [words] if isinstance(words, str) else words
