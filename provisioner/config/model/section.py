"""The base class of every mapping in the cluster file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
)

from provisioner.config.values.scalars import mapping
from provisioner.config.yaml.faults import Fault, InvalidSpecError, nearest
from provisioner.config.yaml.tree import fold, is_empty
from provisioner.secrecy import masked

S = TypeVar("S", bound="Section")

# Other tools' words for our keys. They are spelt too differently to be suggested as corrections of a typo.
_SYNONYMS = {
    "count": ("replicas", "vms", "nodes", "number"),
    "cpus": ("vcpu", "vcpus", "cores"),
    "memory": ("ram", "mem"),
    "disk": ("storage", "disksize"),
    "control_plane": ("master", "masters", "cp"),
    "kubernetes": ("k8s", "k8sversion", "kubernetesversion"),
    "name": ("cluster", "clustername"),
    "os": ("image", "distro", "distribution"),
    "cidr": ("subnet",),
    "pods": ("podcidr", "podsubnet"),
    "services": ("servicecidr", "servicesubnet"),
}


def setting(default: object, description: str) -> Any:
    """Declare a key. Its default is written as in the file, and is parsed in the same way."""
    return Field(default, description=description, validate_default=True)


class Section(BaseModel):
    """A frozen mapping of the cluster file.

    Keys match in any letter case, an empty value counts as a key that was left out, and a fault raises a
    `ConfigError`. `example` is shown to a user who writes something other than a mapping.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    example: ClassVar[str] = "key: value"

    def __init__(self, /, **given: Any) -> None:
        known, faults = self._match_keys(given)
        try:
            super().__init__(**known)
        except ValidationError as error:
            faults += _faults_of(error)
        if faults:
            raise InvalidSpecError(faults, given)

    @classmethod
    def of(cls: type[S], value: object) -> S:
        """Build the section from a mapping. If it has a `count`, a number alone stands for that count."""
        if isinstance(value, cls):
            return value
        if "count" in cls.model_fields and isinstance(value, str | int):
            value = {"count": value}
        return cls(**{str(key): item for key, item in mapping(value, cls.example).items()})

    @classmethod
    def model_validate(cls: type[S], obj: Any, **options: Any) -> S:
        try:
            return super().model_validate(obj, **options)
        except ValidationError as error:
            raise InvalidSpecError(list(_faults_of(error)), obj) from None

    @classmethod
    def _match_keys(cls, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[Fault]]:
        """Rename the given keys to the model's fields. Unknown and repeated keys are returned as faults."""
        fields = {fold(name): name for name in cls.model_fields}
        spellings: dict[str, str] = {}
        faults = []
        for key in given:
            name = fields.get(fold(key))
            if name is None:
                faults.append(Fault((key,), f"unknown key; {cls._advice_for(key)}", of_key=True))
            elif spellings.setdefault(name, key) != key:
                faults.append(Fault((key,), f"repeats the key {spellings[name]}", of_key=True))
        return {name: given[key] for name, key in spellings.items() if not is_empty(given[key])}, faults

    @classmethod
    def _advice_for(cls, key: str) -> str:
        """Suggest what the user may have meant by an unknown key."""
        names = list(cls.model_fields)
        meant = next((name for name in names if fold(key) in _SYNONYMS.get(name, ())), None)
        homes = [
            name
            for name, field in cls.model_fields.items()
            if key in getattr(field.annotation, "model_fields", ())
        ]
        if homes and not meant:
            return f"indent it under its section, such as {homes[0]}"
        meant = meant or nearest(key, names)
        return f"did you mean {meant}?" if meant else f"the keys here are {', '.join(names)}"

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        return ((name, masked(value, name)) for name, value in super().__repr_args__())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))


class Sparse(Section):
    """A section whose empty keys are left out when it is written."""

    @model_serializer(mode="wrap")
    def _without_empty_keys(self, dump: SerializerFunctionWrapHandler) -> Any:
        return {key: value for key, value in dump(self).items() if not is_empty(value)}


def _faults_of(error: ValidationError) -> Iterator[Fault]:
    for detail in error.errors():
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, InvalidSpecError):
            yield from (fault.under(*detail["loc"]) for fault in cause.faults)
        elif detail["type"] == "missing":
            yield Fault(detail["loc"], "is required")
        else:
            yield Fault(detail["loc"], str(cause or detail["msg"]))
