"""Polls until a cluster passes the checks for Ready.

Between polls, this approves the kubelets' serving certificates, deletes the leases of dead leaders, applies
the grants of access that are pending, and gives a dual-stack cluster's DNS Service its IPv6 address.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime

from provisioner.cluster.credentials import attestation, bindings
from provisioner.cluster.health import checks, expiry, kubelets
from provisioner.cluster.health.checks import Fault
from provisioner.cluster.health.crashes import Crashes
from provisioner.cluster.health.evidence import Evidence
from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.vms import Vm
from provisioner.config import ClusterSpec
from provisioner.errors import DeadlineError
from provisioner.guest import kubeadm
from provisioner.kube import apiserver, coredns, serving
from provisioner.kube.https import ApiError, Refusals

# While DNS is awaited, this many polls in a row leave the API server alone. It shares a CPU with the pods
# that are starting.
DNS_ONLY_POLLS = 4


def reach(
    guests: Guests,
    spec: ClusterSpec,
    vms: Sequence[Vm],
    *,
    stopped_at: Mapping[str, datetime],
    whole: bool = True,
    new: bool = False,
) -> None:
    """Return once `vms` pass every check in `checks.CHECKS`.

    `stopped_at` has the nodes that this command has booted, upgraded or removed, each with a time by which
    its old control plane had ended. If `vms` are not the `whole` cluster, DNS is not checked, as its pods may
    be on the other nodes. A cluster is `new` if this command has made all of its VMs, so nothing in etcd is
    stale.
    """
    expiry.check_not_expired(guests.folder, spec.name)
    # On another TPM a kubelet cannot start, and this says why.
    attestation.verify(guests, spec, vms)
    poller = _Poller(Evidence(guests, spec, vms, whole=whole, new=new), vms, stopped_at)
    try:
        guests.waiter.deadline.or_within(guests.tuning.ready).wait(poller.poll, guests.tuning.poll)
    except DeadlineError as error:
        if fault := poller.fault:
            error.node = fault.vm.name if fault.vm else None
            error.hint = (
                f"{fault.check.hint} (`provisioner diagnose {spec.name}` collects it all),"
                " and run the same command again"
            )
        raise
    for vm in vms:
        if not vm.role.in_kubernetes:
            guests.report.done("Ready", vm.name)
    if spec.network.cni == "none":
        guests.report.say("the nodes have joined; they become Ready once you install a pod network")


class _Poller:
    """`fault` is the first fault that the last poll found."""

    def __init__(self, evidence: Evidence, vms: Sequence[Vm], stopped_at: Mapping[str, datetime]) -> None:
        guests = self._guests = evidence.guests
        self._evidence, self._vms, self._stopped_at = evidence, vms, stopped_at
        with_pods = [*evidence.etcd, *evidence.control_plane]
        self._crashes = Crashes(guests.shells, guests.report, guests.tuning.crash_poll, vms, with_pods)
        self._refusals = Refusals(guests.tuning.request)
        self._dns_only_polls = 0
        self._dns_address6 = evidence.dns.server6
        self._shown: dict[Vm, str | None] = {}
        self.fault: Fault | None = None

    def poll(self) -> str | None:
        self._guests.waiter.check_alive(self._vms)
        self._crashes.check()
        self.fault = self._ask_dns_alone() or self._ask_everything()
        return self.fault.cause if self.fault else None

    def _ask_dns_alone(self) -> Fault | None:
        if self._dns_only_polls:
            self._dns_only_polls -= 1
            for vm, cause in self._evidence.dns.ask().items():
                return Fault(checks.DNS, vm, cause)
        self._dns_only_polls = 0
        return None

    def _ask_everything(self) -> Fault | None:
        evidence = self._evidence
        try:
            evidence.refresh()
            self._delete_dead_leaders_leases()
            self._approve_serving_certificates()
            self._give_dns_its_ipv6_address()
            guests = self._guests
            unapplied = bindings.apply_pending(guests.clients.kube, guests.folder, guests.report.warn)
            faults = checks.faults(evidence) + ([Fault(checks.GRANTS, None, unapplied)] if unapplied else [])
        except ApiError as error:
            self._refusals.note(error)
            for vm in evidence.control_plane:
                self._show(vm, checks.API_SERVERS.waiting)
            return Fault(checks.API_SERVERS, None, error.cause)
        self._refusals.note(None)
        waiting = {fault.vm: fault.check.waiting for fault in faults}
        for vm in evidence.nodes:
            self._show(vm, waiting.get(vm))
        if any(fault.check is checks.DNS for fault in faults):
            self._dns_only_polls = DNS_ONLY_POLLS
        return next(iter(faults), None)

    def _approve_serving_certificates(self) -> None:
        spec = self._evidence.spec
        known = kubelets.known(self._evidence.nodes, f"{spec.name}.{spec.domain}")
        serving.approve(self._guests.clients.kube, known)

    def _give_dns_its_ipv6_address(self) -> None:
        if self._dns_address6 and coredns.add_address(self._guests.clients.kube, self._dns_address6):
            self._dns_address6 = None

    def _delete_dead_leaders_leases(self) -> None:
        """Otherwise a new leader would have to wait for its dead predecessor's lease to run out."""
        for name in kubeadm.elected(self._evidence.spec.kubeadm):
            lease = self._evidence.leader_leases.latest.get(name)
            if lease is None or (renewed := apiserver.renewed(lease)) is None:
                continue
            node = apiserver.node_of(apiserver.holder(lease))
            if node in self._stopped_at and apiserver.parse_time(renewed) <= self._stopped_at[node]:
                path = f"{apiserver.leases_path('kube-system')}/{name}"
                self._guests.clients.kube.delete(path, version=lease["metadata"]["resourceVersion"])

    def _show(self, vm: Vm, waiting: str | None) -> None:
        """Update the node's line if what it waits for has changed. None means that it waits for nothing."""
        if vm in self._shown and self._shown[vm] == waiting:
            return
        self._shown[vm] = waiting
        if waiting:
            self._guests.report.say(waiting, vm.name)
        else:
            self._guests.report.done("Ready" if self._evidence.has_pod_network else "joined", vm.name)
