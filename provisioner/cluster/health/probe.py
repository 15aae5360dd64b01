"""Asks each of a cluster's services once, in parallel, how it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import timedelta

from provisioner.clock import now
from provisioner.cluster.health import unserved
from provisioner.cluster.health.kubelets import in_touch, known
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.guest import balancer, certificates
from provisioner.kube import apiserver, serving
from provisioner.kube.etcd import Etcd, EtcdMember
from provisioner.kube.https import ApiError, Object
from provisioner.kube.serving import CertificateRequest
from provisioner.plan.model.records import Role
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network.addresses import API_SERVER_PORT, KUBELET_PORT, Addresses
from provisioner.reach import Reach
from provisioner.state.folder import Folder

# The kubelet renews every 10 s, and Kubernetes itself gives up on a node after 50.
LEASE_LIFE = timedelta(seconds=50)
AT_ONCE = 12


@dataclass(frozen=True)
class Health:
    """The answers to one probe.

    Attributes:
        live: The Node objects whose Lease is fresh, or whose kubelet is able to renew it, by name.
        fault: Why the API did not answer.
        requests: Kubelets' requests for serving certificates that are still open.
        etcd: The members of etcd.
        holder: The node that holds the API's address.
        servers: The nodes whose API server is ready.
        balancers: The nodes whose haproxy answers.
        served: The API servers' certificates as PEM, by a description.
        silent: The nodes whose kubelet does not answer, although their Lease has not run out yet.
        unserved: Warnings of objects that nothing in the cluster serves.
    """

    live: dict[str, Object] = field(default_factory=dict)
    fault: str | None = None
    requests: tuple[CertificateRequest, ...] = ()
    etcd: tuple[EtcdMember, ...] = ()
    holder: str | None = None
    servers: frozenset[str] = frozenset()
    balancers: frozenset[str] = frozenset()
    served: dict[str, str] = field(default_factory=dict)
    silent: frozenset[str] = frozenset()
    unserved: tuple[str, ...] = ()


def ask(cluster: SeenCluster, folder: Folder, timeout: float, reach: Reach) -> Health | None:
    """Return None if the folder lacks the credentials to ask with."""
    addresses, layout = Addresses.of(cluster.record), cluster.layout
    up = vms_of([node for node in cluster.nodes if node.reachable])
    if not up:
        return Health(fault="no node is reachable")
    try:
        api, etcd = (
            apiserver.Kube(addresses.endpoint, folder.pki, timeout, reach),
            Etcd(folder.pki, timeout, reach),
        )
    except OSError:
        return None

    def serves(vm: Vm) -> bool:
        try:
            api.check_ready(f"https://{vm.address}:{API_SERVER_PORT}")
        except ApiError:
            return False
        return True

    with closing(api), closing(etcd), ThreadPoolExecutor(AT_ONCE) as pool:
        listed = pool.submit(etcd.members, [vm.address for vm in up if vm.role is layout.etcd])
        servers = {vm.name: pool.submit(serves, vm) for vm in up if vm.role is Role.CONTROL_PLANE}
        balancers = [
            pool.submit(balancer.name_at, reach, vm.address, timeout)
            for vm in up
            if vm.role is layout.balancer
        ]
        served = {
            vm.name: pool.submit(certificates.served, reach, vm.address, API_SERVER_PORT, timeout)
            for vm in up
            if vm.name in servers
        }
        kubelets = {
            vm.name: pool.submit(certificates.served, reach, vm.address, KUBELET_PORT, timeout)
            for vm in up
            if vm.role.in_kubernetes
        }
        holder = pool.submit(balancer.name_at, reach, addresses.api, timeout) if balancers else None
        found = Health(fault="no control-plane node is reachable")
        if servers:
            found = _ask_api(cluster, api, lambda vms: in_touch(folder.pki, reach, vms, timeout))
        return replace(
            found,
            served={
                f"of the API server on {name}": pem for name, got in served.items() if (pem := got.result())
            },
            etcd=() if isinstance(listed.exception(), ApiError) else tuple(listed.result()),
            silent=frozenset(
                name
                for name, answer in kubelets.items()
                if name in found.live
                and _kubelet_port(found.live[name]) == KUBELET_PORT
                and not answer.result()
            ),
            holder=holder.result() if holder else None,
            servers=frozenset(name for name, answer in servers.items() if answer.result()),
            balancers=frozenset(name for answer in balancers if (name := answer.result())),
        )


def _kubelet_port(node: Object) -> object:
    return node["status"].get("daemonEndpoints", {}).get("kubeletEndpoint", {}).get("Port")


def _ask_api(cluster: SeenCluster, api: apiserver.Kube, prove: Callable[[Sequence[Vm]], set[Vm]]) -> Health:
    try:
        api.check_ready()
        nodes, leases = api.nodes(), api.leases(apiserver.NODE_LEASES)
        requests = serving.pending(api, known(vms_of(cluster.nodes), cluster.record.dns_zone))
    except ApiError as error:
        return Health(fault=error.cause)
    renewals = {name: apiserver.renewed(leases.get(name)) for name in nodes}
    live = {n: nodes[n] for n, at in renewals.items() if at and now() - apiserver.parse_time(at) < LEASE_LIFE}
    # Just after a resume or a restore, a Lease is as old as the saved memory. A new node has none yet.
    doubtful = vms_of(n for n in cluster.nodes if n.reachable and n.record.name in nodes.keys() - live.keys())
    renewal = {"spec": {"renewTime": f"{now():%Y-%m-%dT%H:%M:%S.%fZ}"}}
    for vm in prove(doubtful):
        if api.would_patch(f"{apiserver.leases_path(apiserver.NODE_LEASES)}/{vm.name}", renewal):
            live[vm.name] = nodes[vm.name]
    return Health(live, requests=tuple(requests), unserved=unserved.warnings(api))
