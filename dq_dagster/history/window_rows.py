"""A window's record as a row of `dq_windows`, and back."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache, lru_cache
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, null, select
from typing_extensions import TypedDict

from dq_dagster.history import schema
from dq_dagster.history.profiles import pack_profiles, unpack_profiles
from dq_dagster.history.section import from_seconds, to_seconds
from dq_dagster.model.digests import digest_text
from dq_dagster.model.finding import Finding
from dq_dagster.model.serializing import adapter_for
from dq_dagster.model.series import Series, SeriesLayout
from dq_dagster.model.window import Window, WindowRecord

_c = schema.windows.c
_WITH_A_COLUMN = (
    *("window", "layout", "values", "earlier_values", "bands"),
    *("segments", "left_out", "complete", "begun", "status", "findings", "profile", "earlier_profile"),
)
#: The record's other fields, and their defaults. Those that differ from these are in `details`, as JSON.
_DETAILS = {field.name: field.default for field in fields(WindowRecord) if field.name not in _WITH_A_COLUMN}
_FINDINGS = tuple[Finding, ...]
_LAYOUTS = select(schema.layouts).where(schema.layouts.c.id.in_(bindparam("ids")))


def record_columns(*, with_bands: bool = False, with_profile: bool = True) -> tuple[Any, ...]:
    """What a query must select first for `records_of`."""
    return (
        *(_c.window_start, _c.window_end, _c.layout_id, _c.numbers, _c.earlier_numbers),
        _c.bands if with_bands else null(),
        *(_c.segments, _c.left_out, _c.complete, _c.begun, _c.status, _c.findings, _c.details),
        _c.profile if with_profile else null(),
    )


def row_of(record: WindowRecord) -> dict[str, Any]:
    """A record as a row to store. Its layout is stored apart, since many rows share one."""
    details = {name: value for name, usual in _DETAILS.items() if (value := getattr(record, name)) != usual}
    return {
        "window_start": to_seconds(record.window.start),
        "window_end": to_seconds(record.window.end),
        "numbers": _pack(record.values),
        "earlier_numbers": _pack(record.earlier_values),
        "bands": _pack(record.bands),
        "segments": json.dumps(record.segments) if record.segments else None,
        "left_out": record.left_out,
        "complete": record.complete,
        "begun": record.begun,
        "status": record.status,
        "troubled": record.is_troubled,
        "findings": adapter_for(_FINDINGS).dump_json(record.findings).decode() if record.findings else None,
        "details": _details_adapter().dump_json(details).decode() if details else None,
        "profile": pack_profiles(filter(None, (record.profile, record.earlier_profile))) or None,
    }


def records_of(connection: Connection, rows: Sequence[Any]) -> Iterator[tuple[Any, WindowRecord]]:
    """Each row with its record."""
    wanted = {"ids": list({row.layout_id for row in rows})}
    layouts = {key: _decode_layout(text) for key, text in connection.execute(_LAYOUTS, wanted)}
    for row in rows:
        # Unpacking a row is much quicker than reading its fields by name.
        start, end, layout_id, numbers, earlier, bands, segments, left_out, complete, begun = row[:10]
        status, findings, details, packed = row[10:14]
        profiles = unpack_profiles(packed)
        if (layout := layouts.get(layout_id)) is None:
            # It was pruned between the two queries.
            continue
        width = len(layout.series)
        record = WindowRecord(
            window=_decode_window(start, end),
            layout=layout,
            values=_unpack(numbers, -1, width),
            earlier_values=None if earlier is None else _unpack(earlier, -1, width),
            bands=None if bands is None else _unpack(bands, 2, -1, width),
            segments=tuple(map(tuple, json.loads(segments))) if segments else (),
            left_out=left_out,
            complete=complete,
            begun=begun,
            status=status,
            findings=adapter_for(_FINDINGS).validate_json(findings) if findings else (),
            profile=next(profiles, None),
            earlier_profile=next(profiles, None),
            **_decode_details(details),
        )
        yield row, record


def encode_layout(layout: SeriesLayout) -> tuple[str, str]:
    """A layout's id and its JSON."""
    text = json.dumps(layout._asdict())
    return digest_text(text, 24), text


@lru_cache(maxsize=4096)
def _decode_window(start: int, end: int) -> Window:
    """It is cached, as most tables have the same windows."""
    return Window(from_seconds(start), from_seconds(end))


@lru_cache(maxsize=64)
def _decode_layout(text: str) -> SeriesLayout:
    stored = json.loads(text)
    return SeriesLayout(tuple(Series(*series) for series in stored["series"]), tuple(stored["dimensions"]))


@lru_cache(maxsize=64)
def _decode_details(text: str | None) -> Mapping[str, Any]:
    """It is cached, as most windows have the same details."""
    details: Mapping[str, Any] = _details_adapter().validate_json(text or "{}")
    return details


def _pack(numbers: NDArray[np.float64] | None) -> bytes | None:
    return None if numbers is None else numbers.astype("<f8").tobytes()


def _unpack(packed: bytes, *shape: int) -> NDArray[np.float64]:
    return np.frombuffer(packed, "<f8").reshape(shape)


@cache
def _details_adapter() -> TypeAdapter[Any]:
    types = get_type_hints(WindowRecord)
    details = TypedDict("details", {name: types[name] for name in _DETAILS}, total=False)  # type: ignore[misc]
    return TypeAdapter(details)
