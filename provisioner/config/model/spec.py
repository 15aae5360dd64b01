"""`ClusterSpec`: a cluster as its file describes it, with every rule checked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import PrivateAttr

from provisioner import secrecy
from provisioner.config.model import availability, rules, stored
from provisioner.config.model.keys import ClusterKeys
from provisioner.config.model.section import Section
from provisioner.config.yaml.faults import MAX_LISTED, Fault, InvalidSpecError
from provisioner.config.yaml.tree import KeyPath, follow, without
from provisioner.config.yaml.writing import dump_yaml
from provisioner.errors import ConfigError

# Under these keys a name such as `token` does not mark a secret. A node's label is public, whatever its name.
_PUBLIC_KEYS = ("control_plane", "workers")
# These keys of the nodes are exceptions: they configure programs, and may hold a registry's password.
_PRIVATE_NODE_KEYS = ("kubelet", "containerd")

# The numbers of the two ways to read a kind file. A cluster stores the one that it was deployed with.
FIRST_TRANSLATION = 1
TRANSLATION = 2

S = TypeVar("S", bound=Section)


@dataclass(frozen=True)
class Readings:
    """What the two translations make of one kind file. At least one of them accepts it.

    Attributes:
        first: The spec by translation 1, or the message with which that refuses the file.
        current: The same by translation 2.
        default_ranges: The keys of `network` that the file leaves to kind's defaults.
        agreed: Whether the owner agrees that a deployed cluster moves to translation 2.
        ipv4_only: If the file asks for IPv6, its reading for a cluster that has IPv4 alone.
    """

    first: ClusterSpec | str
    current: ClusterSpec | str
    default_ranges: tuple[str, ...]
    agreed: bool = False
    ipv4_only: ClusterSpec | None = None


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
    _translation: int | None = PrivateAttr(None)
    _readings: Readings | None = PrivateAttr(None)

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
        """The file that `load` read the spec from, or None if the spec came from no file."""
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

    @property
    def translation(self) -> int | None:
        """How a kind file was read, or None if the spec came from no kind file.

        It is 2 for today's translation, and 1 for the first, which left out ports, mounts and more.
        """
        return self._translation

    def with_readings(self, translation: int, readings: Readings | None) -> ClusterSpec:
        """Return a copy that is the reading `translation` of a kind file."""
        copy = self.model_copy()
        copy._translation, copy._readings = translation, readings
        return copy

    def retranslated(self) -> ClusterSpec:
        """Return a copy with which a cluster that was deployed by translation 1 moves to translation 2.

        A spec that came from no kind file is returned as it is.

        Raises:
            ConfigError: Translation 2 finds fault with the file.
        """
        if not self._readings:
            return self
        return self.for_new().with_readings(TRANSLATION, replace(self._readings, agreed=True))

    def for_new(self) -> ClusterSpec:
        """Return the spec for a cluster that does not exist yet.

        Raises:
            ConfigError: The spec came from a kind file that only translation 1 accepts. `load` lets such a
                file pass, for the sake of the clusters that were deployed from it.
        """
        if self._readings and isinstance(self._readings.current, str):
            hint = "mend the file; as it is, it serves only a cluster that an earlier release made from it"
            raise ConfigError(self._readings.current, hint=hint)
        return self

    def for_deployed(self, deployed: ClusterSpec, translation: int) -> ClusterSpec:
        """Return the spec for a cluster that exists. Only a spec from a kind file depends on that.

        Args:
            deployed: The spec that the cluster has stored.
            translation: The `translation` that the cluster has stored.

        Raises:
            ConfigError: The translation that applies to this cluster finds fault with the file.
        """
        readings = self._readings
        if not readings:
            return self
        if readings.ipv4_only and deployed.network.ip_family == "ipv4":
            loaded = readings.first if isinstance(readings.current, str) else readings.current
            assert not isinstance(loaded, str)
            plain = _with_changes(readings.ipv4_only, loaded, self)
            plain = plain.with_warnings(self._notes[len(loaded._notes) :])
            return (plain.retranslated() if readings.agreed else plain).for_deployed(deployed, translation)
        kept = {key: getattr(deployed.network, key) for key in readings.default_ranges}
        current = self.model_copy(update={"network": self.network.model_copy(update=kept)})
        if translation != FIRST_TRANSLATION or readings.agreed:
            return current.for_new()
        if isinstance(readings.first, str):
            hint = "this cluster keeps the first translation of kind's files until you pass --retranslate"
            raise ConfigError(readings.first, hint=hint)
        if isinstance(readings.current, str):
            return self
        first = _with_changes(readings.first, readings.current, self).with_readings(FIRST_TRANSLATION, None)
        first = first.with_warnings(self._notes[len(readings.current._notes) :])
        added = _differences(first.to_json(secrets=True), current.to_json(secrets=True))
        if keys := ", ".join(dict.fromkeys(added)):
            note = (
                f"this kind file now also sets {keys}; the cluster goes on without that until --retranslate"
            )
            return first.with_warnings([note])
        return first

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
    return {
        key: _masked_nodes(value) if key in _PUBLIC_KEYS else secrecy.masked(value)
        for key, value in document.items()
    }


def _masked_nodes(nodes: Any) -> Any:
    """Mask the JSON of the control plane, of a pool, or of a list of pools."""
    if isinstance(nodes, list):
        return [_masked_nodes(pool) for pool in nodes]
    return {key: secrecy.masked(value, by_name=key in _PRIVATE_NODE_KEYS) for key, value in nodes.items()}


def secrets_of(document: Mapping[str, Any]) -> set[str]:
    """Collect the secrets in a spec's JSON, so that they can be hidden in messages and logs too."""
    groups = [document.get("control_plane", {}), *document.get("workers", ())]
    of_nodes = [group.get(key) for group in groups for key in _PRIVATE_NODE_KEYS]
    others = {key: value for key, value in document.items() if key not in _PUBLIC_KEYS}
    return secrecy.secrets_in([others, of_nodes])


def _with_changes(section: S, before: S, after: S) -> S:
    """Repeat on `section` the changes that `model_copy` has made between `before` and `after`."""
    changes = {}
    for key, value in after:
        own, old = getattr(section, key), getattr(before, key)
        if value != old:
            nested = all(isinstance(each, Section) for each in (own, old, value))
            changes[key] = _with_changes(own, old, value) if nested else value
    return section.model_copy(update=changes)


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Name the keys in which the JSON of two specs differs, down to the keys of a section or a pool."""
    for key, after in new.items():
        pairs = [(old[key], after)]
        if key == "workers" and [pool["count"] for pool in old[key]] == [pool["count"] for pool in after]:
            pairs = list(zip(old[key], after, strict=True))
        for was, now in pairs:
            if isinstance(was, dict) and isinstance(now, dict):
                yield from (f"{key}.{inner}" for inner in was | now if was.get(inner) != now.get(inner))
            elif was != now:
                yield key


def _follows_from(fault: Fault, faulty: list[KeyPath]) -> bool:
    """Tell whether a fault arose only because a faulty key was replaced by its default."""
    return any(path[: len(bad)] == bad for path in (fault.path, *fault.involves) for bad in faulty)
