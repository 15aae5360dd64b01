"""Checks whether more VMs fit on the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from provisioner.errors import CapacityError
from provisioner.plan.model.seen import Power, SeenHost

GIB = 1 << 30
HOST_RESERVE = GIB
USUAL_CODE_CACHE = GIB  # This is QEMU's default for each emulated VM.
POD_MEMORY = 768 << 20  # At 512 MiB, the kubelet of an idle node already reports MemoryPressure.


class Sized(Protocol):
    @property
    def cpus(self) -> int: ...
    @property
    def memory(self) -> int: ...
    @property
    def host(self) -> str | None: ...
    @property
    def devices(self) -> tuple[str, ...]: ...


def gib(size: int) -> str:
    return f"{size / GIB:.1f}".removesuffix(".0") + " GiB"


def memory_left(host: SeenHost) -> int:
    """Return the memory that no running VM may claim. A VM counts in full, even if it uses less for now."""
    promised = sum(domain.memory for domain in host.domains if domain.power is not Power.OFF)
    return max(0, host.memory - HOST_RESERVE - promised)


def check_fit(host: SeenHost, starting: Sequence[Sized], *, overcommit: bool) -> list[str]:
    """Refuse VMs that need more memory than their host has left. Returns warnings."""
    return [
        warning
        for uri, one in host.everywhere.items()
        for warning in _check_one(one, [vm for vm in starting if vm.host == uri], uri, overcommit)
    ]


def _check_one(host: SeenHost, starting: Sequence[Sized], uri: str | None, overcommit: bool) -> list[str]:
    where = f"on {uri}, " if uri else ""
    if not starting:
        return []
    _refuse_pinning_all(host, starting, where)
    warnings = []
    needed, left = sum(vm.memory for vm in starting), memory_left(host)
    if needed > left:
        shortage = (
            f"{where}the nodes to start need {gib(needed)} of memory, and {gib(left)} of the host's "
            f"{gib(host.memory)} is left after running VMs and {gib(HOST_RESERVE)} for the host itself"
        )
        if not overcommit:
            raise CapacityError(shortage, hint="stop another cluster, ask for less, or pass --overcommit")
        warnings.append(shortage)
    cpus = sum(vm.cpus for vm in starting) + sum(d.cpus for d in host.domains if d.power is Power.RUNNING)
    if cpus > host.cpus:
        warnings.append(f"{where}{cpus} virtual CPUs will share the host's {host.cpus}")
    return warnings


def _refuse_pinning_all(host: SeenHost, starting: Sequence[Sized], where: str) -> None:
    """A VM with a PCI device takes all its memory at once, and none of that can be swapped or shared."""
    needed = sum(vm.memory for vm in starting if vm.devices)
    pinned = sum(domain.memory for domain in host.domains if domain.devices and domain.power is not Power.OFF)
    if needed > (left := max(0, host.memory - HOST_RESERVE - pinned)):
        raise CapacityError(
            f"{where}the nodes with PCI devices would pin {gib(needed)} of memory, and only {gib(left)} of "
            f"the host's {gib(host.memory)} can still be pinned",
            hint="ask for less, or stop another VM that has a PCI device; --overcommit cannot help",
        )


def check_code_caches(host: SeenHost, emulated: Sequence[tuple[Sized, int | None]]) -> list[str]:
    """Warn if QEMU's caches of translated code may not fit. `emulated` pairs each VM with its cache's size.

    Few VMs fill their cache, so this is never a reason to refuse.
    """
    warnings = []
    for uri, one in host.everywhere.items():
        here = [(vm.memory, cache or USUAL_CODE_CACHE) for vm, cache in emulated if vm.host == uri]
        caches, spare = sum(cache for _, cache in here), memory_left(one) - sum(size for size, _ in here)
        if 0 <= spare < caches:
            warnings.append(
                f"{f'on {uri}, ' if uri else ''}emulation may take {gib(caches)} beyond the nodes' memory, "
                f"and {gib(spare)} is left for that"
            )
    return warnings


def check_room_for_pods(memory: Mapping[str, int]) -> list[str]:
    """Warn about nodes that have too little memory for pods. `memory` maps node names to sizes."""
    if small := [name for name, size in memory.items() if size < POD_MEMORY]:
        return [
            f"with less than {POD_MEMORY >> 20}MiB of memory, {', '.join(small)} may turn pods away "
            "for MemoryPressure"
        ]
    return []


def check_disks(sizes: Sequence[int], free: int | None) -> list[str]:
    if free is None or sum(sizes) <= free:
        return []
    return [f"the new disks are thin, but may grow to {gib(sum(sizes))}, and {gib(free)} is free"]
