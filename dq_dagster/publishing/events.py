"""Schema changes and dbt's test results as rows, and as alerts."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from dq_dagster.history.dbt_tests import DbtTestResult
from dq_dagster.model.window import SchemaChange
from dq_dagster.monitoring.checks.schema_changes import describe
from dq_dagster.monitoring.dbt_tests import finding_of
from dq_dagster.project.project import Project
from dq_dagster.publishing.subjects import PublishedTable, PublishedTables, in_utc, row_id
from dq_dagster.warehouse.connection import Row

_OPERATIONS = {"added": "column_added", "removed": "column_removed"}


class SchemaChanges:
    def __init__(self, changes: Sequence[tuple[PublishedTable, datetime, SchemaChange]]) -> None:
        self._changes = changes

    def rows(self) -> Iterator[Row]:
        for subject, seen_at, change in self._changes:
            after, before = (_described(subject, change, state) for state in (change.after, change.before))
            operation = _OPERATIONS.get(change.change, "type_change")
            identity = row_id(subject.quoted, *change, seen_at)
            yield identity, subject.quoted, operation, *after, *before, in_utc(seen_at)

    def alerts(self) -> Iterator[Row]:
        for subject, seen_at, change in self._changes:
            if not subject.is_muted:
                yield "schema_change", subject.plain, describe(change), "", in_utc(seen_at)


class DbtTestRows:
    def __init__(self, project: Project, subjects: PublishedTables, results: Sequence[DbtTestResult]) -> None:
        """`results` are oldest first."""
        self._project = project
        # Dagster times each test by itself, but dashboards know an invocation by its one time.
        self._began = {result.invocation_id: in_utc(result.run_at) for result in reversed(results)}
        self._results = [(result, subjects[result.table_id]) for result in results]
        self._columns = {test: subjects.read_by(test) for test in {result.test_id for result in results}}

    def history(self) -> Iterator[Row]:
        for result, subject in self._results:
            # What a test that has left the project read is not known.
            columns = self._columns[result.test_id]
            rows = columns.public_rows(result) if columns and result.failing_rows is not None else None
            may_be_private = columns is None or bool(columns.private)
            yield (
                None if result.table_id == result.test_id else subject.plain.lower(),
                *(result.column_name, result.test_name, result.status.capitalize(), result.execution_time),
                None if may_be_private and result.status == "error" else result.message,
                *(result.failures_count, "" if rows is None else json.dumps(rows, ensure_ascii=False)),
                *(result.failures_table, result.severity.upper(), result.compiled_sql),
                self._began[result.invocation_id],
            )

    def runs(self) -> Iterator[Row]:
        statuses: dict[datetime, Counter[str]] = defaultdict(Counter)
        for result, _ in self._results:
            statuses[self._began[result.invocation_id]][result.status] += 1
        return ((counts["fail"], counts["pass"], run_at) for run_at, counts in statuses.items())

    def alerts(self) -> Iterator[Row]:
        with_warnings = self._project.variables.var("re_data:show_warns_as_alerts", False)
        for result, subject in self._results:
            finding = None if subject.is_muted else finding_of(result)
            if finding and (with_warnings or result.status != "warn"):
                model = None if result.table_id == result.test_id else subject.plain
                yield (
                    "test",
                    model,
                    finding.message,
                    result.status.capitalize(),
                    self._began[result.invocation_id],
                )


def _described(subject: PublishedTable, change: SchemaChange, state: str | None) -> Row:
    """A name, a type and nullability. Only what changed is logged, so the rest is as the column is now."""
    if state is None:
        return None, None, None
    now = next((column for column in subject.columns if column.name == change.column), None)
    if change.change == "nullability":
        return change.column, now and now.type, state == "nullable"
    return change.column, state, now and now.nullable
