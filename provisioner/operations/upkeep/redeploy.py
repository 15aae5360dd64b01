"""`replace` and `upgrade`: a deploy of the spec that the cluster already has, from its own folder."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from provisioner.cluster import stored
from provisioner.config import ClusterSpec
from provisioner.deploy import runner
from provisioner.deploy.options import Options
from provisioner.deploy.runner import Deployment
from provisioner.errors import ConfigError, ConflictError
from provisioner.guest.playbooks.recipe import recipe_version
from provisioner.images import sources
from provisioner.plan import differences
from provisioner.plan.images import newest_fit, version_fits
from provisioner.session import locks
from provisioner.session.session import Session


def replace(session: Session, name: str, nodes: Sequence[str], *, overcommit: bool, yes: bool) -> Deployment:
    if not nodes:
        raise ConfigError("no node was named", hint=f"`provisioner status {name}` shows them")
    spec, folder = _deployed(session, name)
    options = Options(
        overcommit,
        yes,
        frozenset(nodes),
        wake=False,
        upgrade_only=frozenset(),
        command="replace",
        folder=folder,
    )
    return _deploy(session, spec, options)


def upgrade(session: Session, name: str, version: str, nodes: Sequence[str], *, yes: bool) -> Deployment:
    spec, folder = _deployed(session, name)
    wanted = ClusterSpec(name=name, kubernetes=version).kubernetes
    if _has_one_version(session, name, spec):
        wanted = _resolve(session, spec, wanted)
    spec = spec.model_copy(update={"kubernetes": wanted})
    return _deploy(
        session,
        spec,
        Options(yes=yes, upgrade_only=frozenset(nodes) or None, command="upgrade", folder=folder),
    )


def _has_one_version(session: Session, name: str, spec: ClusterSpec) -> bool:
    """If the nodes differ, an upgrade is under way, and `1.34` means the release that it began with."""
    return all(node.record.kubernetes == spec.kubernetes for node in session.hosts.find(name).nodes)


def _resolve(session: Session, spec: ClusterSpec, wanted: str) -> str:
    """Resolve `stable` or `1.34` to the newest such release. In a file, they would keep the deployed one."""
    if wanted.count(".") == 2 or not version_fits(spec.kubernetes, wanted):
        return wanted
    cached = newest_fit(session.hypervisor.images.all(), sources.os_key(spec.os), wanted, recipe_version())
    if cached and Version(cached.kubernetes) > Version(spec.kubernetes):
        return cached.kubernetes
    return max(sources.exact_version(session, wanted), spec.kubernetes, key=Version)


def _deploy(session: Session, spec: ClusterSpec, options: Options) -> Deployment:
    done = runner.deploy(session, spec, dataclasses.replace(options, addons=False))
    if done.error:
        raise done.error
    return done


def _deployed(session: Session, name: str) -> tuple[ClusterSpec, Path]:
    """Return the cluster's spec, and its folder, which does not depend on where the command is run."""
    cluster = session.hosts.find(name)
    locks.require_owner(session.site, cluster.record)
    state, spec = stored.deployment(cluster)
    if not state.joined:
        raise ConflictError("the cluster has never been Ready", hint="run `provisioner deploy` again")
    if state.unknown_settings:
        session.report.warn(
            "a later release of provisioner deployed this cluster, and this one drops the settings that it"
            f" does not know: {', '.join(state.unknown_settings)}"
        )
    return differences.as_recorded(spec, cluster.record), cluster.record.folder
