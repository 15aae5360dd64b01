"""Checks of the attested join, on a Ready cluster of emulated guests. Moving a TPM takes root."""

import base64
import json
import mmap
import shutil
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from provisioner.guest.kubeadm import SEALED_KUBELET_PKI as MEMORY
from provisioner.kube import apiserver
from provisioner.state.credentials import pki, renewal
from tests.support.programs import eventually, virsh

CURRENT, SEALED = f"{MEMORY}/kubelet-client-current.pem", "/var/lib/provisioner/sealed.json"


def check_sealed_to_its_tpm(live, node):
    """The node's disk and seed boot with a fresh TPM, and then with the true one. It ends Ready."""
    vm, pin = f"{live.name}.{node}", live.folder / f"nodes/{node}.endorsement_key"
    first, pinned, ca = opened(live, node), pin.read_bytes(), (live.folder / "pki/ca.crt").read_bytes()
    rotated = _have_the_kubelet_rotate(live, node)
    record = live.ssh(node, f"sudo cat {SEALED}")

    live.cli("stop", live.name, "--node", node)
    check_not_on_disk(vm, record, first, rotated)

    with _fresh_tpm(vm):
        for command in (("start", live.name), ("certs", live.name, "--rotate-ca", "--yes")):
            done = live.cli(*command, status=2)
            said = " ".join((done.stdout + done.stderr).split())
            assert f"the TPM of {node} is not the one" in said
            assert f"provisioner replace {live.name} {node}" in said
        plugin = "sudo /usr/local/sbin/provisioner-tpm credential 2>&1"
        assert "sealed to another TPM" in live.ssh(node, plugin, status=1)
        assert live.ssh(node, f"sudo ls -A {MEMORY}; systemctl show -P MainPID kubelet") == "0"
        assert live.ssh(node, f"sudo cat {SEALED}") == record
        assert (pin.read_bytes(), (live.folder / "pki/ca.crt").read_bytes()) == (pinned, ca)
        assert _boot_id(live, node) != live.get("node", node)["status"]["nodeInfo"]["bootID"]

    boot_by_itself(live, node)
    assert renewal.parse(opened(live, node)) == renewal.parse(rotated)
    live.cli("status", live.name, "--wait")


def opened(live, node):
    """The certificate and the key with which the node's kubelet calls the API server."""
    assert live.ssh(node, f"sudo findmnt -no FSTYPE -T {CURRENT}") == "tmpfs"
    return live.ssh(node, f"sudo cat {CURRENT}") + "\n"


def boot_by_itself(live, node):
    """Start the VM, which is off, with no command of provisioner, and wait until its kubelet has reported."""

    def has_reported():
        found = live.get("node", node)
        return found["status"]["nodeInfo"]["bootID"] == _boot_id(live, node) and apiserver.is_ready(found)

    virsh("start", f"{live.name}.{node}")
    eventually(lambda: _boot_id(live, node), f"{node} boots", interval=5)
    eventually(has_reported, f"{node} is Ready in this boot", interval=5)


def check_not_on_disk(vm, record, *credentials):
    """Search every byte of the VM's files, so also what has been deleted. The sealed keys must be found."""
    needles = []
    for pem in credentials:
        line = pem.partition("PRIVATE KEY-----\n")[2][:64].encode()
        # A kubeconfig has the key in base64 once more, at any of three offsets.
        needles += [line, *(base64.b64encode(bytes(shift) + line)[4:-4] for shift in range(3))]
    sealed, found = json.loads(record)["credentials"]["kubelet-client"]["key"].encode(), set()
    for row in virsh("domblklist", vm).splitlines():
        with Path(row.split(maxsplit=1)[1].strip()).open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with content:
            found |= {needle for needle in (sealed, *needles) if content.find(needle) >= 0}
    assert found == {sealed}


def _have_the_kubelet_rotate(live, node):
    """Give the kubelet a certificate that is due, and wait until the node has sealed its successor."""
    # Certificates are backdated by a day, so more than nine tenths of this one's life have passed.
    leaf = pki.Leaf("kubelet-client", "ca", f"system:node:{node}", "system:nodes", life=timedelta(hours=2))
    due, path = b"".join(pki.issue_unstored(live.folder / "pki", leaf).values()).decode(), f"{MEMORY}/due.pem"
    known = [renewal.parse(pem) for pem in (due, opened(live, node))]
    script = f"umask 077; cat >{path}; ln -s {path} {MEMORY}/updated; mv {MEMORY}/updated {CURRENT}"
    live.ssh(node, f"sudo flock {MEMORY} sh -ec '{script}' && sudo systemctl restart kubelet", input=due)

    def sealed():
        stored = json.loads(live.ssh(node, f"sudo cat {SEALED}"))["credentials"]["kubelet-client"]
        return renewal.parse(stored["certificate"])

    eventually(lambda: sealed() not in known, "the node seals the rotated key", seconds=300, interval=3)
    rotated = opened(live, node)
    assert renewal.parse(rotated) == sealed()
    return rotated


@contextmanager
def _fresh_tpm(vm):
    """libvirt makes a new TPM for a VM that has no state. The VM is off before and afterwards."""
    state = Path("/var/lib/libvirt/swtpm", virsh("domuuid", vm))
    aside = state.rename(state.with_suffix(".true"))
    try:
        yield
    finally:
        virsh("destroy", vm, status=None)
        shutil.rmtree(state, ignore_errors=True)
        aside.rename(state)


def _boot_id(live, node):
    return live.ssh(node, "cat /proc/sys/kernel/random/boot_id", status=None)
