"""Where a node's hardware keeps libvirt from saving its memory, or from taking or deleting a snapshot."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from packaging.version import Version

from provisioner.config import ClusterSpec
from provisioner.errors import RefusedError
from provisioner.plan.model.hardware import device_lists
from provisioner.plan.model.seen import Power, SeenNode

# This release began to name the disks in QEMU's snapshot commands. Before it, a raw NVRAM made them fail.
NAMES_SNAPSHOT_DISKS = Version("10.9")
# 10.9 takes a snapshot of a running UEFI guest too, but its revert leaves the NVRAM out.
SNAPSHOTS_UEFI = Version("10.10")
# This one release refuses a UEFI guest that is off, too.
NO_COLD_UEFI_SNAPSHOT = Version("9.2")


def refuse_saving_devices(nodes: Sequence[SeenNode], instead: str) -> None:
    if passing := [node for node in nodes if node.devices and node.power is not Power.OFF]:
        raise RefusedError(
            f"the memory of {_names(passing)} cannot be saved: libvirt cannot save the state of a PCI device",
            hint=instead,
        )


def refuse_suspending_later(specs: Sequence[ClusterSpec]) -> None:
    for spec in specs:
        if any(each.addresses for each in device_lists(spec)):
            raise RefusedError(
                f"{spec.name} could not be suspended: libvirt cannot save the state of a PCI device",
                hint=f"deploy it without --suspend; `provisioner stop {spec.name}` frees the memory too",
            )


def refuse_cloning(spec: ClusterSpec) -> None:
    if keys := [each.key for each in device_lists(spec) if each.addresses]:
        raise RefusedError(
            f"{spec.name} cannot be cloned: it has {', '.join(keys)}, and a PCI device goes to one node",
            hint="deploy its file under another name with other devices, or clone a cluster that has none",
        )


def refuse_snapshot(nodes: Sequence[SeenNode], libvirt: Version, instead: str) -> None:
    """`nodes` are on one host, and `libvirt` is its version."""
    uefi = [node for node in nodes if node.firmware == "uefi"]
    if uefi and libvirt == NO_COLD_UEFI_SNAPSHOT:
        raise RefusedError(
            f"libvirt {libvirt} takes no snapshot of {_names(uefi)}, or of any other UEFI guest",
            hint="upgrade libvirt; `provisioner etcd backup` saves the cluster's objects meanwhile",
        )
    running = [node for node in uefi if node.power is not Power.OFF]
    if unfit := [node for node in running if libvirt < SNAPSHOTS_UEFI or node.nvram_format != "qcow2"]:
        raise RefusedError(
            f"a snapshot cannot hold the memory of {_names(unfit)}: with UEFI, that takes libvirt"
            f" {SNAPSHOTS_UEFI} and a qcow2 NVRAM, and the host has libvirt {libvirt} and"
            f" a {unfit[0].nvram_format or 'raw'} one",
            hint=instead,
        )


def refuse_deleting_snapshot(nodes: Sequence[SeenNode], libvirt: Version) -> None:
    """libvirt would ignore QEMU's refusal and forget the snapshot, which would stay in the disk."""
    running = [node for node in nodes if node.firmware == "uefi" and node.power is not Power.OFF]
    if running and libvirt < NAMES_SNAPSHOT_DISKS:
        raise RefusedError(
            f"libvirt {libvirt} cannot delete a snapshot of {_names(running)} while that UEFI guest runs",
            hint=f"run `provisioner stop {running[0].cluster.name}` first",
        )


def snapshot_warnings(nodes: Sequence[SeenNode]) -> list[str]:
    """A TPM's state is saved with a node's memory, and is no part of its disks."""
    if cold := [node for node in nodes if node.tpm and node.power is Power.OFF]:
        return [
            f"a snapshot without memory does not hold the TPM of {_names(cold)}: a restore leaves it as it is"
        ]
    return []


def clone_warnings(nodes: Sequence[SeenNode]) -> list[str]:
    if having := [node for node in nodes if node.tpm]:
        return [
            f"in a clone, {_names(having)} gets a new TPM, which cannot open what the source's has sealed"
        ]
    return []


def _names(nodes: Iterable[SeenNode]) -> str:
    return ", ".join(node.record.name for node in nodes)
