"""A table of the history, as the published rows name it and as far as they may show it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from dq_dagster.alerting.incidents import read_incidents
from dq_dagster.history.columns import read_columns
from dq_dagster.history.periods import read_extents, read_last_series
from dq_dagster.model.window import Series, StoredColumn
from dq_dagster.monitoring.windows.calendar import UTC
from dq_dagster.privacy.declarations import Privacy
from dq_dagster.privacy.redaction import private_now
from dq_dagster.privacy.vetting import ColumnsOfTest, LastRun
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import Table, monitored_tables
from dq_dagster.project.project import Project
from dq_dagster.publishing.places import parts_of


@dataclass(frozen=True)
class PublishedTable:
    id: str
    #: Its database, schema and name in the warehouse. A table that has left the project has only its dbt name.
    parts: tuple[str, ...]
    #: None if it is not monitored.
    settings: TableSettings | None
    columns: Sequence[StoredColumn]
    #: In lower case.
    private: set[str]
    #: The custom metrics that may be shown beside private columns.
    vetted: set[Series]

    @property
    def quoted(self) -> str:
        return ".".join('"' + part.replace('"', '""') + '"' for part in self.parts)

    @property
    def plain(self) -> str:
        return ".".join(self.parts)

    @property
    def name_schema_database(self) -> tuple[str | None, ...]:
        return (*reversed(self.parts), None, None)[:3]

    @property
    def detector(self) -> dict[str, Any]:
        if self.settings is None:
            return {}
        return {"name": "auto", **self.settings.anomaly_detector.model_dump(exclude_none=True)}

    @property
    def is_muted(self) -> bool:
        return bool(self.settings and self.settings.muted)


class PublishedTables:
    """Each is looked up when it is first needed."""

    def __init__(self, project: Project, connection: Connection) -> None:
        self._project, self._connection, self._privacy = project, connection, Privacy(project)
        # Not `project.tables`, which the var select narrows for one run.
        self._tables = monitored_tables(project.manifest, project.table_defaults)
        self._settings = {table.id: table.settings for table in self._tables}
        self._incidents = read_incidents(connection, project.environment)
        self._extents = read_extents(connection, project.environment, project.clock)
        self._known: dict[str, PublishedTable] = {}

    def monitored(self) -> list[PublishedTable]:
        return [self[table.id] for table in self._tables if isinstance(table, Table) and table.relation]

    def __getitem__(self, table_id: str) -> PublishedTable:
        if table_id not in self._known:
            node = self._project.manifest.tables.get(table_id)
            relation = node and node.get("relation_name")
            parts = parts_of(relation) if relation else (table_id.split(".", 2)[-1],)
            columns = read_columns(self._connection, self._project.environment, table_id) or []
            private = private_now(self._privacy.of(table_id) if node else None, columns)
            settings, vetted = self._settings.get(table_id), set()
            if private and settings:
                vetted = self._last_run(table_id, columns).vetted(private, settings, self._project.settings)
            self._known[table_id] = PublishedTable(table_id, parts, settings, columns, private, vetted)
        return self._known[table_id]

    def read_by(self, test_id: str) -> ColumnsOfTest | None:
        test = self._project.manifest.raw["nodes"].get(test_id)
        return ColumnsOfTest(self._connection, self._project, self._privacy, test) if test else None

    def _last_run(self, table_id: str, columns: Sequence[StoredColumn]) -> LastRun:
        return LastRun(
            read_last_series(self._connection, self._project.environment, table_id),
            next((extent.measured_at for extent in self._extents.get(table_id, ())), None),
            columns,
            [incident for incident in self._incidents if incident.table_id == table_id],
        )


def row_id(*key: object) -> str:
    """The same at every publishing."""
    return hashlib.md5("\0".join(map(str, key)).encode(errors="replace"), usedforsecurity=False).hexdigest()


def in_utc(moment: datetime) -> datetime:
    """re_data's timestamps carry no zone."""
    return moment.astimezone(UTC).replace(tzinfo=None, microsecond=0)
