"""Gathers what a plan depends on, from libvirt, the host and the cluster's folder. It changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from provisioner.clock import now
from provisioner.cluster import bridging, stored
from provisioner.config import ClusterSpec
from provisioner.deploy import charts, folders, mounts
from provisioner.deploy.options import Options
from provisioner.errors import ConfigError, ConflictError, RefusedError
from provisioner.guest.playbooks import ansible
from provisioner.guest.playbooks.recipe import recipe_version
from provisioner.host import forwarders
from provisioner.host.checks import ipv6, ipv6_firewall
from provisioner.host.servers import Servers
from provisioner.images import sources
from provisioner.plan import demand, differences
from provisioner.plan.changes import Change
from provisioner.plan.cluster import Plan
from provisioner.plan.images import newest_fit
from provisioner.plan.model.records import Accel, Origin
from provisioner.plan.model.request import Request
from provisioner.plan.model.seen import SeenCluster, SeenHost, SeenPorts
from provisioner.plan.network import faults
from provisioner.plan.planner import make_plan
from provisioner.session import hardware
from provisioner.session.session import Session
from provisioner.state import drills, hook_files
from provisioner.state.folder import Folder
from provisioner.state.hook_files import Hook
from provisioner.state.model import State


class Planner:
    """Makes the plans of one command.

    `hooks` has the user's playbooks by path. Each is read once, as it may be edited while a deploy runs.
    """

    def __init__(self, session: Session, options: Options) -> None:
        self.options = options
        self.hooks: dict[str, Hook] = {}
        self._session = session
        self._has_warned = False
        self._servers = Servers(session.site.run)

    def first_plan(self, spec: ClusterSpec, earlier: Sequence[Plan] = ()) -> Plan:
        """Plan, make the checks that are too slow to repeat, and fix the folder for all later plans."""
        plan = self.plan(spec, earlier)
        self.options = replace(self.options, folder=plan.record.folder)
        self._session.site.check_forwarding()
        bridging.check(self._session, plan)
        if plan.record.ipv6 and not (plan.seen and plan.seen.network and plan.seen.network.active):
            ipv6.require_usable(self._session.site.run)
        if plan.record.ipv6:
            libvirt = self._session.hypervisor.version()
            self._session.report.warn(*ipv6_firewall.warnings(self._session.site.run, libvirt))
        mounts.check_folders(self._session, plan)
        return plan

    def plan(self, spec: ClusterSpec, earlier: Sequence[Plan] = ()) -> Plan:
        """`earlier` are the plans of other clusters. The subnets and ports that they take count as used."""
        session = self._session
        session.report.hide_secrets_of(spec.to_json(secrets=True))
        session.hosts.attach(zone.uri for zone in spec.zones if zone.uri)
        session.hosts.require_all()
        host = demand.with_networks(_survey(session, spec.name), earlier)
        seen = host.cluster(spec.name)
        folder = folders.choose(session, spec.name, seen, self.options.folder)
        state = folders.checked_state(session, spec.name, folder, seen)
        drill = drills.read(folder, ()) if seen and seen.nodes else faults.Drill()
        faults.refuse_partitioned(drill, spec.name)
        deployed = state.deployed_spec if state else None
        session.report.hide_secrets_of(state.spec if state else None)
        spec = spec.for_deployed(deployed, state.translation) if state and deployed else spec.for_new()
        if not self._has_warned:
            self._has_warned = True
            session.report.warn(*spec.warnings)
        spec = differences.pin(spec, seen.record if seen else None, deployed)
        spec = self._with_copied_hooks(spec, folder)
        plan = self._decide(spec, host, self._request(spec, folder, seen, state))
        coming = [node.name for node in plan.nodes if node.seen is None]
        faults.refuse_new_members(drill, spec.name, [*coming, *(leaver.name for leaver in plan.leaving)])
        charts.refuse_holding(plan.releases, folder.path)
        return replace(plan, changes=(*plan.changes, *self._hooks_and_addons(plan, state)))

    def _request(
        self, spec: ClusterSpec, folder: Folder, seen: SeenCluster | None, state: State | None
    ) -> Request:
        session, options, uuid = self._session, self.options, state.uuid if state else uuid4()
        origin = self._origin(state)
        # A clone's disks are tuned to the accel and the pace of its source.
        kept = origin or (seen.record if seen and _keeps_accel(session, seen) else None)
        request = Request(
            uuid=uuid,
            folder=folder.path,
            owner=session.site.user(),
            now=now(),
            accel=kept.accel if kept else choose_accel(session),
            pace=origin.pace if origin else session.settings.pace,
            subnets=session.settings.subnets,
            free_space=session.site.free_space(session.settings.pool_dir),
            overcommit=options.overcommit,
            replace=options.replace,
            wake=options.wake,
            upgrade_only=options.upgrade_only,
            uri=session.hypervisor.uri,
            limits=session.settings.limits,
            origin=origin,
            ports=forwarders.survey(session.site, uuid) if spec.expose else SeenPorts(),
            servers=self._servers.of(spec, session.settings.mirror or (state.mirror if state else None)),
            mounted_files=mounts.files_of(spec),
            hardware={
                uri: hardware.needed_by(spec, there.hypervisor, there.site.run)
                for uri, there in session.each_host.items()
            },
        )
        if state is None:
            return request
        return replace(
            request,
            deployed=state.deployed_spec,
            founders=state.founders,
            initialised=state.initialised,
            joined=state.joined,
            places=state.places,
            leaving=state.leaving,
            configured=state.configured,
        )

    def _origin(self, state: State | None) -> Origin | None:
        """Only `clone` goes on with an unfinished clone, and it takes over no other cluster."""
        wanted = self.options.inherited.origin if self.options.inherited else None
        if wanted is None:
            stored.refuse_unfinished_clone(state)
            return None
        if state is None:
            return wanted
        if state.origin is None or state.origin.uuid != wanted.uuid:
            raise ConflictError(
                f"the cluster exists, and is no clone of {wanted.name}", hint="choose another name"
            )
        return None if state.origin.stage == "done" else state.origin

    def _decide(self, spec: ClusterSpec, host: SeenHost, request: Request) -> Plan:
        """Snapshots and cached images are slow to list, so a draft first tells whether they matter."""
        hypervisor, draft = self._session.hypervisor, make_plan(spec, host, request)
        leaving = [leaver.seen for leaver in draft.leaving if leaver.seen]
        held = {vm.record.name: tuple(p.label for p in hypervisor.snapshots.parts(vm.uuid)) for vm in leaving}
        image = None
        if draft.needs_image:
            addons = {release.name: release.source.key for release in draft.releases}
            image = newest_fit(
                hypervisor.images.all(), sources.os_key(spec.os), spec.kubernetes, recipe_version(), addons
            )
        return make_plan(spec, host, replace(request, held=held, image=image)) if held or image else draft

    def _hooks_and_addons(self, plan: Plan, state: State | None) -> Iterator[Change]:
        hooks, grows = plan.spec.hooks, not all(node.provisioned for node in plan.awake)
        if grows:
            yield from (Change("run", "hook", Path(playbook).name) for playbook in hooks.before_kubeadm)
        if self.options.addons:
            yield from charts.changes(plan.releases, state.addons if state else {})
        if grows or not (state and state.hooked == hooks.after_deploy):
            yield from (Change("run", "hook", Path(playbook).name) for playbook in hooks.after_deploy)

    def _with_copied_hooks(self, spec: ClusterSpec, folder: Folder) -> ClusterSpec:
        """Point each hook at the place in the cluster's folder where its copy goes."""

        def copy(playbook: str) -> str:
            if playbook not in self.hooks:
                if variable := ansible.variable_in(Path(playbook)):
                    raise ConfigError(
                        f"the hook {playbook} has {variable!r} in its path", hint="move or rename it"
                    )
                self.hooks[playbook] = hook_files.gather(folder, Path(playbook), spec.file)
            hook = self.hooks[playbook]
            if hook.left_out:
                self._session.report.warn(
                    f"too large for the copy of the hook {hook.copy.name}, so that edits there go unnoticed:"
                    f" {', '.join(hook.left_out[:10])}; a hook is best kept in a folder of its own"
                )
            return str(hook.copy)

        copies = {stage: tuple(map(copy, playbooks)) for stage, playbooks in vars(spec.hooks).items()}
        return spec.model_copy(update={"hooks": spec.hooks.model_copy(update=copies)})


def choose_accel(session: Session) -> Accel:
    wanted = session.settings.accel
    if wanted == "tcg":
        return "tcg"
    if all("kvm" in there.hypervisor.domain_types() for there in session.each_host.values()):
        return "kvm"
    if wanted == "kvm":
        raise RefusedError(
            "libvirt has no KVM on this host", hint="see `provisioner doctor`, or pass --accel tcg"
        )
    session.report.warn(
        "libvirt has no KVM on this host, so the nodes are emulated, which is many times slower"
    )
    return "tcg"


def _keeps_accel(session: Session, seen: SeenCluster) -> bool:
    return session.settings.accel == "auto" or any(node.record.provisioned for node in seen.nodes)


def _survey(session: Session, name: str) -> SeenHost:
    """Survey the hosts, including those that the cluster has used but that no zone names any longer."""
    host = session.hosts.survey()
    if (seen := host.cluster(name)) and (unnamed := set(seen.elsewhere) - host.others.keys()):
        session.hosts.attach(unnamed)
        return session.hosts.survey()
    return host
