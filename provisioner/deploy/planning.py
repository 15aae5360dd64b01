"""Gathers what a plan depends on, from libvirt, the host and the cluster's folder. Changes nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from provisioner.cluster import bridging
from provisioner.config import ClusterSpec
from provisioner.deploy import charts
from provisioner.deploy.options import Wishes
from provisioner.errors import ConfigError, ConflictError, RefusedError
from provisioner.guest import ansible
from provisioner.host import forwarders
from provisioner.images import sources
from provisioner.plan import demand, differences
from provisioner.plan.changes import Change
from provisioner.plan.cluster import Plan, make_plan
from provisioner.plan.images import newest_fit
from provisioner.plan.model.records import Accel, ClusterRecord
from provisioner.plan.model.request import Request
from provisioner.plan.model.seen import SeenCluster, SeenHost, SeenPorts
from provisioner.session.session import Session, now
from provisioner.state import hook_files, saved
from provisioner.state.folder import Folder, State

# XML cannot hold control characters or undecodable bytes, and OpenSSH has no escape for `${`.
_UNUSABLE_IN_PATH = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|\$\{")


def first_plan(session: Session, spec: ClusterSpec, wishes: Wishes, earlier: Sequence[Plan] = ()) -> Plan:
    """With the checks that are too slow to repeat. It settles which folder the command works in."""
    found = plan(session, spec, wishes, earlier)
    session.folder = found.record.folder
    session.site.check_forwarding()
    bridging.check(session, found)
    return found


def plan(session: Session, spec: ClusterSpec, wishes: Wishes, earlier: Sequence[Plan] = ()) -> Plan:
    """What the `earlier` plans of other clusters take is not free."""
    session.hide_secrets_of(spec.to_json(secrets=True))
    session.links.attach(zone.uri for zone in spec.zones if zone.uri)
    session.links.require_all()
    host = demand.with_networks(_survey(session, spec.name), earlier)
    seen = host.cluster(spec.name)
    folder = _folder_for(session, spec.name, seen)
    state = _state(session, spec.name, folder, seen)
    deployed = state.spec if state else None
    session.hide_secrets_of(deployed)
    spec = differences.pin(spec, seen.record if seen else None, deployed)
    spec, uuid = _with_copied_hooks(session, spec, folder), state.uuid if state else uuid4()
    request = Request(
        uuid=uuid,
        folder=folder.path,
        owner=session.site.user(),
        now=now(),
        accel=seen.record.accel if seen and _keeps_accel(session, seen) else choose_accel(session),
        pace=session.settings.pace,
        subnets=session.settings.subnets,
        free_space=session.site.free_space(session.settings.pool_dir),
        overcommit=wishes.overcommit,
        replace=wishes.replace,
        wake=wishes.wake,
        upgrade_only=wishes.upgrade_only,
        uri=session.hypervisor.uri,
        ports=forwarders.survey(session.site, uuid) if spec.expose else SeenPorts(),
    )
    if state:
        request = replace(
            request,
            deployed=deployed,
            initialised=state.initialised,
            joined=state.joined,
            places=state.places,
            leaving=state.leaving,
        )
    result = make_plan(spec, host, request)
    if vms := [leaver.seen for leaver in result.leaving if leaver.seen]:
        parts = session.hypervisor.snapshots.parts
        request = replace(
            request, held={vm.record.name: tuple(p.label for p in parts(vm.uuid)) for vm in vms}
        )
        result = make_plan(spec, host, request)
    if result.needs_image:
        image = newest_fit(session.hypervisor.images.all(), sources.os_key(spec.os), spec.kubernetes)
        result = make_plan(spec, host, replace(request, image=image)) if image else result
    charts.refuse_holding(result.releases, folder.path)
    grows = not all(node.provisioned for node in result.awake)
    extras = [Change("run", "hook", Path(playbook).name) for playbook in spec.hooks.before_kubeadm if grows]
    extras += charts.changes(result.releases, state.addons if state else {}) if wishes.addons else []
    if grows or not (state and state.hooked == spec.hooks.after_deploy):
        extras += [Change("run", "hook", Path(playbook).name) for playbook in spec.hooks.after_deploy]
    return replace(result, changes=(*result.changes, *extras))


def _with_copied_hooks(session: Session, spec: ClusterSpec, folder: Folder) -> ClusterSpec:
    def copy(playbook: str) -> str:
        if playbook not in session.hooks:
            if variable := ansible.variable_in(Path(playbook)):
                raise ConfigError(
                    f"the hook {playbook} has {variable!r} in its path", hint="move or rename it"
                )
            session.hooks[playbook] = hook_files.gather(folder, Path(playbook), spec.file)
        hook = session.hooks[playbook]
        if hook.left_out:
            session.warn(
                f"too large for the copy of the hook {hook.copy.name}, so that edits there go unnoticed:"
                f" {', '.join(hook.left_out[:10])}; a hook is best kept in a folder of its own"
            )
        return str(hook.copy)

    copies = {stage: tuple(map(copy, playbooks)) for stage, playbooks in vars(spec.hooks).items()}
    return spec.model_copy(update={"hooks": spec.hooks.model_copy(update=copies)})


def _folder_for(session: Session, name: str, seen: SeenCluster | None) -> Folder:
    """With no --state-dir, a user's own cluster stays in the folder on record, unless that has moved here."""
    path = session.folder or _real(session.settings.state_dir / name)
    if seen and not (session.folder or session.settings.state_dir_given):
        record, recorded = seen.record, _real(seen.record.folder)
        moved_here = Folder(path).has_moved_from(recorded, record.uuid)
        if record.owner == session.site.user() and recorded != path and not moved_here:
            session.say(f"the cluster exists, and its folder is {recorded}")
            path = recorded
    found = _UNUSABLE_IN_PATH.search(str(path))
    if unusable := found[0] if found else ansible.variable_in(path):
        raise ConfigError(
            f"the folder {str(path)!r} has {unusable!r} in its path", hint="choose another --state-dir"
        )
    return Folder(path)


