"""Reading the history by span of time, whatever baselines it was stored under."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, func, null, select

from dq_dagster.history import schema
from dq_dagster.history.windows import RECORD_AND_VERDICT, records_of
from dq_dagster.model.window import SchemaChange, Series, WindowRecord

_c = schema.windows.c


class Extent(NamedTuple):
    """How far a table's windows of one grain and zone reach."""

    grain: str
    time_zone: str
    first: datetime
    #: The start of the first window that has a verdict, and the end of the last.
    first_judged: datetime
    end_judged: datetime
    measured_at: datetime


class DbtTestRun(NamedTuple):
    test_id: str
    test_name: str
    column_name: str | None
    invocation_id: str
    run_at: datetime
    status: str
    failures_count: int | None


def read_extents(connection: Connection, environment: str, before: datetime) -> dict[str, list[Extent]]:
    """By table id, the last measured first. Only grains and zones that have a verdict count."""
    start, end, measured_at = (
        case((_c.status.is_not(None), column)) for column in (_c.window_start, _c.window_end, _c.measured_at)
    )
    cut = (_c.table_id, _c.grain, _c.time_zone)
    query = (
        select(*cut, func.min(_c.window_start), func.min(start), func.max(end), func.max(measured_at))
        .where(_c.environment == environment, _c.window_start <= int(before.timestamp()))
        .where(_c.begun | _c.status.is_not(None))
        .group_by(*cut)
        .having(func.count(_c.status) > 0)
        .order_by(func.max(measured_at).desc())
    )
    extents = defaultdict(list)
    rows: Iterable[Any] = connection.execute(query)
    for table_id, grain, zone, first, first_judged, end_judged, at in rows:
        extents[table_id].append(
            Extent(grain, zone, *map(_time, (first, first_judged, end_judged, at / 1e6)))
        )
    return dict(extents)


def read_period(
    connection: Connection, environment: str, table_id: str, extent: Extent, start: datetime, end: datetime
) -> list[WindowRecord]:
    """The windows that start in [start, end), oldest first and with their bands.

    Of a window that was measured under two definitions, a verdict counts before a later look-back.
    """
    query = select(*RECORD_AND_VERDICT, _c.bands).where(
        _c.environment == environment,
        _c.table_id == table_id,
        _c.grain == extent.grain,
        _c.time_zone == extent.time_zone,
        _c.begun | _c.status.is_not(None),
        _c.window_start >= int(start.timestamp()),
        _c.window_start < int(end.timestamp()),
    )
    rows = connection.execute(query.order_by(_c.window_start, _c.status.is_not(None), _c.measured_at))
    return list(records_of(connection, list({row.window_start: row for row in rows}.values())))


def read_whole_history(
    connection: Connection, environment: str, table_id: str
) -> list[tuple[str, datetime, WindowRecord]]:
    """A table's windows, oldest first, each after its grain and the time at which it was measured.

    Of a window that was measured under two definitions, a verdict counts before a later look-back.
    """
    query = select(*RECORD_AND_VERDICT, null(), _c.grain, _c.measured_at).where(
        _c.environment == environment, _c.table_id == table_id, _c.begun | _c.status.is_not(None)
    )
    order = (_c.window_start, _c.window_end, _c.status.is_not(None), _c.measured_at)
    rows = {(row.window_start, row.window_end): row for row in connection.execute(query.order_by(*order))}
    records = records_of(connection, list(rows.values()))
    return [
        (row.grain, _time(row.measured_at / 1e6), record)
        for row, record in zip(rows.values(), records, strict=True)
    ]


def read_newest_verdicts(
    connection: Connection, environment: str, table_id: str, extent: Extent
) -> list[WindowRecord]:
    """The two newest, newest first, as one may be of a window that had not ended."""
    query = select(*RECORD_AND_VERDICT, null()).where(
        _c.environment == environment,
        _c.table_id == table_id,
        _c.grain == extent.grain,
        _c.time_zone == extent.time_zone,
        _c.status.is_not(None),
        _c.window_end <= int(extent.end_judged.timestamp()),
    )
    rows = connection.execute(query.order_by(_c.window_start.desc(), _c.measured_at.desc()).limit(2))
    return list(records_of(connection, rows.all()))


def read_last_series(connection: Connection, environment: str, table_id: str) -> tuple[Series, ...]:
    """What the last run that judged a window of the table measured."""
    query = select(*RECORD_AND_VERDICT, null()).where(
        _c.environment == environment, _c.table_id == table_id, _c.status.is_not(None)
    )
    rows = connection.execute(query.order_by(_c.measured_at.desc()).limit(1)).all()
    return next((record.layout.series for record in records_of(connection, rows)), ())


def read_schema_changes(
    connection: Connection, environment: str, start: datetime, end: datetime
) -> dict[str, list[tuple[datetime, SchemaChange]]]:
    """By table id, with the time at which each was seen, newest first."""
    c = schema.schema_changes.c
    query = select(c.table_id, c.seen_at, c.column_name, c.change, c.before, c.after).where(
        c.environment == environment, c.seen_at >= int(start.timestamp()), c.seen_at < int(end.timestamp())
    )
    changes = defaultdict(list)
    rows: Iterable[Any] = connection.execute(query.order_by(c.seen_at.desc(), c.id))
    for table_id, seen_at, *change in rows:
        changes[table_id].append((_time(seen_at), SchemaChange(*change)))
    return dict(changes)


def read_test_runs(connection: Connection, environment: str, start: datetime) -> dict[str, list[DbtTestRun]]:
    """By table id and oldest first: the runs since `start`, and each test's last that was not skipped."""
    c = schema.test_results.c
    last = (
        select(c.test_id, func.max(c.run_at).label("run_at"))
        .where(c.environment == environment, c.status != "skipped")
        .group_by(c.test_id)
        .subquery()
    )
    query = (
        select(c.table_id, *(c[name] for name in DbtTestRun._fields))
        .outerjoin(last, last.c.test_id == c.test_id)
        .where(c.environment == environment)
        .where((c.run_at >= int(start.timestamp() * 1e6)) | (c.run_at == last.c.run_at))
    )
    runs = defaultdict(list)
    rows: Iterable[Any] = connection.execute(query.order_by(c.run_at))
    for table_id, test, name, column, invocation, at, *outcome in rows:
        runs[table_id].append(DbtTestRun(test, name, column, invocation, _time(at / 1e6), *outcome))
    return dict(runs)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)
