"""Translates the kubeadm merge patches of a kind file into the `kubeadm:` key."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from provisioner.config.foreign.translation import Setting
from provisioner.config.model.kubeadm import API_VERSIONS, ARGUMENT_LISTS, OWNED, arguments, kubeadm_overrides
from provisioner.config.yaml.document import parse_document
from provisioner.config.yaml.faults import InvalidSpecError, printable
from provisioner.config.yaml.tree import KeyPath, dotted, follow, without
from provisioner.errors import ConfigError

MAX_PATCHES = 100
MAX_PATCH_LENGTH = 16 * 1024

_GONE_FROM_V1BETA4: tuple[KeyPath, ...] = (("apiServer", "timeoutForControlPlane"), ("dns", "type"))


@dataclass
class Patches:
    """Collects the patches of one file.

    Attributes:
        mounts: The paths on the nodes that kind would have mounted from the host.
        merged: For each kind of kubeadm document, the last setting that patched it and the result so far.
        parsed: How many patches have been parsed, which is limited.
    """

    mounts: list[str]
    merged: dict[str, tuple[Setting, dict[str, Any]]] = field(default_factory=dict)
    parsed: int = 0

    def add(self, origin: Setting, kind: str, body: dict[str, Any]) -> None:
        try:
            patch = kubeadm_overrides({kind: body}).get(kind, {})
        except InvalidSpecError as error:
            for fault in error.faults:
                origin.refuse(f"{printable(dotted(fault.path))}: {fault.rule}")
            return
        if kind == "ClusterConfiguration":
            self._drop_uses_of_mounts(origin, patch)
        self.merged[kind] = origin, _merge(self.merged[kind][1] if kind in self.merged else {}, patch)

    def add_cluster_wide(self, patches: Setting) -> None:
        for origin, kind, body in self._read(patches):
            self.add(origin, kind, body)

    def add_from_first_node(self, patches: Setting) -> None:
        """kubeadm takes the whole cluster's configuration from the node on which it runs `init`."""
        for origin, kind, body in self._read(patches):
            if kind == "JoinConfiguration":
                origin.warn("is ignored: the first control-plane node does not join")
            else:
                self.add(origin, kind, body)

    def labels_and_taints(self, patches: Setting) -> tuple[dict[str, str], list[Any]]:
        """Read the labels and taints from a worker's patches. Nothing else can differ between workers."""
        labels: dict[str, str] = {}
        taints: list[Any] = []
        for origin, kind, body in self._read(patches):
            registration = body.get("nodeRegistration")
            left = []
            if kind == "JoinConfiguration" and isinstance(registration, dict):
                del body["nodeRegistration"]
                given = registration.pop("taints", None) or []
                taints += given if isinstance(given, list) else [given]
                flags = Setting(origin.translation, origin.path, registration.pop("kubeletExtraArgs", None))
                for flag in flags.parse(arguments) or []:
                    if flag["name"] == "node-labels":
                        labels.update(pair.partition("=")[::2] for pair in flag["value"].split(",") if pair)
                    else:
                        left.append(flag["name"])
                left += registration
            if left := [*left, *body]:
                origin.warn(f"{kind} cannot differ by node (ignored: {', '.join(map(printable, left))})")
        return labels, taints

    def hand_over(self) -> None:
        """Write the merged patches into the translated document."""
        for kind, (origin, body) in self.merged.items():
            origin.give(("kubeadm", kind), body)

    def _read(self, patches: Setting) -> Iterator[tuple[Setting, str, dict[str, Any]]]:
        for origin in patches.items():
            body = origin.parse(self._parse)
            if body is None:
                continue
            kind = str(body.pop("kind", ""))
            body.pop("apiVersion", None)
            body.pop("metadata", None)
            if kind not in API_VERSIONS:
                origin.warn(f"is ignored: its kind is not one of {', '.join(API_VERSIONS)}")
                continue
            unusable = {**dict.fromkeys(_GONE_FROM_V1BETA4, "v1beta4 lacks it"), **OWNED.get(kind, {})}
            for path, advice in unusable.items():
                walked, missing, _ = follow(body, path)
                if not missing:
                    body = without(body, walked)
                    origin.warn(f"{kind}.{dotted(path)} is ignored: {advice}")
            yield origin, kind, body

    def _parse(self, patch: object) -> dict[str, Any]:
        """Parse one patch. It is YAML inside a string, so it needs size limits of its own."""
        self.parsed += 1
        if not isinstance(patch, str):
            raise ValueError("must be YAML in a string, after `- |`")
        if self.parsed > MAX_PATCHES or len(patch) > MAX_PATCH_LENGTH:
            raise ValueError(f"is past the limit of {MAX_PATCHES} patches of 16 KiB each")
        try:
            document = parse_document(patch, "the patch", Path(), max_values=250)
        except ConfigError as error:
            raise ValueError(str(error)) from None
        if document.faults:
            raise ValueError(document.faults[0][1])
        if not isinstance(document.data, dict):
            raise ValueError("must be a mapping with a kind")
        return document.data

    def _drop_uses_of_mounts(self, origin: Setting, patch: dict[str, Any]) -> None:
        """Drop the volumes and flags that need kind's mounts. A component would not start without their
        files.
        """
        for name, component in patch.items():
            if not isinstance(component, dict):
                continue
            volumes = component.get("extraVolumes")
            paths = list(self.mounts)
            for volume in volumes if isinstance(volumes, list) else []:
                host_path = str(volume.get("hostPath")) if isinstance(volume, dict) else ""
                for mount in self.mounts:
                    if host_path and _within(mount, host_path):
                        inner = PurePosixPath(mount).relative_to(host_path)
                        paths.append(str(str(volume.get("mountPath")) / inner))
                    elif host_path and _within(host_path, mount):
                        paths.append(str(volume.get("mountPath")))
                    else:
                        continue
                    component["extraVolumes"] = [v for v in component["extraVolumes"] if v is not volume]
                    origin.warn(f"{name}'s volume {printable(host_path)} is ignored: it needs extraMounts")
            for flag in list(component.get("extraArgs", [])):
                if any(_within(flag["value"], path) for path in paths):
                    component["extraArgs"].remove(flag)
                    origin.warn(f"{name}'s flag {flag['name']} is ignored: its file comes from extraMounts")


def _within(path: str, folder: str) -> bool:
    return folder.startswith("/") and PurePosixPath(path).is_relative_to(folder)


def _merge(base: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """Apply a JSON merge patch (RFC 7386). Lists of flags are merged by name, as kind's mappings of flags
    are.
    """
    merged = dict(base)
    for key, value in patch.items():
        if key in ARGUMENT_LISTS:
            replaced = {flag["name"] for flag in value}
            merged[key] = [*(flag for flag in base.get(key, []) if flag["name"] not in replaced), *value]
        elif isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge(base[key], value)
        else:
            merged[key] = value
    return merged
