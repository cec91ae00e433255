"""Deleting old measurements of one environment. The caller says what is still needed."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from dq_dagster.history import schema
from dq_dagster.model.window import Baseline

_w = schema.windows.c


def delete_windows(connection: Connection, kept_from: Mapping[Baseline, datetime]) -> None:
    """Those that end by each baseline's time."""
    statement = schema.windows.delete().where(
        *(_w[name] == bindparam(name) for name in ("environment", "table_id", "grain", "definition")),
        # The key has only the start, and with it no window that stays is read.
        _w.window_start < bindparam("time"),
        _w.window_end <= bindparam("time"),
    )
    if rows := [{**vars(baseline), "time": int(time.timestamp())} for baseline, time in kept_from.items()]:
        connection.execute(statement, rows)


def idle_baselines(
    connection: Connection, environment: str, limit: datetime, gradients: Mapping[str, str | None]
) -> list[Baseline]:
    """Those that nothing was stored under since two windows before the limit, and that no next run would use.

    `gradients` has each monitored table's, with None where its settings cannot be read.
    """
    key = (_w.table_id, _w.grain, _w.definition)
    measured_at = func.max(_w.measured_at)
    longest = func.max(_w.window_end - _w.window_start)
    query = select(*key, measured_at, longest).filter_by(environment=environment).group_by(*key)
    newest_first: Iterable[Any] = connection.execute(query.order_by(measured_at.desc()))
    idle, superseded = [], set()
    for table_id, grain, definition, at, length in newest_first:
        is_current = gradients.get(table_id, "") in (grain, None) and (table_id, grain) not in superseded
        superseded.add((table_id, grain))
        if not is_current and at / 1e6 + 2 * length < limit.timestamp():
            idle.append(Baseline(environment, table_id, grain, definition))
    return idle


def delete_test_results(
    connection: Connection, environment: str, limit: datetime, existing: Collection[str]
) -> None:
    """A test that still exists keeps its last result, by which a late one is known to be late."""
    c = schema.test_results.c
    last_run = func.max(c.run_at).filter(c.status != "skipped")
    query = select(c.test_id, last_run).filter_by(environment=environment).group_by(c.test_id)
    last_runs: Iterable[Any] = connection.execute(query)
    oldest = int(limit.timestamp() * 1e6)
    rows: list[dict[str, Any]] = [
        {"test": test, "time": min(oldest, last) if last and test in existing else oldest}
        for test, last in last_runs
    ]
    if rows:
        of_test = schema.test_results.delete().filter_by(environment=environment, test_id=bindparam("test"))
        connection.execute(of_test.where(c.run_at < bindparam("time")), rows)


def delete_changes_and_samples(connection: Connection, environment: str, limit: datetime) -> None:
    for table, time in ((schema.schema_changes, "seen_at"), (schema.samples, "sampled_at")):
        old = table.delete().where(table.c.environment == environment, table.c[time] < int(limit.timestamp()))
        connection.execute(old)


def delete_unused_layouts(connection: Connection) -> None:
    """Environments share them."""
    connection.execute(
        schema.layouts.delete().where(schema.layouts.c.id.not_in(select(_w.layout_id).distinct()))
    )
