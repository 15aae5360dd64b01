"""The base of the library's results, which gives each its JSON form through pydantic."""

from __future__ import annotations

from datetime import datetime
from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import ConfigDict, PlainSerializer, TypeAdapter

# pydantic would write UTC as `Z`, which `datetime.fromisoformat` cannot read before Python 3.11.
Timestamp = Annotated[datetime, PlainSerializer(datetime.isoformat, return_type=str, when_used="json")]


class Result:
    """The base of a frozen dataclass that `--json` prints.

    The JSON has the fields in their order. A result whose JSON differs from that says so with pydantic's
    serializers. A field that holds a time is annotated as `Timestamp`.
    """

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(arbitrary_types_allowed=True)

    def to_json(self) -> dict[str, Any]:
        """Return the result as `--json` prints it, in types that `json.dumps` takes."""
        result_class: type = type(self)
        document: dict[str, Any] = _adapter(result_class).dump_python(self, mode="json")
        return document


@cache
def _adapter(result_class: type) -> TypeAdapter[Any]:
    return TypeAdapter(result_class)
