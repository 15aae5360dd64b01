"""The keys that give one group of nodes its own settings and hardware, such as `mounts` and `devices`."""

from __future__ import annotations

import posixpath
import re
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from provisioner.config.model import fields
from provisioner.config.model.kubeadm import arguments
from provisioner.config.model.section import Section, setting
from provisioner.config.values.containerd import containerd_text
from provisioner.config.values.pci import pci_addresses
from provisioner.config.values.scalars import choice, each, local_path, mapping, text, word
from provisioner.config.yaml.faults import Faults

MAX_MOUNTS = 32
MAX_PATH_BYTES = 1024

_KERNELS = ("/dev", "/proc", "/sys", "/boot", "/lib/modules", "/usr/lib/modules")
# A mount on one of these, or on a folder above it, would hide what the node runs on.
_VITAL = (
    *("/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64"),
    *("/usr/local/bin", "/usr/local/sbin", "/opt/cni/bin", "/home", "/run/containerd", "/var/run"),
    *("/etc/fstab", "/etc/ssh", "/etc/systemd/system", "/etc/provisioner", "/etc/containerd/config.toml"),
    *("/etc/kubernetes/manifests", "/etc/kubernetes/pki", "/var/log/pods"),
    *("/var/lib/containerd", "/var/lib/etcd", "/var/lib/kubelet/config.yaml", "/var/lib/provisioner"),
)
_OWNED_FLAGS = {
    "node-ip": "a node's address follows from network.cidr",
    "hostname-override": "nodes are named after their pool",
    "node-labels": "use the key labels",
    "register-with-taints": "use the key taints",
    "config": "use kubeadm.KubeletConfiguration",
    "kubeconfig": "remove it",
    "bootstrap-kubeconfig": "remove it",
}


def unmountable(path: str) -> str | None:
    """Say why nothing can be mounted at this absolute path of a node, or return None if something can."""
    target = PurePosixPath(path)
    if any(target.is_relative_to(folder) for folder in _KERNELS):
        return "belongs to the VM's own kernel"
    if hidden := next((vital for vital in _VITAL if PurePosixPath(vital).is_relative_to(target)), None):
        return f"would hide the node's own {hidden}"
    return None


def _node_path(value: object) -> str:
    typed = text(value).strip()
    if not typed.startswith("/") or re.search(r"[\x00-\x1f]", typed):
        raise ValueError("must be an absolute path on the node, such as /data")
    if len(typed.encode()) > MAX_PATH_BYTES:
        raise ValueError(f"is longer than {MAX_PATH_BYTES} bytes")
    path = posixpath.normpath("/" + typed.lstrip("/"))
    if reason := unmountable(path):
        raise ValueError(f"{reason}; choose another path, such as /data")
    return path


class Mount(Section):
    """A folder or a file of the host, as the nodes see it."""

    example = "host: ./data, path: /data"

    host: Annotated[str, BeforeValidator(lambda value: str(local_path(value)))] = Field(
        description="A folder, which is shared live, or a file, which is copied."
    )
    path: Annotated[str, BeforeValidator(_node_path)] = Field(description="Where it is on the node.")
    read_only: fields.Switch = setting(False, "Whether the node may only read the folder.")


def _mounts(value: object) -> tuple[Mount, ...]:
    if isinstance(value, list | tuple) and len(value) > MAX_MOUNTS:
        raise ValueError(f"lists more than {MAX_MOUNTS} mounts")
    faults, mounts = Faults(), each(value, Mount.of)
    for index, mount in enumerate(mounts):
        with faults.at(index, "path"):
            if any(earlier.path == mount.path for earlier in mounts[:index]):
                raise ValueError("is the path of an earlier mount too")
    faults.raise_any()
    return mounts


def _kubelet_flags(value: object) -> dict[str, str]:
    faults, parsed = Faults(), dict[str, str]()
    for key, given in mapping(value, "max-pods: 50").items():
        with faults.at(str(key)):
            name = text(key).lstrip("-")
            if name in _OWNED_FLAGS:
                raise ValueError(f"is set by provisioner: {_OWNED_FLAGS[name]}")
            if name != name.lower():
                raise ValueError(
                    "must be a flag, such as max-pods; fields go in kubeadm.KubeletConfiguration"
                )
            [flag] = arguments([{"name": name, "value": given}])
            if name in parsed:
                raise ValueError("repeats a flag")
            # kubeadm writes all the flags on one line, which systemd splits.
            if re.search(r"""[\x00-\x20"'\\]""", flag["value"]):
                raise ValueError("cannot hold a space, a quote or a backslash")
            parsed[name] = flag["value"]
    faults.raise_any()
    return parsed


def _firmware(value: object) -> str:
    """libvirt's word for UEFI is `efi`."""
    return "uefi" if word(value) == "efi" else choice(value, ("bios", "uefi"))


Mounts = Annotated[tuple[Mount, ...], BeforeValidator(_mounts)]
KubeletFlags = Annotated[
    dict[str, str],
    BeforeValidator(_kubelet_flags),
    WithJsonSchema({"type": "object", "additionalProperties": {"not": {"type": ["object", "array"]}}}),
]
ContainerdText = Annotated[str, BeforeValidator(containerd_text)]
FirmwareName = Literal["bios", "uefi"]
Firmware = Annotated[FirmwareName, BeforeValidator(_firmware)]
Devices = Annotated[
    tuple[str, ...], BeforeValidator(pci_addresses), fields.list_of({"type": ["string", "number"]})
]
