"""Makes a cluster's role bindings follow the grants in its folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from provisioner.kube import rbac
from provisioner.kube.apiserver import Kube
from provisioner.state.credentials import grants
from provisioner.state.credentials.grants import Issued
from provisioner.state.folder import Folder


def apply(kube: Kube, wanted: Sequence[Issued], warn: Callable[[str], None]) -> str | None:
    """Returns what is still missing, or None."""
    return rbac.converge(kube, {each.identity: each.rights for each in wanted}, warn)


def apply_pending(kube: Kube, folder: Folder, warn: Callable[[str], None]) -> str | None:
    """Catch up with a restore, or with what was granted and revoked while the cluster was down."""
    if not grants.are_pending(folder):
        return None
    if (missing := apply(kube, grants.in_force(folder), warn)) is None:
        folder.grants_pending.unlink(missing_ok=True)
    return missing
