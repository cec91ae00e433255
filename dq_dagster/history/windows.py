"""Reading and writing measured windows."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import Connection, bindparam, null, select

from dq_dagster.history import schema
from dq_dagster.history.store import upsert
from dq_dagster.model.window import Baseline, Series, SeriesLayout, Window, WindowRecord

_c = schema.windows.c
_RECORD = (_c.window_start, _c.window_end, _c.layout_id, _c.numbers, _c.segments, _c.left_out, _c.complete)
RECORD_AND_VERDICT = (*_RECORD, _c.begun, _c.status, _c.findings)
_IN_BASELINE = (
    *(_c[name] == bindparam(name) for name in ("environment", "table_id", "grain", "definition")),
    _c.window_start >= bindparam("start"),
    _c.window_start < bindparam("end"),
)
_NOT_STORED_SINCE = _c.measured_at < bindparam("read_at")


@dataclass(frozen=True)
class StoredTable:
    id: str
    name: str
    time_zone: str


def now() -> int:
    """The time as `measured_at` holds it."""
    return time.time_ns() // 1000


def read_windows(
    connection: Connection, baseline: Baseline, start: datetime, end: datetime, *, with_bands: bool = False
) -> list[WindowRecord]:
    """The windows that start in [start, end), oldest first."""
    query = select(*RECORD_AND_VERDICT, _c.bands if with_bands else null()).where(*_IN_BASELINE)
    bounds = {"start": int(start.timestamp()), "end": int(end.timestamp())}
    rows = connection.execute(query.order_by(_c.window_start), {**asdict(baseline), **bounds}).all()
    return list(records_of(connection, rows))


def has_moved_past(
    connection: Connection, environment: str, table_id: str, grain: str, window: Window
) -> bool:
    """Whether a window was stored in its own time, or a later one has been, under any definition."""
    start, end = (int(edge.timestamp()) for edge in window)
    query = select(_c.window_start).filter_by(environment=environment, table_id=table_id, grain=grain)
    is_later = _c.window_start >= end
    was_in_time = (_c.window_start >= start) & (_c.measured_at < end * 10**6)
    return connection.scalar(query.where(is_later | was_in_time).limit(1)) is not None


def stored_tables(connection: Connection, environment: str) -> list[StoredTable]:
    """Each table with a history, under every name and zone that it has had."""
    query = select(_c.table_id, _c.table_name, _c.time_zone).where(_c.environment == environment).distinct()
    return [
        StoredTable(row.table_id, row.table_name, row.time_zone)
        for row in connection.execute(query.order_by(_c.table_name, _c.table_id))
    ]


def read_latest_windows(
    connection: Connection, environment: str, table: StoredTable, start: datetime | None, end: datetime | None
) -> Iterator[WindowRecord]:
    """A table's windows of every grain. One that was measured under two definitions comes as last measured."""
    query = select(*RECORD_AND_VERDICT, null()).where(
        _c.environment == environment,
        _c.table_id == table.id,
        _c.table_name == table.name,
        _c.time_zone == table.time_zone,
        _c.begun | _c.status.is_not(None),
        *([_c.window_start >= start.timestamp()] if start else []),
        *([_c.window_start < end.timestamp()] if end else []),
    )
    rows = connection.execute(query.order_by(_c.window_start, _c.window_end, _c.measured_at))
    return records_of(connection, list({(row.window_start, row.window_end): row for row in rows}.values()))


def write_windows(
    connection: Connection,
    baseline: Baseline,
    table: StoredTable,
    records: Sequence[WindowRecord],
    read_at: int | None,
) -> None:
    """Store windows, replacing what was there. With `read_at`, whatever was stored since then is kept."""
    layouts = {id(record.layout): record.layout for record in records}
    encoded = {key: _encode_layout(layout) for key, layout in layouts.items()}
    upsert(
        connection,
        schema.layouts,
        [{"id": key, "layout": text} for key, text in dict(encoded.values()).items()],
    )
    shared = {
        **asdict(baseline),
        "table_name": table.name,
        "time_zone": table.time_zone,
        "measured_at": now(),
        **({} if read_at is None else {"read_at": read_at}),
    }
    rows = [
        {
            **shared,
            "window_start": int(record.window.start.timestamp()),
            "window_end": int(record.window.end.timestamp()),
            "complete": record.complete,
            "begun": record.begun,
            "status": record.status,
            "layout_id": encoded[id(record.layout)][0],
            "left_out": record.left_out,
            "segments": json.dumps(record.segments) if record.segments else None,
            "findings": json.dumps(record.findings) if record.findings else None,
            "numbers": record.values.astype("<f8").tobytes(),
            "bands": None if record.bands is None else record.bands.astype("<f8").tobytes(),
        }
        for record in records
    ]
    upsert(connection, schema.windows, rows, None if read_at is None else _NOT_STORED_SINCE)


def records_of(connection: Connection, rows: Sequence[Any]) -> Iterator[WindowRecord]:
    wanted = schema.layouts.c.id.in_({row.layout_id for row in rows})
    layouts = {
        key: _decode_layout(text) for key, text in connection.execute(select(schema.layouts).where(wanted))
    }
    for row in rows:
        # A reader may select more after these.
        start, end, layout_id, numbers, segments, left_out, complete, begun, status, findings, bands, *_ = row
        if (layout := layouts.get(layout_id)) is None:
            # It was pruned between the two queries.
            continue
        width = len(layout.series)
        yield WindowRecord(
            Window(datetime.fromtimestamp(start, timezone.utc), datetime.fromtimestamp(end, timezone.utc)),
            layout,
            np.frombuffer(numbers, "<f8").reshape(-1, width),
            tuple(map(tuple, json.loads(segments))) if segments else (),
            left_out,
            complete,
            begun,
            status,
            tuple(json.loads(findings)) if findings else (),
            None if bands is None else np.frombuffer(bands, "<f8").reshape(2, -1, width),
        )


def _encode_layout(layout: SeriesLayout) -> tuple[str, str]:
    text = json.dumps(layout._asdict())
    return hashlib.sha256(text.encode()).hexdigest()[:24], text


@lru_cache(maxsize=64)
def _decode_layout(text: str) -> SeriesLayout:
    fields = json.loads(text)
    return SeriesLayout(tuple(Series(*series) for series in fields["series"]), tuple(fields["dimensions"]))
