"""`start`, `stop`, `kill`, `disconnect` and `reconnect`."""

from __future__ import annotations

from provisioner.cluster import power, stored, suspension
from provisioner.cluster.remote import drills
from provisioner.cluster.remote.vms import vms_of
from provisioner.cluster.selection import NodeSelector, select_nodes
from provisioner.errors import DeadlineError, RefusedError
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.plan.tuning import tuning_for
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state.folder import Folder


def start(session: Session, name: str, only: NodeSelector, *, overcommit: bool) -> None:
    with locks.holding(session, name, "start", partly=True) as held:
        cluster = suspension.settled(session, held.cluster)
        nodes = select_nodes(cluster, only)
        stored.refuse_unfinished(cluster)
        power.check_startable(session, cluster, nodes, overcommit=overcommit)
        drills.end(cluster)
        power.start(session, cluster, nodes, "boot", overcommit=overcommit)


def stop(session: Session, name: str, only: NodeSelector) -> None:
    with locks.holding(session, name, "stop", partly=True) as held:
        cluster = suspension.settled(session, held.cluster)
        chosen = select_nodes(cluster, only)
        nodes = vms_of([node for node in chosen if node.power is not Power.OFF])
        stored.refuse_half_restored(Folder(cluster.record.folder), name)
        if any(node.suspended for node in chosen):
            session.report.warn(f"suspended nodes stay so; `provisioner kill {name}` drops their memory")
        deadline = session.deadline.or_within(tuning_for(cluster.record.accel, cluster.record.pace).shutdown)
        with session.report.phase("stop"):
            try:
                power.shut_down(session.hypervisor.domains, session.report, deadline, nodes)
            except DeadlineError as error:
                error.hint = f"`provisioner kill {name}` pulls the plug"
                raise


def kill(session: Session, name: str, only: NodeSelector) -> None:
    with locks.holding(session, name, "kill", partly=True) as held:
        nodes = select_nodes(held.cluster, only)
        with session.report.phase("kill"):
            # All are paused first, which is quick, so that no node runs on while another is destroyed.
            for node in nodes:
                session.hypervisor.domains.pause(node.uuid)
            for node in nodes:
                session.hypervisor.domains.kill(node.uuid)
                session.hypervisor.saved_memory.forget(node.uuid)
                session.report.done("off", node.record.name)
            power.restore_autostart(session.hypervisor.domains, held.cluster, nodes)


def disconnect(session: Session, name: str, only: NodeSelector) -> None:
    with locks.holding(session, name, "disconnect", partly=True) as held:
        nodes = _powered(held.cluster, only)
        with session.report.phase("disconnect"):
            for node in nodes:
                session.hypervisor.domains.set_link(node.uuid, up=False)
                session.report.done("disconnected", node.record.name)


def reconnect(session: Session, name: str, only: NodeSelector) -> None:
    with locks.holding(session, name, "reconnect", partly=True) as held:
        nodes = [node for node in _powered(held.cluster, only) if not node.connected]
        stored.refuse_unfinished(held.cluster)
        with session.report.phase("reconnect"):
            for node in nodes:
                session.hypervisor.domains.set_link(node.uuid, up=True)
        power.return_to_service(session, name, [], {})


def _powered(cluster: SeenCluster, only: NodeSelector) -> list[SeenNode]:
    nodes = select_nodes(cluster, only)
    on = [node for node in nodes if node.power is not Power.OFF]
    if not on or any(node.record.name in only.nodes for node in nodes if node not in on):
        off = ", ".join(node.record.name for node in nodes if node not in on)
        raise RefusedError(
            f"switched off: {off}", hint=f"`provisioner start {cluster.record.name}` connects a node"
        )
    return on
