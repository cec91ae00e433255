"""Reading and writing the measured windows of one baseline."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import Connection, bindparam, null, select

from dq_dagster.history import schema
from dq_dagster.history.section import Section, from_seconds, to_microseconds, to_seconds, upsert
from dq_dagster.model.window import Baseline, Series, SeriesLayout, Window, WindowRecord

_c = schema.windows.c
_RECORD = (_c.window_start, _c.window_end, _c.layout_id, _c.numbers, _c.segments, _c.left_out, _c.complete)
RECORD_AND_VERDICT = (*_RECORD, _c.begun, _c.status, _c.findings)
_NOT_STORED_SINCE = _c.measured_at < bindparam("read_at")


@dataclass(frozen=True)
class StoredTable:
    id: str
    name: str
    time_zone: str


def now() -> int:
    """The time as `measured_at` holds it."""
    return time.time_ns() // 1000


class Windows(Section):
    def read(
        self, baseline: Baseline, start: datetime, end: datetime, *, with_bands: bool = False
    ) -> list[WindowRecord]:
        """The windows that start in [start, end), oldest first."""
        query = (
            self._select(schema.windows, *RECORD_AND_VERDICT, _c.bands if with_bands else null())
            .filter_by(**_key(baseline))
            .where(_c.window_start >= to_seconds(start), _c.window_start < to_seconds(end))
        )
        return list(records_of(self._connection, self._rows(query.order_by(_c.window_start))))

    def has_moved_past(self, table_id: str, grain: str, window: Window) -> bool:
        """Whether a window was stored before it ended, or a later one has been, under any definition."""
        is_later = _c.window_start >= to_seconds(window.end)
        was_in_time = (_c.window_start >= to_seconds(window.start)) & (
            _c.measured_at < to_microseconds(window.end)
        )
        query = self._select(schema.windows, _c.window_start).filter_by(table_id=table_id, grain=grain)
        return bool(self._rows(query.where(is_later | was_in_time).limit(1)))

    def write(
        self,
        baseline: Baseline,
        table: StoredTable,
        records: Sequence[WindowRecord],
        read_at: int | None = None,
    ) -> None:
        """Store windows, replacing what was there. With `read_at`, whatever was stored since then is kept."""
        layouts = {id(record.layout): record.layout for record in records}
        encoded = {key: _encode_layout(layout) for key, layout in layouts.items()}
        texts = dict(encoded.values())
        upsert(self._connection, schema.layouts, [{"id": key, "layout": text} for key, text in texts.items()])
        shared = {
            **_key(baseline),
            "table_name": table.name,
            "time_zone": table.time_zone,
            "measured_at": now(),
            **({} if read_at is None else {"read_at": read_at}),
        }
        rows = [{**shared, **_row(record), "layout_id": encoded[id(record.layout)][0]} for record in records]
        self._upsert(schema.windows, rows, None if read_at is None else _NOT_STORED_SINCE)


def _key(baseline: Baseline) -> dict[str, str]:
    return {"table_id": baseline.table_id, "grain": baseline.grain, "definition": baseline.definition}


def _row(record: WindowRecord) -> dict[str, Any]:
    return {
        "window_start": to_seconds(record.window.start),
        "window_end": to_seconds(record.window.end),
        "complete": record.complete,
        "begun": record.begun,
        "status": record.status,
        "left_out": record.left_out,
        "segments": json.dumps(record.segments) if record.segments else None,
        "findings": json.dumps(record.findings) if record.findings else None,
        "numbers": record.values.astype("<f8").tobytes(),
        "bands": None if record.bands is None else record.bands.astype("<f8").tobytes(),
    }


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
            Window(from_seconds(start), from_seconds(end)),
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


# Earlier forms, until their callers have moved.
from typing import Any  # noqa: E402


def has_moved_past(connection: Any, environment: str, *args: Any, **named: Any) -> Any:
    return Windows(connection, environment).has_moved_past(*args, **named)


def read_windows(connection: Any, *args: Any, **named: Any) -> Any:
    return Windows(connection, args[0].environment).read(*args, **named)


def write_windows(connection: Any, *args: Any, **named: Any) -> Any:
    return Windows(connection, args[0].environment).write(*args, **named)


def stored_tables(connection: Any, environment: str, *args: Any, **named: Any) -> Any:
    from dq_dagster.history.periods import Periods

    return Periods(connection, environment).tables(*args, **named)


def read_latest_windows(connection: Any, environment: str, *args: Any, **named: Any) -> Any:
    from dq_dagster.history.periods import Periods

    return Periods(connection, environment).latest(*args, **named)
