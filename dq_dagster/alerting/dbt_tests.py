"""dbt's test results take the same road as findings: into the history, and into incidents."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from dq_dagster.alerting.recording import Recorder
from dq_dagster.history.dbt_tests import (
    NOT_HISTORY,
    DbtTestResult,
    latest_test_runs,
    read_test_results,
    write_test_results,
)
from dq_dagster.history.store import Store
from dq_dagster.model.results import Finding
from dq_dagster.monitoring.dbt_tests import finding_of
from dq_dagster.monitoring.scan.failing_rows import with_failing_rows, without_private_error


def record_test_results(
    recorder: Recorder, store: Store, results: Sequence[DbtTestResult], *, fetch_rows: bool
) -> list[DbtTestResult]:
    """Store one dbt invocation's results, and return those that were not known yet."""
    project = recorder.project
    results = [without_private_error(project, result) for result in results]
    if fetch_rows:
        with store.reading() as connection:
            results = _unknown(connection, project.environment, results)
        results = with_failing_rows(project, store, results)
    with store.writing() as connection:
        results = _unknown(connection, project.environment, results)
        latest = latest_test_runs(connection, project.environment) if results else {}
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
        write_test_results(connection, project.environment, results)
        tables: dict[tuple[str, str], dict[str, Finding | None]] = {}
        for result in current:
            tables.setdefault((result.table_id, result.table_name), {})[result.test_id] = finding_of(result)
        for (table_id, name), outcomes in tables.items():
            recorder.record_tests(connection, table_id, name, outcomes)
    return results


def _unknown(
    connection: Connection, environment: str, results: Sequence[DbtTestResult]
) -> list[DbtTestResult]:
    if not results:
        return []
    stored = read_test_results(connection, environment, invocation_id=results[0].invocation_id)
    known = {result.test_id for result in stored}
    return [result for result in results if result.test_id not in known]
