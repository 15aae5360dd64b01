"""The phases of a deploy that run the user's own playbooks."""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.cluster.guests import Member, members
from provisioner.deploy.credentials import GROUPS
from provisioner.deploy.run import Run
from provisioner.errors import GuestError
from provisioner.guest import probes
from provisioner.state import hook_files


def before_kubeadm(run: Run) -> None:
    if (playbooks := run.plan.spec.hooks.before_kubeadm) and run.new_nodes:
        states = run.guests.each(members(run.new_nodes), probes.kubeadm_state)
        if fresh := [vm for vm, state in states.items() if state not in ("done", "activating")]:
            _play(run, playbooks, fresh)


def after_deploy(run: Run) -> None:
    """On every node, as a play for one node may well concern another."""
    hooks = run.plan.spec.hooks
    if run.state().hooked != hooks.after_deploy:
        _play(run, hooks.after_deploy, members(run.plan.awake))
        run.update(hooked=() if run.plan.resting else hooks.after_deploy)
    hook_files.keep_only(run.folder, (*hooks.before_kubeadm, *hooks.after_deploy))


def _play(run: Run, copies: Sequence[str], vms: Sequence[Member]) -> None:
    hooks = {str(hook.copy): hook for hook in run.session.hooks.values()}
    for hook in (hooks[copy] for copy in copies):
        title, original = f"the hook {hook.copy.name}", hook_files.original(run.folder, hook)
        run.changed = True
        run.session.say(f"running {title}")
        if original is None:
            run.session.warn(
                f"{title} runs from its copy, which lacks all that is outside the hook's folder or too large"
            )
        try:
            outcome = run.guests.play(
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
            run.session.warn(cause)
        elif not outcome.hosts:
            run.session.warn(f"{title} had nothing to run on {', '.join(vm.name for vm in vms)}")
