"""The phases that give a clone the disks of its source, and then an identity of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from uuid import uuid4

from provisioner.cluster import etcd_members, suspension
from provisioner.cluster.credentials import attestation, rekey
from provisioner.cluster.credentials.node_files import Identity
from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.deploy import cloning, disks
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.errors import ConflictError, GuestError
from provisioner.guest import digests, kubeadm, rekeying
from provisioner.guest.ssh import Shell
from provisioner.kube import rbac, trust
from provisioner.plan.changes import Change
from provisioner.plan.model import names
from provisioner.plan.model.records import Origin
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.network.renumbering import renumbering
from provisioner.session import locks
from provisioner.state.folder import Folder


def _origin(run: Run) -> Origin:
    origin = run.state().origin
    assert origin is not None
    return origin


def copy(run: Run) -> Changes:
    session, record, wanted = run.session, run.plan.record, _origin(run)

    def source() -> SeenCluster:
        found = session.hosts.look().cluster(wanted.name)
        if found is None or found.record.uuid != wanted.uuid:
            raise ConflictError(
                f"the source {wanted.name} is gone", hint=f"run `provisioner cleanup {record.name}`"
            )
        return found

    yield from (Change("copy", "node", node.name) for node in run.plan.nodes)
    with locks.lock_folder(session, Folder(source().record.folder), "copy") as lock:
        found = suspension.settled(session, source())
        origin = cloning.origin_of(session, found)
        if origin.nodes != wanted.nodes:
            raise ConflictError(
                f"the nodes of {wanted.name} have changed since this clone began",
                hint=f"run `provisioner cleanup {record.name}`, and clone again",
            )
        volumes = {node.name: disks.volumes(node) for node in run.plan.nodes}
        pool = disks.pool_on(session, run.plan, None)
        cloning.copy_disks(session, found, volumes, pool, names.pool_folder(record.name, record.uuid), lock)
    run.update(origin=replace(origin, stage="copied"))


def give_keys(run: Run) -> Changes:
    plan, guests, origin, vms = run.plan, run.guests, _origin(run), vms_of(run.plan.nodes)
    yield from (Change("rekey", "node", vm.name) for vm in vms)
    certified, rename = kubeadm.certifies_kubelets(plan.spec.kubeadm), renumbering(origin, plan.record)
    balancers = {node.name: digests.balancer_files(plan, node) for node in plan.having(plan.layout.balancer)}
    identity = Identity(
        run.folder.pki, plan.addresses.endpoint, plan.layout.etcd, certified, rename, balancers
    )
    attestation.verify(guests, plan.spec, vms, new=True)
    rekey.stop_and_install(guests, vms, replace(identity, with_tpm=attestation.with_tpm(plan.spec, vms)))
    _found_etcd(guests, vms_of(plan.having(plan.layout.etcd)), kubeadm.etcd_folder(plan.spec.kubeadm))
    rekey.start_control_plane(guests, vms)

    def forget_source(shell: Shell, vm: Vm) -> None:
        rekeying.forget_login(shell, origin.login)
        rekeying.forget_source(shell, vm.uuid, guests.tuning.kubeadm)
        if vm.name in balancers:
            rekeying.start(shell, guests.tuning.kubeadm, "haproxy", "keepalived")

    guests.on_each(vms, forget_source)
    run.update(balanced=digests.of_balancers(plan))


def _found_etcd(guests: Guests, voters: Sequence[Vm], folder: str) -> None:
    """The members know each other by the source's addresses. So all start afresh from the newest data."""
    patience, members = guests.tuning.kubeadm, etcd_members.initial_cluster(voters)
    written = guests.on_each(voters, lambda shell, _: rekeying.etcd_last_write(shell, folder))
    newest = max(voters, key=written.__getitem__)
    shell, token, bump = guests.shells.of(newest), uuid4().hex, etcd_members.revision_bump()
    size = rekeying.back_up_stopped_etcd(shell, folder, patience)
    if others := [vm for vm in voters if vm != newest]:
        if len(backup := shell.download(f"cat {rekeying.ETCD_BACKUP}", size, patience)) != size:
            raise GuestError("etcd's data has not arrived whole", node=newest.name)
        script = f"umask 077; cat >{rekeying.ETCD_BACKUP}"
        guests.on_each(others, lambda shell, _: shell.feed(script, [backup], patience))
    guests.on_each(
        voters,
        lambda shell, vm: rekeying.restore_etcd(shell, vm.address, folder, members, token, bump, patience),
    )


def separate_objects(run: Run) -> Changes:
    plan, guests, origin, vms = run.plan, run.guests, _origin(run), vms_of(run.plan.nodes)
    yield Change("update", "objects", plan.record.name)

    def forget_api_servers() -> None:
        # Until these ran out, the Service `kubernetes` would lead to the source's API servers too.
        for node in plan.control_plane:
            key = f"/registry/masterleases/{Addresses(origin.cidr).node(node.slot)}"
            guests.clients.etcd.delete(plan.having(plan.layout.etcd)[0].address, key)

    rekey.await_control_plane(guests, vms, forget_api_servers)
    with rekey.superuser(guests, vms) as kube:
        guests.waiter.retry(
            vms, partial(trust.move, kube, plan.record.name, renumbering(origin, plan.record))
        )
        rekey.publish(guests, vms, kube, plan.spec)
        rekey.release(guests, vms, {})
        guests.waiter.until(vms, partial(rbac.unbind_all_but, kube, ()))
    run.update(origin=replace(origin, stage="separate"))


def finish(run: Run) -> Changes:
    run.guests.on_each(vms_of(run.plan.nodes), lambda shell, _: rekeying.discard_free_blocks(shell))
    # The disks hold what the hooks did in the source.
    run.update(origin=replace(_origin(run), stage="done"), hooked=run.plan.spec.hooks.after_deploy)
    yield from ()


COPY = Phase("copy", "copy the source's disks", copy, has_work=lambda run: _origin(run).stage == "new")
REKEY = Phase(
    "rekey",
    "give the nodes their own keys and addresses",
    give_keys,
    has_work=lambda run: _origin(run).stage == "copied",
)
OBJECTS = Phase(
    "objects",
    "give Kubernetes' objects the clone's CA and address",
    separate_objects,
    has_work=lambda run: _origin(run).stage == "copied",
)
FINISH = Phase("finish", "record the clone as an ordinary cluster", finish, quiet=True)
