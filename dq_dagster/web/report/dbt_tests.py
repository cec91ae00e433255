"""The history of dbt's tests, and on request the rows that last made each fail."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from dq_dagster.history.dbt_tests import DbtTestResult, read_test_results
from dq_dagster.history.periods import DbtTestRun
from dq_dagster.model.sample import JsonRows
from dq_dagster.model.window import Window
from dq_dagster.privacy.declarations import Privacy
from dq_dagster.privacy.vetting import ColumnsOfTest
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.project import Project

RUNS_DRAWN = 90


class DbtTestHistory:
    def __init__(self, project: Project, privacy: Privacy, span: Window, *, with_rows: bool) -> None:
        self._project, self._privacy, self._span, self._with_rows = project, privacy, span, with_rows
        self._invocations: dict[str, dict[str, DbtTestResult]] = {}

    def of_table(self, connection: Connection, runs: Sequence[DbtTestRun]) -> list[dict[str, Any]]:
        by_test: dict[str, list[DbtTestRun]] = {}
        for run in runs:
            if run.run_at <= self._project.clock:
                by_test.setdefault(run.test_id, []).append(run)
        tests = (self._test(connection, own) for own in by_test.values())
        return sorted(
            (test for test in tests if test["runs"] or not test["removed"]), key=lambda t: t["name"]
        )

    def _test(self, connection: Connection, runs: Sequence[DbtTestRun]) -> dict[str, Any]:
        last, node = runs[-1], self._project.manifest.raw["nodes"].get(runs[-1].test_id)
        # A skip does not mend a failure, but neither does it repeat a pass.
        ran = next((run for run in reversed(runs) if run.status != "skipped"), last)
        shown = [run for run in runs if self._span.start <= run.run_at < self._span.end]
        failed = next((run for run in reversed(shown) if run.status in ("fail", "warn", "error")), None)
        return {
            "name": last.test_name,
            "column": last.column_name,
            "status": last.status if ran.status == "pass" else ran.status,
            "ranAt": int(ran.run_at.timestamp()),
            "removed": node is None,
            "counts": Counter(run.status for run in shown),
            "runs": [
                [int(run.run_at.timestamp()), run.status, run.failures_count] for run in shown[-RUNS_DRAWN:]
            ],
            "failure": self._failure(connection, node, failed) if node and failed else None,
        }

    def _failure(self, connection: Connection, test: Node, run: DbtTestRun) -> dict[str, Any]:
        failure = {"at": int(run.run_at.timestamp()), "status": run.status, "count": run.failures_count}
        if run.status != "error" and not self._with_rows:
            return failure
        result, columns = (
            self._result(connection, run),
            ColumnsOfTest(connection, self._project, self._privacy, test),
        )
        if run.status == "error":
            return {**failure, "note": None if columns.private else result.message}
        if (rows := columns.public_rows(result)) is None:
            return {**failure, "note": "No rows are shown, as the test reads a private column."}
        return {**failure, "rows": as_grid(rows), "note": result.note}

    def _result(self, connection: Connection, run: DbtTestRun) -> DbtTestResult:
        if run.invocation_id not in self._invocations:
            results = read_test_results(
                connection, self._project.environment, invocation_id=run.invocation_id
            )
            self._invocations[run.invocation_id] = {r.test_id: r for r in results if r.status != "pass"}
        return self._invocations[run.invocation_id][run.test_id]


def as_grid(rows: JsonRows) -> dict[str, Any] | None:
    """As text, because JavaScript would round a long integer and reorder columns that are named by numbers."""
    if not rows or not rows[0]:
        return None
    return {"columns": list(rows[0]), "rows": [list(map(_text, row.values())) for row in rows]}


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
