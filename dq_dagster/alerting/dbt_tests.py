"""dbt's test results take the same road as findings: into the history, and into incidents."""

from collections.abc import Sequence
from dataclasses import replace

from dq_dagster.alerting.recording import Recorder
from dq_dagster.history import Transaction
from dq_dagster.history.dbt_tests import NOT_HISTORY, DbtTestResult
from dq_dagster.model.finding import Finding
from dq_dagster.monitoring.dbt_tests import finding_of
from dq_dagster.monitoring.scan.failing_rows import with_failing_rows
from dq_dagster.privacy.policies import Privacy


def record_test_results(
    recorder: Recorder, results: Sequence[DbtTestResult], *, fetch_rows: bool
) -> list[DbtTestResult]:
    """Store one dbt invocation's results, and return those that were not known yet."""
    project, history = recorder.context.project, recorder.history
    results = Privacy.in_history(project, history).screen(list(results))
    if fetch_rows:
        with history.reading() as tx:
            results = _unknown(tx, results)
        results = with_failing_rows(recorder.context, history, results)
    with history.writing() as tx:
        results = _unknown(tx, results)
        latest = tx.tests.last_run_times() if results else {}
        # A result that arrives after a later one is history, but not the state of its test.
        current = [
            result
            for result in results
            if result.status != "skipped" and result.run_at >= latest.get(result.test_id, result.run_at)
        ]
        if not project.settings.save_test_history:
            results = [
                replace(result, message=None, compiled_sql=None, note=NOT_HISTORY) for result in current
            ]
        tx.tests.write(results)
        tables: dict[tuple[str, str], dict[str, Finding | None]] = {}
        for result in current:
            tables.setdefault((result.table_id, result.table_name), {})[result.test_id] = finding_of(result)
        for (table_id, name), outcomes in tables.items():
            recorder.record_tests(tx, table_id, name, outcomes)
    return results


def _unknown(tx: Transaction, results: Sequence[DbtTestResult]) -> list[DbtTestResult]:
    if not results:
        return []
    stored = tx.tests.read(invocation_id=results[0].invocation_id)
    known = {result.test_id for result in stored}
    return [result for result in results if result.test_id not in known]
