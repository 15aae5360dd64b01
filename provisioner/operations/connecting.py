"""`kubeconfig` and `ssh`: a user's ways into a cluster."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from provisioner.cluster import stored
from provisioner.cluster.selection import NodeSelector, select_nodes
from provisioner.errors import NotFoundError, RefusedError
from provisioner.plan.model.seen import SeenCluster
from provisioner.state.credentials import kubeconfigs
from provisioner.state.folder import Folder


def kubeconfig(cluster: SeenCluster, *, exposed: bool = False) -> Path:
    record, folder = cluster.record, Folder(cluster.record.folder)
    if exposed and record.exposure is None:
        raise NotFoundError("the cluster is not exposed", hint="add `expose:` to its file, and deploy")
    stored.require_file(record, folder.kubeconfig)
    if exposed:
        kubeconfigs.write_exposed(record)  # a restored snapshot may have had another certificate
    return folder.exposed_kubeconfig if exposed else folder.kubeconfig


def install_kubeconfig(cluster: SeenCluster, *, exposed: bool) -> Path:
    return kubeconfigs.install(cluster.record, kubeconfig(cluster, exposed=exposed))


def ssh_command(cluster: SeenCluster, node: str | None, command: Sequence[str]) -> list[str]:
    """A `command` of one word is a line for the node's shell. Several are a program and its arguments."""
    nodes = select_nodes(cluster, NodeSelector([node] if node else []))
    config = stored.require_file(cluster.record, Folder(cluster.record.folder).ssh_config)
    target = next((candidate for candidate in nodes if candidate.reachable), None)
    if target is None:
        raise RefusedError(
            "the node is not running and connected" if node else "no node is running and connected",
            node=node,
            hint=f"run `provisioner start {cluster.record.name}`",
        )
    remote = [shlex.join(command)] if len(command) > 1 else command
    return ["ssh", "-F", str(config), "--", target.record.name, *remote]
