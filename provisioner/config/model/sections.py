"""The sections of the cluster file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from ipaddress import IPv4Network, IPv6Network
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

from provisioner.config.distributions import DISTRIBUTIONS
from provisioner.config.model import fields, nodes
from provisioner.config.model.exposure import Bridge
from provisioner.config.model.section import Section, setting
from provisioner.config.values import names, urls
from provisioner.config.values.scalars import choice, each, local_path, text, word


def distribution(value: object) -> str:
    return choice(value, DISTRIBUTIONS)


def _image_source(value: object) -> str:
    typed = text(value).strip()
    if "://" not in typed:
        return str(local_path(value))
    url = urlsplit(typed)
    if url.scheme not in ("http", "https") or not url.hostname or re.search(r"[\x00-\x20]", typed):
        raise ValueError("must be an http or https URL, or a path")
    return url.scheme + typed[len(url.scheme) :]


def _sha256(value: object) -> str:
    digest = word(value).removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError("must be the 64 hexadecimal digits that sha256sum prints")
    return digest


class CustomImage(Section):
    """A cloud image of your own.

    Attributes:
        image: An http or https URL, or the path of a file.
        sha256: The image's checksum. It is required for a URL.
        like: The supported distribution that the image is built from, such as `debian-13`.

    Raises:
        ConfigError: A key is unknown or a value is not valid.
    """

    image: Annotated[str, BeforeValidator(_image_source)] = Field(description="A URL or a path.")
    sha256: Annotated[str, BeforeValidator(_sha256)] | None = setting(None, "Required for a URL.")
    like: Annotated[str, BeforeValidator(distribution), WithJsonSchema({"enum": list(DISTRIBUTIONS)})] = (
        Field(description="The distribution that the image is built from.")
    )

    @property
    def is_url(self) -> bool:
        return not self.image.startswith("/")


class Taint(Section):
    """A Kubernetes taint."""

    example = "key: gpu, effect: NoSchedule"

    key: Annotated[str, BeforeValidator(names.label_key)]
    value: Annotated[str, BeforeValidator(names.label_value)] = ""
    effect: fields.Effect

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


def taint_parts(typed: str) -> dict[str, str]:
    """Split `key=value:Effect` into the keys of a `Taint`."""
    match = re.fullmatch(r"([^=:]+)(?:=([^:]*))?:(.+)", typed.strip())
    if not match:
        raise ValueError("must be key=value:Effect or key:Effect, such as gpu=true:NoSchedule")
    return {"key": match[1], "value": match[2] or "", "effect": match[3]}


def _taint(value: object) -> Taint:
    return Taint.of(taint_parts(value) if isinstance(value, str) else value)


Taints = Annotated[
    tuple[Annotated[Taint, fields.AS_TEXT], ...],
    BeforeValidator(lambda value: each(value, _taint, commas=True)),
    fields.list_of({"type": ["string", "object"], "required": ["key", "effect"]}),
]


class ControlPlane(Section):
    """The nodes that run the API server and etcd."""

    example = "count: 1"

    count: fields.ControlPlaneCount = setting(3, "How many nodes.")
    cpus: fields.Cpus = setting(2, "Virtual CPUs of each node.")
    memory: fields.ControlPlaneMemory = setting("2GiB", "Memory of each node. A bare number is GiB.")
    disk: fields.Disk = setting("20GiB", "Size of each node's thin disk. A bare number is GiB.")
    schedulable: fields.SwitchOrAuto = setting("auto", "Whether pods run here. auto: if there is no worker.")
    labels: fields.Labels = setting({}, "Kubernetes labels of each node.")
    taints: Taints = setting([], "Further taints of each node, as key=value:Effect.")
    mounts: nodes.Mounts = setting([], "Folders and files of the host, on each node.")
    kubelet: nodes.KubeletFlags = setting({}, "Flags of each node's kubelet.")
    containerd: nodes.ContainerdText = setting("", "TOML that is merged into containerd's configuration.")
    firmware: nodes.Firmware = setting("bios", "What each node boots by. uefi has Secure Boot off.")
    tpm: fields.Switch = setting(False, "Whether each node has a TPM 2.0.")
    devices: nodes.Devices = setting([], "PCI devices of the host, such as 0000:01:00.0, each for one node.")


class WorkerPool(Section):
    """Workers of one shape."""

    example = "count: 2"

    name: fields.PoolName = setting("worker", "Its nodes are <name>1, <name>2 and so on.")
    count: fields.Count = setting(0, "How many nodes.")
    cpus: fields.Cpus = setting(2, "Virtual CPUs of each node.")
    memory: fields.WorkerMemory = setting("2GiB", "Memory of each node. A bare number is GiB.")
    disk: fields.Disk = setting("20GiB", "Size of each node's thin disk. A bare number is GiB.")
    labels: fields.Labels = setting({}, "Kubernetes labels of each node.")
    taints: Taints = setting([], "Kubernetes taints of each node, as key=value:Effect.")
    extra_disks: fields.ExtraDisks = setting([], "Sizes of blank disks for each node.")
    mounts: nodes.Mounts = setting([], "Folders and files of the host, on each node.")
    kubelet: nodes.KubeletFlags = setting({}, "Flags of each node's kubelet.")
    containerd: nodes.ContainerdText = setting("", "TOML that is merged into containerd's configuration.")
    firmware: nodes.Firmware = setting("bios", "What each node boots by. uefi has Secure Boot off.")
    tpm: fields.Switch = setting(False, "Whether each node has a TPM 2.0.")
    devices: nodes.Devices = setting([], "PCI devices of the host, such as 0000:01:00.0, each for one node.")

    @property
    def node_names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}{number}" for number in range(1, self.count + 1))


class DedicatedNodes(Section):
    """VMs for a service that otherwise runs on the control plane."""

    example = "count: 0"

    count: fields.Count = setting(0, "How many VMs.")


class Zone(Section):
    """A failure zone."""

    example = "name: a"

    name: Annotated[str, BeforeValidator(names.zone_name)]
    uri: Annotated[str, BeforeValidator(urls.libvirt_uri)] | None = None

    def to_json(self) -> object:
        return {"name": self.name, "uri": self.uri} if self.uri else self.name


def _zone(value: object) -> Zone:
    return Zone.of(value) if isinstance(value, Mapping | Zone) else Zone(name=names.zone_name(value))


Zones = Annotated[
    tuple[Annotated[Zone, PlainSerializer(Zone.to_json, when_used="json")], ...],
    BeforeValidator(lambda value: each(value, _zone, commas=True)),
    fields.list_of({"type": ["string", "number", "object"], "required": ["name"]}),
]


class Network(Section):
    """The cluster's address ranges and names."""

    example = "cidr: auto"

    cidr: fields.Subnet = setting("auto", "The nodes' subnet, /16 to /27. auto: a free /24.")
    pods: fields.PodRange = setting("10.244.0.0/16", "The pod range, /8 to /24. Each node takes a /24.")
    services: fields.ServiceRange = setting("10.96.0.0/12", "The Service range, /12 to /28.")
    cni: fields.Cni = setting("builtin", "The pod network. builtin enforces no NetworkPolicy.")
    extra_sans: fields.AltNames = setting([], "More names and addresses for the API server's certificate.")
    host_dns: fields.HostDns = setting("auto", "What resolves the cluster's names on the host.")
    bridge: Annotated[Bridge, BeforeValidator(Bridge.of)] | None = setting(
        None, "An existing bridge to put the nodes on."
    )
    ip_family: fields.IpFamily = setting("ipv4", "dual gives nodes, pods and Services IPv6 too.")
    cidr6: fields.Subnet6 = setting("auto", "The nodes' IPv6 subnet, a /64. auto: a free unique local one.")
    pods6: fields.PodRange6 = setting("auto", "The IPv6 pod range, /48 to /56. Each node takes a /64.")
    services6: fields.ServiceRange6 = setting("auto", "The IPv6 Service range, /108 to /124.")

    @property
    def ranges6(self) -> dict[str, IPv6Network]:
        """The IPv6 ranges that are not left to `auto`, by key."""
        ranges = {"cidr6": self.cidr6, "pods6": self.pods6, "services6": self.services6}
        return {key: value for key, value in ranges.items() if isinstance(value, IPv6Network)}

    @property
    def subnet(self) -> IPv4Network | Literal["auto"]:
        return self.bridge.cidr if self.bridge else self.cidr


class Ssh(Section):
    """The login on each node."""

    example = "user: kube"

    user: fields.UserName = setting("kube", "The account's name.")
    authorized_keys: fields.PublicKeys = setting([], "Public keys, or their files, beside the cluster's own.")
