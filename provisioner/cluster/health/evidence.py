"""What a wait for Ready has learned since it began. What etcd held before then proves nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from provisioner.cluster.health import kubelets, leaders
from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.shells import Shells
from provisioner.cluster.remote.vms import Vm
from provisioner.config import ClusterSpec
from provisioner.errors import GuestError
from provisioner.guest import kubeadm, probes
from provisioner.guest.ssh import Shell
from provisioner.kube import apiserver
from provisioner.kube.https import Object
from provisioner.plan.model.records import Role

# kubeadm gives the DNS Service the tenth address of the range for Services.
DNS_OFFSET = 10
# A proof that spares the wait for a Lease may take this share of a request's timeout.
PROOF_SHARE = 1 / 6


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
    """Has each node query the cluster's DNS, until each has had one answer in each family.

    `boot_ids` has the ID of the present boot of each node that has had its answer.
    """

    def __init__(self, shells: Shells, spec: ClusterSpec, vms: Sequence[Vm], patience: float) -> None:
        self.boot_ids: dict[str, str] = {}
        self._patience = patience
        self._shells, self._unanswered, self._failing = shells, list(vms), False
        self._server = spec.network.services[DNS_OFFSET]
        services6 = spec.network.ranges6.get("services6")
        self.server6 = services6[DNS_OFFSET] if services6 else None
        self._name = f"kubernetes.default.svc.{kubeadm.cluster_domain(spec.kubeadm)}"

    def ask(self) -> dict[Vm, str]:
        """Return each node that has had no answer yet, with the latest error that any node has got."""
        while self._unanswered:
            asking = self._unanswered
            if self._failing:
                # A query takes CPU from the pods that are starting. So one node asks, a worker if possible.
                asking = [min(asking, key=lambda vm: vm.role is not Role.WORKER)]
            answers = self._shells.each(asking, self._query)
            self.boot_ids |= {vm.name: answer for vm, answer in answers.items() if isinstance(answer, str)}
            self._unanswered = [vm for vm in self._unanswered if vm.name not in self.boot_ids]
            errors = [(vm, answer) for vm, answer in answers.items() if isinstance(answer, GuestError)]
            self._failing = bool(errors)
            for vm, error in errors:
                return dict.fromkeys([vm, *self._unanswered], error.cause)
        return {}

    def _query(self, shell: Shell) -> str:
        boot_id = probes.ask_dns(shell, self._server, self._name, self._patience)
        if self.server6:
            probes.ask_dns(shell, self.server6, self._name, self._patience)
        return boot_id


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
        # Without kube-proxy, no Service answers until its replacement is installed.
        asking = self.nodes if whole and self.has_pod_network and kubeadm.has_kube_proxy(spec.kubeadm) else []
        self.dns = DnsProbe(guests.shells, spec, asking, guests.tuning.poll)
        self.node_leases, self.leader_leases = Leases(none_before=new), Leases(none_before=new)
        self.node_objects: Mapping[str, Object] = {}
        self.certified: set[Vm] = set()
        self.reached_by_ipv6: set[Vm] = set()
        self._patience = guests.tuning.request * PROOF_SHARE
        self._in_touch: set[Vm] = set()
        self._leading: set[str] = set()
        self._asked_holders: set[tuple[str, str]] = set()

    def refresh(self) -> None:
        kube = self.guests.clients.kube
        self.node_leases.update(kube.leases(apiserver.NODE_LEASES))
        self.leader_leases.update(kube.leases("kube-system"))
        self.node_objects = kube.nodes()

    def silent_kubelets(self, vms: Sequence[Vm]) -> list[Vm]:
        """Return those that have neither renewed their Lease nor shown that they reach the API server."""
        unproven = [vm for vm in vms if vm not in self._in_touch and not self.node_leases.advanced(vm.name)]
        self._in_touch |= kubelets.in_touch(
            self.guests.folder.pki, self.guests.site, unproven, self._patience
        )
        return [vm for vm in unproven if vm not in self._in_touch]

    def leaderless(self) -> list[str]:
        """Return the components whose Lease is not renewed, and whose holder does not say that it leads.

        Each holder is asked only once, as its metrics are long.
        """
        elected = kubeadm.elected(self.spec.kubeadm)
        unproven = [n for n in elected if n not in self._leading and not self.leader_leases.advanced(n)]
        holders = {(name, apiserver.holder(self.leader_leases.latest.get(name))) for name in unproven}
        questions: dict[str, list[str]] = {}
        for name, holder in sorted(holders - self._asked_holders):
            questions.setdefault(apiserver.node_of(holder), []).append(name)
        self._asked_holders |= holders
        answers = self.guests.shells.each(
            [vm for vm in self.control_plane if vm.name in questions],
            lambda shell: leaders.leading(
                self.guests.folder.pki, shell, questions[shell.name], self._patience
            ),
        )
        self._leading.update(*(answer for answer in answers.values() if isinstance(answer, set)))
        return [name for name in unproven if name not in self._leading]
