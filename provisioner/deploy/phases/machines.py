"""The phase that gives each node its disks and its libvirt domain."""

from __future__ import annotations

import io
from dataclasses import replace

from provisioner.cluster import removal
from provisioner.deploy import disks
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.errors import ConfigError, ConflictError
from provisioner.guest import rekeying, seed
from provisioner.hypervisor.storage import Pool
from provisioner.plan import capacity, versions
from provisioner.plan.changes import Change
from provisioner.plan.model import names
from provisioner.plan.model.machines import Machine
from provisioner.plan.model.records import NodeRecord, Role
from provisioner.plan.model.seen import Power
from provisioner.plan.nodes import Node
from provisioner.state.credentials import keys, pins


def define(run: Run) -> Changes:
    hypervisor, plan, record = run.session.hypervisor, run.plan, run.plan.record
    # This raises if another user's `cleanup --force` has removed the cluster during a long bake.
    run.session.hosts.find(record.name)
    pools = {
        uri: disks.pool_on(run.session, plan, uri) for uri in dict.fromkeys(node.host for node in plan.nodes)
    }
    for node in plan.nodes:
        if node.seen is None:
            yield Change("create", "vm", node.vm)
            run.session.deadline.check("defining the VMs")
            # A new VM has a new TPM, even under an old name.
            pins.forget(run.folder, node.name)
            hypervisor.place(node.uuid, run.session.on(node.host).hypervisor)
            hypervisor.domains.define(_machine(run, pools[node.host], node))
            _give_way(run, node)
        else:
            if (node.seen.cluster, node.seen.record.zone) != (record, node.zone):
                hypervisor.domains.set_records(node.uuid, record, replace(node.seen.record, zone=node.zone))
                yield Change("update", "metadata", node.vm)
            stopped = not node.seen.suspended and hypervisor.domains.power(node.uuid) is Power.OFF
            if node in plan.resizing and stopped:
                yield Change("resize", "vm", node.vm)
                disks.set_size(hypervisor.domains, pools[node.host], node)
        if hypervisor.domains.set_autostart(node.uuid, plan.spec.autostart):
            yield Change("update", "autostart", node.vm)


def _give_way(run: Run, node: Node) -> None:
    """Remove the new VM if another has taken one of its PCI devices since the plan. libvirt allows that."""
    users = run.session.on(node.host).hypervisor.inventory.users() if node.devices else ()
    if rival := next((u for u in users if u.address in node.devices and u.uuid != node.uuid), None):
        removal.remove_node(run.session, run.plan.record, node.name)
        raise ConflictError(
            f"the VM {rival.vm} has just taken the PCI device {rival.address}",
            node=node.name,
            hint="choose another device, and deploy again",
        )


def _new_disks(run: Run, pool: Pool, node: Node) -> str:
    """Make the node's disks, and return its image's digest. What a crash has left is overwritten."""
    image = run.plan.image
    assert image is not None
    backing, least = run.session.on(node.host).hypervisor.images.disk(image)
    if node.disk < least and node.role.in_kubernetes:
        raise ConfigError(
            f"a disk of {capacity.gib(node.disk)} is smaller than the image's {capacity.gib(least)}",
            node=node.name,
            hint="raise `disk:`, and deploy again",
        )
    root, *extra = disks.volumes(node)
    pool.create_disk(root, max(node.disk, least), backing)
    for name, size in zip(extra, node.extra_disks, strict=True):
        pool.create_disk(name, size)
    return image.digest


def _machine(run: Run, pool: Pool, node: Node) -> Machine:
    """A clone's nodes have their disks already."""
    record, origin = run.plan.record, run.plan.origin
    image = (
        next(n.image for n in origin.nodes if n.name == node.name) if origin else _new_disks(run, pool, node)
    )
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
        disks=tuple(map(pool.path, disks.volumes(node))),
        seed=pool.upload(names.seed_volume(node.name), iso, size),
        cluster=record,
        node=NodeRecord(
            node.name,
            node.role,
            node.slot,
            image,
            node.zone,
            disk=node.disk,
            kubernetes=_version(run, node),
        ),
        code_cache=run.plan.tuning.code_caches.get(node.role),
        shares=run.plan.settings[node.name].shares,
        firmware=node.firmware,
        tpm=node.tpm,
        devices=node.devices,
    )


def _version(run: Run, node: Node) -> str:
    """A node that joins a half-upgraded control plane may get the old components.

    So it is recorded at the old version, and the upgrade takes it in turn.
    """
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
        address6=node.address6,
        boot_command=rekeying.first_boot_of_clone(node.uuid) if run.plan.origin else None,
    )


MACHINES = Phase("machines", "define the VMs and their disks", define, quiet=True)
