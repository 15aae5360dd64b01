"""One cluster, and what can be done with it."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from provisioner.clock import now
from provisioner.cluster import tunnels
from provisioner.cluster.check.results import CheckResult
from provisioner.cluster.health.status import Status
from provisioner.cluster.health.status import current as current_status
from provisioner.cluster.selection import NodeSelector
from provisioner.cluster.tunnels import Tunnel
from provisioner.deploy.runner import Deployment
from provisioner.events import OnEvent
from provisioner.host.settings import Settings
from provisioner.operations import (
    access,
    check,
    cleanup,
    connecting,
    drills,
    load_image,
    power,
    snapshot,
    status,
    suspend,
)
from provisioner.operations.access import Grant
from provisioner.operations.cleanup import Removal
from provisioner.operations.load_image import LoadedImages
from provisioner.operations.nodes import console, copy
from provisioner.operations.nodes.console import ConsoleResult
from provisioner.operations.nodes.copy import Copied
from provisioner.operations.snapshot import Snapshot
from provisioner.operations.upkeep import certs, diagnose, etcd_backup, etcd_restore, redeploy, rotate_ca
from provisioner.operations.upkeep.certs import Certificate
from provisioner.plan.access import DEFAULT_TTL, plan_rights
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.network import faults
from provisioner.session.session import Session, open_session
from provisioner.state.kubectl.merging import MergedContext


class Cluster:
    """A handle on one cluster, from `Host.deploy`, `Host.cluster` or `Host.clusters`.

    It holds only the name, and every call asks libvirt afresh. Besides the errors that it lists, a method
    raises NotFoundError if the cluster does not exist, ConflictError if it would change another user's,
    HypervisorError if libvirt fails, DeadlineError when time runs out, and CancelledError once `cancel` is
    set.

    Attributes:
        name: The cluster's name.
        deployment: How the deploy went, if `Host.deploy` returned this handle.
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
        """The path of the administrator's kubeconfig.

        Raises:
            NotFoundError: The file is missing, or only another user may read it.
        """
        with self._session() as session:
            return connecting.kubeconfig(session.hosts.find(self.name))

    @property
    def exposed_kubeconfig(self) -> Path:
        """The path of the kubeconfig for the address under `expose`.

        Raises:
            NotFoundError: The cluster is not exposed.
        """
        with self._session() as session:
            return connecting.kubeconfig(session.hosts.find(self.name), exposed=True)

    def deployed_file(self) -> Path | None:
        """Find the cluster file as it was last deployed. `load` with `overrides` makes a change to it.

        Returns:
            Its path in the cluster's folder, or None if there is no such cluster, or it has no VM yet.

        Raises:
            ConflictError: The cluster is another user's.
            NotFoundError: The cluster has VMs, and the file is gone.
        """
        with self._session() as session:
            return connecting.deployed_file(session, self.name)

    def install_kubeconfig(self, *, exposed: bool = False) -> Path:
        """Copy the kubeconfig into `~/.kube`, from where `cleanup` removes it.

        Args:
            exposed: Copy the kubeconfig for the address under `expose`.

        Returns:
            The path of the copy.

        Raises:
            NotFoundError: The kubeconfig is missing.
            ConflictError: A file that is not provisioner's is in the way.
        """
        with self._session() as session:
            return connecting.install_kubeconfig(session.hosts.find(self.name), exposed=exposed)

    def merge_kubeconfig(
        self,
        *,
        exposed: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> MergedContext:
        """Add the cluster's context to the file that kubectl reads: one in KUBECONFIG, or `~/.kube/config`.

        Later calls keep it up to date, and `cleanup` removes it. No other context changes, and it becomes the
        current one only if there is none.

        Args:
            exposed: Use the address under `expose`.
            on_event: Called with each `Event`, which is a warning.
            timeout: The seconds allowed. The wait for kubectl's lock is at most 20 s in any case.
            cancel: An event that ends the call when it is set.

        Returns:
            The file, and the context's name.

        Raises:
            NotFoundError: The cluster's kubeconfig is missing, or the cluster is not exposed.
            ConfigError: The file is damaged or read-only, or is a cluster's own. It is left as it is.
            ConflictError: The file stays locked.
        """
        with self._session(on_event, timeout, cancel) as session:
            return connecting.merge_kubeconfig(session, self.name, exposed=exposed)

    def grant(
        self,
        users: Sequence[str],
        *,
        role: str | None = None,
        namespace: str | None = None,
        quota: Mapping[str, str | int | float] | None = None,
        ttl: timedelta | datetime | str = DEFAULT_TTL,
        output: str | Path | None = None,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> list[Grant]:
        """Write a kubeconfig that expires for each user. It ends the user's earlier one.

        Args:
            users: The users' names.
            role: `view`, `edit`, `admin` or `cluster-admin`. By default it is `edit` in a namespace, and
                otherwise `cluster-admin`.
            namespace: The only namespace that the user reaches. It is made if need be, and gets the
                baseline of Pod Security. `{user}` in it stands for each user's name.
            quota: The namespace's limits, such as `{"pods": 10, "memory": "2GiB"}`.
            ttl: How long the kubeconfig works, or the date until which it does.
            output: The folder for the files. By default, `access/` in the cluster's folder.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            Each user's grant. If the cluster is not running, they work once it has been started or resumed.

        Raises:
            ConfigError: An argument is not valid.
            ConflictError: The namespace is marked for privileged pods.
            RefusedError: A deploy or a restore has not finished.
            GuestError: The API server refuses an object.
        """
        wanted = plan_rights(listed(users), role, namespace, quota or {}, ttl, now())
        with self._session(on_event, timeout, cancel) as session:
            return access.grant(
                session, self.name, wanted, None if output is None else Path(output).absolute()
            )

    def grants(self) -> list[Grant]:
        """List the grants that have not expired or been revoked, the oldest first."""
        with self._session() as session:
            return access.listing(session, self.name)

    def revoke(
        self,
        users: Sequence[str],
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> list[Grant]:
        """End the grants of these users at once. Their namespaces stay, with all that is in them.

        Args:
            users: The users' names. One that has no grant is passed over.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            The grants that have ended.

        Raises:
            DeadlineError: The cluster runs, but its API does not answer. Its exposed ports are then closed.
        """
        with self._session(on_event, timeout, cancel) as session:
            return access.revoke(session, self.name, listed(users))

    @contextmanager
    def tunnel(self, port: int = 0) -> Iterator[Tunnel]:
        """Bring a remote cluster's API to this machine's loopback address, until the block ends.

        Args:
            port: The local port. 0 takes a free one.

        Yields:
            The tunnel, with its URL and a kubeconfig.

        Raises:
            RefusedError: The host is not remote, or the port cannot be opened.
        """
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
        """Put the container images of an archive on the nodes.

        Args:
            archive: A Docker or OCI archive.
            nodes: The names of the nodes. By default, all that run pods.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            The images, and the nodes that have got them.

        Raises:
            ConfigError: The file is not such an archive.
            RefusedError: One of the nodes is not running.
            GuestError: A node could not import the images.
        """
        with self._session(on_event, timeout, cancel) as session:
            return load_image.load(session, self.name, Path(archive), listed(nodes))

    def ssh_command(self, node: str | None = None, command: Sequence[str] = ()) -> list[str]:
        """Make an `ssh` command line that logs in to a node.

        Args:
            node: The node's name. By default, the first that is running.
            command: A line for the node's shell, or a program and its arguments. By default, a shell.

        Returns:
            Arguments for `subprocess.run`.

        Raises:
            RefusedError: There is no such node, or it is not running.
        """
        with self._session() as session:
            return connecting.ssh_command(session.hosts.find(self.name), node, listed(command))

    def console(
        self,
        node: str,
        command: Sequence[str] = (),
        *,
        stdout: BinaryIO | None = None,
        stderr: BinaryIO | None = None,
        force: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> ConsoleResult:
        """Run a command as root on a node's serial console, which needs no network and no password.

        Args:
            node: The node's name.
            command: A line for the node's shell, or a program and its arguments. It gets no input. By
                default, a shell takes over this process's terminal until it ends or Ctrl-] is typed.
            stdout: A binary stream that gets the command's output as it comes, in place of the result.
            stderr: The same for its errors.
            force: Take the console from whoever has it open.
            on_event: Called with each `Event`.
            timeout: The seconds allowed. By default, only the login has a limit.
            cancel: An event that ends the call when it is set. The command then gets SIGHUP.

        Returns:
            The exit status and the output. A status other than 0 raises no error.

        Raises:
            RefusedError: There is no such node, it is not running, or a shell has no terminal. Or the node
                is disconnected, and an earlier release has made it without this login.
            ConflictError: Somebody has the console open.
            GuestError: The node has stopped, or no longer answers.
        """
        with self._session(on_event, timeout, cancel) as session:
            if not listed(command):
                return console.interact(session, self.name, node, force=force)
            return console.run(session, self.name, node, listed(command), stdout, stderr, force=force)

    def copy_to(
        self,
        node: str,
        sources: str | Path | Sequence[str | Path],
        target: str | Path,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Copied:
        """Copy files and folders to a node, as `cp -r` would there as root.

        Args:
            node: The node's name.
            sources: The paths on this machine.
            target: A folder that gets the sources, or the new path of a single one. A relative path starts at
                the SSH user's home.
            on_event: Called with each `Event`, which is a warning.
            timeout: The seconds allowed. By default, only a silence of the node has a limit.
            cancel: An event that ends the call when it is set.

        Returns:
            What was written, and what was left out.

        Raises:
            NotFoundError: There is no such node, source or folder.
            RefusedError: The node is not running and connected, or the target does not fit the sources.
            ProvisionerError: A file could not be read or written. Those before it stay.
        """
        with self._session(on_event, timeout, cancel) as session:
            return copy.copy(session, self.name, node, sources, target, up=True)

    def copy_from(
        self,
        node: str,
        sources: str | Path | Sequence[str | Path],
        target: str | Path,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Copied:
        """Copy files and folders from a node. Nothing that it sends lands outside the target.

        Args:
            node: The node's name.
            sources: The paths on the node. A relative one starts at the SSH user's home.
            target: A folder that gets the sources, or the new path of a single one.
            on_event: Called with each `Event`, which is a warning.
            timeout: The seconds allowed. By default, only a silence of the node has a limit.
            cancel: An event that ends the call when it is set.

        Returns:
            What was written, and what was left out.

        Raises:
            NotFoundError: There is no such node, source or folder.
            RefusedError: The node is not running and connected, or the target does not fit the sources.
            ProvisionerError: A file could not be read or written. Those before it stay.
        """
        with self._session(on_event, timeout, cancel) as session:
            return copy.copy(session, self.name, node, sources, target, up=False)

    def status(self, *, patient: bool = False) -> Status:
        """Ask libvirt and the cluster how it is now.

        Args:
            patient: Give each server its full time. Otherwise one that takes more than a few seconds counts
                as down.
        """
        with self._session() as session:
            return current_status(session.hosts.find(self.name), session.site, patient=patient)

    def wait(
        self,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Status:
        """Wait until the cluster is Ready. This starts nothing.

        Args:
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            The status of the Ready cluster.

        Raises:
            DeadlineError: It has not become Ready in time.
        """
        with self._session(on_event, timeout, cancel) as session:
            return status.wait(session, self.name)

    def check(
        self,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> list[CheckResult]:
        """Prove that the cluster serves, with pods in a namespace that is removed afterwards.

        A fault of the cluster raises no error. It is a result that has `failed`.

        Args:
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed, not counting the removal. Each check keeps its own limit too.
            cancel: An event that ends the call when it is set. The namespace is removed first.

        Returns:
            One result for each check, in the order in which they ran.

        Raises:
            RefusedError: The cluster's folder is gone or damaged.
        """
        with self._session(on_event, timeout, cancel) as session:
            return check.check(session, self.name)

    def cleanup(
        self,
        *,
        force: bool = False,
        dry_run: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Removal:
        """Remove all that belongs to the cluster. It is no error if there is no such cluster.

        Args:
            force: Remove it even if it is another user's.
            dry_run: Only report what would be removed.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            What was removed.

        Raises:
            ConflictError: The cluster is another user's, or another VM uses its disks.
            ProvisionerError: Some things could not be removed. The message lists them.
        """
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
        """Power nodes on or resume them, and return once all nodes that run are Ready.

        This ends any network fault. If too few nodes run for the API to answer, or the folder is gone, it
        warns and does not wait.

        Args:
            nodes: The names of the nodes. With no names and no zones, all nodes.
            zones: Also choose the nodes in these zones.
            overcommit: Go on even if the host is short of memory.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            NotFoundError: There is no such node or zone.
            CapacityError: The host lacks the memory.
            RefusedError: A deploy or a restore has not finished.
            GuestError: A VM has died, or something in it has failed.
        """
        with self._session(on_event, timeout, cancel) as session:
            power.start(session, self.name, NodeSelector(listed(nodes), listed(zones)), overcommit=overcommit)

    def stop(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Shut nodes down cleanly.

        Args:
            nodes: The names of the nodes. With no names and no zones, all nodes.
            zones: Also choose the nodes in these zones.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            NotFoundError: There is no such node or zone.
            DeadlineError: A node has not shut down in time.
        """
        with self._session(on_event, timeout, cancel) as session:
            power.stop(session, self.name, NodeSelector(listed(nodes), listed(zones)))

    def kill(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Power nodes off at once, as if their plugs were pulled.

        Args:
            nodes: The names of the nodes. With no names and no zones, all nodes.
            zones: Also choose the nodes in these zones.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            NotFoundError: There is no such node or zone.
        """
        with self._session(on_event, timeout, cancel) as session:
            power.kill(session, self.name, NodeSelector(listed(nodes), listed(zones)))

    def suspend(
        self,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Save the nodes' memory to the host's disk, and end their VMs. `resume` brings them back.

        Args:
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            CapacityError: The host's disk lacks the space.
            RefusedError: A deploy or a restore has not finished, or a node's memory cannot be saved, as with
                a PCI device.
        """
        with self._session(on_event, timeout, cancel) as session:
            suspend.suspend(session, self.name)

    def resume(
        self,
        *,
        boot: bool = False,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Bring a suspended cluster back as it was, and return once it is Ready.

        Args:
            boot: Drop the saved memory, and boot all nodes from their disks as after a power cut.
            overcommit: Go on even if the host is short of memory.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            CapacityError: The host lacks the memory.
            RefusedError: The cluster is stopped, or a deploy or a restore has not finished.
            HypervisorError: The saved memory cannot be loaded. It is kept.
        """
        with self._session(on_event, timeout, cancel) as session:
            suspend.resume(session, self.name, boot=boot, overcommit=overcommit)

    def disconnect(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Take the nodes' network links down, as if their cables were pulled.

        Args:
            nodes: The names of the nodes. With no names and no zones, all nodes.
            zones: Also choose the nodes in these zones.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            NotFoundError: There is no such node or zone.
            RefusedError: A node is off.
        """
        with self._session(on_event, timeout, cancel) as session:
            power.disconnect(session, self.name, NodeSelector(listed(nodes), listed(zones)))

    def reconnect(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Bring the nodes' network links up, and return once all connected nodes are Ready.

        If too few nodes are connected for the API to answer, this warns and does not wait.

        Args:
            nodes: The names of the nodes. With no names and no zones, all nodes.
            zones: Also choose the nodes in these zones.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            NotFoundError: There is no such node or zone.
            RefusedError: A node is off, or a deploy has not finished.
        """
        with self._session(on_event, timeout, cancel) as session:
            power.reconnect(session, self.name, NodeSelector(listed(nodes), listed(zones)))

    def partition(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Cut some nodes off from the rest, in place of any earlier partition. The host still reaches all.

        This returns once the API address is on the side that has etcd's quorum.

        Args:
            nodes: The names of the nodes on one side.
            zones: Also choose the nodes in these zones.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            ConfigError: No node was chosen.
            NotFoundError: There is no such node or zone.
            RefusedError: Every node was chosen, none is running, or a deploy or a restore has not finished.
            GuestError: A node could not apply its rules.
        """
        with self._session(on_event, timeout, cancel) as session:
            drills.partition(session, self.name, NodeSelector(listed(nodes), listed(zones)))

    def degrade(
        self,
        nodes: Sequence[str] = (),
        *,
        zones: Sequence[str] = (),
        delay: timedelta | str | None = None,
        loss: str | None = None,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Delay or lose the packets between these nodes and any other, in place of any earlier such fault.

        Args:
            nodes: The names of the nodes. With no names and no zones, all nodes.
            zones: Also choose the nodes in these zones.
            delay: The delay in each direction, such as `"100ms"`. A round trip takes twice that.
            loss: The share of packets that is lost in each direction, such as `"5%"`.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            ConfigError: The delay or the loss is not valid, or neither was given.
            NotFoundError: There is no such node or zone.
            RefusedError: A node lacks what a delay takes, the cluster has only one node, none is running, or
                a deploy or a restore has not finished.
            GuestError: A node could not apply its rules.
        """
        harm = faults.impairment(delay, loss)
        with self._session(on_event, timeout, cancel) as session:
            drills.degrade(session, self.name, NodeSelector(listed(nodes), listed(zones)), harm)

    def heal(
        self,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """End any partition, delay and loss, and return once all nodes that run are Ready.

        A node that is off or disconnected is healed by the call that brings it back.

        Args:
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            ConflictError: The cluster's folder is gone or damaged.
            GuestError: A VM has died, or something in it has failed.
        """
        with self._session(on_event, timeout, cancel) as session:
            drills.heal(session, self.name)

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
        """Give nodes new VMs, with the same names and addresses. All on their disks is lost.

        Args:
            nodes: The names of the nodes.
            yes: Confirm the loss.
            overcommit: Go on even if the host is short of memory.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            How the deploy went.

        Raises:
            UnconfirmedError: `yes` was not given.
            RefusedError: There is no such node, etcd would lose its quorum, or a snapshot holds the node.
            GuestError: A VM has died, or something in it has failed.
        """
        with self._session(on_event, timeout, cancel) as session:
            return redeploy.replace(session, self.name, listed(nodes), overcommit=overcommit, yes=yes)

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
        """Move the cluster to a newer Kubernetes, one node at a time.

        Args:
            version: A release, a minor version, or `stable`.
            nodes: Upgrade only these nodes. By default, all.
            yes: Confirm the upgrade.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            How the deploy went.

        Raises:
            UnconfirmedError: `yes` was not given.
            RefusedError: The cluster is not healthy, or kubeadm does not allow that step.
            GuestError: A VM has died, or something in it has failed.
        """
        with self._session(on_event, timeout, cancel) as session:
            return redeploy.upgrade(session, self.name, version, listed(nodes), yes=yes)

    def certificates(self, *, on_event: OnEvent | None = None) -> list[Certificate]:
        """List the certificates in the cluster's folder and on the nodes that run.

        Args:
            on_event: Called with each `Event`, possibly from another thread.
        """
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
        """Renew every certificate but the CAs, and restart the control plane and the kubelets.

        This also works once the certificates have expired.

        Args:
            yes: Confirm the restarts.
            overcommit: Go on even if the host is short of memory.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            UnconfirmedError: `yes` was not given.
            ConflictError: A CA has expired.
            CapacityError: The host lacks the memory.
            GuestError: A VM has died, or something in it has failed.
        """
        with self._session(on_event, timeout, cancel) as session:
            certs.renew(session, self.name, yes=yes, overcommit=overcommit)

    def rotate_ca(
        self,
        *,
        yes: bool = False,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Replace the CAs, the service-account key and the SSH key, so that no earlier credential works.

        The objects and the data stay. The control plane restarts, and so do the containers that have a token.

        Args:
            yes: Confirm the restarts, and the end of all grants.
            overcommit: Go on even if the host is short of memory.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            UnconfirmedError: `yes` was not given.
            RefusedError: A deploy or a restore has not finished, or a node's VM is gone.
            CapacityError: The host lacks the memory.
            GuestError: A VM has died, or something in it has failed.
        """
        with self._session(on_event, timeout, cancel) as session:
            rotate_ca.rotate(session, self.name, yes=yes, overcommit=overcommit)

    def backup_etcd(
        self,
        path: str | Path,
        *,
        yes: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Save a snapshot of etcd.

        Args:
            path: The file to write.
            yes: Overwrite the file if it exists.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            RefusedError: The file exists and `yes` was not given, or it cannot be written there.
                Also if no node with etcd is running.
            GuestError: etcd does not answer, or its snapshot has not arrived whole.
        """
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
        """Put the cluster's objects back as they are in a backup, and return once it is Ready.

        Args:
            path: A file that `backup_etcd` wrote.
            yes: Confirm the loss of all that was stored since.
            overcommit: Go on even if the host is short of memory.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            UnconfirmedError: `yes` was not given.
            ConfigError: The file is damaged, or is another cluster's.
            CapacityError: The host lacks the memory.
            GuestError: A VM has died, or something in it has failed.
        """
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
        """Write an archive of the logs and the state that explain a fault. Credentials are left out.

        Args:
            path: The file to write. By default, a new one in the current folder.
            yes: Overwrite the file if it exists.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            The path of the archive.

        Raises:
            RefusedError: The file exists and `yes` was not given, or it cannot be written there.
        """
        target = Path(path or f"{self.name}-diagnosis-{now():%Y%m%dT%H%M%SZ}.tar.gz").absolute()
        with self._session(on_event, timeout, cancel) as session:
            diagnose.diagnose(session, self.name, target, overwrite=yes)
        return target

    def snapshots(self) -> list[Snapshot]:
        """List the cluster's snapshots, the oldest first."""
        with self._session() as session:
            return snapshot.snapshots(session, session.hosts.find(self.name))

    def create_snapshot(
        self,
        label: str,
        *,
        replace: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Snapshot:
        """Save all nodes as they are at one instant, with the memory of those that run.

        Args:
            label: The snapshot's name.
            replace: If the label is in use, delete that snapshot once the new one is whole.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            The new snapshot.

        Raises:
            ConfigError: The label is not valid.
            RefusedError: libvirt cannot take it of a node, as of a running one with UEFI or a PCI device.
            ConflictError: The label is in use, and `replace` was not given.
            CapacityError: The pool lacks the space.
            RefusedError: A deploy or a restore has not finished.
        """
        with self._session(on_event, timeout, cancel) as session:
            return snapshot.create(session, self.name, label, overwrite=replace)

    def restore_snapshot(
        self,
        label: str,
        *,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Go back to a snapshot, and return once the cluster is Ready. Nodes added since are removed.

        Args:
            label: The snapshot's name.
            overcommit: Go on even if the host is short of memory.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            NotFoundError: There is no such snapshot.
            ConflictError: The snapshot is not whole, or another holds a node that would be removed.
            CapacityError: The host lacks the memory.
        """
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
        """Delete a snapshot.

        Args:
            label: The snapshot's name.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Raises:
            NotFoundError: There is no such snapshot.
            ConflictError: A restore of it has not finished.
            RefusedError: A UEFI node is on, and libvirt is older than 10.9.
        """
        with self._session(on_event, timeout, cancel) as session:
            snapshot.delete(session, self.name, label)

    def _session(
        self,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> AbstractContextManager[Session]:
        return open_session(self._settings, self.name, on_event, timeout, cancel)


def listed(words: Sequence[str]) -> Sequence[str]:
    """A lone string is one word, not its letters."""
    return [words] if isinstance(words, str) else words
