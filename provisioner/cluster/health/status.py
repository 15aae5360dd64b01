"""A cluster's status, from what libvirt, its folder and its own services say now."""

from __future__ import annotations

from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import Path
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from provisioner.cluster import stored
from provisioner.cluster.health import expiry, probe
from provisioner.cluster.health.addons import AddonStatus, Ingress, addons_of, ingress_of
from provisioner.cluster.health.probe import Health
from provisioner.cluster.remote.vms import vm_of
from provisioner.config import ClusterSpec
from provisioner.errors import ConfigError
from provisioner.kube import apiserver
from provisioner.kube.etcd import EtcdMember
from provisioner.kube.serving import CertificateRequest
from provisioner.plan.model import layout
from provisioner.plan.model.records import Exposure, Role
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.network.faults import Drill, NetworkFault, remedy
from provisioner.plan.tuning import tuning_for
from provisioner.reach import Reach
from provisioner.results import Result, Timestamp
from provisioner.state import drills, holder, saved
from provisioner.state.credentials import grants
from provisioner.state.folder import Folder
from provisioner.state.holder import RunningCommand
from provisioner.state.model import State

ClusterState = Literal["ready", "degraded", "stopped", "suspended", "incomplete", "unknown"]

PROBE_TIMEOUT = {"normal": 3, "slow": 8}
# While one of these runs, the cluster is not yet what it is meant to be.
_BUILDING = ("deploy", "clone", "replace", "upgrade", "snapshot restore", "etcd restore", "cleanup")


@dataclass(frozen=True)
class NodeStatus(Result):
    """One node of a `Status`.

    Attributes:
        name: The node's name, such as `cp1`.
        role: What the node is for.
        zone: Its failure zone, if the cluster has zones.
        address: Its IP address.
        vm: The name of its libvirt domain.
        power: Whether the VM is running, paused or off.
        ready: Whether all that the node runs is working, or None if the cluster could not be asked.
        kubernetes: The version that its kubelet reports, or else the one on record.
        host: The URI of its host, or None on the host that was connected to.
        address6: Its IPv6 address, in a dual-stack cluster.
    """

    name: str
    role: Role
    zone: str | None
    address: IPv4Address
    vm: str
    power: Power
    ready: bool | None
    kubernetes: str
    host: str | None = None
    address6: IPv6Address | None = None


