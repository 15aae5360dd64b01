"""How `--mirror` maps an upstream address."""

from __future__ import annotations

from provisioner.secrecy import secrets_in


def mirrored(url: str, mirror: str | None) -> str:
    """Turn `http(s)://HOST/PATH` into `MIRROR/HOST/PATH`, unless it already points at the mirror.

    An address with a login or a token is not changed, because the mirror must not see those.
    """
    if not mirror or secrets_in(url):
        return url
    base = mirror.rstrip("/") + "/"
    scheme, _, rest = url.partition("://")
    if scheme.lower() not in ("http", "https") or url.startswith(base):
        return url
    return base + rest
