"""`replace` and `upgrade`: a deploy of the spec that the cluster already has, from its own folder."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from provisioner.cluster.guests import deployed
from provisioner.config import ClusterSpec
from provisioner.deploy.options import Wishes
from provisioner.errors import ConfigError, ConflictError
from provisioner.images import sources
from provisioner.operations import batch
from provisioner.operations.batch import Deployment
from provisioner.plan import differences
from provisioner.plan.images import newest_fit, numbers, version_fits
from provisioner.session.session import Session


def replace(session: Session, name: str, nodes: Sequence[str], *, overcommit: bool, yes: bool) -> Deployment:
    if not nodes:
        raise ConfigError("no node was named", hint=f"`provisioner status {name}` shows them")
    wishes = Wishes(
        overcommit, yes, frozenset(nodes), wake=False, upgrade_only=frozenset(), command="replace"
    )
    return _deploy(session, _deployed_spec(session, name), wishes)


def upgrade(session: Session, name: str, version: str, nodes: Sequence[str], *, yes: bool) -> Deployment:
    spec = _deployed_spec(session, name)
    wanted = ClusterSpec(name=name, kubernetes=version).kubernetes
    if _is_level(session, name, spec):
        wanted = _resolve(session, spec, wanted)
    spec = spec.model_copy(update={"kubernetes": wanted})
    return _deploy(session, spec, Wishes(yes=yes, upgrade_only=frozenset(nodes) or None, command="upgrade"))


def _is_level(session: Session, name: str, spec: ClusterSpec) -> bool:
    """If not, an upgrade is under way, and `1.34` means the release that it began with."""
    return all(node.record.kubernetes == spec.kubernetes for node in session.find(name).nodes)


def _resolve(session: Session, spec: ClusterSpec, wanted: str) -> str:
    """`stable` and `1.34` mean a newer release here, where in a file they would mean the deployed one."""
    if wanted.count(".") == 2 or not version_fits(spec.kubernetes, wanted):
        return wanted
    cached = newest_fit(session.hypervisor.images.all(), sources.os_key(spec.os), wanted)
    if cached and numbers(cached.kubernetes) > numbers(spec.kubernetes):
        return cached.kubernetes
    return max(sources.exact_version(session, wanted), spec.kubernetes, key=numbers)


def _deploy(session: Session, spec: ClusterSpec, wishes: Wishes) -> Deployment:
    done = batch.deploy_one(session, spec, dataclasses.replace(wishes, addons=False))
    if done.error:
        raise done.error
    return done


def _deployed_spec(session: Session, name: str) -> ClusterSpec:
    """Also points the session at the cluster's folder, wherever the command is run from."""
    cluster = session.find(name)
    session.require_owner(cluster.record)
    state, spec = deployed(cluster)
    if not state.joined:
        raise ConflictError("the cluster has never been Ready", hint="run `provisioner deploy` again")
    if state.unknown_settings:
        session.warn(
            "a later release of provisioner deployed this cluster, and this one drops the settings that it"
            f" does not know: {', '.join(state.unknown_settings)}"
        )
    session.folder = cluster.record.folder
    return ClusterSpec.as_deployed(differences.as_recorded(spec, cluster.record))
