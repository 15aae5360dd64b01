"""A cluster's clients for the Kubernetes API and etcd.

Each is made when it is first used, as the credentials may not exist before that.
"""

from __future__ import annotations

from pathlib import Path

from provisioner.cluster.remote.vms import Vm
from provisioner.kube.apiserver import Kube
from provisioner.kube.etcd import Etcd
from provisioner.plan.network.addresses import API_SERVER_PORT
from provisioner.reach import Reach


class Clients:
    def __init__(self, endpoint: str, pki: Path, timeout: float, reach: Reach) -> None:
        self._endpoint, self._options = endpoint, (pki, timeout, reach)
        self._kubes: dict[str, Kube] = {}
        self._etcd: Etcd | None = None

    @property
    def kube(self) -> Kube:
        """The API at the cluster's endpoint, behind the load balancer."""
        return self._kube_at(self._endpoint)

    def kube_on(self, vm: Vm) -> Kube:
        """One node's own API server, for work that may move the API address or stop another server."""
        return self._kube_at(f"https://{vm.address}:{API_SERVER_PORT}")

    @property
    def etcd(self) -> Etcd:
        self._etcd = self._etcd or Etcd(*self._options)
        return self._etcd

    def close(self) -> None:
        for client in filter(None, [*self._kubes.values(), self._etcd]):
            client.close()
        self._kubes, self._etcd = {}, None

    def _kube_at(self, endpoint: str) -> Kube:
        if endpoint not in self._kubes:
            self._kubes[endpoint] = Kube(endpoint, *self._options)
        return self._kubes[endpoint]
