"""The types of the cluster file's values: how each is read, written, and described in the JSON Schema."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Network
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, PlainSerializer, PlainValidator, WithJsonSchema

from provisioner.config.model.capacity import MAX_MEMBERS, MAX_NODES
from provisioner.config.model.kubeadm import API_VERSIONS, kubeadm_overrides
from provisioner.config.values import names
from provisioner.config.values.public_keys import public_keys
from provisioner.config.values.ranges import Span, address, address_range, address_range6, span
from provisioner.config.values.scalars import boolean, choice, each, integer, text, unique, word
from provisioner.config.values.units import (
    GIB,
    MIB,
    duration,
    format_duration,
    format_lifetime,
    format_size,
    lifetime,
    size,
)

# kubeadm's preflight check needs 1700 MiB to be left after the guest's kernel has taken its share.
MIN_CONTROL_PLANE_MEMORY = 1792 * MIB
MIN_WORKER_MEMORY = 512 * MIB
MIN_DISK = 10 * GIB


def one_of(literal: Any) -> BeforeValidator:
    return BeforeValidator(partial(choice, choices=get_args(literal)))


def list_of(schema: dict[str, Any]) -> WithJsonSchema:
    """Describe, in the JSON Schema, a key that takes either a list or a single item."""
    return WithJsonSchema({"anyOf": [{"type": "array", "items": schema}, schema]})


def _integer(low: int, high: int) -> BeforeValidator:
    return BeforeValidator(partial(integer, low=low, high=high))


def _integer_schema(low: int, high: int) -> WithJsonSchema:
    return WithJsonSchema({"type": "integer", "minimum": low, "maximum": high})


def _or_auto(parse: Callable[[object], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: "auto" if word(value) == "auto" else parse(value))


def _format_version(value: object) -> int:
    if word(value) not in ("1", "1.0", "v1"):
        raise ValueError("must be 1: it is the file's format. The Kubernetes version goes under kubernetes")
    return 1


def _ip_family(value: object) -> str:
    if word(value) in ("ipv6", "6", "v6"):
        raise ValueError("IPv6 alone is not supported; write `ip_family: dual`")
    return choice(value, get_args(IpFamilyName))


_SIZE = {"type": ["string", "number"], "pattern": r"^[0-9]+(\.[0-9]+)? *([KMGTkmgt][Ii]?[Bb]?)?$"}
_SIZE_OUT = PlainSerializer(format_size, return_type=str, when_used="json")
_RANGE = r"[0-9]+(\.[0-9]+){3}/[0-9.]+"
_DURATION = r"([0-9]+(\.[0-9]+)? *[A-Za-z]+ *)+"
AS_TEXT = PlainSerializer(lambda value: str(value), return_type=str, when_used="json")
_LABEL = WithJsonSchema(
    {"type": ["string", "integer"], "pattern": "^[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?$"}
)
_memory = partial(size, bare_limit=256)
_disk = partial(size, bare_limit=4096)
_PREFLIGHT = ": kubeadm needs 1700 MB after the guest's kernel has taken its share"

FormatVersion = Annotated[Literal[1], BeforeValidator(_format_version)]
ClusterName = Annotated[str, BeforeValidator(names.cluster_name), _LABEL]
PoolName = Annotated[str, BeforeValidator(names.pool_name), _LABEL]
Domain = Annotated[str, BeforeValidator(names.dns_name)]
UserName = Annotated[str, BeforeValidator(names.user_name)]
Switch = Annotated[bool, BeforeValidator(boolean)]
SwitchOrAuto = Annotated[bool | Literal["auto"], _or_auto(boolean)]
KubernetesVersion = Annotated[
    str,
    BeforeValidator(names.kubernetes_version),
    WithJsonSchema({"type": ["string", "number"], "pattern": r"^(stable|v?1\.[0-9]+(\.[0-9]+)?)$"}),
]
Tags = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: unique(each(value, names.tag, commas=True))),
    list_of({"type": ["string", "number"]}),
]
AltNames = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: unique(each(value, names.subject_alt_name, commas=True))),
    list_of({"type": "string"}),
]
PublicKeys = Annotated[tuple[str, ...], BeforeValidator(public_keys), list_of({"type": "string"})]
Labels = Annotated[
    dict[str, str],
    BeforeValidator(names.labels),
    WithJsonSchema({"type": "object", "additionalProperties": {"not": {"type": ["object", "array"]}}}),
]

Count = Annotated[int, _integer(0, MAX_NODES), _integer_schema(0, MAX_NODES)]
ControlPlaneCount = Annotated[int, _integer(1, MAX_MEMBERS), _integer_schema(1, MAX_MEMBERS)]
Cpus = Annotated[int, _integer(1, 255), _integer_schema(1, 255)]

ControlPlaneMemory = Annotated[
    int,
    BeforeValidator(partial(_memory, least=MIN_CONTROL_PLANE_MEMORY, reason=_PREFLIGHT)),
    _SIZE_OUT,
    WithJsonSchema(_SIZE),
]
WorkerMemory = Annotated[
    int, BeforeValidator(partial(_memory, least=MIN_WORKER_MEMORY)), _SIZE_OUT, WithJsonSchema(_SIZE)
]
Disk = Annotated[int, BeforeValidator(partial(_disk, least=MIN_DISK)), _SIZE_OUT, WithJsonSchema(_SIZE)]
ExtraDisks = Annotated[
    tuple[Annotated[int, _SIZE_OUT], ...],
    BeforeValidator(lambda value: each(value, partial(_disk, least=MIB))),
    list_of(_SIZE),
]

Port = Annotated[int, _integer(1, 65535), _integer_schema(1, 65535)]
PortOrAuto = Annotated[int | Literal["auto"], _or_auto(partial(integer, low=1, high=65535))]
FreeText = Annotated[str, BeforeValidator(text)]
Address = Annotated[IPv4Address, BeforeValidator(address)]
AddressSpan = Annotated[Span, PlainValidator(span), AS_TEXT, WithJsonSchema({"type": "string"})]
Subnet = Annotated[
    IPv4Network | Literal["auto"],
    _or_auto(partial(address_range, widest=16, narrowest=27, example="192.168.150.0/24")),
    AS_TEXT,
    WithJsonSchema({"type": "string", "pattern": f"^(auto|{_RANGE})$"}),
]
PodRange = Annotated[
    IPv4Network,
    BeforeValidator(partial(address_range, widest=8, narrowest=24, example="10.244.0.0/16")),
    WithJsonSchema({"type": "string", "pattern": f"^{_RANGE}$"}),
]
ServiceRange = Annotated[
    IPv4Network,
    BeforeValidator(partial(address_range, widest=12, narrowest=28, example="10.96.0.0/12")),
    WithJsonSchema({"type": "string", "pattern": f"^{_RANGE}$"}),
]
_RANGE6 = WithJsonSchema({"type": "string", "pattern": "^(auto|[0-9A-Fa-f:]+/[0-9]+)$"})
Subnet6 = Annotated[
    IPv6Network | Literal["auto"],
    _or_auto(partial(address_range6, widest=64, narrowest=64, example="fd00:10:1::/64")),
    AS_TEXT,
    _RANGE6,
]
# Each node takes a /64. A /56 holds the largest cluster, and kubeadm allows no more than a /48.
PodRange6 = Annotated[
    IPv6Network | Literal["auto"],
    _or_auto(partial(address_range6, widest=48, narrowest=56, example="fd00:10:244::/56")),
    AS_TEXT,
    _RANGE6,
]
ServiceRange6 = Annotated[
    IPv6Network | Literal["auto"],
    _or_auto(partial(address_range6, widest=108, narrowest=124, example="fd00:10:96::/112")),
    AS_TEXT,
    _RANGE6,
]
IpFamilyName = Literal["ipv4", "dual"]
IpFamily = Annotated[IpFamilyName, BeforeValidator(_ip_family)]

CniName = Literal["builtin", "none", "flannel", "calico", "cilium"]
Cni = Annotated[CniName, one_of(CniName)]
HostDnsName = Literal["auto", "networkmanager", "resolved", "dnsmasq", "none"]
HostDns = Annotated[HostDnsName, one_of(HostDnsName)]
EffectName = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Effect = Annotated[EffectName, one_of(EffectName)]

Kubeadm = Annotated[
    dict[str, dict[str, Any]],
    BeforeValidator(kubeadm_overrides),
    WithJsonSchema(
        {
            "type": "object",
            "properties": {kind: {"type": ["object", "null"]} for kind in API_VERSIONS},
            "additionalProperties": False,
        }
    ),
]
Duration = Annotated[
    timedelta,
    BeforeValidator(duration),
    PlainSerializer(format_duration, return_type=str, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": f"^{_DURATION}$"}),
]
Lifetime = Annotated[
    timedelta | datetime,
    PlainValidator(lifetime),
    PlainSerializer(format_lifetime, return_type=str, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": f"^({_DURATION}|[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}.*)$"}),
]
