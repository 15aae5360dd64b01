"""The `plan` phase, which makes every refusal before the cluster is changed, and locks its folder."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from provisioner.cluster import etcd_members, key_recovery, suspension
from provisioner.cluster.health import status
from provisioner.cluster.remote.vms import vms_of
from provisioner.config import ClusterSpec
from provisioner.deploy import charts
from provisioner.deploy.options import Options
from provisioner.deploy.planning import Planner
from provisioner.deploy.run import Run
from provisioner.errors import RefusedError, UnconfirmedError
from provisioner.host import dns_port
from provisioner.images import sources
from provisioner.kube.https import ApiError
from provisioner.plan.changes import Change
from provisioner.plan.cluster import Plan
from provisioner.plan.settings import parts
from provisioner.plan.settings.reconfiguring import needs_reboot
from provisioner.session import locks
from provisioner.session.session import Session


@contextmanager
def prepare(session: Session, spec: ClusterSpec, options: Options) -> Iterator[Run]:
    """Yield the run that the other phases share. The folder is locked until the block ends."""
    report, planner = session.report, Planner(session, options)
    with ExitStack() as stack:
        with report.phase("plan", "decide what to change"):
            plan = planner.first_plan(spec)
            _refuse_taken_dns_port(session, plan)
            version = plan.record.kubernetes
            if plan.image is None and plan.needs_image:
                version = sources.exact_version(session, version)
            spec = spec.model_copy(update={"kubernetes": version})
            run = stack.enter_context(closing(Run(session, planner, spec, plan)))
            _fetch_charts(run)
            stack.enter_context(locks.lock_folder(session, run.folder, options.command, create=True))
            stack.enter_context(_leaving_nothing_if_refused(run))
            # Whoever held the lock before may have changed everything.
            run.replan()
            _await_saves(run)
            _recover_keys(run)
            refuse_losing_quorum(run)
            _refuse_unhealthy_upgrade(run)
            if not options.yes:
                _require_consent(run)
            run.changed |= run.folder.write(run.state())
            if not (run.plan.seen and run.plan.seen.nodes):
                # The VMs have been removed by hand, and any network fault with them.
                run.folder.network_fault.unlink(missing_ok=True)
            report.start_log(run.folder.logs, "clone" if options.inherited else "deploy")
            report.warn(*run.plan.warnings)
        yield run


def _refuse_taken_dns_port(session: Session, plan: Plan) -> None:
    """A NAT network that is yet to start needs that port, whether it is the cluster's or a builder's."""
    running = plan.seen and plan.seen.network and plan.seen.network.active
    if not (running or plan.record.segment) or (plan.image is None and plan.needs_image):
        dns_port.require_free(session.site.run)


def _fetch_charts(run: Run) -> None:
    """This comes before any change, so that a chart that does not exist is a refusal."""
    if run.options.addons:
        for release in charts.due(run.plan.releases, run.state().addons):
            run.charts.get(release)


def _await_saves(run: Run) -> None:
    cluster = run.plan.cluster
    if cluster and suspension.settled(run.session, cluster) != cluster:
        run.replan()


def _recover_keys(run: Run) -> None:
    plan = run.plan
    going = [*(leaver.name for leaver in plan.leaving), *(node.record.name for node in plan.discard)]
    if plan.cluster and key_recovery.recover(run.session, plan.cluster, going):
        run.changed = True
        run.report.changed(Change("restore", "key", str(run.folder.path)))


def refuse_losing_quorum(run: Run) -> None:
    """The plan assumes that each running VM has a live member. Unless VMs are yet to start, ask etcd too."""
    plan = run.plan
    going = [leaver for leaver in plan.leaving if leaver.role is plan.layout.etcd]
    if not going or any(change.action == "start" for change in plan.changes):
        return
    hint = f"see `provisioner status {plan.record.name}`, and mend the other members first"
    try:
        fault = etcd_members.removal_fault(
            etcd_members.ask(run.guests.clients.etcd, run.etcd_vms(plan.leaving)), vms_of(going)
        )
    except ApiError as error:
        raise RefusedError(f"no member can be removed while {error.cause}", hint=hint) from error
    if fault:
        raise RefusedError(fault, hint=hint)


def _refuse_unhealthy_upgrade(run: Run) -> None:
    """An interrupted upgrade leaves the cluster unhealthy by itself, so that one may go on."""
    plan = run.plan
    if plan.upgrading and plan.cluster and (run.begins_upgrade or not run.state().changing):
        found = status.status(plan.cluster, run.session.site, patient=True)
        if found.state != "ready":
            raise RefusedError(
                "; ".join(
                    [f"only a healthy cluster is upgraded, and this one is {found.state}", *found.notes]
                ),
                hint=f"make it Ready first, as with `provisioner start {found.name}`",
            )


def _require_consent(run: Run) -> None:
    plan, state = run.plan, run.state()
    gone = [node.record.name for node in plan.discard if state.initialised]
    gone += [each.name for each in plan.leaving if each.name not in state.leaving]
    remounted = [
        n for n in plan.awake if n.name in plan.reconfiguring and needs_reboot(n, plan.settings[n.name])
    ]
    rebooted = {
        node.name: None for node in (*remounted, *plan.resizing) if node.seen and node.seen.has_memory
    }
    harms = [f"removes {', '.join(gone)} with all on the disks"] if gone else []
    harms += [f"reboots {', '.join(rebooted)}"] if rebooted else []
    changed = {part for each in plan.reconfiguring.values() for part in each}
    if restarted := [
        *parts.static_pods([*changed]),
        *sorted(changed & {parts.CONTAINERD, parts.KUBELET, parts.KUBE_PROXY}),
    ]:
        harms += [f"restarts {', '.join(restarted)} with new settings, one node at a time"]
    if plan.upgrading:
        harms += [f"upgrades {', '.join(node.name for node in plan.upgrading)} to {plan.record.kubernetes}"]
    if harms:
        raise UnconfirmedError(f"this {', and '.join(harms)}", hint="pass --yes to go ahead")


@contextmanager
def _leaving_nothing_if_refused(run: Run) -> Iterator[None]:
    """Remove a new folder if the deploy loses the race for its name or subnet.

    A refusal that comes after a change no longer means that nothing has happened, so its exit status is 1.
    """
    blank = run.folder.is_blank()
    try:
        yield
    except RefusedError as error:
        if blank and error.phase in ("plan", "network"):
            with contextlib.suppress(OSError):
                run.folder.remove()
            run.changed, error.log = False, None
        elif run.changed:
            error.exit_status = 1
        raise
