"""`deploy`: each phase looks at what exists, and does what is missing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from provisioner.cluster import key_recovery
from provisioner.config import ClusterSpec
from provisioner.deploy import credentials, planning
from provisioner.deploy.options import Wishes
from provisioner.deploy.phases import (
    addons,
    bootstrap,
    hooks,
    joining,
    machines,
    network,
    resize,
    shrink,
    upgrade,
)
from provisioner.deploy.run import Run
from provisioner.errors import RefusedError, UnconfirmedError
from provisioner.images import sources
from provisioner.plan.model.seen import Power
from provisioner.session.session import Session

Phase = tuple[str, Callable[[Run], None]]

PHASES: Sequence[Phase] = (
    ("backup", upgrade.prepare),
    ("network", network.create),
    ("expose", network.expose),
    ("keys", credentials.write),
    ("image", machines.find_image),
    ("retire", shrink.retire),
    ("upgrade", upgrade.upgrade),
    ("machines", machines.define),
    ("host-dns", network.publish),
    ("boot", machines.boot),
    ("configure", bootstrap.configure),
    ("before-kubeadm", hooks.before_kubeadm),
    ("etcd", bootstrap.start_etcd),
    ("control-plane", bootstrap.initialise),
    ("join", joining.join),
    ("pod-network", addons.install_pod_network),
    ("shrink", shrink.shrink),
    ("resize", resize.resize),
    ("ready", bootstrap.finish),
    ("addons", addons.converge),
    ("after-deploy", hooks.after_deploy),
)


@contextmanager
def prepare(session: Session, spec: ClusterSpec, wishes: Wishes) -> Iterator[Run]:
    """Make every refusal, then take the cluster's folder."""
    with ExitStack() as stack:
        with session.phase("plan"):
            session.warn(*spec.warnings)
            plan = planning.first_plan(session, spec, wishes)
            version = plan.record.kubernetes
            if plan.image is None and plan.needs_image:
                version = sources.exact_version(session, version)
            spec = spec.model_copy(update={"kubernetes": version})
            run = stack.enter_context(closing(Run(session, spec, plan, wishes)))
            addons.fetch(run)
            stack.enter_context(session.lock(run.folder, wishes.command, create=True))
            stack.enter_context(_leaving_nothing_if_refused(run))
            run.replan()  # whoever held the lock may have changed everything
            if cluster := run.plan.cluster:
                going = [
                    *(each.name for each in run.plan.leaving),
                    *(n.record.name for n in run.plan.discard),
                ]
                run.changed |= key_recovery.recover(session, cluster, going)
            shrink.refuse_unsafe(run)
            upgrade.refuse_unhealthy(run)
            if not wishes.yes:
                _ask_first(run)
            run.changed |= run.folder.write(run.state())
            session.start_log(run.folder.logs, "deploy")
            session.warn(*run.plan.warnings)
        yield run


def _ask_first(run: Run) -> None:
    plan, state = run.plan, run.state()
    gone = [node.record.name for node in plan.discard if state.initialised]
    gone += [each.name for each in plan.leaving if each.name not in state.leaving]
    rebooted = [node.name for node in plan.resizing if node.seen and node.seen.power is not Power.OFF]
    harms = [f"removes {', '.join(gone)} with all on the disks"] if gone else []
    harms += [f"reboots {', '.join(rebooted)}"] if rebooted else []
    if plan.upgrading:
        harms += [f"upgrades {', '.join(node.name for node in plan.upgrading)} to {plan.record.kubernetes}"]
    if harms:
        raise UnconfirmedError(f"this {', and '.join(harms)}", hint="pass --yes to go ahead")


def converge(run: Run, phases: Sequence[Phase] = PHASES) -> None:
    for name, phase in phases:
        with run.session.phase(name):
            phase(run)


@contextmanager
def _leaving_nothing_if_refused(run: Run) -> Iterator[None]:
    """A deploy can still lose the race for its name or subnet. Later than that, no refusal is a clean one."""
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
