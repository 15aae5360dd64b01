"""Lists the steps of a deploy, in the order in which `provisioner plan` shows them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from provisioner.config import ClusterSpec, format_size
from provisioner.config.model.spec import without_secrets
from provisioner.plan import differences
from provisioner.plan.changes import Change
from provisioner.plan.cluster import Plan
from provisioner.plan.membership import Leaver
from provisioner.plan.model import names
from provisioner.plan.model.request import Request
from provisioner.plan.model.seen import SeenHost
from provisioner.plan.settings.parts import CLUSTER
from provisioner.secrecy import scrub


def changes_of(plan: Plan, host: SeenHost, request: Request) -> Iterator[Change]:
    spec, record = plan.spec, plan.record
    if request.deployed is None:
        yield Change("create", "folder", str(record.folder))
    if plan.seen and (recorded := plan.seen.record.folder) != record.folder:
        yield Change("update", "folder", record.name, str(recorded), str(record.folder))
    yield from _settings(plan, request)
    yield from (Change("delete", "vm", node.name) for node in plan.discard)
    network = next((network for network in host.networks if network.uuid == record.uuid), None)
    if network is None or not network.active:
        yield Change("start" if network else "create", "network", names.network(record.name))
    if all(pool.uuid != names.pool_uuid(record.uuid) for pool in host.pools):
        yield Change("create", "pool", names.pool(record.name))
    if plan.image is None and plan.needs_image:
        os = spec.os if isinstance(spec.os, str) else scrub(spec.os.image)
        yield Change("create", "image", f"{os} with Kubernetes {spec.kubernetes}")
    yield from _departures([leaver for leaver in plan.leaving if leaver.early])
    yield from reconfigurations(plan)
    for node in plan.upgrading:
        yield Change(
            "upgrade", "node", node.name, node.seen and node.seen.record.kubernetes, record.kubernetes
        )
    for node in plan.awake:
        if node.seen is None:
            yield Change("create", "vm", node.vm)
        elif not node.seen.reachable:
            yield Change("start", "vm", node.vm)
    yield from (Change("start", "vm", x.seen.name) for x in plan.lingering if x.seen and not x.reachable)
    yield from (Change("attest", "node", n.name) for n in plan.awake if n.tpm and not n.provisioned)
    yield from (Change("join", "node", node.name) for node in plan.awake if not node.provisioned)
    yield from _departures(plan.lingering)
    for node in plan.resizing:
        old = node.seen and _size(node.seen.cpus, node.seen.memory, node.seen.record.disk)
        yield Change("resize", "vm", node.vm, old, _size(node.cpus, node.memory, node.disk))


def reconfigurations(plan: Plan) -> Iterator[Change]:
    for name, changed in plan.reconfiguring.items():
        yield from (
            Change("reconfigure", part, plan.record.name if name == CLUSTER else name) for part in changed
        )


def _settings(plan: Plan, request: Request) -> Iterator[Change]:
    """List the top-level keys whose values differ from those in force."""
    if request.deployed is None:
        return
    in_force = _in_force(request.deployed, plan)
    old, new = in_force.to_json(secrets=True), plan.spec.to_json(secrets=True)
    shown = without_secrets(old), without_secrets(new)
    for key, value in new.items():
        if old[key] != value:
            yield Change("update", "setting", key, *(each[key] for each in shown))


def _in_force(deployed: ClusterSpec, plan: Plan) -> ClusterSpec:
    """Correct the stored spec by what libvirt has, which counts wherever the two differ."""
    if (seen := plan.seen) is None:
        return deployed
    deployed = differences.as_recorded(deployed, seen.record)
    flags = [node.autostart for node in seen.nodes] + ([seen.network.autostart] if seen.network else [])
    if any(flag != plan.spec.autostart for flag in flags):
        return deployed.model_copy(update={"autostart": not plan.spec.autostart})
    return deployed


def _departures(leavers: Sequence[Leaver]) -> Iterator[Change]:
    for leaver in leavers:
        yield Change("remove", "node", leaver.name)
        if leaver.seen:
            yield Change("delete", "vm", leaver.seen.name)


def _size(cpus: int, memory: int, disk: int) -> dict[str, object]:
    return {"cpus": cpus, "memory": format_size(memory), "disk": format_size(disk)}
