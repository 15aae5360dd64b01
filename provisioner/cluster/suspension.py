"""Moves the memory of several nodes to the host's disk, and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from packaging.version import Version

from provisioner.errors import HypervisorError, RefusedError
from provisioner.host.checks import virtiofs
from provisioner.plan.hardware import saving
from provisioner.plan.model.seen import Power, SeenCluster, SeenNode
from provisioner.session.session import Session

T = TypeVar("T")

# libvirt serves five calls of one connection at a time.
AT_ONCE = 4
# What must be free beside the nodes' memory, for the state of their devices and for the host itself.
SPARE_SPACE = 256 << 20
# An older libvirt may refuse to save any VM with a virtiofs device.
SAVES_SHARES = Version("10.6")


def together(nodes: Sequence[SeenNode], call: Callable[[SeenNode], T]) -> list[T]:
    """Make a slow libvirt call for several nodes at a time. The first error is raised once all have ended."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(call, nodes))


def space_needed(nodes: Sequence[SeenNode]) -> int:
    """The most that the memory of these nodes can take on a disk."""
    return SPARE_SPACE + sum(node.memory for node in nodes if node.power is not Power.OFF)


def refuse_unsavable(session: Session, nodes: Sequence[SeenNode], instead: str) -> None:
    """Refuse, before any node is paused, if libvirt cannot save the memory of one of them."""
    saving.refuse_saving_devices(nodes, instead)
    sharing = [node for node in nodes if node.shares and node.power is not Power.OFF]
    for uri in dict.fromkeys(node.host for node in sharing):
        there = session.on(uri)
        if there.hypervisor.version() < SAVES_SHARES or not virtiofs.saves_its_state(there.site.run):
            names = ", ".join(node.record.name for node in sharing if node.host == uri)
            raise RefusedError(
                f"the memory of {names} cannot be saved: with a mounted folder, that takes"
                f" libvirt {SAVES_SHARES} and virtiofsd 1.11",
                hint=instead,
            )


def save(session: Session, nodes: Sequence[SeenNode]) -> None:
    def save_one(node: SeenNode) -> None:
        session.deadline.check("saving the nodes")
        session.report.say("saving", node.record.name)
        session.hypervisor.saved_memory.save(node.uuid)
        session.report.done("suspended", node.record.name)

    together(nodes, save_one)


def load(session: Session, nodes: Sequence[SeenNode]) -> list[SeenNode]:
    """Leave the nodes paused. Returns those whose memory was lost, which boot when they are resumed."""

    def is_lost(node: SeenNode) -> bool:
        name = node.record.name
        session.deadline.check("loading the nodes")
        session.report.say("loading its memory", name)
        try:
            loaded = session.hypervisor.saved_memory.load(node.uuid)
        except HypervisorError as error:
            error.node = name
            error.hint = (
                "remove that cause, and run the same command again; if the memory no longer loads, as after "
                f"an upgrade of QEMU, `provisioner resume {node.cluster.name} --boot` drops it and boots "
                "from the disks, as after a power cut"
            )
            raise
        if not loaded:
            session.report.warn(f"the saved memory of {name} was damaged, so it boots as after a power cut")
        return not loaded

    return [node for node, lost in zip(nodes, together(nodes, is_lost), strict=True) if lost]


def settled(session: Session, cluster: SeenCluster) -> SeenCluster:
    """Wait for any save or load that a killed command has left running, and return the cluster as it is."""
    paused = [node for node in cluster.nodes if node.power is Power.PAUSED]

    def pending() -> str | None:
        if any(session.hypervisor.saved_memory.is_moving(node.uuid) for node in paused):
            session.report.say_once(reason := "libvirt is still saving or loading memory")
            return reason
        return None

    session.deadline.wait(pending, 0.2)
    return session.hosts.find(cluster.record.name) if paused else cluster
