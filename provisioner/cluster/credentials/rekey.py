"""Moves a whole cluster to new CAs and a new service-account key, which its folder already has.

The steps come in this order, and all can be run again from the first:

1. `stop_and_install`: the control plane stops everywhere, and the nodes get their files.
2. `start_control_plane`: it starts again, while the kubelets still see no other pod.
3. `superuser` and `publish`: the objects that name the CA get the new one.
4. `release`: the kubelets start the other pods, which so never read the old CA.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

from provisioner.cluster.credentials import attestation, node_files
from provisioner.cluster.credentials.node_files import Identity
from provisioner.cluster.health.crashes import Crashes
from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.vms import Vm
from provisioner.config import ClusterSpec
from provisioner.guest import kubeadm, rekeying
from provisioner.guest.ssh import Shell
from provisioner.kube import apiserver, rbac, trust
from provisioner.kube.apiserver import Kube
from provisioner.plan.model.records import Role
from provisioner.plan.network.addresses import API_SERVER_PORT
from provisioner.state.credentials import pki

# This group needs no binding, which an administrator could have deleted.
_SUPERUSER = pki.Leaf("admin", "ca", "provisioner", "system:masters", life=timedelta(hours=12))


def stop_and_install(guests: Guests, vms: Sequence[Vm], identity: Identity) -> None:
    patience = guests.tuning.kubeadm

    def stop_and_read(shell: Shell, vm: Vm) -> dict[str, str]:
        if vm.role is not Role.LOAD_BALANCER:
            rekeying.stop(shell, patience)
        return rekeying.read(shell, node_files.READ)

    for vm in vms:
        guests.report.say("getting new keys", vm.name)
    found = guests.on_each(vms, stop_and_read)
    edits = {vm: node_files.edit_for(identity, vm, found[vm]) for vm in vms}
    guests.on_each(vms, lambda shell, vm: rekeying.edit(shell, edits[vm], patience))
    attestation.seal(guests, {vm: node_files.kubelet_files(identity, vm) for vm in identity.with_tpm})


def start_control_plane(guests: Guests, vms: Sequence[Vm]) -> None:
    guests.on_each(
        _with_static_pods(vms), lambda shell, _: rekeying.start(shell, guests.tuning.kubeadm, "kubelet")
    )


@contextmanager
def superuser(guests: Guests, vms: Sequence[Vm]) -> Iterator[Kube]:
    """Wait for the first API server, and yield a client of it that RBAC does not apply to."""
    server, folder = next(vm for vm in vms if vm.role is Role.CONTROL_PLANE), guests.folder.pki
    contents = {f"admin.{kind}": data for kind, data in pki.issue_unstored(folder, _SUPERUSER).items()}
    # The ssl module reads a client's key only from a file.
    with tempfile.TemporaryDirectory(prefix="provisioner-") as scratch:
        for name, content in {**contents, "ca.crt": (folder / "ca.crt").read_bytes()}.items():
            Path(scratch, name).write_bytes(content)
        url = f"https://{server.address}:{API_SERVER_PORT}"
        kube = Kube(url, Path(scratch), guests.tuning.request, guests.site)
    with closing(kube):
        guests.report.say("waiting for the API server", server.name)
        await_control_plane(guests, vms, kube.check_ready)
        yield kube


def await_control_plane(guests: Guests, vms: Sequence[Vm], request: Callable[[], None]) -> None:
    """Repeat a request until it is answered, or until a part of the control plane keeps crashing."""
    servers = _with_static_pods(vms)
    crashes = Crashes(guests.shells, guests.report, guests.tuning.crash_poll, servers, servers)

    def attempt() -> None:
        crashes.check()
        request()

    guests.waiter.retry(vms, attempt)


def publish(guests: Guests, vms: Sequence[Vm], kube: Kube, spec: ClusterSpec) -> None:
    def replace_objects() -> None:
        # Their holders were stopped, and the new leaders would wait for them to run out.
        for name in kubeadm.elected(spec.kubeadm):
            kube.delete(f"{apiserver.leases_path('kube-system')}/{name}")
        rbac.restore_administrators(kube, str(pki.ADMIN.group))
        trust.replace_authority(kube, (guests.folder.pki / "ca.crt").read_text(), guests.report.warn)

    guests.waiter.retry(vms, replace_objects)
    guests.waiter.until(vms, lambda: trust.missing_tokens(kube))


def release(guests: Guests, vms: Sequence[Vm], restarting: Mapping[str, Sequence[str]]) -> None:
    """`restarting` has the UIDs of the pods whose containers are to start anew, by node."""
    guests.on_each(
        [vm for vm in vms if vm.role.in_kubernetes],
        lambda shell, vm: rekeying.release(shell, restarting.get(vm.name, ()), guests.tuning.kubeadm),
    )


def _with_static_pods(vms: Sequence[Vm]) -> list[Vm]:
    return [vm for vm in vms if vm.role in (Role.CONTROL_PLANE, Role.ETCD)]
