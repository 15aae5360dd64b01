"""Refuses UEFI or a TPM for a new node where its host or its distribution cannot give that."""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.config import ClusterSpec
from provisioner.config.distributions import DISTRIBUTIONS
from provisioner.errors import ConfigError, RefusedError
from provisioner.plan.model.hardware import Feature, HostHardware
from provisioner.plan.model.request import Request
from provisioner.plan.nodes import Node

_NEEDS: dict[Feature, str] = {"uefi": "firmware: uefi needs OVMF", "tpm": "tpm: true needs swtpm"}


def refuse_lacking(spec: ClusterSpec, nodes: Sequence[Node], request: Request) -> None:
    for node in (node for node in nodes if node.seen is None):
        if node.firmware == "uefi" and isinstance(spec.os, str) and not DISTRIBUTIONS[spec.os].boots_by_uefi:
            others = ", ".join(name for name, row in DISTRIBUTIONS.items() if row.boots_by_uefi)
            raise ConfigError(
                f"firmware: the cloud image of {spec.os} has no EFI partition, so {node.name} would not boot",
                hint=f"use bios, or as the os one of {others}, or an image of your own that boots both ways",
            )
        wanted = {"uefi": node.firmware == "uefi", "tpm": node.tpm}
        for feature, remedy in request.hardware.get(node.host, HostHardware()).lacking.items():
            if wanted[feature]:
                raise RefusedError(
                    f"{_NEEDS[feature]}, which libvirt does not find on {node.host or 'the host'}",
                    hint=remedy,
                )
