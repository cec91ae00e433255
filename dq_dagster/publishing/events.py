"""Schema changes and dbt's test results as rows, and as the findings behind alerts."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from dq_dagster.history.dbt_tests import DbtTestResult
from dq_dagster.model.column import SchemaChange, StoredColumn
from dq_dagster.model.finding import ColumnChanged, Finding
from dq_dagster.monitoring.dbt_tests import finding_of
from dq_dagster.publishing.alerts import PublishedAlert
from dq_dagster.publishing.subjects import PublishedTables, in_utc, row_id
from dq_dagster.warehouse.connection import Row

_OPERATIONS = {"added": "column_added", "removed": "column_removed"}


class SchemaChangeRows:
    def __init__(
        self,
        subjects: PublishedTables,
        changes: Mapping[str, Sequence[tuple[datetime, SchemaChange]]],
        columns: Mapping[str, Sequence[StoredColumn]],
    ) -> None:
        """Both are by table id. `changes` are newest first."""
        self._columns = columns
        self._changes = [(subjects[key], *change) for key in changes for change in reversed(changes[key])]

    def rows(self) -> Iterator[Row]:
        for subject, seen_at, change in self._changes:
            columns = self._columns.get(subject.id, ())
            after, before = (_column_cells(columns, change, state) for state in (change.after, change.before))
            operation = _OPERATIONS.get(change.change, "type_change")
            identity = row_id(subject.quoted, *change, seen_at)
            yield identity, subject.quoted, operation, *after, *before, in_utc(seen_at)

    def alerts(self) -> Iterator[PublishedAlert]:
        for subject, seen_at, (column, change, before, after) in self._changes:
            finding = Finding(
                table=subject.parts[-1],
                table_id=subject.id,
                kind="schema_change",
                severity="warn",
                column=column,
                detail=ColumnChanged(change=change, before=before, after=after),
            )
            yield PublishedAlert(subject, finding, "", in_utc(seen_at))


class DbtTestRows:
    def __init__(self, subjects: PublishedTables, results: Sequence[DbtTestResult]) -> None:
        """`results` are oldest first."""
        # Dagster times each test by itself, but dashboards know an invocation by its one time.
        began = {result.invocation_id: in_utc(result.run_at) for result in reversed(results)}
        self._results = [
            (result, subjects[result.table_id], began[result.invocation_id]) for result in results
        ]

    def history(self) -> Iterator[Row]:
        for result, subject, run_at in self._results:
            rows = result.failing_rows
            yield (
                None if result.table_id == result.test_id else subject.plain.lower(),
                *(result.column_name, result.test_name, result.status.capitalize(), result.execution_time),
                *(result.message, result.failures_count),
                "" if rows is None else json.dumps(rows, ensure_ascii=False),
                *(result.failures_table, result.severity.upper(), result.compiled_sql, run_at),
            )

    def runs(self) -> Iterator[Row]:
        statuses: dict[datetime, Counter[str]] = defaultdict(Counter)
        for result, _, run_at in self._results:
            statuses[run_at][result.status] += 1
        return ((counts["fail"], counts["pass"], run_at) for run_at, counts in statuses.items())

    def alerts(self, *, with_warnings: bool) -> Iterator[PublishedAlert]:
        for result, subject, run_at in self._results:
            if (finding := finding_of(result)) and (with_warnings or result.status != "warn"):
                yield PublishedAlert(subject, finding, result.status.capitalize(), run_at, result.test_id)


def _column_cells(columns: Sequence[StoredColumn], change: SchemaChange, state: str | None) -> Row:
    """A name, a type and nullability. Only what changed is logged, so the rest is as the column is now."""
    if state is None:
        return None, None, None
    now = next((column for column in columns if column.name == change.column), None)
    if change.change == "nullability":
        return change.column, now and now.type, state == "nullable"
    return change.column, state, now and now.nullable
