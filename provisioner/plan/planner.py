"""Makes a plan from a spec and from what was seen on the host, or refuses the deploy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from ipaddress import IPv4Network

from provisioner.config import ClusterSpec
from provisioner.errors import ConflictError, RefusedError
from provisioner.plan import demand, differences, versions
from provisioner.plan.change_list import changes_of
from provisioner.plan.cluster import Plan
from provisioner.plan.hardware import devices, features
from provisioner.plan.membership import plan_membership
from provisioner.plan.model import names
from provisioner.plan.model.records import ClusterRecord, Pace, Role
from provisioner.plan.model.request import Request
from provisioner.plan.model.seen import SeenCluster, SeenHost, SeenNode
from provisioner.plan.network import addresses, dual_stack, exposure, overlaps, spread
from provisioner.plan.network.addresses import Addresses, Claim
from provisioner.plan.nodes import Node
from provisioner.plan.releases import plan_releases
from provisioner.plan.settings import reconfiguring, wanted


def make_plan(spec: ClusterSpec, host: SeenHost, request: Request) -> Plan:
    """Plan one deploy. Pass `spec` through `differences.pin` first.

    Raises:
        RefusedError: The deploy cannot be done, or is not safe.
    """
    seen = host.cluster(spec.name)
    existing = seen.nodes if seen else ()
    was_ready = bool(request.joined) or any(node.record.provisioned for node in existing)

    record = _record(spec, host, seen, request, was_ready)
    spread.refuse_rivals(record, host)
    chosen = {
        "cidr": "auto" if record.segment else record.cidr,
        **(record.ipv6.by_key if record.ipv6 else {}),
    }
    network = spec.network.model_copy(update=chosen)
    spec = spec.model_copy(update={"kubernetes": record.kubernetes, "network": network})

    membership, of_devices = devices.deal(spec, plan_membership(spec, record, existing, request), request)
    features.refuse_lacking(spec, membership.nodes, request)
    for one in host.everywhere.values():
        _refuse_taken_names(record, membership.nodes, one)
    resting = frozenset(
        n.name for n in membership.nodes if n.seen and not n.seen.reachable and not request.wake
    )
    if seen and was_ready:
        versions.check_step(seen.record, record.kubernetes, membership.nodes)
    upgrading = versions.plan_upgrade(membership.nodes, record.kubernetes, request.upgrade_only)
    if upgrading and any(not each.early and each.role is Role.CONTROL_PLANE for each in membership.leaving):
        raise RefusedError(
            "kubeadm finishes an upgrade only when every control-plane node has it, and some are to leave",
            hint="shrink the control plane with one deploy, and upgrade with the next",
        )
    settings = {n.name: wanted.of_node(spec, n.name, request.mounted_files) for n in membership.nodes}
    for name, each in settings.items():
        wanted.refuse_harmful_mounts(spec, each)
        wanted.refuse_keys_on_disk(spec, name)
    awake = [node for node in membership.nodes if node.name not in resting]
    plan = Plan(
        spec,
        record,
        membership.nodes,
        request.image,
        seen,
        was_ready,
        membership.founded,
        membership.discard,
        membership.leaving,
        resting,
        upgrading,
        plan_releases(spec, Addresses.of(record)),
        founders=tuple(node for node in membership.nodes if node.name in membership.founders),
        origin=request.origin,
        settings=settings,
        reconfiguring=reconfiguring.plan_reconfiguration(spec, awake, settings, request),
    )
    warnings = (
        *of_devices,
        *demand.check([plan], host, request.free_space, request.limits, overcommit=request.overcommit),
        *overlaps.warnings(spec, record.cidr, host, request, deployed=bool(existing)),
        *dual_stack.warnings(record, host),
    )
    return replace(plan, warnings=warnings, changes=tuple(changes_of(plan, host, request)))


def _record(
    spec: ClusterSpec, host: SeenHost, seen: SeenCluster | None, request: Request, was_ready: bool
) -> ClusterRecord:
    """Build the record that the cluster's libvirt objects will carry, refusing changes to its fixed parts."""
    old = seen.record if seen else None
    segment = spread.segment_of(spec)
    if old and old.segment != segment:
        raise RefusedError(
            "network.bridge cannot be changed",
            hint=f"put it back, or run `provisioner cleanup {spec.name}` and deploy again",
        )
    if old and (old.domain != spec.domain or spec.network.subnet not in ("auto", old.cidr)):
        raise RefusedError(
            f"domain and network.cidr cannot be changed: they are {old.domain} and {old.cidr}",
            hint=f"put them back, or run `provisioner cleanup {spec.name}` and deploy again",
        )
    created = old.created if old else request.now
    expires = differences.expiry(created, spec.ttl)
    if expires and expires != (old and old.expires) and expires <= request.now:
        if isinstance(spec.ttl, datetime):
            raise RefusedError(f"ttl: {expires.isoformat()} has passed", hint="write a later date")
        raise RefusedError(
            f"ttl counts from the cluster's creation, so it would have expired at {expires.isoformat()}",
            hint=f"write at least {(request.now - created) // timedelta(hours=1) + 1}h",
        )
    return ClusterRecord(
        uuid=request.uuid,
        name=spec.name,
        folder=request.folder,
        owner=old.owner if old else request.owner,
        created=created,
        domain=spec.domain,
        cidr=_subnet(spec, host, seen, request),
        accel=old.accel if old and was_ready else request.accel,
        kubernetes=request.image.kubernetes if request.image else spec.kubernetes,
        tags=spec.tags,
        expires=expires,
        segment=segment,
        exposure=exposure.plan_exposure(spec, old.exposure if old else None, host, request.ports),
        hosts=spread.hosts_of(spec, seen, request.uri, host),
        pace=_pace(old, request, was_ready),
        ipv6=dual_stack.plan_ranges(spec, host, seen, request.uuid),
    )


