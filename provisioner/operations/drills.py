"""`partition`, `degrade` and `heal`: faults of the network between the nodes."""

from __future__ import annotations

import shlex
from contextlib import closing
from dataclasses import replace

from provisioner.cluster import key_recovery, power, stored
from provisioner.cluster.remote import drills as on_nodes
from provisioner.cluster.remote.guests import Guests, deployed_guests
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.cluster.selection import NodeSelector, select_nodes
from provisioner.config.distributions import DISTRIBUTIONS
from provisioner.errors import ConfigError, DeadlineError, GuestError, RefusedError
from provisioner.guest import balancer
from provisioner.guest.faults import rules
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network import faults
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.network.faults import Drill, NetworkFault
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state import drills

_INSTALL = {"apt": "sudo apt-get update && sudo apt-get install -y --reinstall", "dnf": "sudo dnf install -y"}


def partition(session: Session, name: str, only: NodeSelector) -> None:
    if not only:
        raise ConfigError("no node was chosen", hint="give --node or --zone for one side of the partition")
    with locks.holding(session, name, "partition") as held:
        cluster = held.cluster
        drill = faults.partition(drills.of(cluster), cluster, _chosen(cluster, only))
        with session.report.phase("partition"), closing(deployed_guests(session, cluster)) as guests:
            _begin(session, guests, cluster, drill)
            _await_api_address(guests, cluster, drill)
        if not faults.can_answer(drill, cluster):
            session.report.warn(
                "neither side has etcd's quorum, an API server and a load balancer, so the API is down"
            )


def degrade(session: Session, name: str, only: NodeSelector, harm: NetworkFault) -> None:
    with locks.holding(session, name, "degrade") as held:
        cluster = held.cluster
        drill = faults.degrade(drills.of(cluster), cluster, _chosen(cluster, only), harm)
        with session.report.phase("degrade"), closing(deployed_guests(session, cluster)) as guests:
            _begin(session, guests, cluster, drill)


def heal(session: Session, name: str) -> None:
    """This cleans every node that runs, whatever the record says, as that may have been deleted."""
    with locks.holding(session, name, "heal", partly=True) as held:
        cluster, running = held.cluster, _running(held.cluster)
        with session.report.phase("heal"), closing(deployed_guests(session, cluster)) as guests:
            key_recovery.recover_ssh(session, cluster)
            on_nodes.end(cluster)
            pending = dict.fromkeys([*drills.of(cluster).pending, *(vm.name for vm in running)])
            drills.store(guests.folder, Drill(pending=tuple(pending)))
            if left := on_nodes.catch_up(guests, cluster, running).pending:
                session.report.warn(
                    f"not running and connected, and so not healed yet: {', '.join(left)};"
                    f" `provisioner start {name}` does both"
                )
        try:
            stored.refuse_unfinished(cluster)
        except RefusedError as error:
            session.report.warn(f"{error.cause}; {error.hint}")
            return
        if running:
            power.return_to_service(session, name, [], {})


def _chosen(cluster: SeenCluster, only: NodeSelector) -> list[str]:
    stored.refuse_unfinished(cluster)
    return [node.record.name for node in select_nodes(cluster, only)]


def _running(cluster: SeenCluster) -> list[Vm]:
    return vms_of(node for node in cluster.nodes if node.reachable)


def _begin(session: Session, guests: Guests, cluster: SeenCluster, drill: Drill) -> None:
    name, running = cluster.record.name, _running(cluster)
    if not running:
        raise RefusedError("no node is running and connected", hint=f"run `provisioner start {name}`")
    key_recovery.recover_ssh(session, cluster)
    _refuse_unfit(guests, cluster, drill)
    drills.store(guests.folder, drill)
    try:
        left = on_nodes.catch_up(guests, cluster, running).pending
    except (GuestError, DeadlineError) as error:
        error.hint = f"run the same command again, or `provisioner heal {name}`"
        raise
    if left:
        session.report.warn(
            f"not running and connected: {', '.join(left)}; `reconnect` and `resume` give a node the fault,"
            " and `start` ends it"
        )


def _refuse_unfit(guests: Guests, cluster: SeenCluster, drill: Drill) -> None:
    """Every node tries its rules aside before any node applies them."""
    name, wanted = cluster.record.name, on_nodes.rules_of(cluster, drill)
    waiter = replace(guests.waiter, deadline=guests.waiter.deadline.or_within(2 * guests.tuning.request))
    try:
        answers = replace(guests, waiter=waiter).on_each(
            _running(cluster), lambda shell, vm: rules.rehearse(shell, wanted(vm))
        )
    except DeadlineError as error:
        error.hint = (
            f"nothing was changed; run it again once `provisioner status {name}` shows that node well"
        )
        raise
    lacking = {vm.name: lack for vm, lack in answers.items() if lack}
    if not lacking:
        return
    (node, lack), os = next(iter(lacking.items())), stored.deployment(cluster)[1].os
    distribution = DISTRIBUTIONS[os if isinstance(os, str) else os.like]
    packages = distribution.netem_packages if lack.program == "tc" else ("nftables",)
    command = shlex.quote(" ".join([_INSTALL[distribution.package_manager], *packages]))
    needs = (
        "a delay takes tc and the kernel's sch_netem" if lack.program == "tc" else "a fault takes nftables"
    )
    raise RefusedError(
        f"{needs}, and {lack.program} fails on {', '.join(lacking)}: {lack.cause}",
        hint=f"run `provisioner ssh {name} {node} -- {command}`"
        + (", and likewise for the others" if len(lacking) > 1 else ""),
    )


def _await_api_address(guests: Guests, cluster: SeenCluster, drill: Drill) -> None:
    """The partition is in force in any case, so broken load balancers get only a warning."""
    serving = faults.serving(drill, cluster)
    if cluster.layout.balancer not in serving.values():
        return
    address, tuning = Addresses.of(cluster.record).api, guests.tuning

    def pending() -> str | None:
        holder = balancer.name_at(guests.site, address, tuning.balancer_check)
        return None if holder in serving else f"none of {', '.join(serving)} answers at the API address"

    try:
        guests.waiter.deadline.within(2 * tuning.request).wait(pending, tuning.poll)
    except DeadlineError as error:
        guests.report.warn(error.cause)
