"""A libvirt host, and what can be done on it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path

from provisioner.api.cluster import Cluster
from provisioner.api.sessions import open_session
from provisioner.config import ClusterSpec, CustomImage
from provisioner.errors import ProvisionerError
from provisioner.events import OnEvent
from provisioner.host.checks import Finding
from provisioner.host.settings import Settings, load_settings
from provisioner.lifecycle import bake, batch, image_files, planning, prune, status
from provisioner.lifecycle.batch import Deployment
from provisioner.lifecycle.doctor import examine
from provisioner.lifecycle.link import Link
from provisioner.lifecycle.prune import Pruned
from provisioner.lifecycle.session import now
from provisioner.lifecycle.status import Status
from provisioner.lifecycle.wishes import Wishes
from provisioner.plan.cluster import Plan
from provisioner.plan.records import Image
from provisioner.plan.seen import SeenCluster, SeenHost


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
        self._link = Link(settings.connect)

    def __enter__(self) -> Host:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._link.close()

    def plan(self, spec: ClusterSpec, *, overcommit: bool = False, on_event: OnEvent | None = None) -> Plan:
        """What `deploy` would do. It raises the same refusals."""
        with open_session(self.settings, spec.name, on_event) as session:
            plan = planning.first_plan(session, spec, Wishes(overcommit))
            session.warn(*spec.warnings, *plan.warnings)
            return plan

    def deploy(
        self,
        spec: ClusterSpec,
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
        return Cluster(self.settings, spec.name, done)

    def deploy_all(
        self,
        specs: Sequence[ClusterSpec],
        *,
        parallel: int = 4,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
        overcommit: bool = False,
        yes: bool = False,
        cancel: threading.Event | None = None,
    ) -> list[Deployment]:
        """A cluster's failure is in its result. Each has its own `timeout`, from when its turn comes."""
        cancel = cancel or threading.Event()

        def one(spec: ClusterSpec) -> Deployment:
            try:
                with open_session(self.settings, spec.name, on_event, timeout, cancel) as session:
                    return batch.deploy_one(session, spec, Wishes(overcommit, yes))
            except ProvisionerError as error:
                return Deployment(spec.name, None, False, (), error)

        return batch.deploy_all(specs, one, parallel, cancel)

    def cluster(self, name: str) -> Cluster:
        """A handle. Whether the cluster exists shows when it is used."""
        return Cluster(self.settings, name.lower())

    def clusters(
        self, *, tags: Sequence[str] = (), expired: bool = False, mine: bool = False
    ) -> list[Cluster]:
        """All clusters, or only those with one of `tags`, past their `ttl`, or of this user."""
        with open_session(self.settings) as session:
            moment, user, found = now(), session.site.user(), _tagged(session.links.look(), tags)
        return [
            Cluster(self.settings, record.name, chosen_as=record)
            for record in (cluster.record for cluster in found)
            if not expired or (record.expires and record.expires <= moment)
            if not mine or record.owner == user
        ]

    def statuses(self, *, tags: Sequence[str] = ()) -> list[Status]:
        """The clusters are asked together."""
        with open_session(self.settings) as session:
            user = session.site.user()
            return status.statuses(
                _tagged(session.look_for(lambda record: record.owner == user), tags), session.site
            )

    def images(self) -> list[Image]:
        with open_session(self.settings) as session:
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
        with open_session(self.settings, None, on_event, timeout, cancel) as session, session.phase("image"):
            accel = planning.choose_accel(session)
            self.settings.cache_dir.mkdir(parents=True, exist_ok=True)
            session.start_log(self.settings.cache_dir / "logs", "image-build")
            return bake.bake(session, spec.os, spec.kubernetes, accel, self.settings.pace)

    def export_image(
        self,
        digest: str,
        path: str | Path,
        *,
        yes: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
    ) -> Image:
        """Write a cached image to a file. `yes` lets that overwrite one."""
        with open_session(self.settings, None, on_event, timeout) as session:
            return image_files.export(session, digest, Path(path), overwrite=yes)

    def import_image(
        self, path: str | Path, *, on_event: OnEvent | None = None, timeout: float | None = None
    ) -> Image:
        with open_session(self.settings, None, on_event, timeout) as session:
            return image_files.import_(session, Path(path))

    def prune_images(
        self,
        digests: Sequence[str] = (),
        *,
        dry_run: bool = False,
        on_event: OnEvent | None = None,
        timeout: float | None = None,
    ) -> list[Pruned]:
        """Remove these images, or all, unless something on the host needs them."""
        with open_session(self.settings, None, on_event, timeout) as session:
            return prune.prune(session, [digests] if isinstance(digests, str) else digests, dry_run=dry_run)


def _tagged(host: SeenHost, tags: Sequence[str]) -> list[SeenCluster]:
    wanted = {tags} if isinstance(tags, str) else set(tags)
    return [cluster for cluster in host.clusters if not wanted or wanted & set(cluster.record.tags)]
