"""`etcd restore`: every member starts afresh from one backup."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from uuid import uuid4

from packaging.version import Version

from provisioner.clock import now
from provisioner.cluster import etcd_members, exposing, key_recovery, power, removal, stored
from provisioner.cluster.health import ready
from provisioner.cluster.remote import drills
from provisioner.cluster.remote.guests import Guests, deployed_guests
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.config import ClusterSpec
from provisioner.errors import ConflictError, UnconfirmedError
from provisioner.guest import kubeadm
from provisioner.guest.rekeying import ETCD_BACKUP
from provisioner.kube import apiserver, drain, node_labels, trust
from provisioner.kube.apiserver import Kube
from provisioner.plan.model.records import Role
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.nodes import plan_nodes
from provisioner.plan.settings import parts
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state import backups, files
from provisioner.state.credentials import grants, rotation
from provisioner.state.folder import Folder
from provisioner.state.model import State


def restore(session: Session, name: str, path: Path, *, yes: bool, overcommit: bool) -> None:
    with locks.holding(session, name, "etcd restore") as held:
        cluster, folder = held.cluster, Folder(held.cluster.record.folder)
        state, spec = stored.deployment(cluster)
        stored.refuse_half_restored(folder, name, etcd_too=False, keys_too=False)
        drills.refuse_partitioned(cluster)
        key_recovery.recover_ssh(session, cluster)
        key_recovery.try_recover_pki(session, cluster)
        backups.check(path, (folder.pki / "ca.crt").read_bytes(), *rotation.retired(folder))
        nodes = [n for n in cluster.nodes if n.record.provisioned and n.record.name not in state.leaving]
        vms, role = vms_of(nodes), Role.ETCD if spec.etcd.count else Role.CONTROL_PLANE
        voters = [vm for vm in vms if vm.role is role]
        if not voters or all(vm.role is not Role.CONTROL_PLANE for vm in vms):
            raise ConflictError("a restore needs a node for etcd and an API server, and their VMs are gone")
        power.check_startable(session, cluster, nodes, overcommit=overcommit)
        if not yes:
            raise UnconfirmedError(
                f"this drops all that the cluster has stored since {path} was made",
                hint="pass --yes to go ahead",
            )
        with closing(deployed_guests(session, cluster)) as guests:
            with session.report.phase("boot"):
                power.boot_to_ssh(session, guests, cluster, nodes, overcommit=overcommit)
            stopped_at = dict.fromkeys(state.places, now())
            with session.report.phase("restore"):
                variables = _unpack(guests, path, voters, kubeadm.etcd_folder(spec.kubeadm))
                files.write(folder.restoring_etcd, "")
                grants.mark_pending(folder)
                exposing.restart_forwarders(session, cluster)
                # Nodes that were half added or half removed could keep the old etcd alive.
                strays = [
                    n for n in cluster.nodes if n not in nodes and n.record.role in (role, Role.CONTROL_PLANE)
                ]
                removal.remove_nodes(session, strays, "it was half added or half removed")
                kubelets = [vm for vm in vms if vm.role is not Role.LOAD_BALANCER]
                guests.playbooks.run("swap-etcd.yml", kubelets, guests.tuning.kubeadm, variables=variables)
                # A node whose VM is lost is now no member, and the next deploy makes it anew.
                # The backup may have other add-ons, so the next deploy applies each again.
                addons = {name: replace(each, digest=None) for name, each in state.addons.items()}
                joined, configured = frozenset(vm.name for vm in vms), _configured(session, state)
                folder.write(replace(state, joined=joined, addons=addons, configured=configured))
                folder.restoring_etcd.unlink()
            if folder.rotation.exists():
                session.report.warn(
                    f"the cluster is Ready once `provisioner certs {name} --rotate-ca` has finished"
                )
                return
            with session.report.phase("ready"), exposing.reopening(session, cluster.record):
                guests.waiter.retry(vms, partial(_update_stale_objects, guests, cluster, vms))
                ready.reach(guests, spec, vms, stopped_at=stopped_at)
                guests.waiter.retry(vms, partial(_restore_labels, guests.clients.kube, cluster, spec, state))


def _configured(session: Session, state: State) -> Mapping[str, parts.Digests]:
    """If the settings have ever changed, the backup's ConfigMaps may hold earlier ones."""
    if parts.CLUSTER not in state.configured:
        return state.configured
    session.report.warn(
        "the backup may have earlier settings of kubeadm and kube-proxy: deploy again to store the file's"
    )
    unknown = dict.fromkeys((parts.KUBEADM, parts.KUBE_PROXY), parts.UNKNOWN)
    return {**state.configured, parts.CLUSTER: unknown}


def _unpack(guests: Guests, path: Path, voters: Sequence[Vm], data: str) -> dict[str, str]:
    """Unpack the backup on each member, and return the variables for the playbooks.

    No member has been stopped yet, so a backup that etcd rejects does no harm.
    """
    for vm in voters:
        guests.report.say("sending the backup", vm.name)
        guests.waiter.retry([vm], partial(guests.shells.of(vm).upload, path, ETCD_BACKUP))
    variables = {
        "etcd_restore_folder": data,
        "etcd_restore_members": etcd_members.initial_cluster(voters),
        # This gives etcd a new cluster ID, so that a former member is ignored if it comes back.
        "etcd_restore_token": uuid4().hex,
        "etcd_restore_bump": str(etcd_members.revision_bump()),
    }
    guests.playbooks.run("unpack-etcd.yml", voters, guests.tuning.kubeadm, variables=variables)
    return variables


def _update_stale_objects(guests: Guests, cluster: SeenCluster, vms: Sequence[Vm]) -> None:
    """The backup may be older than a node's removal, an upgrade, or the cluster's CA."""
    api, authority = guests.clients.kube, (guests.folder.pki / "ca.crt").read_text()
    if not trust.is_published(api, authority):
        trust.replace_authority(api, authority, guests.report.warn)
        guests.report.warn(
            "the backup is from before the CAs were rotated: restart the pods that use the API"
        )
    for name, node in api.nodes().items():
        if node_labels.ANNOTATION in node["metadata"].get("annotations", {}) and all(
            vm.name != name for vm in vms
        ):
            drain.forget(api, name)
    version = max((node.record.kubernetes for node in cluster.control_plane), key=Version)
    if found := api.get(trust.KUBEADM_CONFIG):
        old = found["data"]["ClusterConfiguration"]
        if (new := re.sub(r"(?m)^kubernetesVersion: .*$", f"kubernetesVersion: v{version}", old)) != old:
            api.patch(trust.KUBEADM_CONFIG, {"data": {"ClusterConfiguration": new}})
            guests.report.warn(
                "the backup is from before an upgrade, so kube-proxy and CoreDNS are the older ones"
            )


def _restore_labels(kube: Kube, cluster: SeenCluster, spec: ClusterSpec, state: State) -> None:
    # A Node that the backup lacked has registered by itself, without what `kubeadm upgrade` looks for.
    registered = kube.nodes()
    for node in cluster.nodes:
        if node.record.name in registered and Version(node.record.kubernetes) < Version("1.34"):
            annotations = {"kubeadm.alpha.kubernetes.io/cri-socket": kubeadm.CRI_SOCKET}
            kube.patch(f"{apiserver.NODES}/{node.record.name}", {"metadata": {"annotations": annotations}})
    node_labels.apply(kube, plan_nodes(spec, cluster.record, state.places, cluster.nodes))
