"""Waits until a cluster is Ready by fresh evidence. What etcd held before this command proves nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from ipaddress import IPv4Network
from typing import Any

from provisioner.cluster import quorum
from provisioner.cluster.guests import Guests, Member
from provisioner.cluster.health import expiry
from provisioner.cluster.health.crashes import Crashes
from provisioner.errors import DeadlineError, GuestError
from provisioner.guest import balancer, kubeadm, probes
from provisioner.kube import apiserver, serving
from provisioner.kube.https import ApiError, Object, Refusals
from provisioner.plan.model.records import Role
from provisioner.plan.network.addresses import API_SERVER_PORT

NODE_LEASES = "kube-node-lease"
DNS_OFFSET = 10  # kubeadm gives the DNS Service the tenth address of the range
DNS_POLLS_BETWEEN_LOOKS = 4


def wait(
    guests: Guests,
    spec: Mapping[str, Any],
    vms: Sequence[Member],
    *,
    dead: Mapping[str, datetime],
    whole: bool = True,
) -> None:
    """`dead` tells, for the nodes that this command has booted or removed, by when all on them had ended.

    Where `vms` are not the `whole` cluster, DNS is not asked: its pods may be on the others.
    """
    expiry.check_not_expired(guests.folder, spec["name"])
    evidence = _Evidence(guests, spec, vms, dead, whole)
    try:
        guests.session.deadline.or_within(guests.tuning.ready).wait(evidence.missing, guests.tuning.poll)
    except DeadlineError as error:
        error.node = evidence.node
        raise
    if spec["network"]["cni"] == "none":
        guests.session.say("the nodes have joined; they become Ready once you install a pod network")


class _Evidence:
    def __init__(
        self,
        guests: Guests,
        spec: Mapping[str, Any],
        vms: Sequence[Member],
        dead: Mapping[str, datetime],
        whole: bool,
    ) -> None:
        self._guests, self._vms, self._dead = guests, vms, dead
        self._nodes = nodes = [vm for vm in vms if vm.role.in_kubernetes]
        self._control_plane = [vm for vm in vms if vm.role is Role.CONTROL_PLANE]
        self._etcd = [vm for vm in vms if vm.role is Role.ETCD] or self._control_plane
        self._balancers = [vm for vm in vms if vm.role is Role.LOAD_BALANCER] or self._control_plane
        self._known = serving.KnownNodes(
            {vm.name: vm.address for vm in nodes}, f"{spec['name']}.{spec['domain']}"
        )
        self._uncertified = list(nodes) if kubeadm.certifies_kubelets(spec["kubeadm"]) else []
        self._networked = spec["network"]["cni"] != "none"
        self._dns = IPv4Network(spec["network"]["services"])[DNS_OFFSET]
        self._dns_name = f"kubernetes.default.svc.{kubeadm.cluster_domain(spec['kubeadm'])}"
        self._unasked = list(nodes) if whole and self._networked else []
        self._dns_fault: tuple[Member, str] | None = None
        self._dns_polls_left = 0
        self._leaders = kubeadm.elected(spec["kubeadm"])
        self._boots: dict[str, str] = {}
        self._first_renewal: dict[str, str | None] = {}
        self._said: dict[str, str] = {}
        self._crashes = Crashes(guests, vms, with_pods=[*self._etcd, *self._control_plane])
        self._refusals = Refusals(guests.tuning.request)
        self.node: str | None = None

    def missing(self) -> str | None:
        self._guests.check_alive(self._vms)
        self._crashes.check()
        # While DNS is awaited, the API server is mostly left alone: it shares a CPU with the starting pods.
        if self._dns_polls_left and (faults := self._ask_dns()):
            self._dns_polls_left -= 1
            return self._first(faults)
        self.node, self._dns_polls_left = None, 0
        try:
            reason = self._missing(self._guests.kube)
        except ApiError as error:
            self._refusals.note(error)
            for vm in self._control_plane:
                self._tell(vm, "waiting for the API server")
            return error.cause
        self._refusals.note(None)
        return reason

    def _missing(self, api: apiserver.Kube) -> str | None:
        leases, leaders, objects = api.leases(NODE_LEASES), api.leases("kube-system"), api.nodes()
        self._depose_dead_leaders(leaders)
        serving.approve(api, self._known)
        idle = [name for name in self._leaders if not self._advanced(f"leader/{name}", leaders.get(name))]
        live = {vm.name for vm in self._nodes if self._advanced(f"node/{vm.name}", leases.get(vm.name))}
        faults = {vm: fault for vm in self._nodes if (fault := self._fault(vm, objects.get(vm.name)))}
        if not faults:
            faults = self._ask_dns()
            self._dns_polls_left = DNS_POLLS_BETWEEN_LOOKS if faults else 0
            faults = faults or {vm: f for vm in self._nodes if (f := self._fault(vm, objects[vm.name]))}
        for vm in self._nodes:
            if vm.name not in live:
                faults.setdefault(vm, ("waiting for its heartbeat", "its Lease is not being renewed"))
            if vm not in faults and not self._is_certified(vm):
                faults[vm] = "waiting for its certificate", "the kubelet has no valid serving certificate"
        faults = faults or self._ask_api_servers(api)
        for vm in self._nodes:
            self._tell(vm, faults[vm][0] if vm in faults else "Ready" if self._networked else "joined")
        if faults:
            return self._first(faults)
        return f"no {idle[0]} is leading" if idle else self._missing_service()

    def _ask_api_servers(self, api: apiserver.Kube) -> dict[Member, tuple[str, str]]:
        faults = {}
        for vm in self._control_plane:
            try:
                api.check_ready(f"https://{vm.address}:{API_SERVER_PORT}")
            except ApiError as error:
                faults[vm] = "waiting for the API server", error.cause
        return faults

    def _first(self, faults: Mapping[Member, tuple[str, str]]) -> str:
        vm, (_, cause) = next(iter(faults.items()))
        self.node = vm.name
        return cause

    def _missing_service(self) -> str | None:
        try:
            listed = quorum.ask(self._guests, self._etcd)
        except ApiError as error:
            return error.cause
        site, patience = self._guests.session.site, self._guests.tuning.request
        for vm in self._vms:
            self.node, member = vm.name, quorum.of(vm, listed)
            if vm in self._etcd and not (member and member.healthy and not member.learner):
                return "it is not a healthy member of etcd"
            if vm in self._balancers and not balancer.name_at(site, vm.address, patience):
                return "its haproxy does not answer"
            if not vm.role.in_kubernetes:
                self._tell(vm, "Ready")
        return None

    def _is_certified(self, vm: Member) -> bool:
        guests = self._guests
        if vm in self._uncertified and serving.is_certified(
            guests.session.site, vm.address, guests.folder.pki, guests.tuning.request
        ):
            self._uncertified.remove(vm)
        return vm not in self._uncertified

    def _advanced(self, key: str, lease: Object | None) -> bool:
        renewed = apiserver.renewed(lease)
        return renewed is not None and self._first_renewal.setdefault(key, renewed) != renewed

    def _fault(self, vm: Member, node: Object | None) -> tuple[str, str] | None:
        """What to show on the node's line, and what to say if it stays so."""
        if node is None:
            return "waiting to register", "the cluster has no Node of this name"
        if self._networked and not apiserver.is_ready(node):
            return (
                "waiting for Ready",
                f"NotReady: {apiserver.ready_condition(node).get('message', 'no status yet')}",
            )
        if vm.name in self._boots and node["status"]["nodeInfo"]["bootID"] != self._boots[vm.name]:
            return "waiting for Ready", "its status dates from an earlier boot"
        return None

    def _ask_dns(self) -> dict[Member, tuple[str, str]]:
        """After a failure only one node asks, a worker if any: a query takes CPU from starting pods."""
        asking = self._unasked
        if self._dns_fault:
            asking = sorted(asking, key=lambda vm: vm.role is not Role.WORKER)[:1]
        answers = self._guests.each(asking, lambda shell: probes.ask_dns(shell, self._dns, self._dns_name))
        self._dns_fault = None
        for vm, answer in answers.items():
            if isinstance(answer, GuestError):
                self._dns_fault = self._dns_fault or (vm, answer.cause)
            else:
                self._unasked.remove(vm)
                self._boots[vm.name] = answer
        if self._dns_fault is None:
            return self._ask_dns() if self._unasked else {}
        failed, cause = self._dns_fault
        return dict.fromkeys([failed, *self._unasked], ("waiting for cluster DNS", cause))

    def _depose_dead_leaders(self, leaders: Mapping[str, Object]) -> None:
        """Nobody need wait for a lease to run out whose holder is known to be dead."""
        for name in self._leaders:
            renewed = apiserver.renewed(leaders.get(name))
            holder = (leaders[name]["spec"].get("holderIdentity") or "").partition("_")[0] if renewed else ""
            if renewed and holder in self._dead and apiserver.parse_time(renewed) <= self._dead[holder]:
                version = leaders[name]["metadata"]["resourceVersion"]
                self._guests.kube.delete(f"{apiserver.leases_path('kube-system')}/{name}", version=version)

    def _tell(self, vm: Member, message: str) -> None:
        if self._said.get(vm.name) != message:
            self._said[vm.name] = message
            self._guests.session.say(message, vm.name)
