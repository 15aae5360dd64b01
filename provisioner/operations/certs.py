"""`certs`: when each certificate expires, and renewing them all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from cryptography import x509

from provisioner.cluster import key_recovery, quorum
from provisioner.cluster.guests import Guests, Member, deployed, guests_of, members
from provisioner.cluster.health import ready
from provisioner.errors import ConflictError, GuestError, UnconfirmedError
from provisioner.guest import certificates
from provisioner.operations import power, status
from provisioner.plan.model.records import Role
from provisioner.plan.model.seen import SeenCluster, SeenNode
from provisioner.session.session import Session, now
from provisioner.state import files
from provisioner.state.credentials import kubeconfigs, renewal
from provisioner.state.folder import Folder


@dataclass(frozen=True)
class Certificate:
    """`node` is None for one in the cluster's folder. An `authority` is never renewed."""

    node: str | None
    path: str
    subject: str
    expires: datetime
    authority: bool

    def to_json(self) -> dict[str, object]:
        return {**vars(self), "expires": self.expires.isoformat()}


def listing(session: Session, name: str) -> list[Certificate]:
    cluster = session.find(name)
    session.require_owner(cluster.record)
    with closing(guests_of(session, cluster)) as guests:
        found = [_entry(None, str(path), own) for path, own in renewal.in_folder(guests.folder.pki).items()]
        for node in _holders(cluster):
            if not node.reachable:
                session.warn(f"{node.record.name} is not running, so its certificates are left out")
        running = members([node for node in _holders(cluster) if node.reachable])
        for vm, answer in guests.each(running, certificates.read).items():
            if isinstance(answer, GuestError):
                session.warn(f"the certificates of {vm.name} are left out: {answer.cause}")
            else:
                # A node's copies of the CAs say nothing new.
                found += [
                    e
                    for path, own in _parsed(answer).items()
                    if not (e := _entry(vm.name, path, own)).authority
                ]
    return found


def renew(session: Session, name: str, *, yes: bool, overcommit: bool) -> None:
    """Needs only SSH, so it works on a cluster whose certificates have expired."""
    with session.holding(name, "certs") as held:
        cluster, folder = held.cluster, Folder(held.cluster.record.folder)
        _, spec = deployed(cluster)
        power.refuse_unfinished(cluster)
        for path, own in renewal.in_folder(folder.pki).items():
            if renewal.is_authority(own) and own.not_valid_after_utc < now():
                raise ConflictError(
                    f"the CA {path} has expired, and cannot be renewed", hint="deploy a new cluster"
                )
        power.check_startable(session, cluster, cluster.nodes, overcommit=overcommit)
        if not yes:
            raise UnconfirmedError(
                "this restarts the control plane and every kubelet", hint="pass --yes to go ahead"
            )
        key_recovery.recover(session, cluster)
        serving = status.status(cluster, session.site, patient=True).tolerates
        vms = members(_holders(cluster))
        with session.phase("renew"):
            _renew_folder(cluster, folder)
        with closing(guests_of(session, cluster)) as guests:
            with session.phase("boot"):
                dead = power.rouse(guests, cluster, cluster.nodes)
            with session.phase("renew"):
                for vm in vms:
                    guests.retry([vm], partial(_renew_node, guests, vm))
            for batch in _rounds(vms, one_at_a_time=bool(serving) and not dead):
                with session.phase("restart"):
                    if len(batch) == 1 and serving and batch[0].role is cluster.layout.etcd:
                        quorum.relieve(guests, [vm for vm in vms if vm.role is batch[0].role], batch[0])
                    guests.play("restart.yml", batch, guests.tuning.kubeadm)
                    dead |= {vm.name: now() for vm in batch}
                    ready.wait(guests, spec, members(cluster.nodes), dead=dead)


def _rounds(vms: Sequence[Member], *, one_at_a_time: bool) -> list[Sequence[Member]]:
    """A cluster that can take a failure goes on serving. Any other may need all of its nodes at once."""
    if not one_at_a_time:
        return [vms]
    workers = [vm for vm in vms if vm.role is Role.WORKER]
    return [*([vm] for vm in vms if vm not in workers), *([workers] if workers else [])]


def _renew_folder(cluster: SeenCluster, folder: Folder) -> None:
    for path, old in renewal.in_folder(folder.pki).items():
        if new := renewal.renewed(folder.pki, old):
            files.write(path, new)
    kubeconfigs.rewrite(cluster.record)


def _renew_node(guests: Guests, vm: Member) -> None:
    new = {}
    for path, old in _parsed(certificates.read(guests.shell(vm))).items():
        # What a worker shows is not to be trusted: it gets no more time on another's identity.
        own = vm.role is not Role.WORKER or f"CN=system:node:{vm.name}" in old.subject.rfc4514_string().split(
            ","
        )
        if own and (pem := renewal.renewed(guests.folder.pki, old)):
            new[path] = pem
        elif not renewal.is_authority(old):
            guests.session.warn(f"{path} on {vm.name} is not the cluster's own, and is not renewed")
    certificates.write(guests.shell(vm), new)
    guests.session.say(f"renewed {len(new)} certificates", vm.name)


def _holders(cluster: SeenCluster) -> list[SeenNode]:
    return [node for node in cluster.nodes if node.record.role is not Role.LOAD_BALANCER]


def _parsed(pems: Mapping[str, str]) -> dict[str, x509.Certificate]:
    return {path: found for path, pem in pems.items() if (found := renewal.parse(pem))}


def _entry(node: str | None, path: str, found: x509.Certificate) -> Certificate:
    subject = found.subject.rfc4514_string()
    return Certificate(node, path, subject, found.not_valid_after_utc, renewal.is_authority(found))
