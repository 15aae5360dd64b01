"""The entries of a namespace's ResourceQuota, as people type them."""

from __future__ import annotations

import re

from provisioner.config.values import names, units
from provisioner.config.values.scalars import integer, word
from provisioner.config.yaml.faults import did_you_mean

_CPU = ("cpu", "requests.cpu", "limits.cpu")
_BYTES = (
    *("memory", "requests.memory", "limits.memory", "requests.storage"),
    *("ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage"),
)
_COUNTS = (
    *("pods", "services", "services.nodeports", "services.loadbalancers", "configmaps", "secrets"),
    *("persistentvolumeclaims", "replicationcontrollers", "resourcequotas"),
)
_MOST_BARE_GIB = 64


def entry(key: object, value: object) -> tuple[str, str]:
    """Return the resource's name and its quantity as Kubernetes writes them."""
    resource = word(key)
    if resource in _CPU:
        if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,3})?|[0-9]{1,7}m", amount := word(value)):
            raise ValueError("must be a number of cores, such as 2, 0.5 or 500m")
        return resource, amount
    # A storage class's quota is `<class>.storageclass.storage.k8s.io/requests.storage`.
    if resource.rpartition("/")[2] in _BYTES or re.fullmatch(
        r"(requests\.)?hugepages-[0-9]+[kmg]i", resource
    ):
        size = units.size(value, least=0, bare_limit=_MOST_BARE_GIB)
        return re.sub(r"(?<=[0-9])[kmg](?=i$)", lambda unit: unit[0].upper(), resource), _quantity(size)
    if "/" in resource:
        names.label_key(resource)
    elif resource not in _COUNTS:
        known = (*_CPU, *_BYTES, *_COUNTS)
        raise ValueError(f"is nothing that a quota limits{did_you_mean(resource, known)}")
    return resource, str(integer(value, 0, 1_000_000))


def _quantity(size: int) -> str:
    return units.format_size(size).removesuffix("B")
