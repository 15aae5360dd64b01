"""Decides what a network fault means for each node, and refuses what cannot work under one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from provisioner.config.model.availability import majority
from provisioner.config.values import impairments
from provisioner.config.yaml.faults import shown
from provisioner.errors import ConfigError, RefusedError
from provisioner.plan.model import layout, names
from provisioner.plan.model.records import Place, Role
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network.addresses import Addresses
from provisioner.results import Result


@dataclass(frozen=True)
class NetworkFault(Result):
    """What `partition` and `degrade` have done to the network between a cluster's nodes.

    Attributes:
        partitioned: The nodes that are cut off from the rest. They still reach each other.
        degraded: The nodes whose traffic with any other node is delayed or lost.
        delay_ms: The milliseconds that each such packet is delayed. A round trip takes twice that.
        loss_percent: The share of such packets that is lost, in each direction.
    """

    partitioned: tuple[str, ...] = ()
    degraded: tuple[str, ...] = ()
    delay_ms: float = 0.0
    loss_percent: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.partitioned or self.degraded)

    @property
    def partition(self) -> str | None:
        """The partition in words, or None if there is none."""
        return f"a partition cuts {', '.join(self.partitioned)} off" if self.partitioned else None

    @property
    def degradation(self) -> str | None:
        """The delay and the loss in words, or None if there are none."""
        harms = [f"{self.delay_ms:.10g}ms of delay"] if self.delay_ms else []
        harms += [f"{self.loss_percent:g}% loss"] if self.loss_percent else []
        links = f"the links of {', '.join(self.degraded)} have {' and '.join(harms)} each way"
        return links if self.degraded else None


@dataclass(frozen=True)
class Drill:
    """The fault that a cluster is meant to have, and how far its nodes have followed.

    Attributes:
        fault: It is empty once the cluster has been healed.
        isolated: The side of the partition that must not hold the API address.
        pending: The nodes whose rules may be other than `fault` says. They were off or disconnected when it
            last changed, or that command did not finish.
    """

    fault: NetworkFault = NetworkFault()
    isolated: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.fault or self.pending)


@dataclass(frozen=True)
class Rules:
    """One node's part of a fault. It names peers by MAC address, which all that a peer sends has in common.

    Attributes:
        mac: The node's own address. A copy of its disk on a VM with another one drops the rules.
        blocked: The peers whose every frame it drops.
        impaired: The peers to which it delays packets, and from which it loses some.
        standby: Whether it is a load balancer that must leave the API address to the other side.
    """

    mac: str
    blocked: tuple[str, ...] = ()
    impaired: tuple[str, ...] = ()
    delay_ms: float = 0.0
    loss_percent: float = 0.0
    standby: bool = False


def impairment(delay: str | timedelta | None, loss: str | None) -> NetworkFault:
    """Read the arguments of `degrade`. The result has no nodes yet."""
    fault = NetworkFault(
        delay_ms=_parsed("delay", delay, impairments.delay),
        loss_percent=_parsed("loss", loss, impairments.loss),
    )
    if not (fault.delay_ms or fault.loss_percent):
        raise ConfigError(
            "there is neither a delay nor a loss to add",
            hint="give --delay, such as 100ms, or --loss, such as 5%; `provisioner heal` ends them",
        )
    return fault


def _parsed(what: str, value: object, parse: Callable[[object], float]) -> float:
    try:
        return 0.0 if value is None else parse(value)
    except ValueError as error:
        raise ConfigError(f"the {what} {shown(value)} {error}") from None


def partition(before: Drill, cluster: SeenCluster, chosen: Sequence[str]) -> Drill:
    """Put a partition in the place of any earlier one. A delay and a loss stay."""
    every = _names(cluster)
    rest = tuple(name for name in every if name not in chosen)
    if not rest:
        raise RefusedError(
            "every node was chosen, so there is no rest to cut them off from",
            hint=f"choose some of {', '.join(every)}" if every[1:] else "a partition takes two nodes or more",
        )
    # On a tie the address stays with the rest.
    isolated = min(tuple(chosen), rest, key=lambda side: _fitness(cluster, side))
    return Drill(replace(before.fault, partitioned=tuple(chosen)), isolated, every)


def _fitness(cluster: SeenCluster, side: Collection[str]) -> tuple[bool, bool, bool]:
    """How well one side could serve the API. Without a load balancer it could not even hold the address."""
    every = [node.record.role for node in cluster.nodes]
    up = [node.record.role for node in cluster.nodes if node.reachable and node.record.name in side]
    members = sum(n.record.role is cluster.layout.etcd and n.record.name in side for n in cluster.nodes)
    quorum = members >= majority(every.count(cluster.layout.etcd))
    return layout.can_answer(every, up), cluster.layout.balancer in up, quorum


def degrade(before: Drill, cluster: SeenCluster, chosen: Sequence[str], harm: NetworkFault) -> Drill:
    """Put a delay and a loss in the place of any earlier ones. A partition stays."""
    if len(cluster.nodes) < 2:
        raise RefusedError(
            "the cluster has one node, and only the traffic between nodes is degraded",
            hint="deploy it with a worker",
        )
    fault = replace(harm, partitioned=before.fault.partitioned, degraded=tuple(chosen))
    return Drill(fault, before.isolated, _names(cluster))


def heal(before: Drill, nodes: Collection[str]) -> Drill:
    """End the fault on these nodes, which are all that the cluster has."""
    return Drill(pending=tuple(nodes)) if before.fault else before


def rules_for(name: str, drill: Drill, places: Mapping[str, Place], addresses: Addresses) -> Rules:
    fault = drill.fault
    macs = {node: names.mac(addresses.node(place.slot)) for node, place in places.items()}
    own = macs.pop(name)
    across = [peer for peer in macs if (peer in fault.partitioned) != (name in fault.partitioned)]
    impaired = [peer for peer in macs if peer not in across and {name, peer}.intersection(fault.degraded)]
    balancer = layout.Layout.of(place.role for place in places.values()).balancer
    return Rules(
        own,
        tuple(macs[peer] for peer in across),
        tuple(macs[peer] for peer in impaired),
        fault.delay_ms if impaired else 0.0,
        fault.loss_percent if impaired else 0.0,
        name in drill.isolated and places[name].role is balancer,
    )


def serving(drill: Drill, cluster: SeenCluster) -> dict[str, Role]:
    """The nodes that run and are on the side of the API address, with their roles."""
    records = (node.record for node in cluster.nodes if node.reachable)
    return {record.name: record.role for record in records if record.name not in drill.isolated}


def can_answer(drill: Drill, cluster: SeenCluster) -> bool:
    return layout.can_answer((node.record.role for node in cluster.nodes), serving(drill, cluster).values())


def remedy(cluster: str) -> str:
    return f"`provisioner heal {cluster}` ends it"


def refuse_partitioned(drill: Drill, cluster: str) -> None:
    """For a command that ends with every node Ready. It would also take a node that is cut off for dead."""
    if cause := drill.fault.partition:
        raise RefusedError(f"{cause}, and this needs every node", hint=remedy(cluster))


def refuse_new_members(drill: Drill, cluster: str, coming_or_going: Sequence[str]) -> None:
    """A new VM would have no rules, and the others none for it."""
    if (cause := drill.fault.degradation) and coming_or_going:
        raise RefusedError(
            f"{', '.join(dict.fromkeys(coming_or_going))} cannot be added, replaced or removed while {cause}",
            hint=remedy(cluster),
        )


def _names(cluster: SeenCluster) -> tuple[str, ...]:
    return tuple(node.record.name for node in cluster.nodes)
