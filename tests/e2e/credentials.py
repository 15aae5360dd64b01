"""Each kind of credential that a cluster's administrator can take away, and whether a cluster accepts it."""

import base64
import os
import shutil
import ssl
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.programs import eventually, run

LEGACY = {
    "apiVersion": "v1",
    "kind": "Secret",
    "type": "kubernetes.io/service-account-token",
    "metadata": {"name": "legacy", "annotations": {"kubernetes.io/service-account.name": "robot"}},
}
KINDS = {"admin", "kubelet", "scheduler", "token", "legacy token", "bootstrap token", "etcd", "ssh"}


@dataclass
class Loot:
    folder: Path
    tokens: dict

    def accepted_by(self, live):
        """The server's certificate is not checked, as it is the server that must refuse."""
        address, found = live.status()["nodes"][0]["address"], set()
        review = f"https://{address}:6443/api"
        for name in ("admin", "kubelet", "scheduler"):
            if _answers(review, self.folder / f"{name}.pem"):
                found.add(name)
        found |= {name for name, token in self.tokens.items() if _answers(review, token=token)}
        if _answers(f"https://{address}:2379/version", self.folder / "etcd.pem"):
            found.add("etcd")
        options = ["-F", os.devnull, "-o", "BatchMode=yes", "-o", "IdentitiesOnly=yes"]
        options += ["-o", f"UserKnownHostsFile={os.devnull}", "-o", "StrictHostKeyChecking=no"]
        user = live.ssh("cp1", "id -un")
        if (
            run(
                "ssh", *options, "-i", self.folder / "ssh", f"{user}@{address}", "true", status=None
            ).returncode
            == 0
        ):
            found.add("ssh")
        return found


def _answers(url, certificate=None, token=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        return httpx.get(url, verify=context, headers=headers, trust_env=False, timeout=60).is_success
    except httpx.TransportError:
        return False


def legacy_token(live):
    eventually(lambda: "token" in live.get("secret", "legacy").get("data", {}), "the Secret has a token")
    return base64.b64decode(live.get("secret", "legacy")["data"]["token"]).decode()


def take(live, folder):
    folder.mkdir()
    if not live.kubectl("get", "serviceaccount", "robot", "--ignore-not-found"):
        live.kubectl("create", "serviceaccount", "robot")
        live.create(LEGACY)
    pki = live.folder / "pki"
    embedded = "sed -n 's/ *client-.*-data: //p' /etc/kubernetes/scheduler.conf"
    pems = {
        "admin": (pki / "admin.crt").read_text() + (pki / "admin.key").read_text(),
        "kubelet": live.ssh("cp1", "sudo cat /var/lib/kubelet/pki/kubelet-client-current.pem"),
        "scheduler": "".join(
            base64.b64decode(each).decode() for each in live.ssh("cp1", f"sudo {embedded}").split()
        ),
        "etcd": live.ssh(
            "cp1", "cd /etc/kubernetes/pki; sudo cat apiserver-etcd-client.crt apiserver-etcd-client.key"
        ),
    }
    for name, pem in pems.items():
        (folder / f"{name}.pem").write_text(pem + "\n")
    shutil.copy(live.folder / "id_ed25519", folder / "ssh")
    tokens = {
        "token": live.kubectl("create", "token", "robot"),
        "legacy token": legacy_token(live),
        "bootstrap token": live.ssh("cp1", "sudo kubeadm token create"),
    }
    return Loot(folder, tokens)
