"""The phase of a deploy that fills the cluster's folder. All trust is made here, before any VM boots."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner.cluster.guests import Member, deployed, members
from provisioner.cluster.removal import remove_nodes
from provisioner.config import ClusterSpec
from provisioner.deploy.run import Run
from provisioner.guest import login_files, node_files
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import ClusterRecord, Role
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.nodes import Node, plan_nodes
from provisioner.session.session import Session
from provisioner.state import files, hook_files
from provisioner.state.credentials import keys, kubeconfigs, pki
from provisioner.state.folder import Folder

GROUPS = {
    Role.CONTROL_PLANE: "control_plane",
    Role.WORKER: "workers",
    Role.ETCD: "etcd",
    Role.LOAD_BALANCER: "load_balancers",
}


def write(run: Run) -> None:
    plan, folder = run.plan, run.folder
    # These VMs go before the spec that they were made from is forgotten.
    remove_nodes(run.session, plan.discard, "its settings have changed and it was never Ready")
    run.changed |= bool(plan.discard)
    for hook in run.session.hooks.values():
        run.changed |= hook_files.store(folder, hook)
    run.remember_plan()

    for path in (folder.key, *(folder.host_key(vm.name) for vm in members([*plan.leaving, *plan.nodes]))):
        keys.ssh_key(path)
    pki.ensure(folder.pki)
    for path, content in contents(run.session, plan).items():
        run.changed |= files.write(path, content)
    for node in (node for node in plan.nodes if not node.provisioned):
        everything = node_files.node_files(plan, node, run.state().mirror, certificates(run, node))
        run.changed |= files.write(folder.installer(node.name), node_files.installer(everything))
    run.changed |= kubeconfigs.refresh(plan.record)


def write_update(run: Run, node: Node) -> None:
    """A node that has been Ready gets only the files that may change. The rest are its own by now."""
    live = node_files.live_files(run.plan, node, run.state().mirror)
    files.write(run.folder.installer(node.name), node_files.installer(live))


def contents(session: Session, plan: Plan) -> dict[Path, str]:
    """The files that follow from the plan and the keys."""
    folder, nodes = Folder(plan.record.folder), members(plan.nodes)
    everyone = [*members(plan.leaving), *nodes]
    host_keys = {vm.address: keys.require(folder.host_key(vm.name)).public for vm in everyone}
    return {
        folder.spec: plan.spec.to_yaml(),
        folder.kubeconfig: pki.kubeconfig(folder.pki, plan.record.name, plan.addresses.endpoint),
        folder.known_hosts: login_files.known_hosts(host_keys),
        **_with_paths(session, plan.record, plan.spec.ssh.user, nodes, everyone),
    }


def follow_folder(session: Session, cluster: SeenCluster) -> None:
    """After a restore, as the snapshot may be from before the folder was moved."""
    state, spec = deployed(cluster)
    planned = plan_nodes(ClusterSpec.as_deployed(spec), cluster.record, state.places, cluster.nodes)
    nodes = members(planned)
    for path, content in _with_paths(session, cluster.record, spec["ssh"]["user"], nodes, nodes).items():
        files.write(path, content)


def forget(folder: Folder, node: str) -> None:
    for path in folder.nodes.glob(f"{node}.*"):
        path.unlink()


def certificates(run: Run, node: Node) -> dict[str, bytes]:
    """What the node gets from the host, by its path under kubeadm's folder."""
    folder = run.folder.pki
    if node.role is Role.CONTROL_PLANE:
        return pki.control_plane_files(folder, own_etcd=run.plan.layout.etcd is node.role)
    if node.role is Role.ETCD:
        return pki.etcd_files(folder, node.name, node.address)
    return {"ca.crt": (folder / "ca.crt").read_bytes()} if node.role is Role.LOAD_BALANCER else {}


def _with_paths(
    session: Session, record: ClusterRecord, user: str, nodes: Sequence[Member], everyone: Sequence[Member]
) -> dict[Path, str]:
    """The two files that hold the folder's own path."""
    folder = Folder(record.folder)
    groups = {
        group: {
            vm.name: {"ansible_host": vm.address, "node_files_installer": folder.installer(vm.name)}
            for vm in nodes
            if vm.role is role
        }
        for role, group in GROUPS.items()
    }
    hosts = {vm.name: vm.address for vm in everyone}
    variables = {"cluster_name": record.name, "cluster_kubeconfig": folder.kubeconfig}
    return {
        folder.ssh_config: login_files.ssh_config(
            hosts, user, folder.key, folder.known_hosts, session.site.jump
        ),
        folder.inventory: login_files.inventory(groups, folder.ssh_config, variables),
    }