def _pace(old: ClusterRecord | None, request: Request, was_ready: bool) -> Pace:
    """Choose the pace. It is fixed once the cluster has been Ready.

    Before that, a pace that is asked for replaces the old one, and `auto` does so only if the accel changes.
    """
    if old and (was_ready or (request.pace == "auto" and request.accel == old.accel)):
        return old.pace
    return request.pace


def _subnet(spec: ClusterSpec, host: SeenHost, seen: SeenCluster | None, request: Request) -> IPv4Network:
    if spec.network.bridge:
        return spec.network.bridge.cidr
    inside = [Claim(spec.network.pods, "network.pods"), Claim(spec.network.services, "network.services")]
    cidr = seen.record.cidr if seen else spec.network.cidr
    avoid = [*inside, *overlaps.servers(request)]
    if not isinstance(cidr, IPv4Network):
        return addresses.free_subnet(host, spec.name, request.subnets, avoid)
    running = seen is not None and seen.network is not None and seen.network.active
    if rival := addresses.clash(
        cidr, inside if running else [*addresses.claims(host, request.uuid), *inside]
    ):
        if seen:
            hint = addresses.reclaiming(spec.name)
        else:
            hint = addresses.instead_of_cidr(host, spec.name, request.subnets, avoid)
        raise ConflictError(f"the subnet {cidr} overlaps {rival.network} of {rival.party}", hint=hint)
    return cidr


def _refuse_taken_names(record: ClusterRecord, nodes: Sequence[Node], host: SeenHost) -> None:
    ours_by_name = {
        ("network", names.network(record.name)): record.uuid,
        ("storage pool", names.pool(record.name)): names.pool_uuid(record.uuid),
        ("storage pool", names.IMAGE_POOL): names.shared_uuid(names.IMAGE_POOL),
        **{("VM", node.vm): node.uuid for node in nodes},
    }
    present = [
        *(("network", network.name, network.uuid) for network in host.networks),
        *(("storage pool", pool.name, pool.uuid) for pool in host.pools),
        *(("VM", domain.name, domain.uuid) for domain in host.domains),
    ]
    for kind, name, uuid in present:
        if ours_by_name.get((kind, name), uuid) != uuid:
            raise ConflictError(
                f"the libvirt {kind} {name} exists, and is not this cluster's",
                hint=f"give the cluster another name, or rename that {kind}",
            )
    ours = {node.uuid for node in nodes}
    unreadable = [d.name for d in host.domains if d.uuid in ours and not isinstance(d, SeenNode)]
    unreadable += [n.name for n in host.networks if n.uuid == record.uuid and n.cluster is None]
    if unreadable:
        raise ConflictError(
            f"the metadata of {', '.join(unreadable)} is damaged, or from a newer release of provisioner",
            hint="use the release that deployed it",
        )
