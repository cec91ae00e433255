"""Reading and writing the measured windows of one baseline."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import bindparam

from dq_dagster.history import schema
from dq_dagster.history.section import (
    Section,
    from_seconds,
    select_in_history,
    to_microseconds,
    to_seconds,
    upsert,
)
from dq_dagster.history.window_rows import encode_layout, record_columns, records_of, row_of
from dq_dagster.model.window import Baseline, Window, WindowRecord

_c = schema.windows.c
_NOT_STORED_SINCE = _c.measured_at < bindparam("read_at")
_BASELINE = ("table_id", "grain", "definition")
#: By whether the bands are read.
_RECORDS_BETWEEN = {
    with_bands: select_in_history(schema.windows, *record_columns(with_bands=with_bands), by=_BASELINE)
    .where(_c.window_start >= bindparam("start"), _c.window_start < bindparam("end"))
    .order_by(_c.window_start)
    for with_bands in (False, True)
}
_LAST_VERDICT_END = (
    select_in_history(schema.windows, _c.window_end, by=_BASELINE)
    .where(_c.complete, _c.status.is_not(None))
    .order_by(_c.window_start.desc())
    .limit(1)
)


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
        span = {"start": to_seconds(start), "end": to_seconds(end)}
        rows = self._rows(_RECORDS_BETWEEN[with_bands], **_key(baseline), **span)
        return [record for _, record in records_of(self._connection, rows)]

    def last_verdict_end(self, baseline: Baseline) -> datetime | None:
        """The end of the newest window that was judged after it had ended."""
        return next((from_seconds(end) for (end,) in self._rows(_LAST_VERDICT_END, **_key(baseline))), None)

    def newest_with_findings(self, baseline: Baseline) -> Window | None:
        query = self._select(schema.windows, _c.window_start, _c.window_end).filter_by(**_key(baseline))
        rows = self._rows(query.where(_c.findings.is_not(None)).order_by(_c.window_start.desc()).limit(1))
        return Window(*map(from_seconds, rows[0])) if rows else None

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
        encoded = {key: encode_layout(layout) for key, layout in layouts.items()}
        texts = dict(encoded.values())
        upsert(self._connection, schema.layouts, [{"id": key, "layout": text} for key, text in texts.items()])
        shared = {
            **_key(baseline),
            "table_name": table.name,
            "time_zone": table.time_zone,
            "measured_at": now(),
            **({} if read_at is None else {"read_at": read_at}),
        }
        rows = [
            {**shared, **row_of(record), "layout_id": encoded[id(record.layout)][0]} for record in records
        ]
        self._upsert(schema.windows, rows, None if read_at is None else _NOT_STORED_SINCE)


def _key(baseline: Baseline) -> dict[str, str]:
    return {"table_id": baseline.table_id, "grain": baseline.grain, "definition": baseline.definition}
