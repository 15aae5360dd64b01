"""A libvirt host, and what can be done on it."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from provisioner.api.cluster import Cluster
from provisioner.clock import now
from provisioner.cluster.health.status import Status
from provisioner.config import ClusterSpec, CustomImage, load
from provisioner.deploy import runner
from provisioner.deploy.options import Options
from provisioner.deploy.runner import Deployment
from provisioner.errors import ConfigError, ProvisionerError, RefusedError
from provisioner.events import OnEvent
from provisioner.host.checks import Finding
from provisioner.host.settings import Settings, load_settings
from provisioner.images import archives, prune
from provisioner.images.prune import Pruned
from provisioner.operations import build_image, deploy
from provisioner.operations import plan as preview
from provisioner.operations import status as listing
from provisioner.operations.doctor import examine
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import Image
from provisioner.plan.model.seen import SeenCluster, SeenHost
from provisioner.session.hosts import Link
from provisioner.session.session import Session, open_session

SpecOrFile = ClusterSpec | str | os.PathLike[str]


def connect(uri: str | None = None, **settings: str | Path | None) -> Host:
    """The keywords are `state_dir`, `mirror`, `accel`, `pace`, `pool_dir`, `cache_dir` and `subnets`.
    One that is left out comes from the environment, or else the host's settings file."""
    return Host(load_settings(connect=uri, **settings))


def doctor(uri: str | None = None, **settings: str | Path | None) -> list[Finding]:
    """Whether the host is ready. Takes what `connect` takes, and works where that would fail."""
    return examine(load_settings(connect=uri, **settings))


class Host:
    """Timeouts are in seconds. Setting a `cancel` event ends the call with CancelledError."""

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
        """Any later call on this Host is refused. The Clusters that it has given out stay usable."""
        self._closed = True

    def plan(
        self,
        spec: SpecOrFile,
        *,
        overcommit: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
    ) -> Plan:
        """What `deploy` would do. It raises the same refusals."""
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
    ) -> list[Plan]:
        """What `deploy_all` would do. It raises any one's refusal, or CapacityError if not all fit."""
        loaded, plans = _specs(specs), list[Plan]()
        if len(loaded) == 1:
            return [self.plan(loaded[0], overcommit=overcommit, on_event=on_event, timeout=timeout)]
        for spec in loaded:
            with self._session(spec.name, on_event, timeout) as session:
                plans.append(preview.preview(session, spec, plans, overcommit=True))
        with self._session(None, on_event, timeout) as session:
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
        """Create, resume or change the cluster, and return once it is Ready. `yes` lets it harm a node."""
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
    ) -> list[Deployment]:
        """A cluster's failure is in its result. Each has its own `timeout`, from when its turn comes."""
        self._check_open()
        cancel = cancel or threading.Event()

        def one(spec: ClusterSpec) -> Deployment:
            try:
                with self._session(spec.name, on_event, timeout, cancel) as session:
                    return runner.deploy(session, spec, Options(overcommit, yes))
            except ProvisionerError as error:
                return Deployment(spec.name, None, False, (), error)

        return deploy.deploy_all(_specs(specs), one, parallel, cancel)

    def cluster(self, name: str) -> Cluster:
        """A handle. Whether the cluster exists shows when it is used."""
        self._check_open()
        return Cluster(self.settings, name.lower())

    def clusters(
        self, *, tags: Sequence[str] = (), expired: bool = False, mine: bool = False
    ) -> list[Cluster]:
        """All clusters, or only those with one of `tags`, past their `ttl`, or of this user."""
        with self._session() as session:
            moment, user, found = now(), session.site.user(), _tagged(session.hosts.look(), tags)
        return [
            Cluster(self.settings, record.name, chosen_as=record)
            for record in (cluster.record for cluster in found)
            if not expired or (record.expires and record.expires <= moment)
            if not mine or record.owner == user
        ]

    def statuses(self, *, tags: Sequence[str] = ()) -> list[Status]:
        """The clusters are asked together."""
        with self._session() as session:
            user = session.site.user()
            return listing.statuses(
                _tagged(session.hosts.look_for(lambda record: record.owner == user), tags), session.site
            )

    def images(self) -> list[Image]:
        with self._session() as session:
            return session.hypervisor.images.all()

    def build_image(
        self,
        os: str | CustomImage | None = None,
        kubernetes: str | None = None,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Image:
        """The node image of upstream's newest files, baked unless it is in the cache already."""
        spec = ClusterSpec(name="image", os=os, kubernetes=kubernetes)
        with self._session(None, on_event, timeout, cancel) as session:
            return build_image.build(session, spec.os, spec.kubernetes)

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
        """Write a cached image to a file. `yes` lets that overwrite one."""
        with self._session(None, on_event, timeout, cancel) as session:
            return archives.export(session, digest, Path(path), overwrite=yes)

    def import_image(
        self,
        path: str | Path,
        *,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Image:
        with self._session(None, on_event, timeout, cancel) as session:
            return archives.import_(session, Path(path))

    def prune_images(
        self,
        digests: Sequence[str] = (),
        *,
        dry_run: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> list[Pruned]:
        """Remove these images, or all, unless something on the host needs them."""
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


def _spec(given: object) -> ClusterSpec:
    if isinstance(given, str | os.PathLike):
        return load(given)
    if not isinstance(given, ClusterSpec):
        raise ConfigError(
            f"a {type(given).__name__} is neither a ClusterSpec nor the path of a cluster file",
            hint="a mapping of the file's keys becomes a spec with ClusterSpec(**keys)",
        )
    return given


def _specs(given: Sequence[SpecOrFile]) -> list[ClusterSpec]:
    """One spec or path stands for a list of one."""
    specs = [
        _spec(each) for each in ([given] if isinstance(given, ClusterSpec | str | os.PathLike) else given)
    ]
    if repeated := [name for name, count in Counter(spec.name for spec in specs).items() if count > 1]:
        raise ConfigError(
            f"more than one cluster is named {', '.join(repeated)}", hint="give each its own name"
        )
    return specs


def _tagged(host: SeenHost, tags: Sequence[str]) -> list[SeenCluster]:
    wanted = {tags} if isinstance(tags, str) else set(tags)
    return [cluster for cluster in host.clusters if not wanted or wanted & set(cluster.record.tags)]
