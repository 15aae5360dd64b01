"""The top-level keys of the cluster file. A new key is added here, or to its section in this package."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from provisioner.config.model import fields
from provisioner.config.model.addons import Addons
from provisioner.config.model.exposure import Expose
from provisioner.config.model.hooks import Hooks
from provisioner.config.model.runtime import Proxy, RegistryMirror, certificates, mirrors
from provisioner.config.model.section import Section, setting
from provisioner.config.model.sections import (
    ControlPlane,
    CustomImage,
    DedicatedNodes,
    Network,
    Ssh,
    WorkerPool,
    Zones,
    distribution,
)
from provisioner.config.values.scalars import each


def _operating_system(value: object) -> str | CustomImage:
    return CustomImage.of(value) if isinstance(value, Mapping | CustomImage) else distribution(value)


Pools = Annotated[tuple[WorkerPool, ...], BeforeValidator(lambda value: each(value, WorkerPool.of))]
Dedicated = Annotated[DedicatedNodes, BeforeValidator(DedicatedNodes.of)]


class ClusterKeys(Section):
    """The keys, each checked by itself. `ClusterSpec` adds the checks that involve several keys."""

    example = "name: test1"

    version: fields.FormatVersion = setting(1, "The format of this file.")
    name: fields.ClusterName = Field(description="A DNS label of at most 40 characters.")
    tags: fields.Tags = setting([], "Words by which --tag selects clusters.")
    domain: fields.Domain = setting("k8s.internal", "Nodes are <node>.<name>.<domain>.")
    kubernetes: fields.KubernetesVersion = setting("stable", "stable, a minor version or a release.")
    os: Annotated[str | CustomImage, BeforeValidator(_operating_system)] = setting(
        "debian-13", "A distribution, or a cloud image of your own."
    )
    control_plane: Annotated[ControlPlane, BeforeValidator(ControlPlane.of)] = setting(
        {}, "The control-plane nodes."
    )
    workers: Pools = setting({}, "A count, one pool, or a list of named pools.")
    etcd: Dedicated = setting({}, "VMs for etcd alone.")
    load_balancer: Dedicated = setting({}, "VMs for the API's load balancer alone.")
    zones: Zones = setting([], "Failure zones to spread the nodes over.")
    network: Annotated[Network, BeforeValidator(Network.of)] = setting({}, "Address ranges and names.")
    ssh: Annotated[Ssh, BeforeValidator(Ssh.of)] = setting({}, "The login on each node.")
    kubeadm: fields.Kubeadm = setting({}, "Overrides for kubeadm's configuration, by kind.")
    registry_mirrors: Annotated[dict[str, RegistryMirror], BeforeValidator(mirrors)] = setting(
        {}, "A mirror for each registry."
    )
    proxy: Annotated[Proxy, BeforeValidator(Proxy.of)] = setting({}, "The nodes' proxy.")
    trusted_cas: Annotated[
        tuple[str, ...], BeforeValidator(certificates), fields.list_of({"type": "string"})
    ] = setting([], "PEM files, or their text, with CAs that the builder and the nodes trust.")
    addons: Addons = setting((), "Presets, charts and manifests to install, in order.")
    hooks: Annotated[Hooks, BeforeValidator(Hooks.of)] = setting({}, "Playbooks of your own.")
    expose: Annotated[Expose, BeforeValidator(Expose.of)] | None = setting(None, "Ports to open on the host.")
    autostart: fields.Switch = setting(False, "Whether the cluster starts with the host.")
    ttl: fields.Lifetime | None = setting(
        None, "The age, or the date, at which `cleanup --expired` removes the cluster."
    )

    @property
    def worker_count(self) -> int:
        return sum(pool.count for pool in self.workers)

    @property
    def node_count(self) -> int:
        return self.control_plane.count + self.worker_count + self.etcd.count + self.load_balancer.count

    @property
    def member_count(self) -> int:
        """How many members etcd has."""
        return self.etcd.count or self.control_plane.count

    @property
    def schedulable(self) -> bool:
        """Whether ordinary pods run on the control plane."""
        wanted = self.control_plane.schedulable
        return self.worker_count == 0 if wanted == "auto" else wanted
