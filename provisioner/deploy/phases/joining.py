"""The phase of a deploy that runs `kubeadm join`, with a token for each node."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from provisioner.cluster import quorum
from provisioner.cluster.guests import Member, members
from provisioner.cluster.health.crashes import run_kubeadm
from provisioner.deploy.run import Run
from provisioner.errors import GuestError
from provisioner.guest import probes
from provisioner.kube import apiserver, tokens
from provisioner.plan.model.records import Role
from provisioner.state.credentials import pki

WORKERS_AT_ONCE = 10
# A worker's unit tries again by itself. A control-plane node's cannot: its etcd member must go first.
TRIES = 3


def join(run: Run) -> None:
    """etcd takes one new member at a time, so each round has one control-plane node, and some workers."""
    if not run.new_nodes:
        return
    joiners = members([node for node in run.new_nodes if node != run.plan.founder])
    workers = [vm for vm in joiners if vm.role is Role.WORKER]
    batches = [workers[start : start + WORKERS_AT_ONCE] for start in range(0, len(workers), WORKERS_AT_ONCE)]
    servers = [vm for vm in joiners if vm.role is Role.CONTROL_PLANE]
    try:
        for vm in servers:
            _undo_broken_join(run, vm)
        for server, batch in zip_longest(servers, batches):
            _round(run, [server] if server else [], batch or [])
    except GuestError:
        with contextlib.suppress(GuestError):
            tokens.delete_all(run.guests.kube)
        raise
    run.guests.retry([run.api_server], lambda: tokens.delete_all(run.guests.kube))


def _round(run: Run, server: Sequence[Member], workers: Sequence[Member]) -> None:
    guests = run.guests
    for tries_left in reversed(range(TRIES)):
        invited = {vm: token for vm in (*server, *workers) if (token := _invite(run, vm))}
        try:
            if invited:
                run_kubeadm(guests, "join.yml", list(invited))
        except GuestError as error:
            slow = "Client.Timeout" in error.cause or "deadline exceeded" in error.cause
            if not (tries_left and slow and [error.node] == [vm.name for vm in server]):
                raise
            _undo_broken_join(run, server[0])
        else:
            for token in invited.values():
                guests.retry([run.api_server], partial(tokens.delete, guests.kube, token))
            return


def _undo_broken_join(run: Run, vm: Member) -> None:
    """Let an earlier join run to its end. If that failed, the member it left would block every other."""
    guests, states = run.guests, []

    def pending() -> str | None:
        states.append(probes.kubeadm_state(guests.shell(vm)))
        return f"an earlier kubeadm is still running on {vm.name}" if states[-1] == "activating" else None

    guests.until([vm], pending, guests.tuning.kubeadm)
    if states and states[-1] != "done" and run.plan.layout.etcd is vm.role:
        quorum.remove(guests, members(run.plan.control_plane), vm)


def _invite(run: Run, vm: Member) -> str | None:
    """Give a node a token to join with, unless it has joined already."""
    guests, shell = run.guests, run.guests.shell(vm)

    def invite() -> str | None:
        state = probes.kubeadm_state(shell)
        if state == "done":
            return None
        if state != "activating":
            # kubeadm refuses to join under the name of a Node that a broken join has left.
            guests.kube.delete(f"{apiserver.NODES}/{vm.name}")
        token = tokens.create(guests.kube, guests.tuning.kubeadm)
        config = pki.kubeconfig(run.folder.pki, run.plan.record.name, run.plan.addresses.endpoint, token)
        probes.give_bootstrap_kubeconfig(shell, config)
        return token

    return guests.retry([vm, run.api_server], invite)
