"""Plans made without a host."""

from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from uuid import UUID

from provisioner import ClusterSpec
from provisioner.guest.playbooks.recipe import recipe_version
from provisioner.plan import differences
from provisioner.plan.model import names
from provisioner.plan.model.records import Image, NodeRecord
from provisioner.plan.model.request import Request
from provisioner.plan.model.seen import Power, SeenHost, SeenNetwork, SeenNode, SeenPool
from provisioner.plan.planner import make_plan

NOW = datetime(2030, 1, 1, tzinfo=timezone.utc)
HOST = SeenHost(cpus=64, memory=1 << 40)
IMAGE = Image("0" * 16, "debian-13", "1.34.3", recipe_version(), NOW, 1, {})
REQUEST = Request(UUID(int=1), Path("/clusters/test1"), "ana", NOW, "kvm", IMAGE)


def spec(**keys):
    return ClusterSpec(**{"name": "test1", "control_plane": {"count": 1}, **keys})


def plan(host=HOST, request=REQUEST, **keys):
    return make_plan(spec(**keys), host, request)


def deployed(done, host=HOST, *, ready=True):
    """The host as it is once the plan has been carried out."""
    record = done.record
    network = SeenNetwork(
        names.network(record.name), record.uuid, names.bridge(record.cidr), (record.cidr,), True, record
    )
    nodes = [
        SeenNode(
            *(node.vm, node.uuid, Power.RUNNING, node.cpus, node.memory, record),
            NodeRecord(
                node.name, node.role, node.slot, IMAGE.digest, node.zone, ready, node.disk, record.kubernetes
            ),
        )
        for node in done.nodes
    ]
    pool = SeenPool(names.pool(record.name), names.pool_uuid(record.uuid))
    return replace(
        host, networks=(*host.networks, network), domains=(*host.domains, *nodes), pools=(*host.pools, pool)
    )


def replan(done, *, ready=True, host=None, off=(), lost=(), request=None, **keys):
    """The plan for an edited file, after `done`. `request` has fields of the Request."""
    before, places = (
        ClusterSpec.as_deployed(done.spec.to_json(secrets=True)),
        {node.name: node.place for node in done.nodes},
    )
    host = host or deployed(done, ready=ready)
    joined = frozenset(vm.record.name for vm in host.domains if vm.record.provisioned)
    domains = (replace(vm, power=Power.OFF) if vm.record.name in off else vm for vm in host.domains)
    host = replace(host, domains=tuple(vm for vm in domains if vm.record.name not in lost))
    state = {"deployed": before, "image": None, "places": places, "joined": joined}
    state |= {"founders": tuple(node.name for node in done.founders), **(request or {})}
    return make_plan(differences.pin(spec(**keys), done.record, before), host, replace(REQUEST, **state))