@dataclass(frozen=True)
class Status(Result):
    """A cluster at one moment.

    Attributes:
        name: The cluster's name.
        state: `ready`, `degraded`, `stopped`, `suspended`, `incomplete` or `unknown`.
        owner: The user who deployed it.
        created: When it was first deployed.
        kubernetes: The version that it has, or is being upgraded to.
        endpoint: The URL of its API.
        cidr: The nodes' subnet.
        folder: Its folder, with its keys and logs.
        kubeconfig: The administrator's kubeconfig.
        nodes: Each node that has a VM.
        tags: The words by which `--tag` selects it.
        expires: When `cleanup --expired` may remove it.
        notes: Why the state is not `ready`.
        etcd: The members of etcd.
        api_holder: The node that holds the API's address.
        tolerates: How many more nodes may fail, whichever they are, before the API stops answering.
            It is None if the cluster could not be asked.
        pending_certificates: Kubelets' requests for serving certificates that have not been approved.
        warnings: What needs attention, although the cluster may be Ready.
        exposed: The address and ports on the host that lead to the cluster.
        running: The command on this machine that is working on the cluster, if there is one.
        addons: The add-ons of the file that it was last deployed from, the pod network's preset first.
        ingress: Where its ingress preset is reached, if it has one.
        fault: The partition, delay and loss that are in force, if there are any.
        cidr6: The nodes' IPv6 subnet. This and the next three are None unless the cluster is dual-stack.
        pods6: The pods' IPv6 range.
        services6: The Services' IPv6 range.
        endpoint6: The URL of its API over IPv6.
    """

    name: str
    state: ClusterState
    owner: str
    created: Timestamp
    kubernetes: str
    endpoint: str
    cidr: IPv4Network
    folder: Path
    kubeconfig: Path
    nodes: tuple[NodeStatus, ...]
    tags: tuple[str, ...]
    expires: Timestamp | None
    notes: tuple[str, ...]
    etcd: tuple[EtcdMember, ...] = ()
    api_holder: str | None = None
    tolerates: int | None = None
    pending_certificates: tuple[CertificateRequest, ...] = ()
    warnings: tuple[str, ...] = ()
    exposed: Exposure | None = None
    running: RunningCommand | None = None
    addons: tuple[AddonStatus, ...] = ()
    ingress: Ingress | None = None
    fault: NetworkFault | None = None
    cidr6: IPv6Network | None = None
    pods6: IPv6Network | None = None
    services6: IPv6Network | None = None
    endpoint6: str | None = None

    @property
    def etcd_leader(self) -> str | None:
        return next((member.name for member in self.etcd if member.leader), None)

    @model_serializer(mode="wrap")
    def _with_etcd_leader(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        document = dump(self)
        return {**document, "etcd": {"leader": self.etcd_leader, "members": document["etcd"]}}


def current(cluster: SeenCluster, reach: Reach, *, patient: bool = False) -> Status:
    """Like `status`, but take into account that another command may be working on the cluster."""
    running = holder.running(cluster.record.folder)
    state = stored.state_of(cluster)
    found = _status(cluster, state, reach, patient)
    # A command that began or ended during the probe also explains what the probe saw.
    if (running := holder.running(cluster.record.folder) or running) is None:
        return found
    note = f"a command is at work: {running}"
    if running.command in _BUILDING:
        # The running command may yet finish the add-ons, so there is no call to deploy again.
        warnings = tuple(each for each in found.warnings if each != _unfinished_addons(state))
        notes = (note, *(found.notes if found.state == "degraded" else ()))
        return replace(found, state="incomplete", notes=notes, warnings=warnings, running=running)
    return replace(found, notes=(note, *found.notes), running=running)


def status(cluster: SeenCluster, reach: Reach, *, patient: bool = False) -> Status:
    """Unless `patient`, an API server gets a few seconds, so that a listing stays quick."""
    return _status(cluster, stored.state_of(cluster), reach, patient)


def _status(cluster: SeenCluster, state: State | None, reach: Reach, patient: bool) -> Status:
    record, folder = cluster.record, Folder(cluster.record.folder)
    timeout = tuning_for(record.accel, record.pace).request if patient else PROBE_TIMEOUT[record.pace]
    answer = probe.ask(cluster, folder, timeout, reach) if state else None
    verdict, notes = _judge(cluster, folder, state, answer)
    warnings = [expiry.warning(folder, record.name, answer.served if answer else {})] if state else []
    if state and verdict not in ("stopped", "suspended") and grants.are_pending(folder):
        warnings.append(f"the cluster lacks a change of access; `provisioner start {record.name}` applies it")
    warnings += answer.unserved if answer else ()
    drill = drills.of(cluster) if state else Drill()
    if (breaks := _breaks(cluster, drill)) and verdict in ("ready", "degraded"):
        verdict, notes = "degraded", [*breaks, *notes]
    if cause := drill.fault.degradation:
        warnings.append(f"{cause}; {remedy(record.name)}")
    spec = _readable_spec(state)
    return Status(
        name=record.name,
        state=verdict,
        owner=record.owner,
        created=record.created,
        kubernetes=record.kubernetes,
        endpoint=Addresses.of(record).endpoint,
        cidr=record.cidr,
        cidr6=record.ipv6.cidr if record.ipv6 else None,
        pods6=record.ipv6.pods if record.ipv6 else None,
        services6=record.ipv6.services if record.ipv6 else None,
        endpoint6=Addresses.of(record).endpoint6,
        folder=folder.path,
        kubeconfig=folder.kubeconfig,
        nodes=tuple(_node(cluster, node, answer) for node in cluster.nodes),
        tags=record.tags,
        expires=record.expires,
        notes=tuple(notes),
        etcd=answer.etcd if answer else (),
        api_holder=answer.holder if answer else None,
        tolerates=_tolerates(answer) if answer else None,
        pending_certificates=answer.requests if answer else (),
        warnings=tuple(filter(None, [*warnings, _unfinished_upgrade(cluster), _unfinished_addons(state)])),
        exposed=record.exposure,
        addons=addons_of(spec, state.addons) if spec and state else (),
        ingress=ingress_of(spec, record) if spec else None,
        fault=drill.fault or None,
    )


def _breaks(cluster: SeenCluster, drill: Drill) -> list[str]:
    """What a network fault breaks, even before the nodes' leases have run out."""
    name = cluster.record.name
    notes = [f"{drill.fault.partition}; {remedy(name)}"] if drill.fault.partitioned else []
    behind = ", ".join(n.record.name for n in cluster.nodes if n.reachable and n.record.name in drill.pending)
    if behind and drill.fault:
        notes.append(f"the network fault may not have reached {behind}; run its command again")
    elif behind:
        notes.append(f"a network fault may be left on {behind}; {remedy(name)}")
    return notes


def _readable_spec(state: State | None) -> ClusterSpec | None:
    """`_judge` reports a spec that cannot be read."""
    try:
        return state.deployed_spec if state else None
    except ConfigError:
        return None


def _unfinished_upgrade(cluster: SeenCluster) -> str | None:
    name, version = cluster.record.name, cluster.record.kubernetes
    old = [n.record.name for n in cluster.nodes if n.record.provisioned and n.record.kubernetes != version]
    return (
        f"not yet at {version}: {', '.join(old)}; `provisioner upgrade {name} {version}` goes on"
        if old
        else None
    )


def _unfinished_addons(state: State | None) -> str | None:
    names = [name for name, each in state.addons.items() if each.digest is None] if state else []
    text = f"add-ons that failed or are unfinished: {', '.join(names)}; `deploy` tries again"
    return text if names else None


def _tolerates(answer: Health) -> int:
    voters = [member for member in answer.etcd if not member.learner]
    spare = layout.margin(
        len(voters), sum(member.healthy for member in voters), len(answer.servers), len(answer.balancers)
    )
    return max(0, spare)


def _node_fault(cluster: SeenCluster, node: SeenNode, answer: Health, networked: bool = True) -> str | None:
    vm = vm_of(node)
    live = answer.live.get(vm.name)
    if node.suspended:
        return f"{vm.name} is suspended"
    if not node.reachable:
        return f"{vm.name} is {'disconnected' if node.power is Power.RUNNING else node.power.value}"
    if vm.role.in_kubernetes and (live is None or (networked and not apiserver.is_ready(live))):
        return f"{vm.name} is not Ready"
    if vm.name in answer.silent:
        return f"the kubelet on {vm.name} does not answer"
    if vm.role is cluster.layout.etcd and not any(
        m.healthy for m in answer.etcd if m.address == str(vm.address)
    ):
        return f"{vm.name} is not a healthy member of etcd"
    if vm.role is Role.CONTROL_PLANE and vm.name not in answer.servers:
        return f"the API server on {vm.name} is not ready"
    if vm.role is cluster.layout.balancer and vm.name not in answer.balancers:
        return f"haproxy on {vm.name} does not answer"
    return None


def _node(cluster: SeenCluster, node: SeenNode, answer: Health | None) -> NodeStatus:
    live = answer.live.get(node.record.name) if answer else None
    version = (
        live["status"]["nodeInfo"]["kubeletVersion"].removeprefix("v") if live else node.record.kubernetes
    )
    return NodeStatus(
        name=node.record.name,
        role=node.record.role,
        zone=node.record.zone,
        address=Addresses.of(node.cluster).node(node.record.slot),
        vm=node.name,
        power=node.power,
        ready=_node_fault(cluster, node, answer) is None if answer else None,
        kubernetes=version,
        host=node.host,
        address6=vm_of(node).address6,
    )


def _judge(
    cluster: SeenCluster, folder: Folder, state: State | None, answer: Health | None
) -> tuple[ClusterState, list[str]]:
    if state and (label := saved.restoring(folder)):
        command = f"provisioner snapshot restore {cluster.record.name} --label {label}"
        return "incomplete", [f"a restore of the snapshot {label} has not finished; `{command}` finishes it"]
    if state and folder.restoring_etcd.exists():
        return "incomplete", ["a restore of etcd has not finished; running it again finishes it"]
    if state and folder.rotation.exists():
        return "incomplete", ["a rotation of the CAs has not finished; running it again finishes it"]
    if state and state.origin and state.origin.stage != "done":
        return "incomplete", [
            f"the clone of {state.origin.name} has not finished; running it again carries on"
        ]
    present = {node.record.name for node in cluster.nodes}
    if cluster.silent:
        unseen = ", ".join(sorted(set(state.places) - present)) if state else ""
        notes = [f"the host {uri} cannot be asked: {cause}" for uri, cause in cluster.silent.items()]
        return "degraded", [*notes, *([f"nothing is known of {unseen}"] if unseen else [])]
    if state and (lost := sorted(state.joined - present - state.leaving)):
        command = f"provisioner replace {cluster.record.name}"
        return "degraded", [
            f"the VM of {name} has been removed; `{command} {name}` makes a new one" for name in lost
        ]
    if not cluster.complete or (state and state.changing):
        return "incomplete", ["a deploy has not finished; running it again carries on"]
    if all(node.power is Power.OFF for node in cluster.nodes):
        return ("suspended" if any(node.suspended for node in cluster.nodes) else "stopped"), []
    if answer is None:
        note = f"there are no credentials to ask with in {folder.path}"
        if state:
            return "unknown", [f"{note}: a key is gone or damaged, and `provisioner start` brings it back"]
        return "unknown", [f"{note}: {folder.fault(cluster.record.uuid).cause}"]
    try:
        spec = state.deployed_spec if state else None
    except ConfigError as error:
        # One such cluster must not keep `list` from showing the others.
        return "unknown", [f"this release cannot read the spec in {folder.path}: {error.cause}"]
    networked = spec is None or spec.network.cni != "none"
    # If the API does not answer, no node is known to be Ready, and saying so for each would be noise.
    judged = [n for n in cluster.nodes if not (answer.fault and n.reachable and n.record.role.in_kubernetes)]
    faults = list(filter(None, [answer.fault, *(_node_fault(cluster, n, answer, networked) for n in judged)]))
    return ("degraded" if faults else "ready"), faults
