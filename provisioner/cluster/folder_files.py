"""The files in a cluster's folder that follow from its plan and its keys, such as the inventory."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner.cluster import stored
from provisioner.cluster.remote.vms import Vm, vm_of, vms_of
from provisioner.guest import kubeadm, login_files, variables
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import ClusterRecord, Role
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.nodes import Node, plan_nodes
from provisioner.plan.tuning import tuning_for
from provisioner.state import files, stored_spec
from provisioner.state.credentials import key_pairs, keys, pki
from provisioner.state.folder import Folder

GROUPS = {
    Role.CONTROL_PLANE: "control_plane",
    Role.WORKER: "workers",
    Role.ETCD: "etcd",
    Role.LOAD_BALANCER: "load_balancers",
}
# Only the first release's inventory has this variable.
_INSTALLER = "node_files_installer"


def contents(plan: Plan, jump: Sequence[str]) -> dict[Path, str]:
    """Return each file's text by its path. `jump` is the SSH command that leads to a remote host."""
    folder, nodes = Folder(plan.record.folder), vms_of(plan.nodes)
    everyone = [*vms_of(plan.leaving), *nodes]
    host_keys = {vm.address: keys.require(folder.host_key(vm.name)).public for vm in everyone}
    # An earlier release's file stays as it is, so that an idle deploy changes nothing.
    current = stored_spec.is_described_by(plan.spec, key_pairs.content(folder.spec))
    return {
        **({} if current else {folder.spec: plan.spec.to_yaml()}),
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


def rewrite_authority(folder: Folder) -> None:
    """Give the roles' variables the folder's present CA, with which haproxy checks the API servers."""
    line = login_files.variables_file({"load_balancer_ca": (folder.pki / "ca.crt").read_text()})
    for path in folder.nodes.glob("*.yml"):
        lines = path.read_text().splitlines(keepends=True)
        files.write(path, "".join(line if each.startswith("load_balancer_ca: ") else each for each in lines))


def forget_node(folder: Folder, node: str) -> None:
    for path in folder.nodes.glob(f"{node}.*"):
        path.unlink()


def role_variables(plan: Plan, mirror: str | None) -> dict[Path, str]:
    """Return the text of each node's file of variables, unless the inventory is the first release's."""
    folder = Folder(plan.record.folder)
    if is_from_first_release(folder):
        return {}
    return {folder.variables(node.name): _variables(plan, node, mirror) for node in plan.nodes}


def prepare_roles(plan: Plan, mirror: str | None, jump: Sequence[str], new: Sequence[Node] = ()) -> None:
    """Write what the roles read. The `new` nodes' variables include kubeadm's input, with its keys.

    This also brings a folder of the first release up to date.
    """
    folder = Folder(plan.record.folder)
    for node in plan.nodes:
        files.write(folder.variables(node.name), _variables(plan, node, mirror, new=node in new))
        folder.installer(node.name).unlink(missing_ok=True)
    nodes, everyone = vms_of(plan.nodes), vms_of([*plan.leaving, *plan.nodes])
    for path, text in _with_paths(
        jump, plan.record, plan.spec.ssh.user, nodes, everyone, update=True
    ).items():
        files.write(path, text)


def _variables(plan: Plan, node: Node, mirror: str | None, *, new: bool = False) -> str:
    folder = Folder(plan.record.folder).pki
    ca = (folder / "ca.crt").read_text()
    values = variables.of_node(plan, node, mirror, ca)
    if new:
        values |= variables.of_new_node(plan, node, _certificates_for(plan, node))
    if new and node.role.in_kubernetes:
        # A node with a TPM gets them sealed, and not through Ansible.
        issued = {} if node.tpm else kubelet_files(plan, node)
        values |= variables.kubelet_credentials(plan, node, ca, issued)
    return login_files.variables_file(values)


def kubelet_files(plan: Plan, node: Node) -> dict[str, bytes]:
    """Issue a new node's first certificates."""
    folder, serving = Folder(plan.record.folder).pki, kubeadm.certifies_kubelets(plan.spec.kubeadm)
    return pki.kubelet_files(folder, node.name, *vm_of(node).addresses, serving=serving)


def is_from_first_release(folder: Folder) -> bool:
    """Such a folder keeps its form until a node is configured, so that an idle deploy changes nothing."""
    return f" {_INSTALLER}: ".encode() in key_pairs.content(folder.inventory)


def _with_paths(
    jump: Sequence[str],
    record: ClusterRecord,
    user: str,
    nodes: Sequence[Vm],
    everyone: Sequence[Vm],
    *,
    update: bool = False,
) -> dict[Path, str]:
    """The two files that hold the folder's own path."""
    folder = Folder(record.folder)
    pointer, file_of = "node_variables", folder.variables
    key_exchange = tuning_for(record.accel, record.pace).key_exchange
    if not update and is_from_first_release(folder):
        pointer, file_of, key_exchange = _INSTALLER, folder.installer, "curve25519-sha256"
    groups = {
        group: {
            vm.name: {"ansible_host": vm.address, pointer: file_of(vm.name)}
            for vm in nodes
            if vm.role is role
        }
        for role, group in GROUPS.items()
    }
    hosts = {vm.name: vm.address for vm in everyone}
    common = {"cluster_name": record.name, "cluster_kubeconfig": folder.kubeconfig}
    return {
        folder.ssh_config: login_files.ssh_config(
            hosts, user, folder.key, folder.known_hosts, jump, key_exchange
        ),
        folder.inventory: login_files.inventory(groups, folder.ssh_config, common),
    }


def _certificates_for(plan: Plan, node: Node) -> dict[str, bytes]:
    """Return the keys and certificates that kubeadm gets from the host, by path under kubeadm's folder."""
    folder = Folder(plan.record.folder).pki
    if node.role is Role.CONTROL_PLANE:
        return pki.control_plane_files(folder, own_etcd=plan.layout.etcd is node.role)
    return pki.etcd_files(folder, node.name, node.address) if node.role is Role.ETCD else {}
