"""A libvirt host, and what can be done on it."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from provisioner.api.batch import Batch
from provisioner.api.cluster import Cluster, listed
from provisioner.clock import now
from provisioner.cluster.health.status import Status
from provisioner.config import ClusterSpec, CustomImage, load
from provisioner.config.values.names import refuse_repeated_clusters
from provisioner.deploy import runner
from provisioner.deploy.options import Options
from provisioner.deploy.runner import Deployment
from provisioner.errors import ConfigError, RefusedError
from provisioner.events import OnEvent
from provisioner.host.findings import Finding
from provisioner.host.settings import Settings, load_settings
from provisioner.images import archives, outdated, prune
from provisioner.images.prune import Pruned
from provisioner.operations import build_image, clone, usage
from provisioner.operations import plan as preview
from provisioner.operations import status as listing
from provisioner.operations.doctor import examine
from provisioner.operations.usage import Capacity, Usage
from provisioner.plan.cluster import Plan
from provisioner.plan.hardware import devices, saving
from provisioner.plan.model.records import Image
from provisioner.plan.model.seen import SeenCluster, SeenHost
from provisioner.session.hosts import Link
from provisioner.session.session import Session, open_session

SpecOrFile = ClusterSpec | str | os.PathLike[str]


def connect(uri: str | None = None, **settings: str | Path | None) -> Host:
    """Connect to a libvirt host.

    Args:
        uri: libvirt's URI, such as `qemu:///system` or `qemu+ssh://user@host/system`.
        settings: `state_dir`, `mirror`, `accel`, `pace`, `pool_dir`, `cache_dir` and `subnets`. One that is
            left out comes from the environment, or else from the host's settings file.

    Returns:
        The host.

    Raises:
        ConfigError: A setting is not valid.
        HypervisorError: libvirt cannot be reached.
    """
    return Host(load_settings(connect=uri, **settings))


def doctor(uri: str | None = None, **settings: str | Path | None) -> list[Finding]:
    """Check whether a host is ready for clusters. This also works where `connect` would fail.

    Args:
        uri: libvirt's URI, such as `qemu:///system` or `qemu+ssh://user@host/system`.
        settings: As for `connect`.

    Returns:
        One finding for each check, with a remedy where it has failed.

    Raises:
        ConfigError: A setting is not valid.
    """
    return examine(load_settings(connect=uri, **settings))


class Host:
    """A libvirt host, from `connect`. It is a context manager, and several threads may share it.

    Besides the errors that it lists, a method raises HypervisorError if libvirt fails, DeadlineError when
    time runs out, and CancelledError once `cancel` is set.

    Attributes:
        settings: The host's settings, such as where its pools and the clusters' folders are.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._closed = False
        # Each call connects anew. This is only to tell at once that the host cannot be reached.
        Link(settings.connect).close()

    def __enter__(self) -> Host:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Refuse any later call on this Host. The Clusters that it has given out stay usable."""
        self._closed = True

    def plan(
        self,
        spec: SpecOrFile,
        *,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
    ) -> Plan:
        """Tell what `deploy` would do, without changing anything.

        Args:
            spec: A `ClusterSpec`, or the path of a cluster file.
            overcommit: Go on even if the host is short of memory.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.

        Returns:
            The plan, with its `changes` and `totals`.

        Raises:
            RefusedError: `deploy` would refuse the spec.
        """
        loaded = _spec(spec)
        with self._session(loaded.name, on_event, timeout) as session:
            plan = preview.preview(session, loaded, overcommit=overcommit)
            session.report.warn(*plan.warnings)
            return plan

    def plan_all(
        self,
        specs: Sequence[SpecOrFile],
        *,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        suspend: bool = False,
    ) -> list[Plan]:
        """Tell what `deploy_all` would do, without changing anything.

        Args:
            specs: `ClusterSpec`s, or paths of cluster files.
            overcommit: Go on even if the host is short of memory.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            suspend: Each cluster is to be suspended once it is Ready, so only one at a time has to fit.

        Returns:
            A plan for each spec.

        Raises:
            RefusedError: `deploy` would refuse one of the specs.
            CapacityError: The clusters do not all fit on the host.
        """
        loaded, plans = _specs(specs, suspend=suspend), list[Plan]()
        if len(loaded) == 1:
            return [self.plan(loaded[0], overcommit=overcommit, on_event=on_event, timeout=timeout)]
        for spec in loaded:
            with self._session(spec.name, on_event, timeout) as session:
                plans.append(preview.preview(session, spec, plans, overcommit=overcommit or not suspend))
        with self._session(None, on_event, timeout) as session:
            if suspend:
                preview.check_suspended(session, plans)
            else:
                preview.check_together(session, plans, overcommit=overcommit)
        return plans

    def deploy(
        self,
        spec: SpecOrFile,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        overcommit: bool = False,
        yes: bool = False,
        cancel: threading.Event | None = None,
    ) -> Cluster:
        """Create a cluster, finish an interrupted deploy, or change a cluster. Return once it is Ready.

        Args:
            spec: A `ClusterSpec`, or the path of a cluster file.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            overcommit: Go on even if the host is short of memory.
            yes: Allow nodes to be removed, rebooted or upgraded.
            cancel: An event that ends the call when it is set.

        Returns:
            The cluster. Its `deployment` tells what was changed.

        Raises:
            RefusedError: The spec is not valid, or clashes with what is on the host.
            UnconfirmedError: A node would be removed, rebooted or upgraded, and `yes` was not given.
            DownloadError: A file for the node image or an add-on cannot be fetched.
            GuestError: A VM has died, or something in it has failed.
        """
        [done] = self.deploy_all(
            [spec], on_event=on_event, timeout=timeout, overcommit=overcommit, yes=yes, cancel=cancel
        )
        if done.error:
            raise done.error
        return Cluster(self.settings, done.name, done)

    def deploy_all(
        self,
        specs: Sequence[SpecOrFile],
        *,
        parallel: int = 4,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        overcommit: bool = False,
        yes: bool = False,
        cancel: threading.Event | None = None,
        suspend: bool = False,
    ) -> list[Deployment]:
        """Deploy several clusters. One that fails does not stop the others.

        Args:
            specs: `ClusterSpec`s, or paths of cluster files.
            parallel: How many are deployed at once.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed for each cluster, from when its turn comes.
            overcommit: Go on even if the host is short of memory.
            yes: Allow nodes to be removed, rebooted or upgraded.
            cancel: An event that ends the call when it is set.
            suspend: Suspend each once it is Ready. One that does not fit then waits for the others.

        Returns:
            A result for each spec. A cluster's failure is its `error`, and is not raised.

        Raises:
            ConfigError: A file is not valid, or two clusters have one name.
            RefusedError: Two clusters list one PCI device, or one that has such a device is to be suspended.
        """
        self._check_open()

        def build(session: Session, spec: ClusterSpec) -> Deployment:
            if suspend and (found := preview.suspended_as_wanted(session, spec)):
                return Deployment(spec.name, found, False, (), None)
            return runner.deploy(session, spec, Options(overcommit, yes))

        builds = {spec.name: partial(build, spec=spec) for spec in _specs(specs, suspend=suspend)}
        return Batch(self.settings, parallel, suspend, on_event, timeout, cancel or threading.Event()).run(
            builds
        )

    def clone(
        self,
        source: str,
        names: Sequence[str],
        *,
        tags: Sequence[str] = (),
        parallel: int = 4,
        suspend: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        overcommit: bool = False,
        cancel: threading.Event | None = None,
    ) -> list[Deployment]:
        """Make clusters of their own that have a running cluster's objects, images and data.

        An interrupted clone is finished, and a finished one is left as it is.

        Args:
            source: The name of the cluster to copy. It is paused for a moment for each clone.
            names: The names of the clones.
            tags: The clones' tags. By default, they have the source's.
            parallel: How many are made at once.
            suspend: Suspend each once it is Ready. One that does not fit then waits for the others.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed for each clone, from when its turn comes.
            overcommit: Go on even if the host is short of memory.
            cancel: An event that ends the call when it is set.

        Returns:
            A result for each name. A clone's failure is its `error`, and is not raised.

        Raises:
            NotFoundError: There is no such source.
            ConfigError: A name is not valid, or is given twice.
            ConflictError: Another cluster has one of the names, or the source is another user's.
            CapacityError: The pool lacks the space for all the clones.
            RefusedError: The source is not running, is on a bridge, has PCI devices, or is in the middle
                of a change.
        """
        with self._session(source.lower(), on_event, timeout, cancel) as session:
            orders = clone.prepare(
                session, source.lower(), listed(names), listed(tags), overcommit=overcommit
            )
        builds = {order.spec.name: partial(clone.carry_out, order=order) for order in orders}
        return Batch(self.settings, parallel, suspend, on_event, timeout, cancel or threading.Event()).run(
            builds
        )

    def cluster(self, name: str) -> Cluster:
        """Return a handle on a cluster. Whether the cluster exists shows only when the handle is used.

        Args:
            name: The cluster's name.
        """
        self._check_open()
        return Cluster(self.settings, name.lower())

    def clusters(
        self, *, tags: Sequence[str] = (), expired: bool = False, mine: bool = False
    ) -> list[Cluster]:
        """Return handles on the host's clusters, those of other users included.

        Args:
            tags: Keep only the clusters that have one of these tags.
            expired: Keep only those that are past their `ttl`.
            mine: Keep only this user's.
        """
        with self._session() as session:
            moment, user, found = now(), session.site.user(), _tagged(session.hosts.look(), tags)
        return [
            Cluster(self.settings, record.name, chosen_as=record)
            for record in (cluster.record for cluster in found)
            if not expired or (record.expires and record.expires <= moment)
            if not mine or record.owner == user
        ]

    def statuses(self, *, tags: Sequence[str] = ()) -> list[Status]:
        """Return the status of each cluster. The clusters are asked in parallel.

        Args:
            tags: Keep only the clusters that have one of these tags.
        """
        with self._session() as session:
            user = session.site.user()
            return listing.statuses(
                _tagged(session.hosts.look_for(lambda record: record.owner == user), tags), session.site
            )

    def usage(
        self, names: Sequence[str] = (), *, tags: Sequence[str] = (), on_event: OnEvent | None = None
    ) -> list[Usage]:
        """Measure what clusters take of the host, those of other users included. This takes a second.

        Args:
            names: The clusters to measure. By default, all.
            tags: Keep only the clusters that have one of these tags.
            on_event: Called with each `Event`, possibly from another thread.

        Raises:
            NotFoundError: There is no cluster of one of the names.
        """
        wanted = [name.lower() for name in listed(names)]
        with self._session(None, on_event) as session:
            user = session.site.user()
            host = session.hosts.look_for(lambda record: record.name in wanted or record.owner == user)
            for name in (name for name in wanted if host.cluster(name) is None):
                session.hosts.find(name)
            chosen = [each for each in _tagged(host, tags) if not wanted or each.record.name in wanted]
            return usage.of_clusters(session, chosen)

    def capacity(self) -> Capacity:
        """Tell what the host has, and what is left for more clusters."""
        with self._session() as session:
            return usage.of_host(session)

    def images(self) -> list[Image]:
        """List the node images in the host's cache. Each says whether it is `outdated`."""
        with self._session() as session:
            cached = session.hypervisor.images.all()
        return [outdated.assess(image, cached) for image in cached]

    def build_image(
        self,
        os: str | CustomImage | None = None,
        kubernetes: str | None = None,
        *,
        spec: ClusterSpec | None = None,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
        addons: bool = False,
    ) -> Image:
        """Bake a node image of upstream's newest files, unless the cache has it already.

        Args:
            os: A distribution's name, or a cloud image of your own. By default, as in a cluster file.
            kubernetes: A release, a minor version, or `stable`, which is the default.
            spec: A cluster whose `proxy`, `registry_mirrors` and `trusted_cas` the builder uses. Its `os` and
                `kubernetes` take the place of the defaults.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.
            addons: Whether the image also keeps the charts and container images of the add-ons of `spec`.

        Returns:
            The image.

        Raises:
            ConfigError: There is no such distribution, version or chart.
            DownloadError: A file cannot be fetched, or its checksum is wrong.
            GuestError: The bake has failed in the builder VM.
        """
        asked = ClusterSpec(name="image", os=os, kubernetes=kubernetes)
        if spec:
            given = {"os", "kubernetes"} & asked.model_fields_set
            asked = spec.model_copy(update={key: getattr(asked, key) for key in given})
        with self._session(None, on_event, timeout, cancel) as session:
            session.report.hide_secrets_of(asked.to_json(secrets=True))
            return build_image.build(session, asked, addons=addons)

    def export_image(
        self,
        digest: str,
        path: str | Path,
        *,
        yes: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Image:
        """Write a cached node image to a file, for a host that cannot download.

        Args:
            digest: The image's digest, or the start of it.
            path: The file to write.
            yes: Overwrite the file if it exists.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            The image.

        Raises:
            NotFoundError: No image, or more than one, has such a digest.
            RefusedError: The file exists and `yes` was not given, or it cannot be written there.
        """
        with self._session(None, on_event, timeout, cancel) as session:
            return _assessed(session, archives.export(session, digest, Path(path), overwrite=yes))

    def import_image(
        self,
        path: str | Path,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Image:
        """Add a node image to the cache.

        Args:
            path: A file that `export_image` wrote. It may have been compressed.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            The image.

        Raises:
            ConfigError: The file is damaged, or is not a node image.
            CapacityError: The pool lacks the space.
        """
        with self._session(None, on_event, timeout, cancel) as session:
            return _assessed(session, archives.import_(session, Path(path)))

    def prune_images(
        self,
        digests: Sequence[str] = (),
        *,
        dry_run: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> list[Pruned]:
        """Remove node images that nothing on the host needs.

        Args:
            digests: The images to consider, by digest or its start. By default, all.
            dry_run: Only report what would be removed.
            on_event: Called with each `Event`, possibly from another thread.
            timeout: The seconds allowed. By default, each step but a wait for a lock has its own limit.
            cancel: An event that ends the call when it is set.

        Returns:
            Each image considered, with what needs it if it was kept.

        Raises:
            NotFoundError: No image, or more than one, has such a digest.
        """
        with self._session(None, on_event, timeout, cancel) as session:
            return prune.prune(session, [digests] if isinstance(digests, str) else digests, dry_run=dry_run)

    def _check_open(self) -> None:
        if self._closed:
            raise RefusedError("this Host has been closed", hint="call provisioner.connect() again")

    def _session(
        self,
        cluster: str | None = None,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> AbstractContextManager[Session]:
        self._check_open()
        return open_session(self.settings, cluster, on_event, timeout, cancel)


def _assessed(session: Session, image: Image) -> Image:
    return outdated.assess(image, session.hypervisor.images.all())


def _spec(given: object) -> ClusterSpec:
    if isinstance(given, str | os.PathLike):
        return load(given)
    if not isinstance(given, ClusterSpec):
        raise ConfigError(
            f"a {type(given).__name__} is neither a ClusterSpec nor the path of a cluster file",
            hint="a mapping of the file's keys becomes a spec with ClusterSpec(**keys)",
        )
    return given


def _specs(given: Sequence[SpecOrFile], *, suspend: bool) -> list[ClusterSpec]:
    """One spec or path stands for a list of one."""
    specs = [
        _spec(each) for each in ([given] if isinstance(given, ClusterSpec | str | os.PathLike) else given)
    ]
    refuse_repeated_clusters(spec.name for spec in specs)
    devices.refuse_sharing(specs)
    if suspend:
        saving.refuse_suspending_later(specs)
    return specs


def _tagged(host: SeenHost, tags: Sequence[str]) -> list[SeenCluster]:
    wanted = {tags} if isinstance(tags, str) else set(tags)
    return [cluster for cluster in host.clusters if not wanted or wanted & set(cluster.record.tags)]
