"""`status` and `list`: what libvirt and the cluster say now."""

from __future__ import annotations

import resource
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Literal

from provisioner.cluster.guests import members
from provisioner.cluster.health import expiry, probe
from provisioner.cluster.health.probe import Health
from provisioner.kube import apiserver
from provisioner.kube.etcd import EtcdMember
from provisioner.kube.serving import CertificateRequest
from provisioner.operations import power
from provisioner.plan.model import layout
from provisioner.plan.model.records import Exposure, Role
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.tuning import tuning_for
from provisioner.reach import DIRECT, Reach
from provisioner.session.session import Session
from provisioner.state import holder, saved
from provisioner.state.folder import Folder, State
from provisioner.state.holder import RunningCommand

ClusterState = Literal["ready", "degraded", "stopped", "incomplete", "unknown"]

PROBE_TIMEOUT = {"normal": 3, "slow": 8}
# The sockets that asking one cluster may have open, with three control-plane nodes, and some to spare.
FILES_PER_PROBE = 20
MOST_PROBES = 256
# While one of these runs, the cluster is not yet what it is meant to be.
_BUILDING = ("deploy", "replace", "upgrade", "snapshot restore", "etcd restore", "cleanup")
_UNFINISHED_ADDONS = "add-ons that failed or are unfinished"


@dataclass(frozen=True)
class NodeStatus:
    name: str
    role: Role
    zone: str | None
    address: IPv4Address
    vm: str
    power: Power
    ready: bool | None
    kubernetes: str
    host: str | None = None

    def to_json(self) -> dict[str, object]:
        return {
            **vars(self),
            "role": self.role.value,
            "address": str(self.address),
            "power": self.power.value,
        }


@dataclass(frozen=True)
class Status:
    """`notes` say why the state is not `ready`. `tolerates` is how many more nodes may fail, whichever they
    are, before the API stops answering; None where the cluster could not be asked.
    `running` is the command on this machine that is working on the cluster, if there is one."""

    name: str
    state: ClusterState
    owner: str
    created: datetime
    kubernetes: str
    endpoint: str
    cidr: IPv4Network
    folder: Path
    kubeconfig: Path
    nodes: tuple[NodeStatus, ...]
    tags: tuple[str, ...]
    expires: datetime | None
    notes: tuple[str, ...]
    etcd: tuple[EtcdMember, ...] = ()
    api_holder: str | None = None
    tolerates: int | None = None
    pending_certificates: tuple[CertificateRequest, ...] = ()
    warnings: tuple[str, ...] = ()
    exposed: Exposure | None = None
    running: RunningCommand | None = None

    @property
    def etcd_leader(self) -> str | None:
        return next((member.name for member in self.etcd if member.leader), None)

    def to_json(self) -> dict[str, object]:
        return {
            **vars(self),
            "created": self.created.isoformat(),
            "cidr": str(self.cidr),
            "folder": str(self.folder),
            "kubeconfig": str(self.kubeconfig),
            "nodes": [node.to_json() for node in self.nodes],
            "tags": list(self.tags),
            "expires": self.expires and self.expires.isoformat(),
            "notes": list(self.notes),
            "warnings": list(self.warnings),
            "exposed": self.exposed and self.exposed.to_json(),
            "running": self.running and self.running.to_json(),
            "etcd": {"leader": self.etcd_leader, "members": [member.to_json() for member in self.etcd]},
            "pending_certificates": [vars(request) for request in self.pending_certificates],
        }


