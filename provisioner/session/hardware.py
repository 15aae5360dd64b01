"""Puts together what libvirt and the machine itself tell of a host's hardware."""

from __future__ import annotations

from dataclasses import replace
from typing import get_args

from provisioner.config import ClusterSpec
from provisioner.host import facts, pci_use
from provisioner.host.checks import hardware
from provisioner.hypervisor import Hypervisor
from provisioner.plan.model.hardware import VFIO_DRIVER, Feature, HostHardware, PciDevice
from provisioner.plan.settings import wanted

_UNKNOWN_USE = "a purpose that cannot be told without `find`, `lsblk` and `ip`"


def needed_by(spec: ClusterSpec, hypervisor: Hypervisor, run: facts.Run) -> HostHardware:
    """Look only at what the spec asks for, so that other clusters need no further call or daemon."""
    groups = [group for _, group in wanted.groups(spec) if group.count]
    found = devices(hypervisor, run) if any(group.devices for group in groups) else HostHardware()
    if any(group.tpm or group.firmware == "uefi" for group in groups):
        return replace(found, lacking=features(hypervisor, run).lacking)
    return found


def features(hypervisor: Hypervisor, run: facts.Run) -> HostHardware:
    offered = hypervisor.inventory.features()
    return HostHardware(
        {each: hardware.remedy(run, each) for each in get_args(Feature) if each not in offered}
    )


def devices(hypervisor: Hypervisor, run: facts.Run) -> HostHardware:
    uses = pci_use.uses(run)

    def with_use(device: PciDevice) -> PciDevice:
        """A device that is bound to VFIO has been given up, even if the host booted with it."""
        if device.host_use or device.driver == VFIO_DRIVER:
            return device
        return replace(device, host_use=_UNKNOWN_USE if uses is None else uses.get(device.address))

    found = {address: with_use(device) for address, device in hypervisor.inventory.devices().items()}
    return HostHardware(devices=found, users=hypervisor.inventory.users())
