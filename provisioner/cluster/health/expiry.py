"""Warnings of certificates that are about to expire, from what can be seen without logging in to a node."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta

from provisioner.clock import now
from provisioner.errors import GuestError
from provisioner.state.credentials import renewal
from provisioner.state.folder import Folder

NOTICE = timedelta(days=30)


def warning(folder: Folder, cluster: str, served: Mapping[str, str]) -> str | None:
    """Warn of the certificate that expires first. `served` has further ones as PEM, by a description."""
    every = {
        f"pki/{path.relative_to(folder.pki)}": own for path, own in renewal.in_folder(folder.pki).items()
    }
    every |= {title: found for title, pem in served.items() if (found := renewal.parse(pem))}
    first = min(every, key=lambda title: every[title].not_valid_after_utc, default=None)
    if first is None or (ends := every[first].not_valid_after_utc) > now() + NOTICE:
        return None
    remedy = _remedy(cluster, "--rotate-ca" if renewal.is_authority(every[first]) else "--renew")
    return f"the certificate {first} {'expires' if ends > now() else 'expired'} on {ends:%Y-%m-%d}; {remedy}"


def check_not_expired(folder: Folder, cluster: str) -> None:
    """With the administrator's certificate expired, any wait for the API would only run out."""
    own = renewal.parse((folder.pki / "admin.crt").read_text(errors="replace"))
    if own and own.not_valid_after_utc < now():
        raise GuestError(
            f"the cluster's certificates expired on {own.not_valid_after_utc:%Y-%m-%d}", hint=_remedy(cluster)
        )


def _remedy(cluster: str, flag: str = "--renew") -> str:
    return f"run `provisioner certs {cluster} {flag}`"
