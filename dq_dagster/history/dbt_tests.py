"""The results of dbt's data tests."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, func

from dq_dagster.history import schema
from dq_dagster.history.section import Section, from_microseconds, to_microseconds
from dq_dagster.model.sample import JsonRows

_c = schema.test_results.c

#: The note of a result that is kept only to tell later results from earlier ones.
NOT_HISTORY = "save_test_history was off."


@dataclass(frozen=True, kw_only=True)
class DbtTestResult:
    test_id: str
    test_name: str
    #: A singular test that reads no table stands for itself.
    table_id: str
    table_name: str
    column_name: str | None
    invocation_id: str
    run_at: datetime
    #: pass, warn, fail, error or skipped.
    status: str
    severity: str
    execution_time: float | None = None
    message: str | None = None
    failures_count: int | None = None
    #: None if they were not fetched.
    failing_rows: JsonRows | None = None
    failures_table: str | None = None
    compiled_sql: str | None = None
    #: Why failing rows, or some of their columns, are missing.
    note: str | None = None

    @property
    def has_failing_rows(self) -> bool:
        return self.status in ("fail", "warn")


class DbtTestRun(NamedTuple):
    test_id: str
    test_name: str
    column_name: str | None
    invocation_id: str
    run_at: datetime
    status: str
    failures_count: int | None


class DbtTestResults(Section):
    def read(self, *, invocation_id: str | None = None, table_id: str | None = None) -> list[DbtTestResult]:
        """The results of dbt's tests, oldest first."""
        wanted = {"invocation_id": invocation_id, "table_id": table_id}
        query = self._select(schema.test_results).filter_by(**{k: v for k, v in wanted.items() if v})
        return [_result(row._asdict()) for row in self._rows(query.order_by(_c.run_at, _c.test_id))]

    def last_run_times(self) -> dict[str, datetime]:
        """By test id, when each test last ran without being skipped."""
        return {row.test_id: from_microseconds(row.run_at) for row in self._rows(self._last_runs())}

    def runs_since(self, start: datetime) -> dict[str, list[DbtTestRun]]:
        """By table id and oldest first: the runs since `start`, and each test's last that was not skipped."""
        last = self._last_runs().subquery()
        query = (
            self._select(schema.test_results, _c.table_id, *(_c[name] for name in DbtTestRun._fields))
            .outerjoin(last, last.c.test_id == _c.test_id)
            .where((_c.run_at >= to_microseconds(start)) | (_c.run_at == last.c.run_at))
        )
        runs = defaultdict(list)
        for table_id, test, name, column, invocation, at, *outcome in self._rows(query.order_by(_c.run_at)):
            runs[table_id].append(DbtTestRun(test, name, column, invocation, from_microseconds(at), *outcome))
        return dict(runs)

    def write(self, results: Sequence[DbtTestResult]) -> None:
        """Add results. An earlier one of the same test is dropped if it was not kept as history."""
        if results:
            earlier = self._delete(schema.test_results).filter_by(test_id=bindparam("test"), note=NOT_HISTORY)
            self._connection.execute(earlier, [{"test": result.test_id} for result in results])
        self._upsert(schema.test_results, [_row(result) for result in results])

    def _last_runs(self) -> Select[Any]:
        query = self._select(schema.test_results, _c.test_id, func.max(_c.run_at).label("run_at"))
        return query.where(_c.status != "skipped").group_by(_c.test_id)


def _row(result: DbtTestResult) -> dict[str, Any]:
    row = {**asdict(result), "run_at": to_microseconds(result.run_at)}
    rows = row.pop("failing_rows")
    return {**row, "failures_json": None if rows is None else json.dumps(rows, allow_nan=False)}


def _result(row: dict[str, Any]) -> DbtTestResult:
    del row["history"]
    rows, run_at = row.pop("failures_json"), from_microseconds(row.pop("run_at"))
    return DbtTestResult(**row, run_at=run_at, failing_rows=rows and json.loads(rows))
