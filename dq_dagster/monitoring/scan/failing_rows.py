"""The rows that made a dbt test fail."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from dq_dagster.errors import DqError
from dq_dagster.history import History
from dq_dagster.history.dbt_tests import DbtTestResult
from dq_dagster.monitoring.scan.samples import fetch_rows
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.context import RunContext
from dq_dagster.project.project import Project
from dq_dagster.project.time_filter import enclosed
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.execution import on_behalf_of


def wants_failing_rows(project: Project, result: DbtTestResult) -> bool:
    settings = project.settings
    is_on = settings.save_test_history and settings.query_test_failures
    return is_on and settings.test_history_failures_limit > 0 and result.has_failing_rows


def with_failing_rows(
    context: RunContext, history: History, results: Sequence[DbtTestResult]
) -> list[DbtTestResult]:
    """dbt's results with the rows that made tests fail. Where those cannot be fetched, a note says why."""
    project = context.project
    wanted = [result for result in results if wants_failing_rows(project, result)]
    if not wanted:
        return list(results)
    try:
        with closing(connect(context.credentials.used_by("run"))) as warehouse:
            history.require_warehouse(warehouse.location)
            privacy = Privacy.in_warehouse(project, warehouse, history)
            limit = project.settings.test_history_failures_limit
            fetched = {result.test_id: _fetch(result, warehouse, privacy, limit) for result in wanted}
    except DqError as error:
        fetched = {result.test_id: _without_rows(result, error) for result in wanted}
    return [fetched.get(result.test_id, result) for result in results]


def _fetch(result: DbtTestResult, warehouse: Warehouse, privacy: Privacy, limit: int) -> DbtTestResult:
    source = result.failures_table or (result.compiled_sql and f"{enclosed(result.compiled_sql)} failures")
    if not source:
        return replace(result, note="The test's SQL is not at hand. Give it store_failures to see its rows.")
    try:
        with on_behalf_of(result.table_id):
            columns = dict.fromkeys(warehouse.columns_of_query(f"select * from {source}").all)
            policy = privacy.of_test(result.test_id, result.compiled_sql, [column.name for column in columns])
            shown = [column for column in columns if not policy.hides(column.name)]
            rows = fetch_rows(warehouse, shown, source, limit) if shown else None
    except DqError as error:
        return _without_rows(result, error)
    return replace(result, failing_rows=rows, note=" ".join(policy.notes) or None)


def _without_rows(result: DbtTestResult, error: DqError) -> DbtTestResult:
    return replace(result, note=f"No rows were fetched: {error}")
