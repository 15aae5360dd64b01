"""`access`: kubeconfigs that expire, with no more rights than their holders need."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from provisioner.cluster import exposing, key_recovery, stored
from provisioner.cluster.credentials import bindings
from provisioner.cluster.health import expiry
from provisioner.cluster.remote.guests import Guests, deployed_guests
from provisioner.errors import ConfigError, ConflictError, ProvisionerError
from provisioner.kube import rbac
from provisioner.plan import access
from provisioner.plan.access import Rights
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network import faults
from provisioner.plan.network.addresses import Addresses
from provisioner.results import Result, Timestamp
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state import drills, files
from provisioner.state.credentials import grants, pki
from provisioner.state.credentials.grants import Issued
from provisioner.state.folder import Folder
from provisioner.state.model import State

# An API server that runs gets this many of its request timeouts to answer.
PATIENCE = 3


@dataclass(frozen=True)
class Grant(Result):
    """One user's access to one cluster.

    Attributes:
        name: The cluster's name.
        user: The user's name.
        role: `view`, `edit`, `admin` or `cluster-admin`.
        namespace: The one namespace in which the role holds, or None for the whole cluster.
        expires: When the kubeconfig stops working.
        kubeconfig: Where the kubeconfig was written.
    """

    name: str
    user: str
    role: str
    namespace: str | None
    expires: Timestamp
    kubeconfig: Path


def listing(session: Session, name: str) -> list[Grant]:
    cluster = session.hosts.find(name)
    locks.require_owner(session.site, cluster.record)
    stored.deployment(cluster)
    return _described(name, grants.in_force(Folder(cluster.record.folder)))


def grant(session: Session, name: str, wanted: Sequence[Rights], output: Path | None) -> list[Grant]:
    """A user has one grant in a cluster, so a new one ends the old."""
    if output and output.exists() and not output.is_dir():
        raise ConfigError(f"{output} is not a folder", hint="give --output a folder, which may be new")
    with locks.holding(session, name, "access grant") as held:
        cluster, folder = held.cluster, Folder(held.cluster.record.folder)
        state, _ = stored.deployment(cluster)
        stored.refuse_unfinished(cluster)
        _refuse_addons(state, wanted)
        key_recovery.recover_pki(session, cluster)
        wanted = _with_earlier_quotas(wanted, grants.in_force(folder))
        place, authority = output or folder.access, grants.authority(folder)
        new = [
            Issued(
                r, secrets.token_hex(access.SERIAL_BYTES), authority, place / f"{name}.{r.user}.kubeconfig"
            )
            for r in wanted
        ]
        kept, replaced = _split(folder, [rights.user for rights in wanted])
        with session.report.phase("grant"), closing(deployed_guests(session, cluster)) as guests:
            if serving := _can_answer(cluster):
                expiry.check_not_expired(folder, name)
                _refuse_ways_out(guests, wanted)
            place.mkdir(mode=0o700, parents=True, exist_ok=True)
            if serving:
                # The record follows, so that it never has a grant that the cluster refuses.
                _bind(guests, [*kept, *new], back_to=[*kept, *replaced])
            grants.store(folder, [*kept, *new])
            if serving:
                with exposing.reopening(session, cluster.record):
                    folder.grants_pending.unlink(missing_ok=True)
            else:
                _defer(session, cluster)
            _delete_own_files(folder, replaced)
            for each in new:
                files.write(each.kubeconfig, _kubeconfig(cluster.record, each))
            session.report.warn(
                *(f"the earlier kubeconfig of {e.rights.user} no longer works" for e in replaced)
            )
            if cluster.record.exposure is None:
                session.report.warn(
                    "without `expose`, a kubeconfig works only where the nodes can be reached"
                )
        return _described(name, new)


def revoke(session: Session, name: str, users: Sequence[str]) -> list[Grant]:
    """The record changes first, so the grant ends whatever else fails."""
    with locks.holding(session, name, "access revoke", partly=True) as held:
        cluster, folder = held.cluster, Folder(held.cluster.record.folder)
        stored.deployment(cluster)
        kept, ended = _split(folder, access.user_names(users))
        if not (ended or grants.are_pending(folder)):
            return []
        with session.report.phase("revoke"), closing(deployed_guests(session, cluster)) as guests:
            was_pending = grants.are_pending(folder)
            grants.mark_pending(folder)
            grants.store(folder, kept)
            _delete_own_files(folder, ended)
            if not _can_answer(cluster):
                _defer(session, cluster)
                return _described(name, ended)
            try:
                unbind = partial(rbac.unbind_all_but, guests.clients.kube, [each.identity for each in kept])
                guests.waiter.until([], unbind, PATIENCE * guests.tuning.request)
            except ProvisionerError as error:
                _defer(session, cluster)
                error.hint = f"mend the cluster; `provisioner start {name}` then ends the grant there too"
                raise
            if not was_pending:
                folder.grants_pending.unlink()
            _warn_of_bindings_for_all(guests)
        return _described(name, ended)


def _split(folder: Folder, users: Sequence[str]) -> tuple[list[Issued], list[Issued]]:
    """Return the grants of all other users, and those of `users`."""
    every = grants.in_force(folder)
    return [e for e in every if e.rights.user not in users], [e for e in every if e.rights.user in users]


def _can_answer(cluster: SeenCluster) -> bool:
    return faults.can_answer(drills.of(cluster), cluster)


def _with_earlier_quotas(wanted: Sequence[Rights], earlier: Sequence[Issued]) -> list[Rights]:
    """A namespace keeps its quota, so the record must too, for a restore that makes the namespace anew."""
    quotas = {each.rights.namespace: each.rights.quota for each in earlier if each.rights.quota}
    return [replace(rights, quota=rights.quota or quotas.get(rights.namespace, {})) for rights in wanted]


def _refuse_addons(state: State, wanted: Sequence[Rights]) -> None:
    for name, addon in state.addons.items():
        if any(rights.namespace == addon.namespace for rights in wanted):
            raise ConflictError(
                f"the namespace {addon.namespace} holds the add-on {name}", hint="choose another namespace"
            )


def _refuse_ways_out(guests: Guests, wanted: Sequence[Rights]) -> None:
    for namespace in filter(None, dict.fromkeys(rights.namespace for rights in wanted)):
        ask = partial(rbac.way_out, guests.clients.kube, namespace)
        if fault := guests.waiter.poll([], ask, PATIENCE * guests.tuning.request):
            raise ConflictError(f"the namespace {namespace} {fault}", hint="choose another namespace")


def _warn_of_bindings_for_all(guests: Guests) -> None:
    ask = partial(rbac.bound_to, guests.clients.kube, (*rbac.AUTHENTICATED, *rbac.ANONYMOUS))
    if found := guests.waiter.poll([], ask, PATIENCE * guests.tuning.request):
        guests.report.warn(
            f"these role bindings are for everyone, so a revoked file keeps their rights: {', '.join(found)}"
        )


def _bind(guests: Guests, wanted: Sequence[Issued], back_to: Sequence[Issued]) -> None:
    apply = partial(bindings.apply, guests.clients.kube, warn=guests.report.warn)
    try:
        guests.waiter.until([], partial(apply, wanted), PATIENCE * guests.tuning.request)
    except ProvisionerError:
        with suppress(ProvisionerError):
            apply(back_to)
        raise


def _defer(session: Session, cluster: SeenCluster) -> None:
    grants.mark_pending(Folder(cluster.record.folder))
    exposing.restart_forwarders(session, cluster)
    closed = ", and its exposed ports are closed until then" if cluster.record.exposure else ""
    session.report.say(f"the cluster learns of this at its next `start` or `resume`{closed}")


def _kubeconfig(record: ClusterRecord, issued: Issued) -> str:
    endpoint = record.exposure.endpoint if record.exposure else Addresses.of(record).endpoint
    leaf = pki.Leaf(issued.rights.user, "ca", issued.identity, ends=issued.rights.expires)
    return pki.user_kubeconfig(
        Folder(record.folder).pki, record.name, endpoint, leaf, issued.rights.namespace
    )


def _delete_own_files(folder: Folder, ended: Sequence[Issued]) -> None:
    """A file that was written elsewhere is the user's by now."""
    for each in ended:
        (folder.access / each.kubeconfig.name).unlink(missing_ok=True)


def _described(name: str, issued: Sequence[Issued]) -> list[Grant]:
    return [
        Grant(name, e.rights.user, e.rights.role, e.rights.namespace, e.rights.expires, e.kubeconfig)
        for e in issued
    ]