def _real(path: Path) -> Path:
    """Unlike Path.resolve, this leaves a loop of links for a later step to name."""
    return Path(os.path.realpath(path))


def _check_move(session: Session, record: ClusterRecord, folder: Folder) -> None:
    """A folder that carries the cluster's UUID is adopted, unless it is one of two."""
    if _real(record.folder) == _real(folder.path):
        return
    if record.owner != session.site.user() or not folder.state_of(record.uuid):
        raise ConflictError(
            f"a cluster of this name exists, with the folder {record.folder} (user {record.owner})",
            hint="choose another name, or deploy with that folder's parent as --state-dir",
        )
    if Folder(record.folder).state_of(record.uuid):
        raise ConflictError(
            f"{folder.path} is a copy of the cluster's folder, {record.folder}, which is still there",
            hint="leave out --state-dir, or move the old folder away to have this one adopted",
        )


def choose_accel(session: Session) -> Accel:
    wanted = session.settings.accel
    if wanted == "tcg":
        return "tcg"
    if all("kvm" in there.hypervisor.domain_types() for there in session.hosts.values()):
        return "kvm"
    if wanted == "kvm":
        raise RefusedError(
            "libvirt has no KVM on this host", hint="see `provisioner doctor`, or pass --accel tcg"
        )
    session.warn("libvirt has no KVM on this host, so the nodes are emulated, which is many times slower")
    return "tcg"


def refuse_half_restored(folder: Folder, name: str, *, etcd_too: bool = True) -> None:
    if etcd_too and folder.restoring_etcd.exists():
        raise ConflictError(
            "a restore of etcd was interrupted", hint=f"run `provisioner etcd restore {name} FILE` again"
        )
    if label := saved.restoring(folder):
        raise ConflictError(
            f"a restore of the snapshot {label} was interrupted",
            hint=f"finish it with `provisioner snapshot restore {name} --label {label}`",
        )


def _keeps_accel(session: Session, seen: SeenCluster) -> bool:
    return session.settings.accel == "auto" or any(node.record.provisioned for node in seen.nodes)


def _survey(session: Session, name: str) -> SeenHost:
    """With the cluster's hosts that no zone names."""
    host = session.survey()
    if (seen := host.cluster(name)) and (unnamed := set(seen.elsewhere) - host.others.keys()):
        session.links.attach(unnamed)
        return session.survey()
    return host


def _state(session: Session, name: str, folder: Folder, seen: SeenCluster | None) -> State | None:
    """The folder's state, once it is certain that folder and libvirt speak of the same cluster."""
    if seen:
        _check_move(session, seen.record, folder)
        session.require_owner(seen.record)
    try:
        state = folder.read()
        # Another deploy of the same cluster may be making the folder right now.
        foreign = state is None and not folder.is_blank() and (state := folder.read()) is None
    except PermissionError as error:
        raise ConflictError(f"{folder.path} is not yours to read", hint="choose another name") from error
    if seen and (state is None or state.uuid != seen.record.uuid):
        raise folder.fault(seen.record.uuid)
    if foreign or (state and state.name != name):
        raise ConflictError(
            f"{folder.path} exists, and is not this cluster's folder",
            hint="move it away, or choose another name",
        )
    if state and not seen and session.hypervisor.uri not in state.uris:
        raise ConflictError(
            f"{folder.path} belongs to a cluster on {', '.join(state.uris)}",
            hint="pass that as --connect, or choose another name",
        )
    refuse_half_restored(folder, name)
    return state
