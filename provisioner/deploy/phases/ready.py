"""The phases that wait until the cluster is Ready."""

from __future__ import annotations

from packaging.version import Version

from provisioner.cluster import exposing
from provisioner.cluster.remote.vms import vms_of
from provisioner.deploy import settling
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.guest import kubeadm
from provisioner.kube import coredns, kube_proxy
from provisioner.plan import versions
from provisioner.plan.changes import Change
from provisioner.plan.model.records import Role


def finish(run: Run) -> Changes:
    plan, guests, changing = run.plan, run.guests, run.state().changing
    if changing and plan.was_ready:
        yield from _catch_up_kube_proxy(run)
    yield from settling.settle(run)
    if changing and len(plan.control_plane) > 1:
        guests.waiter.retry([run.api_server], lambda: coredns.spread(guests.clients.kube))
    servers = vms_of(node for node in plan.awake if node.role is Role.CONTROL_PLANE)
    for vm in servers:
        # kubeadm certifies only the address that a server advertises, and the names that all of them share.
        if vm.address6 and exposing.certify(guests, [vm], vm.address6):
            yield Change("update", "certificate", str(vm.address6))
    if exposed := plan.record.exposure:
        if exposing.certify(guests, servers, exposed.address):
            yield Change("update", "certificate", str(exposed.address))
    elif run.session.site.jump:
        run.report.say(f"from this machine, `provisioner tunnel {plan.record.name}` reaches the API")
    run.update(changing=False)


def _catch_up_kube_proxy(run: Run) -> Changes:
    """kubeadm upgrades kube-proxy and CoreDNS with the last old control-plane node.

    If that node was removed instead of upgraded, they are still at the old version.
    """
    plan, guests, vm = run.plan, run.guests, run.api_server
    version = plan.record.kubernetes
    if versions.behind(plan.control_plane, version):
        return
    if guests.waiter.retry([vm], lambda: kube_proxy.is_behind(guests.clients.kube, version)):
        yield Change("upgrade", "addon", "kube-proxy")
        run.report.say("upgrading kube-proxy and CoreDNS", vm.name)
        phase = "addon all" if Version(version) >= Version("1.32") else "control-plane"
        file = "/run/provisioner-upgrade.yaml"
        script = f"cat >{file}; PATH=/usr/local/bin:$PATH kubeadm upgrade node phase {phase} --config {file}"
        configuration = [kubeadm.upgrade_configuration(plan, vm.name).encode()]
        guests.waiter.retry(
            [vm], lambda: guests.shells.of(vm).feed(script, configuration, guests.tuning.kubeadm)
        )


READY_FOR_DRAINING = Phase(
    "ready",
    "wait for the cluster before draining a node",
    settling.settle,
    has_work=lambda run: run.plan.leaving or run.plan.resizing,
    outdates_plan=True,
    extra=True,
)
READY = Phase("ready", "wait until the nodes are Ready and DNS answers", finish)
