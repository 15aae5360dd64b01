"""The cluster as its file describes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PrivateAttr

from provisioner import secrecy
from provisioner.config.model import availability, fields, rules, stored
from provisioner.config.model.addons import Addons
from provisioner.config.model.exposure import Expose
from provisioner.config.model.hooks import Hooks
from provisioner.config.model.runtime import Proxy, RegistryMirror, mirrors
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
from provisioner.config.yaml.faults import MAX_LISTED, Fault, InvalidSpecError
from provisioner.config.yaml.tree import KeyPath, follow, without
from provisioner.config.yaml.writing import dump_yaml
from provisioner.errors import ConfigError


def _operating_system(value: object) -> str | CustomImage:
    return CustomImage.of(value) if isinstance(value, Mapping | CustomImage) else distribution(value)


Pools = Annotated[tuple[WorkerPool, ...], BeforeValidator(lambda value: each(value, WorkerPool.of))]
Dedicated = Annotated[DedicatedNodes, BeforeValidator(DedicatedNodes.of)]


class ClusterSpec(Section):
    """A Kubernetes cluster on KVM. Only `name` is required."""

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
    addons: Addons = setting((), "Presets, charts and manifests to install, in order.")
    hooks: Annotated[Hooks, BeforeValidator(Hooks.of)] = setting({}, "Playbooks of your own.")
    expose: Annotated[Expose, BeforeValidator(Expose.of)] | None = setting(None, "Ports to open on the host.")
    autostart: fields.Switch = setting(False, "Whether the cluster starts with the host.")
    ttl: fields.Lifetime | None = setting(
        None, "The age, or the date, at which `cleanup --expired` removes the cluster."
    )

    _notes: tuple[str, ...] = PrivateAttr(())
    _file: Path | None = PrivateAttr(None)

    def __init__(self, /, **given: Any) -> None:
        faults = self._read_what_is_sound(given)
        if vars(self):
            faulty = [fault.path for fault in faults]
            faults += [fault for fault in rules.faults_of(self) if not _follows_from(fault, faulty)]
        if faults:
            raise InvalidSpecError(faults, given)

    def _read_what_is_sound(self, data: dict[str, Any]) -> list[Fault]:
        """Leave out faulty keys until the rest can be read, so that the rules across keys still run."""
        found: list[Fault] = []
        for _ in range(4):
            try:
                super().__init__(**data)
                break
            except InvalidSpecError as error:
                found = found or error.faults
                for path in [follow(data, fault.path)[0] for fault in error.faults[:MAX_LISTED]]:
                    data = without(data, path)
                if follow(data, ("name",))[1]:
                    data = {**data, "name": "unnamed"}
        return found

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

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self._notes, *rules.warnings_of(self), *availability.warnings_of(self))

    @property
    def file(self) -> Path | None:
        """Where `load` has read it from."""
        return self._file

    def with_file(self, path: Path) -> ClusterSpec:
        copy = self.model_copy()
        copy._file = path
        return copy

    def with_warnings(self, warnings: Iterable[str]) -> ClusterSpec:
        copy = self.model_copy()
        copy._notes = (*self._notes, *warnings)
        return copy

    def to_json(self, *, secrets: bool = False) -> dict[str, Any]:
        """Every key of the file, with the defaults filled in. Credentials are masked unless asked for."""
        document = self.model_dump(mode="json")
        return document if secrets else without_secrets(document)

    def to_yaml(self, *, secrets: bool = True) -> str:
        """A cluster file that, with its `secrets`, loads as an equal spec."""
        return dump_yaml(self.to_json(secrets=secrets))

    @classmethod
    def as_deployed(cls, document: Mapping[str, Any]) -> ClusterSpec:
        """Rebuild the spec that a deploy has stored. Nothing is checked again, and no file is read.

        Args:
            document: What `to_json(secrets=True)` gave, in this release or an earlier one.

        Raises:
            ConfigError: The document is not a stored spec.
        """
        try:
            return stored.rebuild(cls, document)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            # The error's own text is left out, because it may quote a credential.
            raise ConfigError(
                "the stored spec is damaged, or a later release has written it",
                hint="upgrade provisioner, or restore state.json in the cluster's folder from a copy",
            ) from error

    def __hash__(self) -> int:
        return hash(self.name)


def without_secrets(document: Mapping[str, Any]) -> dict[str, Any]:
    """For a spec's JSON. A label is public, whatever it is called."""
    return {key: secrecy.masked(value, by_name=key != "workers") for key, value in document.items()}


def _follows_from(fault: Fault, faulty: list[KeyPath]) -> bool:
    """Whether the fault concerns a default that stands in for a faulty key."""
    return any(path[: len(bad)] == bad for path in (fault.path, *fault.involves) for bad in faulty)
