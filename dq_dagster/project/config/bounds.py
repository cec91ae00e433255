"""A rule's `min` and `max`: numbers, dates or timestamps."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

from dq_dagster.model.moments import UTC
from dq_dagster.model.serializing import adapter_for

_DAY = 86400


def _read_bound(written: Any) -> float | date:
    text = str(written).strip()
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return date.fromisoformat(text)
        if re.match(r"\d{4}-\d\d-\d\d[T ]", text):
            iso = re.sub(r" (?=[+-])", "", text).replace(" UTC", "Z")
            moment: datetime = adapter_for(datetime).validate_python(iso)
            return moment
        if math.isfinite(number := float(text)):
            return number
    raise ValueError(
        f"should be a finite number, a date like 2024-12-31 or a time like 2024-12-31 18:00, not {written!r}."
    )


Bound = Annotated[
    float | date,
    PlainValidator(_read_bound),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d"}]}),
]


def bound_as_number(bound: float | date | None, zone: tzinfo, *, is_upper: bool) -> float:
    """A time becomes seconds since 1970 on the zone's clocks. A date includes the whole of its day."""
    if bound is None:
        return math.inf if is_upper else -math.inf
    if isinstance(bound, datetime):
        return (bound.astimezone(zone) if bound.tzinfo else bound).replace(tzinfo=UTC).timestamp()
    if isinstance(bound, date):
        midnight = datetime.combine(bound, time(), UTC).timestamp()
        return math.nextafter(midnight + _DAY, -math.inf) if is_upper else midnight
    return bound
