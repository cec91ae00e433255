"""Which stored custom metrics and failing rows are known to hold no private value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from dq_dagster.history.columns import read_columns
from dq_dagster.history.dbt_tests import DbtTestResult
from dq_dagster.model.incident import Incident, Problem
from dq_dagster.model.sample import JsonRows
from dq_dagster.model.window import Series, StoredColumn
from dq_dagster.monitoring.scan.failing_rows import GENERIC_COLUMNS
from dq_dagster.privacy.declarations import Privacy
from dq_dagster.privacy.redaction import private_now
from dq_dagster.privacy.value_flow import mentioned_in
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.config.settings import ProjectSettings, TableSettings
from dq_dagster.project.project import Project


@dataclass(frozen=True)
class LastRun:
    """The last that judged a window of a table, and what has been stored of the table since."""

    series: Sequence[Series]
    measured_at: datetime | None
    columns: Sequence[StoredColumn]
    incidents: Sequence[Incident]

    def vetted(self, private: set[str], settings: TableSettings, project: ProjectSettings) -> set[Series]:
        """Its series that are still asked for, if it knew of every column that is private now."""
        knew = all(column.private_as for column in self.columns if column.name.lower() in private)
        if self.measured_at is None or not self.columns or not knew:
            return set()
        # A run that refuses a metric for using a private column still stores the columns.
        for incident in filter(failures_in, self.incidents):
            if not incident.resolved_at or incident.opened_at > self.measured_at:
                return set()
        asked = _names_asked_for(settings, project)
        # The same metric with other parameters is numbered.
        return {each for each in self.series if {each.metric, each.metric.rstrip("_0123456789")} & asked}


class ColumnsOfTest:
    """The columns of the tables that a dbt test reads."""

    def __init__(self, connection: Connection, project: Project, privacy: Privacy, test: Node) -> None:
        self._test = test
        self.private: set[str] = set()
        known = set(GENERIC_COLUMNS if test.get("test_metadata") else ())
        for table in project.manifest.parents(test):
            columns = read_columns(connection, project.environment, table["unique_id"]) or []
            self.private |= private_now(privacy.of(table["unique_id"]), columns)
            known |= {name.lower() for name in (*(c.name for c in columns), *(table.get("columns") or ()))}
        self._public = known - self.private

    def public_rows(self, result: DbtTestResult) -> JsonRows | None:
        """None if the test reads a private column."""
        written = f"{result.compiled_sql} {self._test.get('raw_code')} {self._test.get('test_metadata')}"
        if mentioned_in(written, self.private):
            return None
        # Beside private columns, one of unknown origin may be a whole row in one value.
        return [
            {name: value for name, value in row.items() if not self.private or name.lower() in self._public}
            for row in result.failing_rows or ()
        ]


def failures_in(incident: Incident) -> list[Problem]:
    """The times that the table could not be measured."""
    return [problem for problem in (*incident.problems, *incident.ended) if problem.finding.kind == "error"]


def _names_asked_for(settings: TableSettings, project: ProjectSettings) -> set[str]:
    lists = [settings.metrics.table, *settings.metrics.column.values()]
    for name in project.default_metrics if settings.metrics_groups is None else settings.metrics_groups:
        if group := project.metrics_groups.get(name):
            lists += [group.table, *dict(group.column or {}).values()]
    requests = [request for requests in lists for request in requests]
    return {
        *(request.name for request in requests),
        *(
            str(request.parameters.get("name"))
            for request in requests
            if isinstance(request.parameters, Mapping)
        ),
        *(rule.metric for rule in settings.rules if rule.metric),
    }
