"""`certs --rotate-ca`: new CAs and keys, after which no earlier credential works."""

from __future__ import annotations

from contextlib import closing
from functools import partial

from provisioner.cluster import exposing, folder_files, key_recovery, power, stored, suspension
from provisioner.cluster.credentials import attestation, rekey
from provisioner.cluster.credentials.node_files import Identity
from provisioner.cluster.health import ready
from provisioner.cluster.remote import drills
from provisioner.cluster.remote.guests import Guests, deployed_guests
from provisioner.cluster.remote.vms import vms_of
from provisioner.config import ClusterSpec
from provisioner.errors import ConflictError, UnconfirmedError
from provisioner.guest import kubeadm, rekeying
from provisioner.kube import rbac, trust
from provisioner.plan.model.records import ALTERNATE_PREFIX
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network.addresses import Addresses
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state import saved
from provisioner.state.credentials import grants, kubeconfigs, rotation
from provisioner.state.folder import Folder
from provisioner.state.kubectl import merging


def rotate(session: Session, name: str, *, yes: bool, overcommit: bool) -> None:
    """This needs only SSH and no old key but the login, so it also helps if a CA has expired or is lost."""
    with locks.holding(session, name, "certs") as held:
        cluster, folder = suspension.settled(session, held.cluster), Folder(held.cluster.record.folder)
        state, spec = stored.deployment(cluster)
        stored.refuse_unfinished(cluster, keys_too=False)
        drills.refuse_partitioned(cluster)
        lost = sorted(state.joined - {node.record.name for node in cluster.nodes})
        # No node can be replaced in the middle of a rotation, so that one goes on without it.
        if lost and not folder.rotation.exists():
            raise ConflictError(
                f"the VM of {', '.join(lost)} has been removed",
                hint=f"run `provisioner replace {name} {' '.join(lost)}` first",
            )
        power.check_startable(session, cluster, cluster.nodes, overcommit=overcommit)
        if not (yes or folder.rotation.exists()):
            raise UnconfirmedError(
                "this ends every kubeconfig and token, and restarts the control plane and most pods",
                hint="pass --yes to go ahead",
            )
        key_recovery.recover_ssh(session, cluster)
        with closing(deployed_guests(session, cluster)) as guests:
            with session.report.phase("boot"):
                power.boot_to_ssh(session, guests, cluster, cluster.nodes, overcommit=overcommit)
            with session.report.phase("keys"):
                attestation.verify(guests, spec, vms_of(cluster.nodes))
                _renew_folder(session, guests, cluster)
            with session.report.phase("rotate"):
                _renew_nodes(guests, cluster, spec)
                rotation.end(folder)
            _warn_of_snapshots(session, folder, name)
            with session.report.phase("ready"), exposing.reopening(session, cluster.record):
                ready.reach(guests, spec, vms_of(cluster.nodes), stopped_at={}, whole=not lost)


def _renew_folder(session: Session, guests: Guests, cluster: SeenCluster) -> None:
    folder, vms = guests.folder, vms_of(cluster.nodes)
    # A node that cannot be reached ends the command before anything has changed.
    guests.on_each(vms, lambda shell, _: shell.connect())
    kubeconfigs.mark_copy(cluster.record)
    rotation.begin(folder)
    old, new = rotation.logins(folder)
    guests.on_each(vms, lambda shell, _: rekeying.admit_login(shell, new))
    if ended := grants.in_force(folder):
        guests.report.warn(
            f"the grants of {', '.join(each.rights.user for each in ended)} end; grant them again"
        )
    # This closes the exposed ports until the cluster is Ready, as old bootstrap tokens work for a while yet.
    grants.store(folder, [])
    grants.mark_pending(folder)
    exposing.restart_forwarders(session, cluster)
    for path in folder.access.glob("*.kubeconfig"):
        path.unlink()
    rotation.commit(folder)
    kubeconfigs.rewrite(cluster.record)
    merging.refresh(cluster.record, guests.report.warn)
    folder_files.rewrite_authority(folder)
    guests.on_each(vms, lambda shell, _: rekeying.forget_login(shell, old))


def _renew_nodes(guests: Guests, cluster: SeenCluster, spec: ClusterSpec) -> None:
    vms, endpoint = vms_of(cluster.nodes), Addresses.of(cluster.record).endpoint
    certified, with_tpm = kubeadm.certifies_kubelets(spec.kubeadm), attestation.with_tpm(spec, vms)
    identity = Identity(guests.folder.pki, endpoint, cluster.layout.etcd, certified, with_tpm=with_tpm)
    rekey.stop_and_install(guests, vms, identity)
    rekey.start_control_plane(guests, vms)
    with rekey.superuser(guests, vms) as kube:
        rekey.publish(guests, vms, kube, spec)
        if found := guests.waiter.retry(vms, partial(rbac.bound_to, kube, rbac.ANONYMOUS)):
            guests.report.warn(
                f"these role bindings give rights to anyone who reaches the API: {', '.join(found)};"
                " delete those that are not yours"
            )
        restarting = guests.waiter.retry(vms, partial(trust.pods_with_tokens, kube))
    guests.report.say(f"restarting the containers of {sum(map(len, restarting.values()))} pods")
    rekey.release(guests, vms, restarting)


def _warn_of_snapshots(session: Session, folder: Folder, name: str) -> None:
    if labels := sorted({each.removeprefix(ALTERNATE_PREFIX) for each in saved.with_other_keys(folder)}):
        session.report.warn(
            f"these snapshots hold the old keys, which a restore would bring back: {', '.join(labels)};"
            f" `provisioner snapshot create {name} --label LABEL --replace` takes one anew"
        )
