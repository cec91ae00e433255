"""Everything that the page shows, read table by table from the store and the project."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from dq_dagster.errors import SettingsError
from dq_dagster.history import periods
from dq_dagster.history.asset_owners import read_asset_owners
from dq_dagster.history.columns import read_columns
from dq_dagster.history.incidents import Incidents
from dq_dagster.history.samples import read_samples
from dq_dagster.history.store import Store
from dq_dagster.model.incident import Incident
from dq_dagster.monitoring.checks import schema_changes
from dq_dagster.monitoring.windows.calendar import Moment
from dq_dagster.privacy.declarations import Privacy
from dq_dagster.privacy.redaction import Redactor, private_now
from dq_dagster.project.artifacts.manifest import display_name
from dq_dagster.project.config.owners import Owners
from dq_dagster.project.project import Project
from dq_dagster.web.report import standing
from dq_dagster.web.report.dbt_tests import DbtTestHistory, as_grid
from dq_dagster.web.report.incidents import incidents_shown
from dq_dagster.web.report.monitored import Known, Monitored
from dq_dagster.web.report.timeline import DEFAULT_DAYS, Period, WindowAxis

#: A dimension value takes as much room as a table, so the tables share this many that have no finding.
_SEGMENTS_CHARTED = 500


class ReportContent:
    """The tables are the monitored ones, and any other that has dbt test results or an open incident."""

    def __init__(
        self, project: Project, store: Store, start: Moment | None, end: Moment | None, *, with_rows: bool
    ) -> None:
        self._project, self._store, self._with_rows = project, store, with_rows
        self._privacy = Privacy(project)
        self._monitored = {table.id: table for table in project.tables}
        self._timelines: dict[WindowAxis, int] = {}
        self._incidents: dict[str, list[Incident]] = {}
        environment = project.environment
        # The end is exclusive, and what happened in this very second belongs in the report.
        now = project.clock + timedelta(seconds=1)
        with store.reading() as connection:
            self._owners = Owners(project, read_asset_owners(connection, environment))
            self._extents = periods.read_extents(connection, environment, project.clock)
            self._period = Period(start, end or (now if start else self._default_end(now)), now)
            self._span = self._period.in_zone()
            if self._span.start >= self._span.end:
                raise SettingsError(
                    "The range lies in the future, so there is nothing to report. Check --start and --end."
                )
            self._changes = periods.read_schema_changes(connection, environment, *self._span)
            self._runs = periods.read_test_runs(connection, environment, self._span.start)
            samples = read_samples(connection, environment) if with_rows else []
            for incident in Incidents(connection, environment).read():
                self._incidents.setdefault(incident.table_id, []).append(incident)
        self._samples = {sample.table_id: sample for sample in samples}
        self._tests = DbtTestHistory(project, self._privacy, self._span, with_rows=with_rows)

    @property
    def is_empty(self) -> bool:
        return not (self._extents or self._runs or self._incidents)

    def table_ids(self) -> set[str]:
        manifest = self._project.manifest
        tested = (key for key in self._runs if key in manifest.tables or key in manifest.raw["nodes"])
        troubled = (key for key, own in self._incidents.items() if not all(i.resolved_at for i in own))
        return {*self._monitored, *tested, *troubled}

    def to_dict(self, table_ids: Collection[str]) -> dict[str, Any]:
        tables = []
        monitored = (self._monitored[key].settings for key in table_ids if key in self._monitored)
        segmented = sum(bool(settings and settings.dimensions) for settings in monitored)
        most_segments = _SEGMENTS_CHARTED // max(segmented, 1)
        for table_id in sorted(table_ids):
            # One table at a time, so that a run is never kept waiting for long.
            with self._store.reading() as connection:
                tables.append(self._table(connection, table_id, most_segments))
        return {
            "project": self._project.manifest.project_name,
            "target": self._project.environment,
            "writtenAt": int(self._project.clock.timestamp()),
            "span": [int(edge.timestamp()) for edge in self._span],
            "withRows": self._with_rows,
            "timelines": [timeline.to_dict() for timeline in self._timelines],
            "tables": sorted(tables, key=lambda t: (standing.STATUSES.index(t["status"]), t["name"])),
        }

    def _default_end(self, now: datetime) -> datetime:
        """Now, unless that would show nothing of a history that ended long ago."""
        newest = max((extent.end_judged for own in self._extents.values() for extent in own), default=now)
        return newest if now - newest >= timedelta(days=DEFAULT_DAYS) else now

    def _table(self, connection: Connection, table_id: str, most_segments: int) -> dict[str, Any]:
        project, table = self._project, self._monitored.get(table_id)
        node = project.manifest.tables.get(table_id) or project.manifest.raw["nodes"].get(table_id)
        incidents = self._incidents.get(table_id, [])
        columns = read_columns(connection, project.environment, table_id) or []
        private = private_now(
            self._privacy.of(table_id) if table_id in project.manifest.tables else None, columns
        )
        tests = self._tests.of_table(connection, self._runs.get(table_id, ()))
        standings = [
            *standing.by_incidents(incidents),
            *standing.by_tests(tests, project.clock, alone=not table),
        ]
        # Of a table that is not monitored any more, any private column may have been the time filter.
        windows, redactor = {}, Redactor(private, " ".join(private), (), ())
        if table:
            known = Known(self._extents.get(table_id, ()), incidents, columns, private)
            monitored = Monitored(connection, project, table, self._period, known)
            place = self._timelines.setdefault(monitored.timeline, len(self._timelines))
            windows, redactor = {"timeline": place, **monitored.to_dict(most_segments)}, monitored.redactor
            standings += monitored.standings()
        sample = self._samples.get(table_id)
        owners = self._owners.of(node) if node else incidents[-1].subject.owners
        return {
            "id": table_id,
            "name": table.name if table else display_name(node) if node else incidents[-1].subject.name,
            "description": (node or {}).get("description"),
            "owners": list(dict.fromkeys(member.label for member in owners)),
            **standing.summed_up(standings),
            "incidents": incidents_shown(incidents, self._span, redactor),
            "changes": [
                {"at": int(at.timestamp()), "kind": change.change, "text": schema_changes.describe(change)}
                for at, change in self._changes.get(table_id, ())
            ],
            "tests": tests,
            "sample": sample
            and {"at": int(sample.sampled_at.timestamp()), "rows": as_grid(redactor.rows(sample.rows))},
            **windows,
        }
