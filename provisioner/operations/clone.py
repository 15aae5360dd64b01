"""`clone`: decides what each clone of a cluster is to be, and makes the refusals that concern them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from provisioner.cluster import stored
from provisioner.cluster.health import status
from provisioner.config import ClusterSpec
from provisioner.config.values.names import refuse_repeated_clusters
from provisioner.deploy import cloning, runner
from provisioner.deploy.options import Options
from provisioner.deploy.runner import Deployment
from provisioner.errors import CapacityError, ConfigError, ConflictError
from provisioner.plan import capacity, differences
from provisioner.plan.hardware import saving
from provisioner.plan.model.seen import SeenCluster
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state.model import State

# What must stay free for each clone, as its nodes write logs and etcd from their first boot on.
SPARE_SPACE = 512 << 20


@dataclass(frozen=True)
class Order:
    """The deploy that makes or finishes one clone. Its `options` are None if the clone is finished."""

    spec: ClusterSpec
    options: Options | None


def prepare(
    session: Session, source_name: str, names: Sequence[str], tags: Sequence[str], *, overcommit: bool
) -> list[Order]:
    """A clone that has its disks no longer needs the source, so it is finished even if that is gone."""
    asked = [ClusterSpec(name=name, tags=list(tags)) for name in names]
    if not asked:
        raise ConfigError("no clone was named", hint="give --name, --count or --names")
    refuse_repeated_clusters([source_name, *(each.name for each in asked)])
    host, orders = session.hosts.look(), dict[str, Order]()
    for existing in filter(None, (host.cluster(each.name) for each in asked)):
        state = _state_of_clone(session, existing, source_name, host.cluster(source_name))
        if state.origin and state.origin.stage != "new":
            spec = stored.deployment(existing)[1]
            options = replace(_options(spec, state, overcommit), folder=existing.record.folder)
            orders[spec.name] = Order(spec, None if state.origin.stage == "done" else options)
    if new := [each for each in asked if each.name not in orders]:
        source = session.hosts.find(source_name)
        origin = cloning.origin_of(session, source)
        _check_space(session, source, len(new))
        if any(node.shares for node in source.nodes):
            session.report.warn("a clone mounts the same folders of the host as its source")
        session.report.warn(*saving.clone_warnings(source.nodes))
        state, spec = stored.deployment(source)
        spec = _without_addresses(session, differences.as_recorded(spec, source.record))
        options = _options(spec, replace(state, origin=origin), overcommit)
        for each in new:
            orders[each.name] = Order(
                spec.model_copy(update={"name": each.name, "tags": each.tags or spec.tags}), options
            )
    return [orders[each.name] for each in asked]


def _state_of_clone(
    session: Session, cluster: SeenCluster, source_name: str, source: SeenCluster | None
) -> State:
    locks.require_owner(session.site, cluster.record, hint="choose another name")
    state = stored.state_of(cluster)
    origin = state.origin if state else None
    if not (state and origin) or origin.name != source_name or (source and source.record.uuid != origin.uuid):
        raise ConflictError(
            f"{cluster.record.name} exists, and is no clone of this {source_name}",
            hint=f"choose another name, or run `provisioner cleanup {cluster.record.name}`",
        )
    return state


def _options(spec: ClusterSpec, inherited: State, overcommit: bool) -> Options:
    """The add-ons are on the disks. Only MetalLB is applied again, with addresses of the new subnet."""
    addons = any(addon.preset == "metallb" for addon in spec.addons)
    return Options(overcommit, addons=addons, command="clone", inherited=inherited)


def _without_addresses(session: Session, spec: ClusterSpec) -> ClusterSpec:
    """Leave open all that no two clusters can share."""
    ports = spec.expose.listed_ports if spec.expose else ()
    if fixed := [str(port.host) for port in ports if port.host != "auto"]:
        session.report.warn(
            f"a clone does not expose {', '.join(fixed)}, as the source has those ports of the host;"
            " it gets a port of its own for each `host: auto` in expose.ports"
        )
    free = tuple(port for port in ports if port.host == "auto")
    if any(addon.addresses for addon in spec.addons):
        session.report.warn("in a clone, MetalLB gets all the addresses that are kept for Services")
    return spec.model_copy(
        update={
            "network": spec.network.model_copy(update={"cidr": "auto", "cidr6": "auto"}),
            "expose": spec.expose and spec.expose.model_copy(update={"api": "auto", "ports": free or {}}),
            "addons": tuple(
                a.model_copy(update={"addresses": None}) if a.addresses else a for a in spec.addons
            ),
        }
    )


def _check_space(session: Session, source: SeenCluster, count: int) -> None:
    each, pool_dir = cloning.space_needed(session, source) + SPARE_SPACE, session.settings.pool_dir
    if (free := session.site.free_space(pool_dir)) is not None and free < count * each:
        raise CapacityError(
            f"each clone needs {capacity.gib(each)}, so {count} need {capacity.gib(count * each)},"
            f" and {pool_dir} has {capacity.gib(free)} free",
            hint="free some space, or make fewer clones",
        )


def carry_out(session: Session, order: Order) -> Deployment:
    if order.options:
        return runner.deploy(session, order.spec, order.options)
    found = status.status(session.hosts.find(order.spec.name), session.site, patient=True)
    return Deployment(order.spec.name, found, False, (), None)
