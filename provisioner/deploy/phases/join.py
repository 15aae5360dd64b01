"""The phase that runs `kubeadm join`, with a token for each node."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from functools import partial

from provisioner.cluster import etcd_members
from provisioner.cluster.health.crashes import run_kubeadm
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.errors import GuestError
from provisioner.guest import probes
from provisioner.kube import apiserver, tokens
from provisioner.plan.changes import Change
from provisioner.plan.model.records import Role
from provisioner.state.credentials import pki
from provisioner.waiting import Pending

WORKERS_AT_ONCE = 10
# How often a control-plane node's join is tried. The host repeats it, as the failed member must first be
# removed from etcd. A worker tries again by itself.
TRIES = 3


def join(run: Run) -> Changes:
    """etcd takes one new member at a time, so each round has one control-plane node, and some workers."""
    joiners = vms_of([node for node in run.new_nodes if node != run.plan.founder])
    workers = [vm for vm in joiners if vm.role is Role.WORKER]
    batches = [workers[start : start + WORKERS_AT_ONCE] for start in range(0, len(workers), WORKERS_AT_ONCE)]
    servers = [vm for vm in joiners if vm.role is Role.CONTROL_PLANE]
    yield from (Change("join", "node", vm.name) for vm in (*servers, *workers))
    try:
        for vm in servers:
            _undo_broken_join(run, vm)
        for server, batch in itertools.zip_longest(servers, batches):
            _round(run, [server] if server else [], batch or [])
    except GuestError:
        with contextlib.suppress(GuestError):
            tokens.delete_all(run.guests.clients.kube)
        raise
    run.guests.waiter.retry([run.api_server], lambda: tokens.delete_all(run.guests.clients.kube))


def _round(run: Run, server: Sequence[Vm], workers: Sequence[Vm]) -> None:
    """Join at most one control-plane node, and some workers."""
    guests, tries = run.guests, itertools.count()

    def attempt() -> list[str]:
        if next(tries):
            _undo_broken_join(run, server[0])
        invited = {vm: token for vm in (*server, *workers) if (token := _invite(run, vm))}
        if invited:
            run_kubeadm(guests, "join.yml", list(invited))
        return list(invited.values())

    def server_timed_out(error: GuestError) -> bool:
        slow = "Client.Timeout" in error.cause or "deadline exceeded" in error.cause
        return slow and [error.node] == [vm.name for vm in server]

    for token in run.session.deadline.retry(attempt, GuestError, when=server_timed_out, tries=TRIES):
        guests.waiter.retry([run.api_server], partial(tokens.delete, guests.clients.kube, token))


def _undo_broken_join(run: Run, vm: Vm) -> None:
    """Let an earlier join run to its end. If it failed, the member that it left would block every other."""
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


def _invite(run: Run, vm: Vm) -> str | None:
    """Give a node a token to join with, unless it has joined already."""
    guests, shell = run.guests, run.guests.shells.of(vm)

    def invite() -> str | None:
        state = probes.kubeadm_state(shell)
        if state == "done":
            return None
        if state != "activating":
            # kubeadm refuses to join under the name of a Node that a broken join has left.
            guests.clients.kube.delete(f"{apiserver.NODES}/{vm.name}")
        token = tokens.create(guests.clients.kube, guests.tuning.kubeadm)
        config = pki.kubeconfig(run.folder.pki, run.plan.record.name, run.plan.addresses.endpoint, token)
        probes.give_bootstrap_kubeconfig(shell, config)
        return token

    return guests.waiter.retry([vm, run.api_server], invite)


JOIN = Phase("join", "run kubeadm join", join, has_work=lambda run: run.new_nodes, quiet=True)
