"""Applying `history_retention_days`. It is here because alerts have a say in what must stay.

Each run trims the tables that it measured. The rest takes a pass over the store, and is done once a day.
"""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from sqlalchemy import Connection, Table, bindparam, exists, func, select

from dq_dagster.alerting.routing import STALE_AFTER, Position
from dq_dagster.history import pruning, schema
from dq_dagster.history.outbox import waiting_messages
from dq_dagster.history.positions import read_position, write_position
from dq_dagster.model.incident import from_json, now
from dq_dagster.model.window import Baseline, RequiredHistory
from dq_dagster.project.config.tables import BrokenTable, monitored_tables
from dq_dagster.project.project import Project

_READER = "pruning"
_i, _n, _m = schema.incidents.c, schema.notices.c, schema.messages.c


def prune(
    connection: Connection, project: Project, days: int, needs: Mapping[Baseline, RequiredHistory]
) -> None:
    environment = project.environment
    # A clock that was set forward must not age the history.
    limit = min(project.clock, now()) - timedelta(days=days)
    live = _live_incidents(connection, environment)
    query = select(_i.table_id, func.min(_i.windows_start)).where(_i.id.in_(live)).group_by(_i.table_id)
    troubled: dict[str, int | None] = {row[0]: row[1] for row in connection.execute(query)}

    kept_from = {}
    for baseline, need in needs.items():
        kept_from[baseline] = min(limit, need.since)
        if (start := troubled.get(baseline.table_id)) is not None:
            kept_from[baseline] = min(
                kept_from[baseline], datetime.fromtimestamp(start, timezone.utc) - need.before_a_finding
            )
    pruning.delete_windows(connection, kept_from)

    today = json.dumps(str(limit.date()))
    if read_position(connection, environment, _READER) == today:
        return
    write_position(connection, environment, _READER, today)
    gradients = {
        table.id: None if isinstance(table, BrokenTable) else table.settings.time_gradient
        for table in monitored_tables(project.manifest, project.table_defaults)
    }
    idle = pruning.idle_baselines(connection, environment, limit, gradients)
    pruning.delete_windows(connection, {old: limit for old in idle if old.table_id not in troubled})
    pruning.delete_unused_layouts(connection)
    pruning.delete_test_results(connection, environment, limit, project.manifest.raw["nodes"])
    pruning.delete_changes_and_samples(connection, environment, limit)
    _prune_alerts(connection, environment, limit, live)


def _live_incidents(connection: Connection, environment: str) -> set[int]:
    """Those that are open, or that somebody has yet to hear of."""
    ours = select(_i.id).filter_by(environment=environment)
    live = _ids(connection, ours.where(_i.resolved_at.is_(None)))
    live.update(*(message.incident_ids for message in waiting_messages(connection, environment)))
    newest = connection.scalar(select(func.max(_n.id)).where(_n.environment == environment)) or 0
    if any(p.held or p.last_notice < newest for p in _positions(connection, environment).values()):
        live.update(connection.scalars(ours.where(_i.resolved_at >= int((now() - STALE_AFTER).timestamp()))))
    return live


def _prune_alerts(connection: Connection, environment: str, limit: datetime, live: set[int]) -> None:
    """An incident goes with its notices and audiences, and a message with the last of its incidents."""
    w, a = schema.windows.c, schema.audiences.c
    # While one of its windows is stored, it may be measured again, and the incident keeps that silent.
    has_windows = exists().where(
        w.environment == environment, w.table_id == _i.table_id, w.window_start < _i.windows_end
    )
    is_over = (_i.resolved_at < int(limit.timestamp())) & ~has_windows
    is_unmuted = func.coalesce(_i.muted_until, 0) < int(now().timestamp())
    ours = select(_i.id).filter_by(environment=environment)
    every, old = _ids(connection, ours), _ids(connection, ours.where(is_over, is_unmuted))
    if not old:
        return
    rows = connection.execute(select(_n.id, _n.body).filter_by(environment=environment))
    notices = {row.id: json.loads(row.body)["incident_id"] for row in rows}

    # SQLite would give a table's highest id out again, and a destination would take that notice as read.
    needed = live | {max(every), notices.get(max(notices, default=0))}
    for destination, position in _positions(connection, environment).items():
        told = _ids(connection, select(a.incident_id).filter_by(destination=destination))
        unread = {of for number, of in notices.items() if number > position.last_notice}
        needed |= position.owed | {notices[number] for number in position.held} | (told & unread)
    old -= needed

    query = select(_m.id, _m.body).where(_m.environment == environment, _m.state != "waiting")
    kept = every - old
    messages = [
        row.id
        for row in connection.execute(query)
        if not any(notice["incident_id"] in kept for notice in json.loads(row.body)["notices"])
    ]
    _delete(connection, schema.messages, "id", messages)
    _delete(connection, schema.notices, "id", (number for number, of in notices.items() if of in old))
    _delete(connection, schema.audiences, "incident_id", old)
    _delete(connection, schema.incidents, "id", old)


def _positions(connection: Connection, environment: str) -> dict[str, Position]:
    """By destination. Other readers keep other things there."""
    c = schema.positions.c
    rows: Iterable[Any] = connection.execute(select(c.reader, c.body).filter_by(environment=environment))
    return {reader: from_json(Position, body) for reader, body in rows if '"last_notice"' in body}


def _ids(connection: Connection, query: Any) -> set[int]:
    return set(connection.scalars(query))


def _delete(connection: Connection, table: Table, key: str, numbers: Iterable[int]) -> None:
    if rows := [{"number": number} for number in numbers]:
        connection.execute(table.delete().where(table.c[key] == bindparam("number")), rows)
