"""The history of dbt's tests, and on request the rows that last made each fail."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from dq_dagster.history import Transaction
from dq_dagster.history.dbt_tests import DbtTestResult, DbtTestRun
from dq_dagster.model.sample import JsonRows
from dq_dagster.model.state import TROUBLE
from dq_dagster.model.window import Window
from dq_dagster.monitoring.state_evidence import last_test_result
from dq_dagster.project.context import RunContext

RUNS_DRAWN = 90


class DbtTestHistory:
    def __init__(self, context: RunContext, span: Window, *, with_rows: bool) -> None:
        self._context, self._span, self._with_rows = context, span, with_rows
        self._invocations: dict[str, dict[str, DbtTestResult]] = {}

    def of_table(self, tx: Transaction, runs: Sequence[DbtTestRun]) -> list[dict[str, Any]]:
        by_test: dict[str, list[DbtTestRun]] = {}
        for run in runs:
            if run.run_at <= self._context.clock:
                by_test.setdefault(run.test_id, []).append(run)
        tests = (self._test(tx, own) for own in by_test.values())
        return sorted(
            (test for test in tests if test["runs"] or not test["removed"]), key=lambda t: t["name"]
        )

    def _test(self, tx: Transaction, runs: Sequence[DbtTestRun]) -> dict[str, Any]:
        last, (status, ran_at) = runs[-1], last_test_result(runs)
        is_removed = last.test_id not in self._context.project.manifest.raw["nodes"]
        shown = [run for run in runs if self._span.start <= run.run_at < self._span.end]
        failed = next((run for run in reversed(shown) if run.status in TROUBLE), None)
        return {
            "name": last.test_name,
            "column": last.column_name,
            "status": status,
            "ranAt": int(ran_at.timestamp()),
            "removed": is_removed,
            "counts": Counter(run.status for run in shown),
            "runs": [
                [int(run.run_at.timestamp()), run.status, run.failures_count] for run in shown[-RUNS_DRAWN:]
            ],
            "failure": self._failure(tx, failed) if failed and not is_removed else None,
        }

    def _failure(self, tx: Transaction, run: DbtTestRun) -> dict[str, Any]:
        failure = {"at": int(run.run_at.timestamp()), "status": run.status, "count": run.failures_count}
        if run.status != "error" and not self._with_rows:
            return failure
        if run.invocation_id not in self._invocations:
            results = tx.tests.read(invocation_id=run.invocation_id)
            self._invocations[run.invocation_id] = {r.test_id: r for r in results if r.status != "pass"}
        result = self._invocations[run.invocation_id][run.test_id]
        if run.status == "error":
            return {**failure, "note": result.message}
        return {**failure, "rows": as_grid(result.failing_rows or []), "note": result.note}


def as_grid(rows: JsonRows) -> dict[str, Any] | None:
    """Rows as lists of text. JavaScript would round a long integer, and reorder columns named by numbers."""
    if not rows or not rows[0]:
        return None
    return {"columns": list(rows[0]), "rows": [list(map(_text, row.values())) for row in rows]}


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
