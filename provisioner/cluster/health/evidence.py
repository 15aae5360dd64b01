"""What a wait for Ready has learned since it began. What etcd held before then proves nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.shells import Shells
from provisioner.cluster.remote.vms import Vm
from provisioner.config import ClusterSpec
from provisioner.errors import GuestError
from provisioner.guest import kubeadm, probes
from provisioner.kube import apiserver
from provisioner.kube.https import Object
from provisioner.plan.model.records import Role

# kubeadm gives the DNS Service the tenth address of the range for Services.
DNS_OFFSET = 10


class Leases:
    """Tells which Leases have been made or renewed since the first look. Only a live holder does either.

    With `none_before`, the cluster is known to have had no Leases when the command began. That counts as the
    first look.
    """

    def __init__(self, *, none_before: bool = False) -> None:
        self.latest: Mapping[str, Object] = {}
        self._first: Mapping[str, Object] | None = {} if none_before else None

    def update(self, leases: Mapping[str, Object]) -> None:
        self.latest = leases
        if self._first is None:
            self._first = leases

    def advanced(self, name: str) -> bool:
        first = apiserver.renewed((self._first or {}).get(name))
        return apiserver.renewed(self.latest.get(name)) not in (None, first)


class DnsProbe:
    """Has each node query the cluster's DNS, until each has had one answer.

    `boot_ids` has the ID of the present boot of each node that has had its answer.
    """

    def __init__(self, shells: Shells, spec: ClusterSpec, vms: Sequence[Vm]) -> None:
        self.boot_ids: dict[str, str] = {}
        self._shells, self._unanswered, self._failing = shells, list(vms), False
        self._server = spec.network.services[DNS_OFFSET]
        self._name = f"kubernetes.default.svc.{kubeadm.cluster_domain(spec.kubeadm)}"

    def ask(self) -> dict[Vm, str]:
        """Return each node that has had no answer yet, with the latest error that any node has got."""
        while self._unanswered:
            asking = self._unanswered
            if self._failing:
                # A query takes CPU from the pods that are starting. So one node asks, a worker if possible.
                asking = [min(asking, key=lambda vm: vm.role is not Role.WORKER)]
            answers = self._shells.each(asking, lambda shell: probes.ask_dns(shell, self._server, self._name))
            self.boot_ids |= {vm.name: answer for vm, answer in answers.items() if isinstance(answer, str)}
            self._unanswered = [vm for vm in self._unanswered if vm.name not in self.boot_ids]
            errors = [(vm, answer) for vm, answer in answers.items() if isinstance(answer, GuestError)]
            self._failing = bool(errors)
            for vm, error in errors:
                return dict.fromkeys([vm, *self._unanswered], error.cause)
        return {}


class Evidence:
    """What the checks look at. `refresh` reads the Nodes and the Leases anew, once for each poll."""

    def __init__(
        self, guests: Guests, spec: ClusterSpec, vms: Sequence[Vm], *, whole: bool, new: bool
    ) -> None:
        self.guests, self.spec = guests, spec
        self.nodes = [vm for vm in vms if vm.role.in_kubernetes]
        self.control_plane = [vm for vm in vms if vm.role is Role.CONTROL_PLANE]
        self.etcd = [vm for vm in vms if vm.role is Role.ETCD] or self.control_plane
        self.balancers = [vm for vm in vms if vm.role is Role.LOAD_BALANCER] or self.control_plane
        self.has_pod_network = spec.network.cni != "none"
        self.dns = DnsProbe(guests.shells, spec, self.nodes if whole and self.has_pod_network else [])
        self.node_leases, self.leader_leases = Leases(none_before=new), Leases()
        self.node_objects: Mapping[str, Object] = {}
        self.certified: set[Vm] = set()

    def refresh(self) -> None:
        kube = self.guests.clients.kube
        self.node_leases.update(kube.leases(apiserver.NODE_LEASES))
        self.leader_leases.update(kube.leases("kube-system"))
        self.node_objects = kube.nodes()
