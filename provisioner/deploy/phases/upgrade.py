"""The phases of a deploy that move a cluster to a newer Kubernetes, by kubeadm's own procedure."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from provisioner.cluster import draining, quorum
from provisioner.cluster.guests import Member, members
from provisioner.cluster.health import ready
from provisioner.cluster.health.crashes import Crashes
from provisioner.deploy.phases import machines
from provisioner.deploy.run import Run
from provisioner.errors import ProvisionerError, RefusedError
from provisioner.guest import kubeadm
from provisioner.kube import apiserver, kube_proxy
from provisioner.operations import etcd_backup, status
from provisioner.plan import versions
from provisioner.plan.images import numbers
from provisioner.plan.model.records import Role
from provisioner.plan.nodes import Node
from provisioner.session.session import now
from provisioner.state import files

# Each attached image wakes udev and a second containerd in its node, and all read the one file.
FETCHES_AT_ONCE = 10


def refuse_unhealthy(run: Run) -> None:
    """An upgrade that was interrupted has its own reasons to look ill, and may go on."""
    plan = run.plan
    if plan.upgrading and plan.cluster and (_is_beginning(run) or not run.state().changing):
        found = status.status(plan.cluster, run.session.site, patient=True)
        if found.state != "ready":
            raise RefusedError(
                "; ".join(
                    [f"only a healthy cluster is upgraded, and this one is {found.state}", *found.notes]
                ),
                hint=f"make it Ready first, as with `provisioner start {found.name}`",
            )


def prepare(run: Run) -> None:
    """All that can fail while the cluster is still recorded at its old version."""
    if run.plan.upgrading and _is_beginning(run):
        machines.find_image(run)
        assert run.plan.seen is not None
        files.make_folder(run.folder.backups)
        path = run.folder.backups / f"etcd-before-{run.plan.record.kubernetes}-{now():%Y%m%dT%H%M%SZ}.db"
        etcd_backup.save(run.guests, run.plan.seen, path)
        run.session.say(f"etcd is backed up in {path}")


def upgrade(run: Run) -> None:
    plan = run.plan
    if not plan.upgrading:
        return
    run.changed = True
    machines.boot(run)
    # Every node, chosen or not: kube-proxy's new image is needed as soon as the control plane is done.
    old = [n for n in versions.behind(plan.nodes, plan.record.kubernetes) if n.role is not Role.LOAD_BALANCER]
    for start in range(0, len(old), FETCHES_AT_ONCE):
        _fetch(run, members(old[start : start + FETCHES_AT_ONCE]))
    applied = any(node.provisioned and node not in old for node in plan.control_plane)
    for node in plan.upgrading:
        if node.role is not Role.LOAD_BALANCER:
            _upgrade(run, node, apply=node.role is Role.CONTROL_PLANE and not applied)
        applied |= node.role is Role.CONTROL_PLANE
        assert node.seen is not None
        record = replace(node.seen.record, kubernetes=plan.record.kubernetes)
        run.session.hypervisor.domains.set_records(node.uuid, plan.record, record)
        run.session.say(f"upgraded to {record.kubernetes}", node.name)
    run.replan()


def catch_up_addons(run: Run) -> None:
    """kubeadm upgrades kube-proxy and CoreDNS with the last control-plane node, unless that one leaves."""
    plan, guests, vm = run.plan, run.guests, run.api_server
    version = plan.record.kubernetes
    if versions.behind(plan.control_plane, version):
        return
    if guests.retry([vm], lambda: kube_proxy.is_behind(guests.kube, version)):
        run.session.say("upgrading kube-proxy and CoreDNS", vm.name)
        phase = "addon all" if numbers(version) >= (1, 32) else "control-plane"
        file = "/run/provisioner-upgrade.yaml"
        script = f"cat >{file}; PATH=/usr/local/bin:$PATH kubeadm upgrade node phase {phase} --config {file}"
        configuration = [kubeadm.upgrade_configuration(plan).encode()]
        guests.retry([vm], lambda: guests.shell(vm).feed(script, configuration, guests.tuning.kubeadm))


def _is_beginning(run: Run) -> bool:
    return run.plan.seen is not None and run.plan.seen.record.kubernetes != run.plan.record.kubernetes


def _fetch(run: Run, vms: Sequence[Member]) -> None:
    """Lend the nodes the new node image as a read-only disk, from which each copies what it needs."""
    hypervisor, version = run.session.hypervisor, run.plan.record.kubernetes
    assert run.plan.image is not None
    paths = {n.uuid: run.session.on(n.host).hypervisor.images.disk(run.plan.image)[0] for n in run.plan.nodes}
    answers = run.guests.each(vms, lambda shell: shell.run(f"test -e {kubeadm.UPGRADES}/{version}/fetched"))
    lacking = [vm for vm, answer in answers.items() if isinstance(answer, ProvisionerError)]

    def take_back() -> None:
        for vm in vms:
            run.guests.until([vm], partial(hypervisor.loans.take_back, vm.uuid))

    try:
        for vm in lacking:
            hypervisor.loans.lend(vm.uuid, paths[vm.uuid])
        if lacking:
            run.guests.play(
                "fetch.yml", lacking, run.plan.tuning.bake, variables={"upgrade_version": version}
            )
    except ProvisionerError:
        with contextlib.suppress(ProvisionerError):
            take_back()
        raise
    take_back()


def _upgrade(run: Run, node: Node, *, apply: bool) -> None:
    plan, guests, [vm] = run.plan, run.guests, members([node])
    version = plan.record.kubernetes
    variables = {
        "upgrade_version": version,
        "upgrade_step": "etcd" if vm.role is Role.ETCD else "apply" if apply else "node",
        "upgrade_configuration": kubeadm.upgrade_configuration(plan),
        "upgrade_etcd_patch": json.dumps(kubeadm.etcd_patch(plan)),
    }
    draining.empty(guests, run.api_server, vm, for_good=False)
    if vm.role is plan.layout.etcd:
        quorum.relieve(guests, members([each for each in plan.having(vm.role) if each.provisioned]), vm)
    crashes = Crashes(guests, [vm])
    guests.play("upgrade.yml", [vm], 2 * guests.tuning.kubeadm, crashes.check, variables)

    def reported() -> str | None:
        crashes.check()
        found = guests.kube.get(f"{apiserver.NODES}/{vm.name}")
        is_new = found and found["status"]["nodeInfo"]["kubeletVersion"] == f"v{version}"
        return None if is_new else f"the kubelet on {vm.name} does not report {version}"

    if vm.role.in_kubernetes:
        guests.until([vm], reported)
        # Before the wait for Ready, as this may be the only node that DNS can run on.
        draining.uncordon(guests, [vm])
    serving = members([each for each in plan.awake if each.provisioned])
    ready.wait(guests, plan.spec.to_json(secrets=True), serving, dead=run.dead, whole=not plan.resting)
