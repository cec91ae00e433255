"""Dataclasses to JSON and back, through pydantic."""

from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import PlainSerializer, TypeAdapter

Value = TypeVar("Value")

#: A time that is written with "+00:00" in JSON, since Python 3.10 cannot read pydantic's "Z".
IsoDatetime = Annotated[datetime, PlainSerializer(datetime.isoformat, return_type=str, when_used="json")]

_cached_adapter = cache(TypeAdapter)


def adapter_for(value_type: type[Value]) -> TypeAdapter[Value]:
    """The type's adapter. Making one takes milliseconds, so each is made once, when it is first needed."""
    return _cached_adapter(value_type)  # type: ignore[arg-type]


def to_json_fields(value: Any) -> dict[str, Any]:
    """A dataclass's fields, in the types that JSON has."""
    fields: dict[str, Any] = adapter_for(type(value)).dump_python(value, mode="json")
    return fields


def to_json(value: Any) -> str:
    return adapter_for(type(value)).dump_json(value).decode()


def from_json(value_type: type[Value], text: str) -> Value:
    return adapter_for(value_type).validate_json(text)
