"""The phases that start etcd on VMs of its own, and the control plane of a new cluster."""

from __future__ import annotations

from provisioner.cluster import etcd_members
from provisioner.cluster.health.crashes import Crashes, run_kubeadm
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.kube import apiserver
from provisioner.plan.changes import Change
from provisioner.plan.model.records import Role


def _new_etcd_vms(run: Run) -> list[Vm]:
    return vms_of(node for node in run.new_nodes if node.role is Role.ETCD)


def start_etcd(run: Run) -> Changes:
    """The members of a new etcd start together. An etcd that is running takes one new member at a time."""
    guests, every, new = run.guests, vms_of(run.plan.having(Role.ETCD)), _new_etcd_vms(run)
    yield from (Change("join", "node", vm.name) for vm in new)
    if not run.plan.was_ready:
        guests.playbooks.run("etcd.yml", new, guests.tuning.kubeadm)
    for vm in new:
        if run.plan.was_ready:
            etcd_members.add_learner(guests.clients.etcd, guests.waiter, every, vm)
            guests.playbooks.run("etcd.yml", [vm], guests.tuning.kubeadm)
        run.report.say("waiting for etcd", vm.name)
        crashes = Crashes(guests.shells, run.report, guests.tuning.crash_poll, [vm], with_pods=[vm])
        etcd_members.promote(guests.clients.etcd, guests.waiter, every, vm, crashes.check)


def initialise(run: Run) -> Changes:
    """The founders start together, as one new etcd cluster. They share the CAs that the host has made."""
    guests, founders = run.guests, vms_of(run.plan.founders)
    yield from (Change("initialise", "node", vm.name) for vm in founders)
    run_kubeadm(guests, "init.yml", founders, with_pods=founders)
    if len(founders) == 1 and guests.tuning.election_args and not run.state().initialised:
        # Beside a slow API server the controller manager may restart, and would then wait for its own old
        # lease to run out. Deleting the lease is safe: there is no rival yet, and a holder makes it again.
        lease = f"{apiserver.leases_path('kube-system')}/kube-controller-manager"
        guests.waiter.retry(founders, lambda: guests.clients.kube.delete(lease))
    run.update(initialised=True)


ETCD = Phase("etcd", "start etcd on its own VMs", start_etcd, has_work=_new_etcd_vms)
CONTROL_PLANE = Phase("control-plane", "run kubeadm init", initialise, has_work=lambda run: run.plan.founders)
