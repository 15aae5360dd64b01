"""Bootstrap tokens: one for each join, good for minutes, and deleted afterwards."""

from __future__ import annotations

import base64
import secrets
import string
from datetime import datetime, timedelta, timezone

from provisioner.kube.apiserver import Kube

SECRETS = "/api/v1/namespaces/kube-system/secrets"
TYPE = "bootstrap.kubernetes.io/token"

TOKEN_DESCRIPTION = "Made by provisioner for one deploy"


def create(kube: Kube, seconds: int) -> str:
    identity, secret = _random(6), _random(16)
    expires = datetime.now(timezone.utc) + timedelta(seconds=seconds)
    values = {
        "description": TOKEN_DESCRIPTION,
        "token-id": identity,
        "token-secret": secret,
        "expiration": expires.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    }
    kube.create(
        SECRETS, {"metadata": {"name": f"bootstrap-token-{identity}"}, "type": TYPE, "stringData": values}
    )
    return f"{identity}.{secret}"


def delete(kube: Kube, token: str) -> None:
    kube.delete(f"{SECRETS}/bootstrap-token-{token.partition('.')[0]}")


def delete_all(kube: Kube) -> None:
    """Delete provisioner's tokens, including those of a deploy that was killed. A user's tokens stay."""
    ours = base64.b64encode(TOKEN_DESCRIPTION.encode()).decode()
    for name, secret in kube.named(SECRETS, fieldSelector=f"type={TYPE}").items():
        if secret.get("data", {}).get("description") == ours:
            kube.delete(f"{SECRETS}/{name}")


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))
