"""`etcd restore`: every member starts afresh from one backup."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from uuid import uuid4

from provisioner.cluster import key_recovery, removal
from provisioner.cluster.guests import Guests, Member, deployed, guests_of, members
from provisioner.cluster.health import ready
from provisioner.config import ClusterSpec
from provisioner.deploy import planning
from provisioner.errors import ConflictError, UnconfirmedError
from provisioner.guest import kubeadm
from provisioner.kube import apiserver, drain, etcd, node_labels
from provisioner.operations import power
from provisioner.plan.images import numbers
from provisioner.plan.model.records import Role
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.nodes import plan_nodes
from provisioner.session.session import Session, now
from provisioner.state import backups, files
from provisioner.state.folder import Folder, State

UPLOAD = "/var/lib/provisioner/etcd-backup.db"
KUBEADM_CONFIG = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config"


def restore(session: Session, name: str, path: Path, *, yes: bool, overcommit: bool) -> None:
    with session.holding(name, "etcd restore") as held:
        cluster, folder = held.cluster, Folder(held.cluster.record.folder)
        state, spec = deployed(cluster)
        planning.refuse_half_restored(folder, name, etcd_too=False)
        key_recovery.recover_ssh(session, cluster)
        key_recovery.try_recover_pki(session, cluster)
        backups.check(path, (folder.pki / "ca.crt").read_bytes())
        nodes = [n for n in cluster.nodes if n.record.provisioned and n.record.name not in state.leaving]
        vms, role = members(nodes), Role.ETCD if spec["etcd"]["count"] else Role.CONTROL_PLANE
        voters = [vm for vm in vms if vm.role is role]
        if not voters or all(vm.role is not Role.CONTROL_PLANE for vm in vms):
            raise ConflictError("a restore needs a node for etcd and an API server, and their VMs are gone")
        power.check_startable(session, cluster, nodes, overcommit=overcommit)
        if not yes:
            raise UnconfirmedError(
                f"this drops all that the cluster has stored since {path} was made",
                hint="pass --yes to go ahead",
            )
        with closing(guests_of(session, cluster)) as guests:
            with session.phase("boot"):
                power.rouse(guests, cluster, nodes)
            dead = dict.fromkeys(state.places, now())
            with session.phase("restore"):
                variables = _unpack(guests, path, voters, kubeadm.etcd_folder(spec["kubeadm"]))
                files.write(folder.restoring_etcd, "")
                # They could keep the old etcd alive, behind the same API address.
                strays = [
                    n for n in cluster.nodes if n not in nodes and n.record.role in (role, Role.CONTROL_PLANE)
                ]
                removal.remove_nodes(session, strays, "it was half added or half removed")
                kubelets = [vm for vm in vms if vm.role is not Role.LOAD_BALANCER]
                guests.play("swap-etcd.yml", kubelets, guests.tuning.kubeadm, variables=variables)
                # A node whose VM is lost is now no member, and the next deploy makes it anew.
                # And the backup may have other add-ons, so the next deploy applies each again.
                addons = {name: replace(each, digest=None) for name, each in state.addons.items()}
                folder.write(replace(state, joined=frozenset(vm.name for vm in vms), addons=addons))
                folder.restoring_etcd.unlink()
            with session.phase("ready"):
                guests.retry(vms, partial(_forget_the_past, guests, cluster, vms))
                ready.wait(guests, spec, vms, dead=dead)
                guests.retry(vms, partial(_mark, guests, cluster, state))


def _unpack(guests: Guests, path: Path, voters: Sequence[Member], data: str) -> dict[str, str]:
    """Each member unpacks the backup before any stops, so one that etcd rejects costs nothing.
    Returns the playbooks' variables."""
    for vm in voters:
        guests.session.say("sending the backup", vm.name)
        guests.retry([vm], partial(guests.shell(vm).upload, path, UPLOAD))
    variables = {
        "etcd_data_folder": data,
        "etcd_data_members": ",".join(f"{vm.name}={etcd.peer_url(vm.address)}" for vm in voters),
        # A new cluster ID, so that a member from before, should it come back, is not listened to.
        "etcd_data_token": uuid4().hex,
        # Revisions jump past all so far, an earlier restore's too, or clients would trust their caches.
        "etcd_data_bump": str(int(now().timestamp()) * 1000),
    }
    guests.play("unpack-etcd.yml", voters, guests.tuning.kubeadm, variables=variables)
    return variables


def _forget_the_past(guests: Guests, cluster: SeenCluster, vms: Sequence[Member]) -> None:
    """The backup may be older than a node's removal, or than an upgrade."""
    api = guests.kube
    for name, node in api.nodes().items():
        if node_labels.ANNOTATION in node["metadata"].get("annotations", {}) and all(
            vm.name != name for vm in vms
        ):
            drain.forget(api, name)
    version = max((node.record.kubernetes for node in cluster.control_plane), key=numbers)
    if found := api.get(KUBEADM_CONFIG):
        old = found["data"]["ClusterConfiguration"]
        if (new := re.sub(r"(?m)^kubernetesVersion: .*$", f"kubernetesVersion: v{version}", old)) != old:
            api.patch(KUBEADM_CONFIG, {"data": {"ClusterConfiguration": new}})
            guests.session.warn(
                "the backup is from before an upgrade, so kube-proxy and CoreDNS are the older ones"
            )


def _mark(guests: Guests, cluster: SeenCluster, state: State) -> None:
    spec = ClusterSpec.as_deployed(state.spec or {})
    # A Node that the backup lacked has registered by itself, without what `kubeadm upgrade` looks for.
    registered = guests.kube.nodes()
    for node in cluster.nodes:
        if node.record.name in registered and numbers(node.record.kubernetes) < (1, 34):
            annotations = {"kubeadm.alpha.kubernetes.io/cri-socket": kubeadm.CRI_SOCKET}
            guests.kube.patch(
                f"{apiserver.NODES}/{node.record.name}", {"metadata": {"annotations": annotations}}
            )
    node_labels.apply(guests.kube, plan_nodes(spec, cluster.record, state.places, cluster.nodes))
