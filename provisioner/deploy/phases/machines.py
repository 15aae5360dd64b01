"""The phases of a deploy that give each node a disk and a running VM."""

from __future__ import annotations

import io
import threading
from dataclasses import replace

from provisioner.cluster import removal
from provisioner.cluster.guests import members
from provisioner.deploy.run import Run
from provisioner.errors import ConfigError
from provisioner.guest import seed
from provisioner.hypervisor.storage import Pool
from provisioner.images import bake, image_cache
from provisioner.operations import power
from provisioner.plan import capacity, versions
from provisioner.plan.model import names
from provisioner.plan.model.machines import Machine
from provisioner.plan.model.records import Image, NodeRecord, Role
from provisioner.plan.model.seen import Power
from provisioner.plan.nodes import Node
from provisioner.state.credentials import keys

# Clusters deployed side by side must each see the memory that the others have just taken.
_BOOTING = threading.Lock()


def find_image(run: Run) -> None:
    plan = run.plan
    if plan.image is None and plan.needs_image:
        run.changed = True
        record = plan.record
        image = bake.bake(run.session, plan.spec.os, record.kubernetes, record.accel, record.pace)
        run.plan = replace(plan, image=image)
    if run.plan.image:
        for uri in filter(None, {node.host for node in plan.nodes}):
            image_cache.copy(run.session, run.session.on(uri), run.plan.image)


def define(run: Run) -> None:
    hypervisor, plan, record = run.session.hypervisor, run.plan, run.plan.record
    run.session.find(record.name)  # during a long bake, another user's `cleanup --force` may have come
    pools = {uri: _pool(run, uri) for uri in dict.fromkeys(node.host for node in plan.nodes)}
    for node in plan.nodes:
        if node.seen is None:
            assert plan.image is not None
            run.session.deadline.check("defining the VMs")
            hypervisor.place(node.uuid, run.session.on(node.host).hypervisor)
            hypervisor.domains.define(_machine(run, pools[node.host], node, plan.image))
            run.changed = True
        else:
            if (node.seen.cluster, node.seen.record.zone) != (record, node.zone):
                hypervisor.domains.set_records(node.uuid, record, replace(node.seen.record, zone=node.zone))
                run.changed = True
            if node in plan.resizing and hypervisor.domains.power(node.uuid) is Power.OFF:
                set_size(run, node)
        run.changed |= hypervisor.domains.set_autostart(node.uuid, plan.spec.autostart)


def has_its_size(run: Run, node: Node) -> bool:
    """As far as libvirt goes: the guest may not have grown into its disk yet."""
    seen = node.seen
    if seen is None or (seen.cpus, seen.memory) != (node.cpus, node.memory):
        return False
    return _pool(run, node.host).capacity(_root_disk(node)) >= node.disk


def set_size(run: Run, node: Node) -> None:
    """For a VM that is off."""
    run.changed = True
    run.session.hypervisor.domains.forget_saved_memory(node.uuid)
    _pool(run, node.host).grow(_root_disk(node), node.disk)
    run.session.hypervisor.domains.set_size(node.uuid, node.cpus, node.memory)


def boot(run: Run) -> None:
    """Start those of the plan's nodes that have a VM by now."""
    plan = run.plan
    wanted = {vm.name for vm in members([*plan.awake, *plan.lingering])} - {
        x.name for x in plan.leaving if x.early
    }
    with _BOOTING:
        host = run.session.links.look()
        cluster = run.session.find(run.plan.record.name)
        nodes = [node for node in cluster.nodes if node.record.name in wanted]
        capacity.check_fit(
            host, [node for node in nodes if node.power is Power.OFF], overcommit=run.wishes.overcommit
        )
        woken = [node for node in nodes if not node.reachable]
        run.changed |= bool(woken)
        run.dead |= power.wake(run.session, woken)
    run.guests.wait_for_ssh(members([n for n in nodes if n in woken or not n.record.provisioned]))
    power.set_clocks(
        run.guests, members([n for n in woken if n.record.provisioned or n.power is Power.PAUSED])
    )


def _pool(run: Run, host: str | None) -> Pool:
    record = run.plan.record
    there = run.session.on(host)
    if run.plan.seen and run.plan.seen.nodes:
        # If the pool was undefined, this finds the disks where they are.
        removal.pool(there, record.name, record.uuid)
    folder = run.session.settings.pool_dir / names.pool_folder(record.name, record.uuid)
    return there.hypervisor.storage.ensure(names.pool(record.name), names.pool_uuid(record.uuid), folder)


def _root_disk(node: Node) -> str:
    return f"{node.name}.qcow2"


def _machine(run: Run, pool: Pool, node: Node, image: Image) -> Machine:
    """A node with no VM has nothing worth keeping, so volumes that a crash left are made again."""
    record = run.plan.record
    backing, least = run.session.on(node.host).hypervisor.images.disk(image)
    if node.disk < least and node.role.in_kubernetes:
        raise ConfigError(
            f"a disk of {capacity.gib(node.disk)} is smaller than the image's {capacity.gib(least)}",
            node=node.name,
            hint="raise `disk:`, and deploy again",
        )
    disks = [pool.create_disk(_root_disk(node), max(node.disk, least), backing)]
    disks += [
        pool.create_disk(f"{node.name}.extra{n}.qcow2", size) for n, size in enumerate(node.extra_disks, 1)
    ]
    iso = io.BytesIO()
    size = seed.write_iso(_seed(run, node), iso)
    return Machine(
        name=node.vm,
        uuid=node.uuid,
        accel=record.accel,
        cpus=node.cpus,
        memory=node.memory,
        network=names.network(record.name),
        address=node.address,
        disks=tuple(disks),
        seed=pool.upload(names.seed_volume(node.name), iso, size),
        cluster=record,
        node=NodeRecord(
            node.name,
            node.role,
            node.slot,
            image.digest,
            node.zone,
            disk=node.disk,
            kubernetes=_version(run, node),
        ),
        code_cache=run.plan.tuning.code_caches.get(node.role),
    )


def _version(run: Run, node: Node) -> str:
    """One that joins a half-upgraded control plane may get the old components, so it awaits its turn too."""
    version = run.plan.record.kubernetes
    old = versions.behind(run.plan.control_plane, version) if node.role is Role.CONTROL_PLANE else []
    return next((each.seen.record.kubernetes for each in old if each.seen), version)


def _seed(run: Run, node: Node) -> seed.Seed:
    spec, record = run.plan.spec, run.plan.record
    host_key = keys.require(run.folder.host_key(node.name))
    builtin = spec.network.cni == "builtin" and node.role.in_kubernetes
    return seed.Seed(
        instance=str(node.uuid),
        hostname=node.name,
        fqdn=f"{node.name}.{record.dns_zone}",
        address=node.address,
        network=run.plan.addresses,
        user=spec.ssh.user,
        authorized_keys=[keys.require(run.folder.key).public, *spec.ssh.authorized_keys],
        host_key_public=host_key.public,
        host_key_private=host_key.private,
        routes=seed.pod_routes(run.plan.addresses, spec.network.pods, node.slot) if builtin else {},
        name_servers=spec.network.bridge.dns if spec.network.bridge else (),
        baked=True,
    )
