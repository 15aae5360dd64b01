"""Makes sure that a node has the TPM that it first booted with, and seals its kubelet's keys to that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.vms import Vm
from provisioner.config import ClusterSpec
from provisioner.errors import ConflictError, StorageError
from provisioner.guest.ssh import Shell
from provisioner.guest.tpm import orders
from provisioner.plan.settings import wanted
from provisioner.state.credentials import pins


def with_tpm(spec: ClusterSpec, vms: Sequence[Vm]) -> list[Vm]:
    return [vm for vm in vms if (group := wanted.group_of(spec, vm.name)) and group.tpm]


def verify(guests: Guests, spec: ClusterSpec, vms: Sequence[Vm], *, new: bool = False) -> None:
    """Have each of `vms` that has a TPM prove that it is the pinned one. The others are not asked.

    Afterwards, what its kubelet uses is also what is sealed on its disk. Only nodes that are `new`, and so
    have never been Ready, can get their first pin.

    Raises:
        ConflictError: A node has another TPM, or its pin is lost for good.
    """
    if not (asked := with_tpm(spec, vms)):
        return
    found = guests.on_each(asked, lambda shell, vm: _fault(guests, shell, vm, new=new))
    if faults := {vm.name: fault for vm in asked if (fault := found[vm])}:
        remedy = f"run `provisioner replace {spec.name} {' '.join(faults)}`"
        if guests.folder.rotation.exists():
            # No node can be replaced in the middle of a rotation, but that goes on without a VM that is gone.
            remedy = f"remove the VM with virsh, finish the rotation of the CAs, and {remedy}"
        elif new:
            remedy += f", or `provisioner cleanup {spec.name}` if the cluster has never been Ready"
        raise ConflictError(
            "; ".join(faults.values()), hint=f"put back what was lost from a copy, or {remedy}"
        )


def seal(guests: Guests, files: Mapping[Vm, Mapping[str, bytes]]) -> None:
    """Give each node its kubelet's files, sealed to the key that `verify` has pinned."""

    def install(shell: Shell, vm: Vm) -> None:
        if (key := pins.read(guests.folder, vm.name)) is None:
            path = guests.folder.endorsement_key(vm.name)
            raise StorageError(f"{path} is gone or damaged", hint="run the same command again")
        voucher = pins.voucher(guests.folder, vm.uuid, key)
        orders.install(shell, key, voucher, files[vm], guests.tuning.kubeadm)

    if files:
        guests.on_each(list(files), install)


def _fault(guests: Guests, shell: Shell, vm: Vm, *, new: bool) -> str | None:
    folder, patience = guests.folder, guests.tuning.kubeadm
    pinned, path = pins.read(folder, vm.name), folder.endorsement_key(vm.name)
    answer = orders.challenge(shell, pinned, patience)
    if pinned is None:
        if answer.sealed_to and pins.vouches(folder, vm.uuid, answer.sealed_to, answer.voucher):
            pins.write(folder, vm.name, answer.sealed_to)
            guests.report.warn(f"{path} was gone or damaged, and is fetched back from {vm.name}")
            answer = orders.challenge(shell, answer.sealed_to, patience)
        elif new:
            pins.write(folder, vm.name, answer.key)
            return None
        else:
            return f"{path} is gone or damaged, and {vm.name} has no copy that this folder has vouched for"
    if answer.proven:
        return None
    return f"the TPM of {vm.name} is not the one that it first booted with, so nothing is sealed to it"
