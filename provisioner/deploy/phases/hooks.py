"""The phases that run the user's own playbooks."""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.cluster.folder_files import GROUPS
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.errors import GuestError
from provisioner.guest import probes
from provisioner.plan.changes import Change
from provisioner.state import hook_files


def before_kubeadm(run: Run) -> Changes:
    states = run.guests.shells.each(vms_of(run.new_nodes), probes.kubeadm_state)
    if fresh := [vm for vm, state in states.items() if state not in ("done", "activating")]:
        yield from _play(run, run.plan.spec.hooks.before_kubeadm, fresh)


def after_deploy(run: Run) -> Changes:
    """The hooks run on every node, new or not, as a play for one node may well concern another."""
    hooks = run.plan.spec.hooks
    if run.state().hooked != hooks.after_deploy:
        yield from _play(run, hooks.after_deploy, vms_of(run.plan.awake))
        run.update(hooked=() if run.plan.resting else hooks.after_deploy)
    hook_files.keep_only(run.folder, (*hooks.before_kubeadm, *hooks.after_deploy))


def _play(run: Run, copies: Sequence[str], vms: Sequence[Vm]) -> Changes:
    hooks = {str(hook.copy): hook for hook in run.planner.hooks.values()}
    for hook in (hooks[copy] for copy in copies):
        title, original = f"the hook {hook.copy.name}", hook_files.original(run.folder, hook)
        yield Change("run", "hook", hook.copy.name)
        run.report.say(f"running {title}")
        if original is None:
            run.report.warn(
                f"{title} runs from its copy, which lacks all that is outside the hook's folder or too large"
            )
        try:
            outcome = run.guests.playbooks.run(
                str(original or hook.copy), vms, run.plan.tuning.bake, also=["localhost"]
            )
        except GuestError as error:
            error.cause = f"{title}: {error.cause}"
            raise
        unknown = [name for name in outcome.unknown if name != "localhost"]
        cause = f"{title} names {', '.join(unknown)}, and the cluster has no such node or group"
        if unknown and not outcome.hosts:
            raise GuestError(cause, hint=f"the groups are all, {', '.join(GROUPS.values())}")
        if unknown:
            run.report.warn(cause)
        elif not outcome.hosts:
            run.report.warn(f"{title} had nothing to run on {', '.join(vm.name for vm in vms)}")


BEFORE_KUBEADM = Phase(
    "before-kubeadm",
    "run your hooks on the new nodes",
    before_kubeadm,
    has_work=lambda run: run.plan.spec.hooks.before_kubeadm and run.new_nodes,
    quiet=True,
)
AFTER_DEPLOY = Phase("after-deploy", "run your hooks", after_deploy, quiet=True)
