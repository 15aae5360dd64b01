"""Proves at once what the next renewal of a node's Lease would: its kubelet runs and reaches the API server.

A kubelet asks the API server whether a caller is allowed. It answers 403 if the API server says no, and 500
if it cannot ask. The caller here has a new name each time, so the kubelet cannot have kept an earlier answer.
"""

from __future__ import annotations

import secrets
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from provisioner.cluster.remote.shells import AT_ONCE
from provisioner.cluster.remote.vms import Vm
from provisioner.kube.kubelets import Kubelets
from provisioner.kube.serving import KnownNodes
from provisioner.reach import Reach
from provisioner.state.credentials import key_pairs, pki


def known(vms: Sequence[Vm], dns_zone: str) -> KnownNodes:
    """The names and addresses that the kubelets on these VMs may have certified."""
    nodes = [vm for vm in vms if vm.role.in_kubernetes]
    addresses6 = {vm.name: vm.address6 for vm in nodes if vm.address6}
    return KnownNodes({vm.name: vm.address for vm in nodes}, dns_zone, addresses6)


def in_touch(folder: Path, reach: Reach, vms: Sequence[Vm], timeout: float) -> set[Vm]:
    """Return those of `vms` that give the proof. `folder` is the cluster's pki.

    The others may be alive all the same, as the cluster file can turn off what this relies on.
    """
    if not vms or key_pairs.faulty(folder / "ca.key", folder / "ca.crt"):
        return set()
    stranger = pki.Leaf(
        "stranger", "ca", f"provisioner:probe:{secrets.token_hex(8)}", life=timedelta(hours=1)
    )
    # The ssl module reads a client's key only from a file.
    with tempfile.TemporaryDirectory(prefix="provisioner-") as scratch:
        for kind, content in pki.issue_unstored(folder, stranger).items():
            Path(scratch, f"{stranger.file}.{kind}").write_bytes(content)
        kubelets = Kubelets(folder / "ca.crt", Path(scratch, stranger.file), timeout, reach)
    with closing(kubelets), ThreadPoolExecutor(AT_ONCE) as pool:
        answers = pool.map(kubelets.forbids, [vm.address for vm in vms])
        return {vm for vm, forbidden in zip(vms, answers, strict=True) if forbidden}
