"""Gathers what a plan depends on, from libvirt, the host and the cluster's folder. Changes nothing."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from provisioner.config import ClusterSpec
from provisioner.errors import ConfigError, ConflictError, RefusedError
from provisioner.host import forwarders
from provisioner.lifecycle import bridging, charts, sources
from provisioner.lifecycle.session import Session, now
from provisioner.lifecycle.wishes import Wishes
from provisioner.plan import differences
from provisioner.plan.cluster import Change, Plan, make_plan
from provisioner.plan.images import newest_fit
from provisioner.plan.records import Accel
from provisioner.plan.request import Request
from provisioner.plan.seen import SeenCluster, SeenHost, SeenPorts
from provisioner.state import hook_files, saved
from provisioner.state.folder import Folder, State

# XML cannot hold control characters or undecodable bytes, and OpenSSH has no escape for `${`.
_UNUSABLE_IN_PATH = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|\$\{")


def first_plan(session: Session, spec: ClusterSpec, wishes: Wishes) -> Plan:
    """With the checks that are too slow to repeat."""
    found = plan(session, spec, wishes)
    session.site.check_forwarding()
    bridging.check(session, found)
    return found


def plan(session: Session, spec: ClusterSpec, wishes: Wishes) -> Plan:
    folder = folder_for(session, spec.name)
    session.links.attach(zone.uri for zone in spec.zones if zone.uri)
    session.links.require_all()
    host = _survey(session, spec.name)
    seen = host.cluster(spec.name)
    state = _state(session, spec.name, folder, seen)
    deployed = state.spec if state else None
    spec = differences.pin(spec, seen.record if seen else None, deployed)
    spec, uuid = _with_copied_hooks(spec, folder), state.uuid if state else uuid4()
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
    extras = list(charts.changes(result.releases, state.addons if state else {})) if wishes.addons else []
    if not (state and state.hooked == spec.hooks.after_deploy and all(n.provisioned for n in result.awake)):
        extras += [Change("run", "hook", Path(playbook).name) for playbook in spec.hooks.after_deploy]
    return replace(result, changes=(*result.changes, *extras))


def _with_copied_hooks(spec: ClusterSpec, folder: Folder) -> ClusterSpec:
    copies = {
        stage: tuple(str(hook_files.copy_path(folder, Path(playbook))) for playbook in playbooks)
        for stage, playbooks in vars(spec.hooks).items()
    }
    return spec.model_copy(update={"hooks": spec.hooks.model_copy(update=copies)})


def folder_for(session: Session, name: str) -> Folder:
    path = session.folder or (session.settings.state_dir / name).resolve()
    if found := _UNUSABLE_IN_PATH.search(str(path)):
        raise ConfigError(
            f"the folder {str(path)!r} has {found[0]!r} in its path", hint="choose another --state-dir"
        )
    return Folder(path)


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
    if seen and seen.record.folder != folder.path:
        raise ConflictError(
            f"a cluster of this name exists, with the folder {seen.record.folder} (user {seen.record.owner})",
            hint="choose another name, or deploy with that folder's parent as --state-dir",
        )
    if seen:
        session.require_owner(seen.record)
    try:
        state = folder.read()
        # Another deploy of the same cluster may be making the folder right now.
        foreign = state is None and not folder.is_blank() and (state := folder.read()) is None
    except PermissionError as error:
        raise ConflictError(f"{folder.path} is not yours to read", hint="choose another name") from error
    start_over = f"run `provisioner cleanup {name}`, and deploy again"
    if seen and (state is None or state.uuid != seen.record.uuid):
        raise ConflictError(
            f"the cluster exists, but {folder.path} no longer holds its keys", hint=start_over
        )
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
    if seen and seen.nodes:
        for secret in (folder.key, folder.pki / "ca.key"):
            if not secret.exists():
                raise ConflictError(
                    f"{secret} is gone, and the nodes trust no other", hint=f"restore it, or {start_over}"
                )
    refuse_half_restored(folder, name)
    return state
