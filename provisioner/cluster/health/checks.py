"""The checks that a cluster must pass to be Ready. None of them changes anything."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from provisioner.cluster import etcd_members
from provisioner.cluster.health.evidence import Evidence
from provisioner.cluster.remote.vms import Vm
from provisioner.guest import balancer, kubeadm, probes
from provisioner.kube import apiserver, serving
from provisioner.kube.https import ApiError
from provisioner.plan.network.addresses import API_SERVER_PORT

# Each failure's node, or None if it concerns the whole cluster, and its cause.
Failures = Iterator[tuple[Vm | None, str]]


@dataclass(frozen=True)
class Check:
    """One condition of Ready.

    Attributes:
        name: What is checked.
        waiting: What a node's line shows while it fails the check. None leaves the lines alone.
        hint: What to try if the check never passes.
        run: Takes the evidence, and the nodes that have passed the earlier checks.
        when_all_pass: Whether the check is left out until all nodes have passed the earlier ones.
    """

    name: str
    waiting: str | None
    hint: str
    run: Callable[[Evidence, Sequence[Vm]], Failures]
    when_all_pass: bool = False


@dataclass(frozen=True)
class Fault:
    """A failed check. `vm` is None if the failure concerns the whole cluster."""

    check: Check
    vm: Vm | None
    cause: str


def _registered(evidence: Evidence, vms: Sequence[Vm]) -> Failures:
    for vm in vms:
        if vm.name not in evidence.node_objects:
            yield vm, "the cluster has no Node of this name"


def _ready_condition(evidence: Evidence, vms: Sequence[Vm]) -> Failures:
    for vm in vms if evidence.has_pod_network else ():
        if not apiserver.is_ready(node := evidence.node_objects[vm.name]):
            yield vm, f"NotReady: {apiserver.ready_condition(node).get('message', 'no status yet')}"


def _ipv6(evidence: Evidence, vms: Sequence[Vm]) -> Failures:
    guests = evidence.guests
    for vm in (vm for vm in vms if vm.address6 and vm not in evidence.reached_by_ipv6):
        assert vm.address6 is not None
        listed = [each["address"] for each in evidence.node_objects[vm.name]["status"].get("addresses", ())]
        if str(vm.address6) not in listed:
            yield vm, f"its Node lacks the address {vm.address6}"
        elif probes.greets(guests.site, vm.address6, guests.tuning.request):
            evidence.reached_by_ipv6.add(vm)
        else:
            yield vm, f"the host does not reach it at {vm.address6}"


def _dns(evidence: Evidence, _: Sequence[Vm]) -> Failures:
    yield from evidence.dns.ask().items()


def _present_boot(evidence: Evidence, vms: Sequence[Vm]) -> Failures:
    for vm in vms:
        boot_id = evidence.dns.boot_ids.get(vm.name)
        if boot_id and evidence.node_objects[vm.name]["status"]["nodeInfo"]["bootID"] != boot_id:
            yield vm, "its status dates from an earlier boot"


def _heartbeat(evidence: Evidence, vms: Sequence[Vm]) -> Failures:
    for vm in evidence.silent_kubelets(vms):
        yield vm, "its Lease is not being renewed"


def _serving_certificate(evidence: Evidence, vms: Sequence[Vm]) -> Failures:
    guests = evidence.guests
    for vm in vms if kubeadm.certifies_kubelets(evidence.spec.kubeadm) else ():
        if vm in evidence.certified or all(
            serving.is_certified(guests.site, address, guests.folder.pki, guests.tuning.request)
            for address in vm.addresses
        ):
            evidence.certified.add(vm)
        else:
            yield vm, "the kubelet has no valid serving certificate"


def _api_servers(evidence: Evidence, _: Sequence[Vm]) -> Failures:
    for vm in evidence.control_plane:
        try:
            evidence.guests.clients.kube.check_ready(f"https://{vm.address}:{API_SERVER_PORT}")
        except ApiError as error:
            yield vm, error.cause


def _leaders(evidence: Evidence, _: Sequence[Vm]) -> Failures:
    for name in evidence.leaderless():
        yield None, f"no {name} is leading"


def _etcd(evidence: Evidence, _: Sequence[Vm]) -> Failures:
    try:
        members = etcd_members.ask(evidence.guests.clients.etcd, evidence.etcd)
    except ApiError as error:
        yield None, error.cause
        return
    for vm in evidence.etcd:
        member = etcd_members.member_on(vm, members)
        if not (member and member.healthy and not member.learner):
            yield vm, "it is not a healthy member of etcd"


def _balancers(evidence: Evidence, _: Sequence[Vm]) -> Failures:
    for vm in evidence.balancers:
        for address in vm.addresses:
            if not balancer.name_at(evidence.guests.site, address, evidence.guests.tuning.request):
                yield vm, "its haproxy does not answer" + " over IPv6" * (address == vm.address6)


_KUBELET = "read the kubelet's journal"
API_SERVERS = Check(
    "API servers", "waiting for the API server", "read the API server's log", _api_servers, True
)
DNS = Check("DNS", "waiting for cluster DNS", "read the logs of CoreDNS and kube-proxy", _dns, True)
# `ready.py` finds this fault itself, as it applies the grants.
GRANTS = Check("grants", None, "look at that namespace, or revoke its grants", lambda *_: iter(()))
CHECKS = (
    Check("registration", "waiting to register", _KUBELET, _registered),
    Check("Ready condition", "waiting for Ready", _KUBELET, _ready_condition),
    Check(
        "IPv6",
        "waiting for its IPv6 address",
        "run `provisioner doctor` as root on the host, where it can read the firewall's rules for IPv6",
        _ipv6,
    ),
    DNS,
    Check("present boot", "waiting for Ready", _KUBELET, _present_boot),
    Check("heartbeat", "waiting for its heartbeat", _KUBELET, _heartbeat),
    Check(
        "serving certificate",
        "waiting for its certificate",
        "look for a pending certificate request",
        _serving_certificate,
    ),
    API_SERVERS,
    Check("leader election", None, "read the log of that component", _leaders, True),
    Check("etcd", None, "read etcd's log", _etcd, True),
    Check("load balancers", None, "read haproxy's journal", _balancers, True),
)


def faults(evidence: Evidence) -> list[Fault]:
    """Run the checks in order. A node that fails one is left out of the later ones."""
    found: list[Fault] = []
    for check in CHECKS:
        if not (found and check.when_all_pass):
            failed = {fault.vm for fault in found}
            passed = [vm for vm in evidence.nodes if vm not in failed]
            found += [Fault(check, vm, cause) for vm, cause in check.run(evidence, passed)]
    return found