def statuses(clusters: Sequence[SeenCluster], reach: Reach = DIRECT) -> list[Status]:
    """All at once, as far as the limit on open files allows: a silent cluster takes its whole timeout."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ThreadPoolExecutor(min(max(1, files // FILES_PER_PROBE), MOST_PROBES)) as pool:
        return list(pool.map(partial(current, reach=reach), clusters))


def current(cluster: SeenCluster, reach: Reach, *, patient: bool = False) -> Status:
    """As `status`, for one who looks on while another command may be at work."""
    running = holder.running(cluster.record.folder)
    found = status(cluster, reach, patient=patient)
    # One that has begun or ended meanwhile explains what was seen, too.
    if (running := holder.running(cluster.record.folder) or running) is None:
        return found
    note = f"a command is at work: {running}"
    if running.command in _BUILDING:
        # What has not finished is not broken, and there is no need to run anything again.
        warnings = tuple(each for each in found.warnings if not each.startswith(_UNFINISHED_ADDONS))
        notes = (note, *(found.notes if found.state == "degraded" else ()))
        return replace(found, state="incomplete", notes=notes, warnings=warnings, running=running)
    return replace(found, notes=(note, *found.notes), running=running)


def status(cluster: SeenCluster, reach: Reach, *, patient: bool = False) -> Status:
    """Unless `patient`, an API server gets a few seconds, so that a listing stays quick."""
    record, folder = cluster.record, Folder(cluster.record.folder)
    state = folder.state_of(record.uuid)
    timeout = tuning_for(record.accel, record.pace).request if patient else PROBE_TIMEOUT[record.pace]
    answer = probe.ask(cluster, folder, timeout, reach) if state else None
    verdict, notes = _judge(cluster, folder, state, answer)
    warnings = [expiry.warning(folder, record.name, answer.served if answer else {})] if state else []
    return Status(
        name=record.name,
        state=verdict,
        owner=record.owner,
        created=record.created,
        kubernetes=record.kubernetes,
        endpoint=Addresses.of(record).endpoint,
        cidr=record.cidr,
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
        warnings=tuple(filter(None, [*warnings, _mixed(cluster), _unfinished_addons(state)])),
        exposed=record.exposure,
    )


def wait(session: Session, name: str) -> Status:
    """Until the cluster is Ready, whoever makes it so."""

    def pending() -> str | None:
        session.links.silent.clear()
        found = current(session.find(name), session.site)
        return None if found.state == "ready" else "; ".join([f"it is {found.state}", *found.notes])

    record = session.find(name).record
    tuning = tuning_for(record.accel, record.pace)
    session.deadline.or_within(tuning.ready).wait(pending, tuning.poll)
    power.settle(session, name, [], {})
    return status(session.find(name), session.site, patient=True)


def _mixed(cluster: SeenCluster) -> str | None:
    name, version = cluster.record.name, cluster.record.kubernetes
    old = [n.record.name for n in cluster.nodes if n.record.provisioned and n.record.kubernetes != version]
    return (
        f"not yet at {version}: {', '.join(old)}; `provisioner upgrade {name} {version}` goes on"
        if old
        else None
    )


def _unfinished_addons(state: State | None) -> str | None:
    names = [name for name, each in state.addons.items() if each.digest is None] if state else []
    return f"{_UNFINISHED_ADDONS}: {', '.join(names)}; `deploy` tries again" if names else None


def _tolerates(answer: Health) -> int:
    voters = [member for member in answer.etcd if not member.learner]
    spare = layout.margin(
        len(voters), sum(member.healthy for member in voters), len(answer.servers), len(answer.balancers)
    )
    return max(0, spare)


def _ailment(cluster: SeenCluster, node: SeenNode, answer: Health, networked: bool = True) -> str | None:
    [vm] = members([node])
    live = answer.live.get(vm.name)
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
        ready=_ailment(cluster, node, answer) is None if answer else None,
        kubernetes=version,
        host=node.host,
    )


def _judge(
    cluster: SeenCluster, folder: Folder, state: State | None, answer: Health | None
) -> tuple[ClusterState, list[str]]:
    spec = state.spec if state else None
    if state and (label := saved.restoring(folder)):
        command = f"provisioner snapshot restore {cluster.record.name} --label {label}"
        return "incomplete", [f"a restore of the snapshot {label} has not finished; `{command}` finishes it"]
    if state and folder.restoring_etcd.exists():
        return "incomplete", ["a restore of etcd has not finished; running it again finishes it"]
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
        return "stopped", []
    if answer is None:
        note = f"there are no credentials to ask with in {folder.path}"
        if state:
            return "unknown", [f"{note}: a key is gone or damaged, and `provisioner start` brings it back"]
        return "unknown", [f"{note}: {folder.fault(cluster.record.uuid).cause}"]
    networked = spec is None or spec["network"]["cni"] != "none"
    # With the API silent, it is no news that each running node is not known to be Ready.
    judged = [n for n in cluster.nodes if not (answer.fault and n.reachable and n.record.role.in_kubernetes)]
    faults = list(filter(None, [answer.fault, *(_ailment(cluster, n, answer, networked) for n in judged)]))
    return ("degraded" if faults else "ready"), faults
