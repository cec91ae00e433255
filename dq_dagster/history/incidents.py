"""Incidents, and the notices that tell of them."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, func

from dq_dagster.history import schema
from dq_dagster.history.section import Section, select_in_history, to_seconds
from dq_dagster.model.incident import Incident, now
from dq_dagster.model.notice import Notice
from dq_dagster.model.serializing import from_json, to_json
from dq_dagster.model.window import Window

_i, _n = schema.incidents.c, schema.notices.c
_ALL = select_in_history(schema.incidents, _i.id, _i.body).order_by(_i.id)
_IS_OPEN = _i.resolved_at.is_(None)
_CONCERNING = _ALL.where(
    _i.table_id == bindparam("table_id"),
    _IS_OPEN
    | (_i.muted_until > bindparam("now"))
    | ((_i.windows_start < bindparam("end")) & (_i.windows_end > bindparam("start"))),
)


class Incidents(Section):
    def read(
        self, *, ids: Collection[int] | None = None, table_id: str | None = None, only_open: bool = False
    ) -> list[Incident]:
        """The incidents that match, oldest first."""
        query = _ALL.where(
            *([] if ids is None else [_i.id.in_(ids)]),
            *([] if table_id is None else [_i.table_id == table_id]),
            *([_IS_OPEN] if only_open else []),
        )
        return self._read(query)

    def read_recent(self, since: datetime) -> list[Incident]:
        """The incidents that are open, or are about windows that end after that time, oldest first."""
        return self._read(_ALL.where(_IS_OPEN | (_i.windows_end > to_seconds(since))))

    def concerning(self, table_id: str, span: Window | None = None) -> list[Incident]:
        """A table's incidents that are open, muted, or about windows in the span."""
        start, end = map(to_seconds, span) if span else (None, None)
        return self._read(_CONCERNING, table_id=table_id, now=to_seconds(now()), start=start, end=end)

    def write(self, incident: Incident) -> None:
        """Store an incident. A new one gets its id here."""
        span = incident.span
        row = {
            "table_id": incident.subject.id,
            "resolved_at": incident.resolved_at and to_seconds(incident.resolved_at),
            "muted_until": incident.muted_until and to_seconds(incident.muted_until),
            "windows_start": span and to_seconds(span.start),
            "windows_end": span and to_seconds(span.end),
            "body": to_json(incident),
        }
        if incident.id:
            self._connection.execute(schema.incidents.update().where(_i.id == incident.id), row)
        else:
            incident.id = self._insert(schema.incidents, row)

    def _read(self, query: Any, **values: Any) -> list[Incident]:
        return [replace(from_json(Incident, row.body), id=row.id) for row in self._rows(query, **values)]


class Notices(Section):
    def read(self, *, after: int, also: Collection[int] = ()) -> dict[int, Notice]:
        """The notices with an id above `after` and those in `also`, by id and oldest first."""
        query = self._select(schema.notices).where((_n.id > after) | _n.id.in_(also)).order_by(_n.id)
        return {row.id: from_json(Notice, row.body) for row in self._rows(query)}

    def newest_id(self) -> int:
        """The id of the newest notice, or 0 if there is none."""
        return self._connection.scalar(self._select(schema.notices, func.max(_n.id))) or 0

    def write(self, notice: Notice) -> None:
        self._insert(schema.notices, {"body": to_json(notice)})
