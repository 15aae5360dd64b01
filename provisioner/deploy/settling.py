"""The step by which a deploy makes sure of a Ready cluster: at its end, and before it disturbs a node."""

from __future__ import annotations

from dataclasses import replace

from provisioner.cluster import draining, exposing
from provisioner.cluster.health import ready
from provisioner.cluster.remote.vms import vms_of
from provisioner.deploy.phase import Changes
from provisioner.deploy.run import Run
from provisioner.kube import node_labels
from provisioner.plan.changes import Change


def settle(run: Run) -> Changes:
    """Wait for Ready, set the labels and taints, and record that the nodes have been Ready."""
    plan, guests, vms = run.plan, run.guests, vms_of(run.plan.awake)
    if run.state().changing and plan.was_ready:
        # This comes first, as a drained node may be the only one that DNS can run on.
        draining.uncordon(guests.clients.kube, guests.waiter, vms)
    new = plan.origin is None and all(node.seen is None for node in plan.nodes)
    with exposing.reopening(run.session, plan.record):
        ready.reach(guests, plan.spec, vms, stopped_at=run.stopped_at, whole=not plan.resting, new=new)
    labelled = guests.waiter.retry(vms, lambda: node_labels.apply(guests.clients.kube, plan.nodes))
    yield from (Change("update", "node", name) for name in labelled or ())
    run.update(joined=run.state().joined | {vm.name for vm in vms})
    for node in run.session.hosts.find(plan.record.name).nodes:
        if not node.record.provisioned and node.record.name not in plan.resting:
            run.session.hypervisor.domains.set_records(
                node.uuid, plan.record, replace(node.record, provisioned=True)
            )
