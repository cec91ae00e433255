"""Applying `history_retention_days`.

Each run trims the tables that it measured. The rest takes a pass over the whole history, once a day.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Table, bindparam, exists, func, select

from dq_dagster.history import schema
from dq_dagster.history.incidents import Notices
from dq_dagster.history.outbox import STALE_AFTER, Outbox
from dq_dagster.history.positions import Positions
from dq_dagster.history.section import Section, from_seconds, to_microseconds, to_seconds
from dq_dagster.model.incident import now
from dq_dagster.model.window import Baseline, RequiredHistory

_READER = "pruning"
_w, _i, _n, _m = schema.windows.c, schema.incidents.c, schema.notices.c, schema.messages.c

#: A table's id, a grain and a definition.
_BaselineKey = tuple[str, str, str]


@dataclass(frozen=True, kw_only=True)
class Retention:
    """What pruning must keep."""

    days: int
    clock: datetime
    #: What the tables that this run measured need, however old it is.
    required: Mapping[Baseline, RequiredHistory]
    #: The grain of every monitored table by its id, with None where its settings cannot be read.
    grains: Mapping[str, str | None]
    #: The ids of the project's nodes, among which are its dbt tests.
    node_ids: Collection[str]


class Pruning(Section):
    def apply(self, retention: Retention) -> None:
        # A clock that was set forward must not age the history.
        limit = min(retention.clock, now()) - timedelta(days=retention.days)
        live = self._live_incidents()
        query = select(_i.table_id, func.min(_i.windows_start)).where(_i.id.in_(live)).group_by(_i.table_id)
        troubled_since: dict[str, int | None] = dict(self._rows(query))

        kept_from = {}
        for baseline, required in retention.required.items():
            times = [limit, required.since]
            if (start := troubled_since.get(baseline.table_id)) is not None:
                times.append(from_seconds(start) - required.before_a_finding)
            kept_from[baseline.table_id, baseline.grain, baseline.definition] = min(times)
        self._delete_windows(kept_from)

        positions, today = Positions(self._connection, self._history), json.dumps(str(limit.date()))
        if positions.read(_READER) == today:
            return
        positions.write(_READER, today)
        idle = self._idle_baselines(limit, retention.grains)
        self._delete_windows({key: limit for key in idle if key[0] not in troubled_since})
        self._delete_test_results(limit, retention.node_ids)
        self._delete_alerts(limit, live)
        for table, time in ((schema.schema_changes, "seen_at"), (schema.samples, "sampled_at")):
            self._connection.execute(self._delete(table).where(table.c[time] < to_seconds(limit)))
        # All histories share the layouts.
        is_unused = schema.layouts.c.id.not_in(select(_w.layout_id).distinct())
        self._connection.execute(schema.layouts.delete().where(is_unused))

    def _delete_windows(self, kept_from: Mapping[_BaselineKey, datetime]) -> None:
        names = ("table_id", "grain", "definition")
        statement = self._delete(schema.windows).where(
            *(_w[name] == bindparam(name) for name in names),
            # Only the start is in the key. This condition spares reading the windows that stay.
            _w.window_start < bindparam("time"),
            _w.window_end <= bindparam("time"),
        )
        rows = [
            {**dict(zip(names, key, strict=True)), "time": to_seconds(at)} for key, at in kept_from.items()
        ]
        if rows:
            self._connection.execute(statement, rows)

    def _idle_baselines(self, limit: datetime, grains: Mapping[str, str | None]) -> list[_BaselineKey]:
        """The baselines that no next run would use, and that got nothing new since two windows before the limit."""
        key = (_w.table_id, _w.grain, _w.definition)
        measured_at, longest = func.max(_w.measured_at), func.max(_w.window_end - _w.window_start)
        query = self._select(schema.windows, *key, measured_at, longest).group_by(*key)
        idle, superseded = [], set()
        for table_id, grain, definition, at, length in self._rows(query.order_by(measured_at.desc())):
            is_current = grains.get(table_id, "") in (grain, None) and (table_id, grain) not in superseded
            superseded.add((table_id, grain))
            if not is_current and at / 1e6 + 2 * length < limit.timestamp():
                idle.append((table_id, grain, definition))
        return idle

    def _delete_test_results(self, limit: datetime, existing: Collection[str]) -> None:
        """Delete old results.

        A test that still exists keeps its last one, by which a late result is known to be late.
        """
        c, oldest = schema.test_results.c, to_microseconds(limit)
        last_run = func.max(c.run_at).filter(c.status != "skipped")
        rows = [
            {"test": test, "time": min(oldest, last) if last and test in existing else oldest}
            for test, last in self._rows(
                self._select(schema.test_results, c.test_id, last_run).group_by(c.test_id)
            )
        ]
        if rows:
            of_test = self._delete(schema.test_results).filter_by(test_id=bindparam("test"))
            self._connection.execute(of_test.where(c.run_at < bindparam("time")), rows)

    def _live_incidents(self) -> set[int]:
        """The incidents that are open, or that somebody has yet to hear of."""
        live = self._incident_ids(_i.resolved_at.is_(None))
        outbox = Outbox(self._connection, self._history)
        live.update(*(message.incident_ids for message in outbox.waiting()))
        newest = Notices(self._connection, self._history).newest_id()
        if any(position.held or position.last_notice < newest for position in outbox.positions().values()):
            live |= self._incident_ids(_i.resolved_at >= to_seconds(now() - STALE_AFTER))
        return live

    def _delete_alerts(self, limit: datetime, live: set[int]) -> None:
        """Delete old incidents with their notices and audiences, and each message with the last of its incidents."""
        # A stored window may be measured again, and its incident is what keeps that from being announced.
        has_windows = exists().where(
            _w.history == _i.history, _w.table_id == _i.table_id, _w.window_start < _i.windows_end
        )
        is_unmuted = func.coalesce(_i.muted_until, 0) < to_seconds(now())
        old = self._incident_ids(_i.resolved_at < to_seconds(limit), ~has_windows, is_unmuted)
        if not old:
            return
        every = self._incident_ids()
        notices = {
            row.id: json.loads(row.body)["incident_id"] for row in self._rows(self._select(schema.notices))
        }

        # SQLite would give a table's highest id out again, and a destination would take that notice as read.
        needed = live | {max(every), notices.get(max(notices, default=0))}
        for destination, position in Outbox(self._connection, self._history).positions().items():
            audiences = select(schema.audiences.c.incident_id).filter_by(destination=destination)
            told: set[int] = set(self._connection.scalars(audiences))
            unread = {of for number, of in notices.items() if number > position.last_notice}
            needed |= position.owed | {notices[number] for number in position.held} | (told & unread)
        old -= needed

        kept = every - old
        messages = [
            row.id
            for row in self._rows(self._select(schema.messages, _m.id, _m.body).where(_m.state != "waiting"))
            if not any(notice["incident_id"] in kept for notice in json.loads(row.body)["notices"])
        ]
        self._delete_by(schema.messages, "id", messages)
        self._delete_by(schema.notices, "id", (number for number, of in notices.items() if of in old))
        self._delete_by(schema.audiences, "incident_id", old)
        self._delete_by(schema.incidents, "id", old)

    def _incident_ids(self, *conditions: Any) -> set[int]:
        return set(self._connection.scalars(self._select(schema.incidents, _i.id).where(*conditions)))

    def _delete_by(self, table: Table, key: str, numbers: Iterable[int]) -> None:
        if rows := [{"number": number} for number in numbers]:
            self._connection.execute(table.delete().where(table.c[key] == bindparam("number")), rows)
