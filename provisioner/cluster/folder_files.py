"""The files in a cluster's folder that follow from its plan and its keys, such as the inventory."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner.cluster import stored
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.guest import login_files
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import ClusterRecord, Role
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.nodes import Node, plan_nodes
from provisioner.state import files
from provisioner.state.credentials import keys, pki
from provisioner.state.folder import Folder

GROUPS = {
    Role.CONTROL_PLANE: "control_plane",
    Role.WORKER: "workers",
    Role.ETCD: "etcd",
    Role.LOAD_BALANCER: "load_balancers",
}


def contents(plan: Plan, jump: Sequence[str]) -> dict[Path, str]:
    """Return each file's text by its path. `jump` is the SSH command that leads to a remote host."""
    folder, nodes = Folder(plan.record.folder), vms_of(plan.nodes)
    everyone = [*vms_of(plan.leaving), *nodes]
    host_keys = {vm.address: keys.require(folder.host_key(vm.name)).public for vm in everyone}
    return {
        folder.spec: plan.spec.to_yaml(),
        folder.kubeconfig: pki.kubeconfig(folder.pki, plan.record.name, plan.addresses.endpoint),
        folder.known_hosts: login_files.known_hosts(host_keys),
        **_with_paths(jump, plan.record, plan.spec.ssh.user, nodes, everyone),
    }


def rewrite_paths(cluster: SeenCluster, jump: Sequence[str]) -> None:
    """Write the files that name the folder anew. A restored snapshot may be from before it was moved."""
    state, spec = stored.deployment(cluster)
    planned = plan_nodes(spec, cluster.record, state.places, cluster.nodes)
    nodes = vms_of(planned)
    for path, content in _with_paths(jump, cluster.record, spec.ssh.user, nodes, nodes).items():
        files.write(path, content)


def forget_node(folder: Folder, node: str) -> None:
    for path in folder.nodes.glob(f"{node}.*"):
        path.unlink()


def _with_paths(
    jump: Sequence[str], record: ClusterRecord, user: str, nodes: Sequence[Vm], everyone: Sequence[Vm]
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
        folder.ssh_config: login_files.ssh_config(hosts, user, folder.key, folder.known_hosts, jump),
        folder.inventory: login_files.inventory(groups, folder.ssh_config, variables),
    }


def certificates_for(plan: Plan, node: Node) -> dict[str, bytes]:
    """Return the keys and certificates that the node gets from the host, by path under kubeadm's folder."""
    folder = Folder(plan.record.folder).pki
    if node.role is Role.CONTROL_PLANE:
        return pki.control_plane_files(folder, own_etcd=plan.layout.etcd is node.role)
    if node.role is Role.ETCD:
        return pki.etcd_files(folder, node.name, node.address)
    return {"ca.crt": (folder / "ca.crt").read_bytes()} if node.role is Role.LOAD_BALANCER else {}
