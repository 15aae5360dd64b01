"""How a spec relates to the one that was deployed."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from provisioner.config import ClusterSpec, CustomImage
from provisioner.config.values.units import MAX_DURATION, format_lifetime, lifetime
from provisioner.plan.images import version_fits
from provisioner.plan.model.records import ClusterRecord

FIXED = (
    "os",
    "etcd.count",
    "network.pods",
    "network.services",
    "network.cni",
    "network.bridge",
    "network.extra_sans",
    "ssh",
    "kubeadm",
)
FIXED_IN_POOL = ("extra_disks",)


def pin(spec: ClusterSpec, record: ClusterRecord | None, deployed: Mapping[str, Any] | None) -> ClusterSpec:
    """Where the spec leaves a choice open, take what was chosen when the cluster was made."""
    pinned: dict[str, object] = {}
    if record and version_fits(record.kubernetes, spec.kubernetes):
        pinned["kubernetes"] = record.kubernetes
    if record and deployed and "os" not in spec.model_fields_set:
        os = deployed["os"]
        pinned["os"] = os if isinstance(os, str) else CustomImage(**os)
    return spec.model_copy(update=pinned)


def expiry(created: datetime, ttl: timedelta | datetime | None) -> datetime | None:
    return created + ttl if isinstance(ttl, timedelta) else ttl


def as_recorded(deployed: Mapping[str, Any], record: ClusterRecord) -> dict[str, Any]:
    """The stored spec with the tags and the ttl that are in force, which an older copy of it may lack."""
    ttl = deployed["ttl"]
    if record.expires is None:
        ttl = None
    elif expiry(record.created, ttl and lifetime(ttl)) != record.expires:
        age = record.expires - record.created
        ttl = format_lifetime(age if timedelta() < age <= MAX_DURATION else record.expires)
    return {**deployed, "tags": list(record.tags), "ttl": ttl}


def fixed_changes(deployed: Mapping[str, Any], spec: ClusterSpec, node: str) -> Iterator[str]:
    """Each difference that the existing `node` cannot take."""
    wanted = spec.to_json(secrets=True)
    pairs = [(key, _lookup(deployed, key), _lookup(wanted, key)) for key in FIXED]
    if not (deployed["load_balancer"]["count"] and spec.load_balancer.count):
        pairs.append(("load_balancer.count", deployed["load_balancer"]["count"], spec.load_balancer.count))
    pools = {pool["name"]: pool for pool in deployed["workers"]}
    for pool, values in zip(spec.workers, wanted["workers"], strict=True):
        if node in pool.node_names and (old := pools.get(pool.name)):
            pairs += [(f"workers.{pool.name}.{key}", old[key], values[key]) for key in FIXED_IN_POOL]
    for key, before, after in pairs:
        if before != after:
            # The kubeadm section is long.
            detail = "" if key == "kubeadm" else f" (from {json.dumps(before)} to {json.dumps(after)})"
            yield key + detail


def _lookup(document: Mapping[str, Any], key: str) -> Any:
    value: Any = document
    for part in key.split("."):
        value = value[part]
    return value
