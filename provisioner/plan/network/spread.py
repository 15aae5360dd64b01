"""Decisions for clusters that are on one of the host's own bridges, or that span several hosts."""

from __future__ import annotations

from provisioner.config import ClusterSpec
from provisioner.errors import ConflictError, RefusedError
from provisioner.plan.model.records import ClusterRecord, Segment
from provisioner.plan.model.seen import SeenCluster, SeenHost


def segment_of(spec: ClusterSpec) -> Segment | None:
    bridge = spec.network.bridge
    return Segment(bridge.name, bridge.gateway, bridge.range) if bridge else None


def rival(record: ClusterRecord, host: SeenHost) -> str | None:
    """Describe how the cluster's range on its bridge overlaps another cluster's, or return None."""
    if (ours := record.segment) is None:
        return None
    for other in (cluster.record for one in host.everywhere.values() for cluster in one.clusters):
        theirs = other.segment
        if theirs and other.uuid != record.uuid and theirs.range.overlaps(ours.range):
            return f"the range {ours.range} overlaps {theirs.range} of the cluster {other.name}"
    return None


def refuse_rivals(record: ClusterRecord, host: SeenHost) -> None:
    if cause := rival(record, host):
        raise ConflictError(cause, hint="choose another network.bridge.range")


def hosts_of(spec: ClusterSpec, seen: SeenCluster | None, uri: str, host: SeenHost) -> tuple[str, ...]:
    """List the URIs of the cluster's hosts, or nothing if it has only one.

    A host that has no zone and no node left, as after a restore, stays listed so that `cleanup` visits it.
    """
    wanted = [uri, *(zone.uri for zone in spec.zones if zone.uri and zone.uri not in host.aliases)]
    old, nodes = (seen.record.hosts, seen.nodes) if seen else ((), ())
    if old and old[0] != uri:
        raise RefusedError(f"the cluster was deployed through {old[0]}", hint="pass that as --connect")
    empty = host.others.keys() - {node.host for node in nodes}
    if dropped := [each for each in old if each not in wanted and each not in empty]:
        raise RefusedError(
            f"a host cannot be taken out of a cluster, and no zone has the uri {dropped[0]}",
            hint=f"put it back, or run `provisioner cleanup {spec.name}` and deploy again",
        )
    hosts = tuple(dict.fromkeys([*wanted, *old]))
    return hosts if len(hosts) > 1 else ()
