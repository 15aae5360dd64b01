"""Works out a node's files under new CAs, from the files that it has.

Every key is new, because whoever was the cluster's administrator could read the old ones.
"""

from __future__ import annotations

import base64
import glob
import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from provisioner.cluster.remote.vms import Vm
from provisioner.guest import kubeadm
from provisioner.guest.rekeying import HOLD, Edit
from provisioner.plan.model.records import Role
from provisioner.state.credentials import pki, renewal

_KUBELET_CONF, _KUBELET_FLAGS = "/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/kubeadm-flags.env"
_BALANCERS_CA = "/etc/provisioner/pki/ca.crt"
# These are the files that `edit_for` needs.
READ = (
    *(f"/etc/kubernetes/{name}" for name in ("*.conf", "*.yaml", "pki/**/*.crt", "manifests/*", "patches/*")),
    *(_KUBELET_FLAGS, _BALANCERS_CA, "/etc/resolv.conf"),
)
# kubeadm has read these copies once, and no longer needs them.
_FIRST_COPIES = ("/etc/provisioner/pki/**", "/etc/provisioner/kubelet/*")


@dataclass(frozen=True)
class Identity:
    """What a cluster's nodes are to have.

    Attributes:
        pki: The folder with the new CAs.
        endpoint: The URL of the API.
        etcd: The role of the nodes that run etcd.
        certifies_kubelets: Whether the kubelets serve with certificates of the cluster's CA.
        rename: Turns the addresses and DNS names in a text into the cluster's own.
        files: Further files to write, by node and path.
        with_tpm: The nodes whose kubelets get their keys sealed, and not as files.
    """

    pki: Path
    endpoint: str
    etcd: Role
    certifies_kubelets: bool
    rename: Callable[[str], str] = str
    files: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    with_tpm: Collection[Vm] = ()


def edit_for(identity: Identity, vm: Vm, found: Mapping[str, str]) -> Edit:
    """The kubelet is left on `HOLD`. Only control-plane nodes are trusted to say what they need signed."""
    ca = (identity.pki / "ca.crt").read_text()
    write = {path: new for path, text in found.items() if (new := identity.rename(text)) != text}
    write |= identity.files.get(vm.name, {})
    if _BALANCERS_CA in found:
        write[_BALANCERS_CA] = ca
    if vm.role is Role.CONTROL_PLANE:
        write |= _control_plane(identity, {**found, **write}, ca)
    elif vm.role is Role.ETCD:
        write |= _in_pki(pki.etcd_files(identity.pki, vm.name, vm.address))
    if not vm.role.in_kubernetes:
        return Edit(write, remove=_FIRST_COPIES)

    folder = _first(r"--cert-dir=([^\s\"]+)", found.get(_KUBELET_FLAGS, ""), kubeadm.KUBELET_PKI)
    server = _first(r"server\"?: \"?(https://[^\s\"/]+)", found.get(_KUBELET_CONF, ""), identity.endpoint)
    issued = {} if vm in identity.with_tpm else kubelet_files(identity, vm)
    stems = {f"{folder}/{name.removesuffix('.pem')}": pem.decode() for name, pem in issued.items()}
    write |= {f"{stem}-first.pem": pem for stem, pem in stems.items()}
    write[f"{kubeadm.PKI}/ca.crt"] = ca
    document = kubeadm.kubelet_kubeconfig(identity.rename(server) + HOLD, ca, folder)
    write[_KUBELET_CONF] = json.dumps(document, indent=2) + "\n"
    links = {f"{stem}-current.pem": f"{stem}-first.pem" for stem in stems}
    return Edit(write, links, (*_FIRST_COPIES, f"{glob.escape(folder)}/kubelet*"))


def kubelet_files(identity: Identity, vm: Vm) -> dict[str, bytes]:
    return pki.kubelet_files(identity.pki, vm.name, *vm.addresses, serving=identity.certifies_kubelets)


def _control_plane(identity: Identity, found: Mapping[str, str], ca: str) -> dict[str, str]:
    def reissued(pem: str) -> tuple[str, str] | None:
        return renewal.reissued(identity.pki, old, identity.rename) if (old := renewal.parse(pem)) else None

    write: dict[str, str] = {}
    for path, text in found.items():
        if path.startswith(f"{kubeadm.PKI}/") and (pair := reissued(text)):
            write |= dict(zip((path, f"{path.removesuffix('.crt')}.key"), pair, strict=True))
        elif path.endswith(".conf") and (pair := reissued(_embedded("client-certificate-data", text))):
            fields = ("client-certificate-data", "client-key-data", "certificate-authority-data")
            write[path] = _with_embedded(text, dict(zip(fields, (*pair, ca), strict=True)))
    return write | _in_pki(
        pki.control_plane_files(identity.pki, own_etcd=identity.etcd is Role.CONTROL_PLANE)
    )


def _in_pki(contents: Mapping[str, bytes]) -> dict[str, str]:
    return {f"{kubeadm.PKI}/{name}": content.decode() for name, content in contents.items()}


def _first(pattern: str, text: str, default: str) -> str:
    return found[1] if (found := re.search(pattern, text)) else default


def _embedded(key: str, kubeconfig: str) -> str:
    return base64.b64decode(_first(rf"{key}: (\S+)", kubeconfig, "")).decode(errors="replace")


def _with_embedded(kubeconfig: str, values: Mapping[str, str]) -> str:
    for key, value in values.items():
        kubeconfig = re.sub(rf"(?<={key}: )\S+", base64.b64encode(value.encode()).decode(), kubeconfig)
    return kubeconfig
