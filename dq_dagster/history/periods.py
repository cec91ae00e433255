"""Reading the history by span of time, whatever baselines it was stored under."""

from collections import defaultdict
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Select, case, func

from dq_dagster.history import schema
from dq_dagster.history.section import Section, from_microseconds, from_seconds, to_microseconds, to_seconds
from dq_dagster.history.window_rows import record_columns, records_of
from dq_dagster.history.windows import StoredTable
from dq_dagster.model.finding import Finding
from dq_dagster.model.serializing import from_json
from dq_dagster.model.series import Series
from dq_dagster.model.window import Window, WindowRecord

_c = schema.windows.c
_HAS_VERDICT = _c.status.is_not(None)


class Extent(NamedTuple):
    """How far a table's windows of one grain and definition reach."""

    grain: str
    definition: str
    time_zone: str
    first: datetime
    #: The start of the first window that has a verdict, and the end of the last.
    first_judged: datetime
    end_judged: datetime
    measured_at: datetime


class StoredVerdict(NamedTuple):
    table_id: str
    grain: str
    time_zone: str
    window: Window
    status: str
    measured_at: datetime


class StoredDefinition(NamedTuple):
    """One of the definitions under which a table has windows."""

    table: StoredTable
    definition: str
    #: When a window was last stored under it.
    measured_at: datetime


class DatedRecord(NamedTuple):
    grain: str
    measured_at: datetime
    record: WindowRecord


class Periods(Section):
    def definitions(self) -> dict[str, list[StoredDefinition]]:
        """The definitions under which each table was measured, by table id and the latest first."""
        cut, measured_at = (_c.table_id, _c.table_name, _c.time_zone, _c.definition), func.max(_c.measured_at)
        query = self._select(schema.windows, *cut, measured_at).group_by(*cut).order_by(measured_at.desc())
        definitions = defaultdict(list)
        for table_id, name, zone, definition, at in self._rows(query):
            table = StoredTable(table_id, name, zone)
            definitions[table_id].append(StoredDefinition(table, definition, from_microseconds(at)))
        return dict(definitions)

    def extents(self, before: datetime) -> dict[str, list[Extent]]:
        """The span of each baseline that has a verdict, by table id and the last measured first."""
        start, end, measured_at = (
            case((_HAS_VERDICT, column)) for column in (_c.window_start, _c.window_end, _c.measured_at)
        )
        cut = (_c.table_id, _c.grain, _c.definition, _c.time_zone)
        edges = (func.min(_c.window_start), func.min(start), func.max(end))
        query = (
            self._select(schema.windows, *cut, func.max(measured_at), *edges)
            .where(_c.window_start <= to_seconds(before), _c.begun | _HAS_VERDICT)
            .group_by(*cut)
            .having(func.count(_c.status) > 0)
            .order_by(func.max(measured_at).desc())
        )
        extents = defaultdict(list)
        for table_id, grain, definition, zone, at, *seconds in self._rows(query):
            first, first_judged, end_judged = map(from_seconds, seconds)
            extents[table_id].append(
                Extent(grain, definition, zone, first, first_judged, end_judged, from_microseconds(at))
            )
        return dict(extents)

    def read(self, table_id: str, extent: Extent, start: datetime, end: datetime) -> list[WindowRecord]:
        """The windows that start in [start, end), oldest first and with their bands."""
        query = (
            self._windows_of(table_id, with_bands=True)
            .filter_by(grain=extent.grain, definition=extent.definition)
            .where(_c.window_start >= to_seconds(start), _c.window_start < to_seconds(end))
        )
        return self._records(self._rows(query.order_by(_c.window_start)))

    def read_every_grain(
        self, table_id: str, definition: str, start: datetime | None = None, end: datetime | None = None
    ) -> list[DatedRecord]:
        """The windows that start in [start, end), oldest first and without their profiles.

        A day may be stored both as a day and as an explicit window. Then a verdict counts before a later look-back.
        """
        query = self._windows_of(table_id, _c.grain, _c.measured_at, with_profile=False).where(
            _c.definition == definition,
            *([_c.window_start >= start.timestamp()] if start else []),
            *([_c.window_start < end.timestamp()] if end else []),
        )
        order = (_c.window_start, _c.window_end, _HAS_VERDICT, _c.measured_at)
        rows = {(row.window_start, row.window_end): row for row in self._rows(query.order_by(*order))}
        records = records_of(self._connection, list(rows.values()))
        return [DatedRecord(row.grain, from_microseconds(row.measured_at), record) for row, record in records]

    def findings(self, table_id: str, definition: str, span: Window) -> dict[Window, tuple[Finding, ...]]:
        """The findings of each window that overlaps a span and was judged after it had ended."""
        query = self._select(schema.windows, _c.window_start, _c.window_end, _c.findings).where(
            *(_c.table_id == table_id, _c.definition == definition, _HAS_VERDICT, _c.complete),
            *(_c.window_start < to_seconds(span.end), _c.window_end > to_seconds(span.start)),
        )
        return {
            Window(from_seconds(start), from_seconds(end)): from_json(tuple[Finding, ...], found or "[]")
            for start, end, found in self._rows(query)
        }

    def newest_verdicts(self, table_id: str, extent: Extent) -> list[WindowRecord]:
        """A table's two newest verdicts, newest first. The newer may be of a window that had not ended."""
        query = (
            self._windows_of(table_id)
            .filter_by(grain=extent.grain, definition=extent.definition)
            .where(_HAS_VERDICT, _c.window_end <= to_seconds(extent.end_judged))
        )
        rows = self._rows(query.order_by(_c.window_start.desc()).limit(2))
        return self._records(rows)

    def last_series(self, table_id: str, definition: str) -> tuple[Series, ...]:
        """What was measured in the newest window of the last run that gave a verdict."""
        query = self._windows_of(table_id, with_profile=False).where(
            _HAS_VERDICT, _c.definition == definition
        )
        query = query.order_by(_c.measured_at.desc(), _c.window_start.desc())
        return next((r.layout.series for r in self._records(self._rows(query.limit(1)))), ())

    def verdicts_since(self, measured_after: datetime) -> list[StoredVerdict]:
        """The verdicts that were stored after a real time, in the order in which they were stored."""
        names = (_c.table_id, _c.grain, _c.time_zone)
        query = self._select(
            schema.windows, *names, _c.window_start, _c.window_end, _c.status, _c.measured_at
        )
        query = query.where(_HAS_VERDICT, _c.measured_at > to_microseconds(measured_after))
        return [
            StoredVerdict(
                table_id,
                grain,
                zone,
                Window(from_seconds(start), from_seconds(end)),
                status,
                from_microseconds(at),
            )
            for table_id, grain, zone, start, end, status, at in self._rows(query.order_by(_c.measured_at))
        ]

    def _records(self, rows: list[Any]) -> list[WindowRecord]:
        return [record for _, record in records_of(self._connection, rows)]

    def _windows_of(self, table_id: str, *more: Any, **parts: bool) -> Select[Any]:
        """A query for a table's windows, without the look-back windows from before its first row."""
        query = self._select(schema.windows, *record_columns(**parts), *more)
        return query.where(_c.table_id == table_id, _c.begun | _HAS_VERDICT)
