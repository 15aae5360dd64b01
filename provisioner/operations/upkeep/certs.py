"""`certs`: when each certificate expires, and renewing them all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from cryptography import x509

from provisioner.clock import now
from provisioner.cluster import etcd_members, exposing, key_recovery, power, stored
from provisioner.cluster.credentials import attestation
from provisioner.cluster.health import ready, status
from provisioner.cluster.remote import drills
from provisioner.cluster.remote.guests import Guests, deployed_guests
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.errors import ConflictError, GuestError, UnconfirmedError
from provisioner.guest import certificates
from provisioner.plan.model.records import Role
from provisioner.plan.model.seen import SeenCluster, SeenNode
from provisioner.results import Result, Timestamp
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state import files
from provisioner.state.credentials import kubeconfigs, renewal
from provisioner.state.folder import Folder
from provisioner.state.kubectl import merging


@dataclass(frozen=True)
class Certificate(Result):
    """One of a cluster's certificates.

    Attributes:
        node: The node that has it, or None if it is in the cluster's folder.
        path: Its file.
        subject: Whom it identifies.
        expires: When it expires.
        authority: Whether it is a CA, which is never renewed.
    """

    node: str | None
    path: str
    subject: str
    expires: Timestamp
    authority: bool


def listing(session: Session, name: str) -> list[Certificate]:
    cluster = session.hosts.find(name)
    locks.require_owner(session.site, cluster.record)
    with closing(deployed_guests(session, cluster)) as guests:
        found = [_entry(None, str(path), own) for path, own in renewal.in_folder(guests.folder.pki).items()]
        for node in _nodes_with_certificates(cluster):
            if not node.reachable:
                session.report.warn(f"{node.record.name} is not running, so its certificates are left out")
        running = vms_of([node for node in _nodes_with_certificates(cluster) if node.reachable])
        for vm, answer in guests.shells.each(running, certificates.read).items():
            if isinstance(answer, GuestError):
                session.report.warn(f"the certificates of {vm.name} are left out: {answer.cause}")
            else:
                # A node's copies of the CAs say nothing new.
                found += [
                    e
                    for path, own in _parsed(answer).items()
                    if not (e := _entry(vm.name, path, own)).authority
                ]
    return found


def renew(session: Session, name: str, *, yes: bool, overcommit: bool) -> None:
    """This needs only SSH, so it works on a cluster whose certificates have expired."""
    with locks.holding(session, name, "certs") as held:
        cluster, folder = held.cluster, Folder(held.cluster.record.folder)
        _, spec = stored.deployment(cluster)
        stored.refuse_unfinished(cluster)
        drills.refuse_partitioned(cluster)
        for path, own in renewal.in_folder(folder.pki).items():
            if renewal.is_authority(own) and own.not_valid_after_utc < now():
                raise ConflictError(
                    f"the CA {path} has expired, and cannot be renewed", hint="--rotate-ca makes new CAs"
                )
        power.check_startable(session, cluster, cluster.nodes, overcommit=overcommit)
        if not yes:
            raise UnconfirmedError(
                "this restarts the control plane and every kubelet", hint="pass --yes to go ahead"
            )
        key_recovery.recover(session, cluster)
        serving = status.status(cluster, session.site, patient=True).tolerates
        vms = vms_of(_nodes_with_certificates(cluster))
        with session.report.phase("renew"):
            _renew_folder(cluster, folder)
            merging.refresh(cluster.record, session.report.warn)
        with (
            closing(deployed_guests(session, cluster)) as guests,
            exposing.reopening(session, cluster.record),
        ):
            with session.report.phase("boot"):
                stopped_at = power.boot_to_ssh(session, guests, cluster, cluster.nodes, overcommit=overcommit)
            with session.report.phase("renew"):
                attestation.verify(guests, spec, vms)
                for vm in vms:
                    guests.waiter.retry([vm], partial(_renew_node, guests, vm))
                # This time, the nodes with a TPM store their renewed certificates.
                attestation.verify(guests, spec, vms)
            for batch in _rounds(vms, one_at_a_time=bool(serving) and not stopped_at):
                with session.report.phase("restart"):
                    if len(batch) == 1 and serving and batch[0].role is cluster.layout.etcd:
                        etcd_members.transfer_leadership(
                            guests.clients.etcd,
                            guests.waiter,
                            [vm for vm in vms if vm.role is batch[0].role],
                            batch[0],
                        )
                    guests.playbooks.run("restart.yml", batch, guests.tuning.kubeadm)
                    stopped_at |= {vm.name: now() for vm in batch}
                    ready.reach(guests, spec, vms_of(cluster.nodes), stopped_at=stopped_at)


def _rounds(vms: Sequence[Vm], *, one_at_a_time: bool) -> list[Sequence[Vm]]:
    """Group the restarts. A cluster that survives a failure restarts node by node, and goes on serving.

    Any other may need all of its nodes to come back, so they restart together.
    """
    if not one_at_a_time:
        return [vms]
    workers = [vm for vm in vms if vm.role is Role.WORKER]
    return [*([vm] for vm in vms if vm not in workers), *([workers] if workers else [])]


def _renew_folder(cluster: SeenCluster, folder: Folder) -> None:
    for path, old in renewal.in_folder(folder.pki).items():
        if new := renewal.renewed(folder.pki, old):
            files.write(path, new)
    kubeconfigs.rewrite(cluster.record)


def _renew_node(guests: Guests, vm: Vm) -> None:
    new = {}
    for path, old in _parsed(certificates.read(guests.shells.of(vm))).items():
        # A worker is not trusted, so only certificates in its own name are renewed for it.
        own = vm.role is not Role.WORKER or f"CN=system:node:{vm.name}" in old.subject.rfc4514_string().split(
            ","
        )
        if own and (pem := renewal.renewed(guests.folder.pki, old)):
            new[path] = pem
        elif not renewal.is_authority(old):
            guests.report.warn(f"{path} on {vm.name} is not the cluster's own, and is not renewed")
    certificates.write(guests.shells.of(vm), new)
    guests.report.say(f"renewed {len(new)} certificates", vm.name)


def _nodes_with_certificates(cluster: SeenCluster) -> list[SeenNode]:
    return [node for node in cluster.nodes if node.record.role is not Role.LOAD_BALANCER]


def _parsed(pems: Mapping[str, str]) -> dict[str, x509.Certificate]:
    return {path: found for path, pem in pems.items() if (found := renewal.parse(pem))}


def _entry(node: str | None, path: str, found: x509.Certificate) -> Certificate:
    subject = found.subject.rfc4514_string()
    return Certificate(node, path, subject, found.not_valid_after_utc, renewal.is_authority(found))
