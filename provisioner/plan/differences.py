"""Compares a spec with the one that was deployed."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from provisioner.config import ClusterSpec
from provisioner.config.values.units import MAX_DURATION
from provisioner.plan.images import version_fits
from provisioner.plan.model.hardware import device_lists
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.nodes import Node
from provisioner.plan.settings import edits

# The keys that cannot change once a node exists.
FIXED = (
    "os",
    "etcd.count",
    "network.pods",
    "network.services",
    "network.cni",
    "network.bridge",
    "network.extra_sans",
    "ssh",
    "control_plane.firmware",
    "control_plane.tpm",
)
FIXED_IN_POOL = ("extra_disks", "firmware", "tpm")


def pin(spec: ClusterSpec, record: ClusterRecord | None, deployed: ClusterSpec | None) -> ClusterSpec:
    """Keep the deployed Kubernetes version and OS wherever the spec leaves them open, as `stable` does."""
    pinned: dict[str, object] = {}
    if record and version_fits(record.kubernetes, spec.kubernetes):
        pinned["kubernetes"] = record.kubernetes
    if record and deployed and "os" not in spec.model_fields_set:
        pinned["os"] = deployed.os
    return spec.model_copy(update=pinned)


def expiry(created: datetime, ttl: timedelta | datetime | None) -> datetime | None:
    return created + ttl if isinstance(ttl, timedelta) else ttl


def as_recorded(deployed: ClusterSpec, record: ClusterRecord) -> ClusterSpec:
    """Give the stored spec the tags and the ttl that libvirt has. A restored folder may have older ones."""
    ttl = deployed.ttl
    if record.expires is None:
        ttl = None
    elif expiry(record.created, ttl) != record.expires:
        age = record.expires - record.created
        ttl = age if timedelta() < age <= MAX_DURATION else record.expires
    return deployed.model_copy(update={"tags": record.tags, "ttl": ttl})


def fixed_changes(deployed: ClusterSpec, spec: ClusterSpec, node: str) -> Iterator[str]:
    """Describe each change to a key that cannot change for the existing `node`."""
    # The values are compared as JSON, because the message quotes them as the file has them.
    old, new = deployed.to_json(secrets=True), spec.to_json(secrets=True)
    keys = list(FIXED)
    if not (deployed.load_balancer.count and spec.load_balancer.count):
        keys.append("load_balancer.count")  # The number of balancer VMs may change, but not to or from 0.
    pairs = [(key, _lookup(old, key), _lookup(new, key)) for key in keys]
    old_pools = {pool.name: pool for pool in deployed.workers}
    for pool in spec.workers:
        if node in pool.node_names and pool.name in old_pools:
            was, now = old_pools[pool.name].model_dump(mode="json"), pool.model_dump(mode="json")
            pairs += [(f"workers.{pool.name}.{key}", was[key], now[key]) for key in FIXED_IN_POOL]
    for key, before, after in pairs:
        if before != after:
            yield f"{key} (from {json.dumps(before)} to {json.dumps(after)})"
    yield from edits.fixed_changes(deployed, spec)


def device_changes(deployed: ClusterSpec, spec: ClusterSpec, node: Node, *, joined: bool) -> Iterator[str]:
    """Describe what the new list of devices asks of an existing node that it cannot do.

    A device that no list has had was given to the VM by hand, and is left alone.
    """
    lists = ([each for each in device_lists(one) if node.name in each.nodes] for one in (deployed, spec))
    for old, new in zip(*lists, strict=False):
        if lost := [each for each in node.devices if each in old.addresses and each not in new.addresses]:
            yield f"{new.key} without {', '.join(lost)}, which {node.name} has"
        elif new.addresses and new != old and not (joined and node.devices):
            yield f"{new.key} for {node.name}, which was made without them"


def _lookup(document: Mapping[str, Any], key: str) -> Any:
    value: Any = document
    for part in key.split("."):
        value = value[part]
    return value
