"""`Change`: one step of a deploy or a clean-up, as it is shown to the user."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from provisioner.results import Result


@dataclass(frozen=True)
class Change(Result):
    """One step of a deploy or a clean-up.

    Attributes:
        action: What is done, such as `create`, `update` or `delete`.
        kind: What it is done to, such as `vm`, `node` or `setting`.
        name: The name of that thing.
        old: If a value changes, its present value as JSON data, with secrets hidden.
        new: Likewise, the value that it gets. If both are None, the JSON has neither.
    """

    action: str
    kind: str
    name: str
    old: Any = field(default=None, compare=False)
    new: Any = field(default=None, compare=False)

    @model_serializer(mode="wrap")
    def _without_absent_values(self, dump: SerializerFunctionWrapHandler) -> Any:
        document = dump(self)
        if self.old is None and self.new is None:
            del document["old"], document["new"]
        return document
