"""What a grant of access allows, and the refusals of one that cannot be kept."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from provisioner.config.values import names, quotas, scalars, units
from provisioner.config.yaml.faults import shown
from provisioner.errors import ConfigError

ROLES = ("view", "edit", "admin", "cluster-admin")
DEFAULT_TTL = timedelta(hours=8)
# A certificate's common name holds 64 characters, of which the prefix and the serial take 21.
MAX_USER = 43
MAX_NAMESPACE = 63
SERIAL_BYTES = 4
_IDENTITY = re.compile(rf"provisioner:[^:]+:[0-9a-f]{{{2 * SERIAL_BYTES}}}")


@dataclass(frozen=True)
class Rights:
    """What one user may do, in `namespace` or else in the whole cluster, and until when."""

    user: str
    role: str
    namespace: str | None
    expires: datetime
    quota: Mapping[str, str] = field(default_factory=dict)


def identity(user: str, serial: str) -> str:
    """The name by which the API server knows the holder of one kubeconfig.

    A certificate cannot be revoked, but its rights can. Each has a name of its own, so that those of a later
    grant to the same user are not an earlier one's too.
    """
    return f"provisioner:{user}:{serial}"


def is_identity(name: str) -> bool:
    return bool(_IDENTITY.fullmatch(name))


def user_names(users: Sequence[str]) -> list[str]:
    if not users:
        raise ConfigError("no user was named", hint="give --user")
    found = dict.fromkeys(map(scalars.word, users))
    for user in found:
        if not re.fullmatch(rf"[a-z0-9][a-z0-9._@+-]{{0,{MAX_USER - 1}}}", user):
            raise ConfigError(
                f"{shown(user)} cannot be a user's name",
                hint=f"use up to {MAX_USER} of a-z, 0-9 and `._@+-`, and one --user for each user",
            )
    return list(found)


def plan_rights(
    users: Sequence[str],
    role: str | None,
    namespace: str | None,
    quota: Mapping[str, object],
    ttl: timedelta | datetime | str,
    now: datetime,
) -> list[Rights]:
    """Check what was asked for. The default `role` is `edit` in a namespace, and else `cluster-admin`."""
    with _reading("--role", role):
        role = scalars.choice(role or ("cluster-admin" if namespace is None else "edit"), ROLES)
    if namespace is not None and role == "cluster-admin":
        raise ConfigError(
            "cluster-admin could lift the quota and the Pod Security level of its namespace",
            hint="use --role admin, or leave out --namespace",
        )
    if quota and namespace is None:
        raise ConfigError("a quota belongs to a namespace", hint="give --namespace")
    hard: dict[str, str] = {}
    for key, value in quota.items():
        with _reading("--quota", f"{key}={value}"):
            hard.update([quotas.entry(key, value)])
    with _reading("--ttl", ttl):
        life = units.lifetime(ttl)
        expires = (now + life if isinstance(life, timedelta) else life).replace(microsecond=0)
        if not now < expires <= now + units.MAX_DURATION:
            raise ValueError(f"must lie ahead, by {units.format_duration(units.MAX_DURATION)} at most")
    return [Rights(user, role, _namespace(namespace, user), expires, hard) for user in user_names(users)]


def _namespace(pattern: str | None, user: str) -> str | None:
    if pattern is None:
        return None
    typed = pattern.replace("{user}", user)
    with _reading("--namespace", typed):
        name = names.dns_label(typed, MAX_NAMESPACE)
        if name.startswith("kube-"):
            raise ValueError("is Kubernetes' own, as is every namespace that begins with kube-")
    return name


@contextmanager
def _reading(flag: str, value: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ConfigError(f"{flag} {shown(str(value))}: {error}") from None
