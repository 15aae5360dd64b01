"""The phase of a deploy that gives nodes more or less CPU and memory, or more disk, one at a time."""

from __future__ import annotations

from dataclasses import replace

from provisioner.cluster import draining, quorum
from provisioner.cluster.guests import members
from provisioner.deploy.phases import bootstrap, machines
from provisioner.deploy.run import Run
from provisioner.plan.nodes import Node
from provisioner.session.session import now


def resize(run: Run) -> None:
    for name in [node.name for node in run.plan.resizing]:
        bootstrap.settle(run)
        run.replan()
        for node in run.plan.resizing:
            if node.name == name:
                _resize(run, node)


def _resize(run: Run, node: Node) -> None:
    guests, domains, [vm] = run.guests, run.session.hypervisor.domains, members([node])
    assert node.seen is not None
    run.changed = True
    if not machines.has_its_size(run, node):
        draining.empty(guests, run.api_server, vm, for_good=False)
        if vm.role is run.plan.layout.etcd:
            quorum.relieve(guests, members(run.plan.having(vm.role)), vm)
        guests.shut_down([vm])
        guests.shell(vm).close()
        machines.set_size(run, node)
        run.dead[vm.name] = now()
        domains.boot(vm.uuid)
        guests.wait_for_ssh([vm])
    if node.seen.record.disk < node.disk:
        guests.play("grow.yml", [vm], guests.tuning.kubeadm)
        domains.set_records(vm.uuid, run.plan.record, replace(node.seen.record, disk=node.disk))
