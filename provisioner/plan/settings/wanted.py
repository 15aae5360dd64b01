"""Picks out of a spec the settings that concern one node."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from provisioner.config import ClusterSpec, ControlPlane, WorkerPool
from provisioner.errors import ConfigError
from provisioner.plan.model.mounts import HostFile, MountedFile, MountedFolder, Share

# kubeadm empties these before it tries again, and would so empty a folder of the host.
_EMPTIED = ("/etc/kubernetes/manifests", "/etc/kubernetes/pki", "/var/lib/kubelet", "/var/log/pods")
_REGISTRIES = "/etc/containerd/certs.d"
_PATCHES = "/etc/kubernetes/patches"


@dataclass(frozen=True)
class NodeSettings:
    """What the cluster file gives one node beyond what all have.

    Attributes:
        folders: The shared folders. One comes before any that is mounted inside it.
        files: The files that are copied.
        kubelet: The flags of its pool.
        containerd: The TOML of its pool.
    """

    folders: tuple[MountedFolder, ...] = ()
    files: tuple[MountedFile, ...] = ()
    kubelet: Mapping[str, str] = field(default_factory=dict)
    containerd: str = field(default="", repr=False)

    @property
    def shares(self) -> tuple[Share, ...]:
        return tuple(sorted(folder.share for folder in self.folders))


def groups(spec: ClusterSpec) -> Iterator[tuple[str, ControlPlane | WorkerPool]]:
    """Yield the control plane and each pool, with its key in the cluster file."""
    yield "control_plane", spec.control_plane
    yield from ((f"workers.{pool.name}", pool) for pool in spec.workers)


def group_of(spec: ClusterSpec, node: str) -> ControlPlane | WorkerPool | None:
    if re.fullmatch(r"cp[0-9]+", node):
        return spec.control_plane
    return next((pool for pool in spec.workers if node in pool.node_names), None)


def of_node(spec: ClusterSpec, node: str, files: Mapping[str, HostFile]) -> NodeSettings:
    """`files` has the host's paths that are files. Any other path is taken for a folder."""
    if (group := group_of(spec, node)) is None:
        return NodeSettings()
    mounts = sorted(group.mounts, key=lambda mount: mount.path)
    return NodeSettings(
        tuple(MountedFolder(m.host, m.path, m.read_only) for m in mounts if m.host not in files),
        tuple(MountedFile(m.host, m.path, files[m.host]) for m in mounts if m.host in files),
        group.kubelet,
        group.containerd,
    )


def registration(overrides: Mapping[str, Any], node: str) -> dict[str, Any]:
    """Return the kubelet's flags and the folder of patches that `kubeadm:` has for this node.

    InitConfiguration is for the first node, also once that has been replaced, and for etcd's own VMs.
    """
    is_first = re.fullmatch(r"cp1|etcd[0-9]+", node)
    document = overrides.get("InitConfiguration" if is_first else "JoinConfiguration", {})
    flags = (document.get("nodeRegistration") or {}).get("kubeletExtraArgs")
    found = {"nodeRegistration": flags and {"kubeletExtraArgs": flags}, "patches": document.get("patches")}
    return {key: value for key, value in found.items() if value}


def patches_folder(overrides: Mapping[str, Any], node: str) -> str | None:
    patches = registration(overrides, node).get("patches")
    return str(patches["directory"]) if isinstance(patches, dict) and patches.get("directory") else None


def refuse_keys_on_disk(spec: ClusterSpec, node: str) -> None:
    """Refuse the kubelet's flag that would take the keys of a node with a TPM out of memory."""
    group = group_of(spec, node)
    flags = registration(spec.kubeadm, node).get("nodeRegistration", {}).get("kubeletExtraArgs", ())
    if group and group.tpm and "cert-dir" in (*group.kubelet, *(flag["name"] for flag in flags)):
        raise ConfigError(
            f"{node} has a TPM, so its kubelet's keys stay in memory and cert-dir cannot be set",
            hint="take cert-dir out of `kubelet:` and `kubeadm:`, or give it only to pools without `tpm`",
        )


def refuse_harmful_mounts(spec: ClusterSpec, settings: NodeSettings) -> None:
    """Refuse the mounts through which provisioner or kubeadm would change the host's own files."""
    for folder in settings.folders:
        path = PurePosixPath(folder.path)
        if emptied := next((each for each in _EMPTIED if path.is_relative_to(each)), None):
            raise ConfigError(
                f"the folder {folder.host} cannot be mounted in {emptied}, which kubeadm may empty",
                hint="mount its files one by one, or choose another path",
            )
        if path == PurePosixPath(_PATCHES):
            raise ConfigError(
                f"the folder {folder.host} cannot be mounted at {_PATCHES}, where provisioner writes its own",
                hint="mount it elsewhere, such as at /patches, and name that in patches.directory",
            )
        if spec.registry_mirrors and path.is_relative_to(_REGISTRIES):
            raise ConfigError(
                f"the folder {folder.host} would be mounted in {_REGISTRIES}, where registry_mirrors go",
                hint="keep one of the two",
            )
    paths = [folder.path for folder in settings.folders] + [file.path for file in settings.files]
    for file in settings.files:
        for other in map(PurePosixPath, paths):
            if other in PurePosixPath(file.path).parents or PurePosixPath(file.path) in other.parents:
                raise ConfigError(
                    f"the file {file.host} cannot be copied to {file.path}, as {other} is mounted too",
                    hint="give the file a path outside the other mount",
                )
