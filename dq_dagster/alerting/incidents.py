"""Reading and writing incidents, and what people can do to them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, bindparam, or_, select

from dq_dagster.alerting.tracking import close, window_bounds
from dq_dagster.errors import SettingsError, unknown
from dq_dagster.history import schema
from dq_dagster.model.incident import Incident, Notice, from_json, now, to_json

_c = schema.incidents.c
_ALL = select(_c.id, _c.body).where(_c.environment == bindparam("environment")).order_by(_c.id)
_CONCERNING = _ALL.where(
    _c.table_id == bindparam("table_id"),
    or_(
        _c.resolved_at.is_(None),
        _c.muted_until > bindparam("now"),
        (_c.windows_start < bindparam("end")) & (_c.windows_end > bindparam("start")),
    ),
)


def incidents_concerning(
    connection: Connection, environment: str, table_id: str, start: float = 0, end: float = 0
) -> list[Incident]:
    """A table's incidents that are open, muted, or about windows between the two times."""
    times = {"now": int(now().timestamp()), "start": int(start), "end": int(end)}
    return _read(connection, _CONCERNING, environment=environment, table_id=table_id, **times)


def read_incidents(
    connection: Connection, environment: str, *, ids: Collection[int] | None = None, only_open: bool = False
) -> list[Incident]:
    query = _ALL.where(_c.resolved_at.is_(None)) if only_open else _ALL
    return _read(connection, query if ids is None else query.where(_c.id.in_(ids)), environment=environment)


def write_incident(connection: Connection, environment: str, incident: Incident) -> None:
    """A new incident gets its id here."""
    bounds = [edge for name in incident.seen for edge in window_bounds(name)]
    row = {
        "environment": environment,
        "table_id": incident.subject.id,
        "resolved_at": incident.resolved_at and int(incident.resolved_at.timestamp()),
        "muted_until": incident.muted_until and int(incident.muted_until.timestamp()),
        "windows_start": min(bounds, default=None),
        "windows_end": max(bounds, default=None),
        "body": to_json(incident),
    }
    if incident.id:
        connection.execute(schema.incidents.update().where(_c.id == incident.id), row)
    else:
        incident.id = connection.execute(schema.incidents.insert().returning(_c.id), row).scalar_one()


def write_notice(connection: Connection, environment: str, notice: Notice) -> None:
    connection.execute(schema.notices.insert(), {"environment": environment, "body": to_json(notice)})


def find_open(connection: Connection, environment: str, wanted: Sequence[int | str]) -> list[Incident]:
    """Open incidents by their numbers or their tables' names."""
    incidents, found = read_incidents(connection, environment, only_open=True), {}
    for word in map(str, wanted):
        matches = [
            i for i in incidents if word.removeprefix("#") in (str(i.id), i.subject.name, i.subject.id)
        ]
        if not matches:
            names = [name for incident in incidents for name in (str(incident.id), incident.subject.name)]
            raise SettingsError(
                f"In the target '{environment}': {unknown('open incident', word, names)} `dq incidents` lists them."
            )
        found.update({incident.id: incident for incident in matches})
    return list(found.values())


def acknowledge(connection: Connection, environment: str, incidents: Sequence[Incident], by: str) -> None:
    for incident in incidents:
        incident.acknowledged_by = by
        write_incident(connection, environment, incident)


def mute(
    connection: Connection, environment: str, incidents: Sequence[Incident], until: datetime | None
) -> None:
    """Silence the incidents' tables, or with None end that."""
    for incident in incidents:
        earlier = incidents_concerning(connection, environment, incident.subject.id)
        for each in (incident, *(other for other in earlier if other.id != incident.id)):
            # A resolved one would hand its mute on to the table's next incident.
            each.muted_until = until if each is incident else now()
            write_incident(connection, environment, each)


def resolve(connection: Connection, environment: str, incidents: Sequence[Incident], by: str) -> None:
    run_id = uuid4().hex
    for incident in incidents:
        if close(incident, f"{by} marked it resolved"):
            notice = Notice(incident.id, "resolved", incident.subject, incident.ended, now(), run_id)
            notice.resolution = incident.resolution
            write_notice(connection, environment, notice)
        write_incident(connection, environment, incident)


def _read(connection: Connection, query: Any, **parameters: Any) -> list[Incident]:
    return [
        replace(from_json(Incident, row.body), id=row.id) for row in connection.execute(query, parameters)
    ]
