"""The phases by which a node joins: with its kubelet's own certificate, and no token."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from provisioner.cluster import etcd_members, folder_files
from provisioner.cluster.credentials import attestation
from provisioner.cluster.health.crashes import run_kubeadm
from provisioner.cluster.remote.vms import Vm, vm_of, vms_of
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.errors import GuestError
from provisioner.guest import probes
from provisioner.kube import apiserver
from provisioner.plan.changes import Change
from provisioner.plan.model.records import Role
from provisioner.plan.nodes import Node
from provisioner.waiting import Pending

WORKERS_AT_ONCE = 10
# How often a control-plane node's join is tried. The host repeats it, as the failed member must first be
# removed from etcd. A worker tries again by itself.
TRIES = 3
# What kubeadm says when a join has failed for a reason that may not recur.
_TRANSIENT = re.compile(
    # A busy server has missed one of kubeadm's fixed timeouts.
    r"Client\.Timeout|deadline exceeded|etcdserver: request timed out"
    # The new member, a learner, was slow to start or to catch up. Or kubeadm has missed the answer to its
    # promotion and asks again, or has sent a request to the learner that only a voter serves.
    r"|etcd member \w+ is not started|can only promote a learner member|rpc not supported for learner"
    # etcd has not settled since its last change of members or of leader.
    r"|etcdserver: (too many learner members|unhealthy cluster|re-configuration failed"
    r"|no leader|not leader|leader changed)|timeout waiting for etcd cluster"
)
_ERROR_LINE = re.compile(r"(^|failed: )error\b", re.IGNORECASE | re.MULTILINE)


def _with_tpm(run: Run) -> list[Node]:
    return [node for node in run.new_nodes if node.tpm]


def attest(run: Run) -> Changes:
    """This comes before `configure`, so that a node with another TPM is sent no key at all."""
    nodes = _with_tpm(run)
    attestation.verify(run.guests, run.plan.spec, vms_of(nodes), new=True)
    yield from (Change("attest", "node", node.name) for node in nodes)
    attestation.seal(run.guests, {vm_of(node): folder_files.kubelet_files(run.plan, node) for node in nodes})


def _joiners(run: Run) -> list[Vm]:
    return vms_of(n for n in run.new_nodes if n.role.in_kubernetes and n not in run.plan.founders)


def join(run: Run) -> Changes:
    """etcd takes one new member at a time, so each round has one control-plane node, and some workers."""
    joiners = _joiners(run)
    workers = [vm for vm in joiners if vm.role is Role.WORKER]
    batches = [workers[start : start + WORKERS_AT_ONCE] for start in range(0, len(workers), WORKERS_AT_ONCE)]
    servers = [vm for vm in joiners if vm.role is Role.CONTROL_PLANE]
    yield from (Change("join", "node", vm.name) for vm in (*servers, *workers))
    for vm in servers:
        _undo_broken_join(run, vm)
    for server, batch in itertools.zip_longest(servers, batches):
        _round(run, [server] if server else [], batch or [])


def _round(run: Run, server: Sequence[Vm], workers: Sequence[Vm]) -> None:
    """Join at most one control-plane node, and some workers."""
    guests, tries, vms = run.guests, itertools.count(), [*server, *workers]

    def attempt() -> None:
        if next(tries):
            run.report.say("the join has failed, and is tried again", server[0].name)
            _undo_broken_join(run, server[0])
        _invite(run, vms)
        run_kubeadm(guests, "join.yml", vms)

    def server_may_retry(error: GuestError) -> bool:
        return [error.node] == [vm.name for vm in server] and is_transient(error.cause)

    run.session.deadline.retry(attempt, GuestError, when=server_may_retry, tries=TRIES)


def is_transient(cause: str) -> bool:
    """Tell from the end of kubeadm's output whether another try at the join may succeed.

    What precedes kubeadm's error is ignored, as etcd's client warns of the learner in a healthy join too.
    """
    error = _ERROR_LINE.search(cause)
    return bool(_TRANSIENT.search(cause, error.start() if error else 0))


def _undo_broken_join(run: Run, vm: Vm) -> None:
    """Let an earlier join run to its end. If it failed, the member that it left would block every other.

    That member may already have a vote, so it must be out before the node is invited and resets itself.
    """
    guests = run.guests

    def final_state() -> str | Pending:
        state = probes.kubeadm_state(guests.shells.of(vm))
        return (
            Pending(f"an earlier kubeadm is still running on {vm.name}") if state == "activating" else state
        )

    state = guests.waiter.poll([vm], final_state, guests.tuning.kubeadm)
    if state != "done" and run.plan.layout.etcd is vm.role:
        etcd_members.remove(
            guests.clients.etcd, guests.waiter, run.report, vms_of(run.plan.control_plane), vm
        )


def _invite(run: Run, vms: Sequence[Vm]) -> None:
    """Clear the way for those of `vms` that have yet to join."""
    guests, kube = run.guests, run.guests.clients.kube

    def invite() -> None:
        registered = kube.nodes()
        for vm in vms:
            shell = guests.shells.of(vm)
            # kubeadm refuses to join under the name of a Node that a broken join has left.
            if vm.name in registered and probes.kubeadm_state(shell) not in ("done", "activating"):
                kube.delete(f"{apiserver.NODES}/{vm.name}")
            if vm.role is Role.CONTROL_PLANE:
                probes.invite(shell)

    guests.waiter.retry([*vms, run.api_server], invite)


ATTEST = Phase(
    "attest", "pin each new TPM, and seal the kubelet's keys to it", attest, has_work=_with_tpm, extra=True
)
JOIN = Phase("join", "run kubeadm join", join, has_work=_joiners)
