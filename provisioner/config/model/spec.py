"""`ClusterSpec`: a cluster as its file describes it, with every rule checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr

from provisioner import secrecy
from provisioner.config.model import availability, rules, stored
from provisioner.config.model.keys import ClusterKeys
from provisioner.config.yaml.faults import MAX_LISTED, Fault, InvalidSpecError
from provisioner.config.yaml.tree import KeyPath, follow, without
from provisioner.config.yaml.writing import dump_yaml
from provisioner.errors import ConfigError

# Under these keys a name such as `token` does not mark a secret. A node's label is public, whatever its name.
_PUBLIC_KEYS = ("workers",)


class ClusterSpec(ClusterKeys):
    """A Kubernetes cluster on KVM. Only `name` is required.

    A spec is frozen. The constructor takes the cluster file's keys, with values in any form that the file
    allows, as in `ClusterSpec(name="test1", workers=2)`. In the attributes, sizes are in bytes.

    Attributes:
        version: The format of the file, which is 1.
        name: The cluster's name, a DNS label of at most 40 characters.
        tags: Words by which commands select clusters.
        domain: The DNS domain. Nodes are called `<node>.<name>.<domain>`.
        kubernetes: `stable`, a minor version (`1.Y`), or a release (`1.Y.Z`).
        os: The name of a distribution, or a `CustomImage`.
        control_plane: The number and size of the control-plane nodes.
        workers: The pools of workers.
        etcd: The number of VMs that run only etcd. With none, it runs on the control plane.
        load_balancer: The number of VMs that run only the API's load balancer.
        zones: The failure zones that the nodes are spread over.
        network: The address ranges, the pod network and the bridge.
        ssh: The login on each node.
        kubeadm: Overrides for kubeadm's configuration, by the kind of document.
        registry_mirrors: A mirror for each container registry.
        proxy: The proxy through which the nodes pull images, and the builder of their image downloads.
        trusted_cas: The further CAs that the nodes and the builder trust, each as PEM text.
        addons: The presets, charts and manifests to install, in order.
        hooks: The user's own playbooks.
        expose: The ports to open on the host, or None.
        autostart: Whether the cluster starts with the host.
        ttl: The age or the date at which the cluster expires, or None.

    Raises:
        ConfigError: A key is unknown or a value is not valid. One error lists all the faults.
    """

    _notes: tuple[str, ...] = PrivateAttr(())
    _file: Path | None = PrivateAttr(None)

    def __init__(self, /, **given: Any) -> None:
        faults = self._read_valid_keys(given)
        if vars(self):
            faulty = [fault.path for fault in faults]
            faults += [fault for fault in rules.faults_of(self) if not _follows_from(fault, faulty)]
        if faults:
            raise InvalidSpecError(faults, given)

    def _read_valid_keys(self, data: dict[str, Any]) -> list[Fault]:
        """Initialise the model without its faulty keys, and return their faults.

        The rules across keys can then still run, so the user learns of all the faults at once.
        """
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
    def warnings(self) -> tuple[str, ...]:
        """Messages about what was ignored, and about settings that are valid but probably unintended."""
        return (*self._notes, *rules.warnings_of(self), *availability.warnings_of(self))

    @property
    def file(self) -> Path | None:
        """The file that `load` read the spec from, or None if the spec was built in code."""
        return self._file

    def with_file(self, path: Path) -> ClusterSpec:
        """Return a copy whose `file` is `path`."""
        copy = self.model_copy()
        copy._file = path
        return copy

    def with_warnings(self, warnings: Iterable[str]) -> ClusterSpec:
        """Return a copy that has these warnings in addition to its own."""
        copy = self.model_copy()
        copy._notes = (*self._notes, *warnings)
        return copy

    def to_json(self, *, secrets: bool = False) -> dict[str, Any]:
        """Return every key of the cluster file as JSON data, with the defaults filled in.

        Args:
            secrets: Whether to include passwords and tokens. Otherwise they are masked.
        """
        document = self.model_dump(mode="json")
        return document if secrets else without_secrets(document)

    def to_yaml(self, *, secrets: bool = True) -> str:
        """Return the text of a cluster file that loads as an equal spec.

        Args:
            secrets: Whether to include passwords and tokens. A file in which one is masked cannot be loaded.
        """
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
    """Copy a spec's JSON with its secrets masked."""
    return {key: secrecy.masked(value, by_name=key not in _PUBLIC_KEYS) for key, value in document.items()}


def secrets_of(document: Mapping[str, Any]) -> set[str]:
    """Collect the secrets in a spec's JSON, so that they can be hidden in messages and logs too."""
    return secrecy.secrets_in({key: value for key, value in document.items() if key not in _PUBLIC_KEYS})


def _follows_from(fault: Fault, faulty: list[KeyPath]) -> bool:
    """Tell whether a fault arose only because a faulty key was replaced by its default."""
    return any(path[: len(bad)] == bad for path in (fault.path, *fault.involves) for bad in faulty)
