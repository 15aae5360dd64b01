"""The phases of a deploy that turn running VMs into a cluster."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from provisioner.cluster import draining, exposing, quorum
from provisioner.cluster.guests import members
from provisioner.cluster.health import ready
from provisioner.cluster.health.crashes import Crashes, run_kubeadm
from provisioner.deploy import credentials
from provisioner.deploy.phases import upgrade
from provisioner.deploy.run import Run
from provisioner.guest import node_files
from provisioner.kube import apiserver, coredns, node_labels
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import Role
from provisioner.plan.nodes import Node
from provisioner.state.folder import State


def configure(run: Run) -> None:
    plan = run.plan
    stale = _stale_digests(plan, run.state())
    old = _ready_holders(plan, stale)
    run.update(**dict.fromkeys(stale))
    # These first, or a new balancer would hear from no peer, and take the API address.
    for node in old:
        credentials.write_update(run, node)
    if old:
        run.guests.play("configure.yml", members(old), plan.tuning.kubeadm)
    if vms := members(run.new_nodes):
        run.changed = True
        run.guests.play("configure.yml", vms, plan.tuning.kubeadm)
    missed = [key for key in stale if any(node.name in plan.resting for node in _holders(plan, key))]
    run.update(**{key: digest for key, digest in stale.items() if key not in missed})


def outdated_nodes(plan: Plan, state: State) -> list[Node]:
    """Those that have been Ready, and may lack a change to the balancers, the mirrors or the proxy."""
    return _ready_holders(plan, _stale_digests(plan, state))


def _ready_holders(plan: Plan, digests: Iterable[str]) -> list[Node]:
    holders = [node for key in digests for node in _holders(plan, key)]
    return [node for node in plan.awake if node.provisioned and node in holders]


def _stale_digests(plan: Plan, state: State) -> dict[str, str]:
    """By the state's field, the digests that it should have and has not."""
    digests = {
        "balanced": node_files.balancer_digest(plan),
        "runtime": node_files.runtime_digest(plan, state.mirror),
    }
    return {key: digest for key, digest in digests.items() if getattr(state, key) != digest}


def _holders(plan: Plan, digest: str) -> tuple[Node, ...]:
    if digest == "balanced":
        return plan.having(plan.layout.balancer)
    return tuple(node for node in plan.nodes if node.role is not Role.LOAD_BALANCER)


def start_etcd(run: Run) -> None:
    """On VMs of its own. A new etcd's members start together; a living one takes one at a time."""
    guests, every = run.guests, members(run.plan.having(Role.ETCD))
    new = members([node for node in run.new_nodes if node.role is Role.ETCD])
    if new and not run.plan.was_ready:
        guests.play("etcd.yml", new, guests.tuning.kubeadm)
    for vm in new:
        if run.plan.was_ready:
            quorum.announce(guests, every, vm)
            guests.play("etcd.yml", [vm], guests.tuning.kubeadm)
        guests.session.say("waiting for etcd", vm.name)
        quorum.await_vote(guests, every, vm, Crashes(guests, [vm], with_pods=[vm]).check)


def initialise(run: Run) -> None:
    if run.plan.founder is None:
        return
    first = members([run.plan.founder])
    run_kubeadm(run.guests, "init.yml", first, with_pods=first)
    if not run.state().initialised:
        # A controller manager that restarted, as it may beside a slow API server, would wait for its own old
        # lease to run out. There is no other one yet, and one that holds the lease simply makes it again.
        lease = f"{apiserver.leases_path('kube-system')}/kube-controller-manager"
        run.guests.retry(first, lambda: run.guests.kube.delete(lease))
    run.update(initialised=True)


def settle(run: Run) -> None:
    """Wait for Ready, and record that the nodes have been."""
    plan, hypervisor = run.plan, run.session.hypervisor
    nodes = members(plan.awake)
    if run.state().changing and plan.was_ready:
        # First, as a drained node may be the only one that DNS can run on.
        draining.uncordon(run.guests, nodes)
    ready.wait(run.guests, plan.spec.to_json(secrets=True), nodes, dead=run.dead, whole=not plan.resting)
    run.changed |= bool(run.guests.retry(nodes, lambda: node_labels.apply(run.guests.kube, plan.nodes)))
    run.update(joined=run.state().joined | {vm.name for vm in nodes})
    for node in run.session.find(plan.record.name).nodes:
        if not node.record.provisioned and node.record.name not in plan.resting:
            hypervisor.domains.set_records(node.uuid, plan.record, replace(node.record, provisioned=True))


def finish(run: Run) -> None:
    if run.state().changing and run.plan.was_ready:
        upgrade.catch_up_addons(run)
    settle(run)
    if run.state().changing and len(run.plan.control_plane) > 1:
        run.guests.retry([run.api_server], lambda: coredns.spread(run.guests.kube))
    if exposure := run.plan.record.exposure:
        servers = members([node for node in run.plan.awake if node.role is Role.CONTROL_PLANE])
        run.changed |= exposing.certify(run.guests, servers, exposure.address)
    if run.session.site.jump and not exposure:
        run.session.say(f"from this machine, `provisioner tunnel {run.plan.record.name}` reaches the API")
    run.update(changing=False)
