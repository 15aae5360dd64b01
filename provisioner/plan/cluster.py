"""`Plan`: the cluster that a deploy will produce, and the way there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Network, IPv6Network

from pydantic import model_serializer

from provisioner.config import ClusterSpec
from provisioner.plan.changes import Change
from provisioner.plan.membership import Leaver
from provisioner.plan.model.layout import Layout
from provisioner.plan.model.records import ClusterRecord, Image, Origin, Role
from provisioner.plan.model.seen import SeenCluster, SeenNode
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.nodes import Node
from provisioner.plan.releases import Release
from provisioner.plan.settings.wanted import NodeSettings
from provisioner.plan.tuning import Tuning, tuning_for
from provisioner.results import Result


@dataclass(frozen=True)
class _Summary:
    """The part of a plan that its JSON has."""

    name: str
    cidr: IPv4Network
    changes: tuple[Change, ...]
    totals: dict[str, int]
    cidr6: IPv6Network | None


@dataclass(frozen=True)
class Plan(Result):
    """What a deploy would do. Its JSON has `name`, `cidr`, `changes`, `totals` and `cidr6`.

    Attributes:
        spec: The spec, with the subnet and the Kubernetes version that were chosen.
        record: The record that the cluster's libvirt objects will carry.
        nodes: The nodes that the cluster will have.
        image: The node image for new nodes, or None if none has been chosen or baked yet.
        seen: The cluster as libvirt has it now, or None if it is new.
        was_ready: Whether any node has ever been Ready.
        founded: Whether the control plane has come up and is kept.
        discard: The VMs of a cluster that is not yet founded, which are deleted without being drained.
        leaving: The nodes to take out of a founded cluster.
        resting: The names of the nodes that are off, and are left off.
        upgrading: The nodes that get a new Kubernetes version, in order.
        releases: The Helm releases of the pod network and the add-ons.
        changes: The steps of the deploy, as `provisioner plan` lists them.
        warnings: Messages about resources that may run short.
        founders: The nodes that run `kubeadm init` together. Once the cluster has been Ready, there are none.
        origin: For a clone that is not finished, the cluster whose disks its nodes get.
        settings: By node, its mounts and the settings of its pool.
        reconfiguring: By node, in order, the programs that get new settings. What concerns no single node
            comes last, under the name `cluster`.
    """

    spec: ClusterSpec
    record: ClusterRecord
    nodes: tuple[Node, ...]
    image: Image | None
    seen: SeenCluster | None
    was_ready: bool
    founded: bool
    discard: tuple[SeenNode, ...]
    leaving: tuple[Leaver, ...]
    resting: frozenset[str]
    upgrading: tuple[Node, ...]
    releases: tuple[Release, ...]
    changes: tuple[Change, ...] = ()
    warnings: tuple[str, ...] = ()
    founders: tuple[Node, ...] = ()
    origin: Origin | None = None
    settings: Mapping[str, NodeSettings] = field(default_factory=dict)
    reconfiguring: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def addresses(self) -> Addresses:
        """The layout of the cluster's subnet."""
        return Addresses.of(self.record)

    @property
    def cluster(self) -> SeenCluster | None:
        """The same as `seen`, but with the folder's present path, which libvirt may not have yet."""
        return self.seen and replace(self.seen, record=replace(self.seen.record, folder=self.record.folder))

    @property
    def tuning(self) -> Tuning:
        """The timeouts and limits for the cluster's accel and pace."""
        return tuning_for(self.record.accel, self.record.pace)

    @property
    def layout(self) -> Layout:
        """Which roles run etcd and the load balancer."""
        return Layout.of(node.role for node in self.nodes)

    def having(self, role: Role) -> tuple[Node, ...]:
        """Return the nodes that have this role."""
        return tuple(node for node in self.nodes if node.role is role)

    @property
    def control_plane(self) -> tuple[Node, ...]:
        """The control-plane nodes."""
        return self.having(Role.CONTROL_PLANE)

    @property
    def founder(self) -> Node | None:
        """The first of the `founders`, which also stores the cluster's settings and installs its DNS."""
        return None if self.was_ready else self.control_plane[0]

    @property
    def awake(self) -> tuple[Node, ...]:
        """The nodes that will be running, which is all but the `resting` ones."""
        return tuple(node for node in self.nodes if node.name not in self.resting)

    @property
    def lingering(self) -> tuple[Leaver, ...]:
        """The leaving nodes that keep serving until the end of the deploy."""
        return tuple(leaver for leaver in self.leaving if not leaver.early)

    @property
    def needs_image(self) -> bool:
        """Whether a node is made or upgraded, which takes a node image."""
        return self.origin is None and (bool(self.upgrading) or any(node.seen is None for node in self.nodes))

    @property
    def resizing(self) -> tuple[Node, ...]:
        """The nodes whose CPUs, memory or disk will change."""
        return tuple(node for node in self.awake if node.needs_resize)

    @property
    def totals(self) -> dict[str, int]:
        """The `nodes`, `cpus`, `memory` and `disk` of the whole cluster. Sizes are in bytes."""
        return {
            "nodes": len(self.nodes),
            "cpus": sum(node.cpus for node in self.nodes),
            "memory": sum(node.memory for node in self.nodes),
            "disk": sum(node.disk + sum(node.extra_disks) for node in self.nodes),
        }

    @model_serializer
    def _summary(self) -> _Summary:
        record = self.record
        cidr6 = record.ipv6.cidr if record.ipv6 else None
        return _Summary(record.name, record.cidr, self.changes, self.totals, cidr6)
