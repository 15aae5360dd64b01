"""The version of the recipe by which node images are baked: a digest of the files that the bake uses."""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path

from provisioner.guest.playbooks.ansible import PLAYBOOKS

# A node's own files and the upgrade are left out, so that changing them makes nobody bake again.
_BAKE = (
    "bake.yml",
    "*/file_set.py",
    "roles/builder/*/*",
    "roles/trust/*/*",
    "roles/node_image/tasks/*",
    "roles/packages/tasks/*",
    "roles/seal/tasks/*",
    "roles/*/tasks/install.yml",
    "roles/kubeadm/tasks/pull.yml",
    *(f"roles/{role}/defaults/*" for role in ("base", "containerd", "packages", "seal")),
    *(f"roles/{role}/templates/*" for role in ("containerd", "packages")),
    *(f"roles/{role}/handlers/*" for role in ("base", "containerd", "kubelet")),
    # A role lists its baked files in `vars`, and keeps them in `files`.
    "roles/*/vars/*",
    *(f"roles/{role}/files/*" for role in ("base", "containerd", "kubeadm", "load_balancer", "pod_network")),
    *(f"roles/kubelet/files/{name}" for name in ("kubelet.service", "modules.conf", "sysctl.conf")),
)


def baked_from(playbooks: Path = PLAYBOOKS) -> list[Path]:
    return sorted(path for pattern in _BAKE for path in playbooks.glob(pattern))


@cache
def recipe_version(playbooks: Path = PLAYBOOKS) -> int:
    """A number of at most nine digits, because `Image.recipe` is an integer."""
    digest = hashlib.sha256()
    for path in baked_from(playbooks):
        digest.update(bytes(path.relative_to(playbooks)) + b"\0" + path.read_bytes() + b"\0")
    return int(digest.hexdigest()[:7], 16)
