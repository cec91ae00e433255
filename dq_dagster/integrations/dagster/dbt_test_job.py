"""The job that fetches the rows behind failed dbt tests, and shows them and the tests' history on their assets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import dagster as dg
from pydantic import Field

from dq_dagster.errors import DqError
from dq_dagster.history.dbt_tests import NOT_HISTORY, DbtTestResult
from dq_dagster.integrations.dagster.dbt_outcomes import read_run_files
from dq_dagster.integrations.dagster.lookup import Setup
from dq_dagster.integrations.dagster.row_metadata import rows_metadata, rows_table
from dq_dagster.monitoring.dbt_tests import read_run_results
from dq_dagster.monitoring.scan.failing_rows import with_failing_rows
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.context import RunContext
from dq_dagster.project.project import Project
from dq_dagster.rendering import markdown

JOB, _OP = "dq_test_history", "dq_test_history_op"
_RESULTS_SHOWN = 50


class Invocations(dg.Config):
    invocation_ids: list[str] = Field(
        default=[],
        description="dbt invocations whose failing rows to fetch. With none, what is stored is shown.",
    )
    dagster_run_id: str = Field(default="", description="The run in which dbt was invoked.")


def dbt_test_job(setup: Setup) -> dg.JobDefinition:
    @dg.op(name=_OP, pool=setup.pool)
    def show_tests(context: dg.OpExecutionContext, config: Invocations) -> None:
        run_context = setup.run_context()
        project = run_context.project
        with ScreenedHistory.open(run_context) as history:
            fetched = [
                result
                for invocation in config.invocation_ids
                for result in _fetch_rows(run_context, history, invocation, config.dagster_run_id)
            ]
            tables = (
                {result.table_id for result in fetched} if config.invocation_ids else project.manifest.tables
            )
            for table_id in sorted(set(tables) & set(project.manifest.tables)):
                with history.reading() as tx:
                    stored = tx.tests.read(table_id=table_id)
                if kept := [result for result in stored if result.note != NOT_HISTORY]:
                    for observation in _observations(setup.spec_of(table_id).key, kept):
                        context.log_event(observation)

    @dg.job(name=JOB, description=__doc__, executor_def=dg.in_process_executor)
    def job() -> None:
        show_tests()

    return job


def request_for(run_id: str, failures: Sequence[DbtTestResult]) -> dg.RunRequest:
    invocations = sorted({result.invocation_id for result in failures})
    config = dg.RunConfig(ops={_OP: Invocations(invocation_ids=invocations, dagster_run_id=run_id)})
    return dg.RunRequest(run_key=f"{JOB} {run_id}", job_name=JOB, run_config=config)


def _fetch_rows(
    context: RunContext, history: ScreenedHistory, invocation_id: str, run_id: str
) -> list[DbtTestResult]:
    project = context.project
    with history.reading() as tx:
        stored = tx.tests.read(invocation_id=invocation_id)
    # Dagster's events lack the tests' SQL. dbt's own file has it, unless dbt ran on another machine.
    files = {r.test_id: r for r in _results_on_disk(project, run_id) if r.invocation_id == invocation_id}
    tests = project.manifest.raw["nodes"]
    failures = [
        replace(files[result.test_id], run_at=result.run_at)
        if result.test_id in files
        # The sensor's manifest may have been parsed for another target.
        else replace(result, failures_table=tests[result.test_id].get("relation_name"))
        for result in stored
        if result.has_failing_rows and result.test_id in tests
    ]
    failures = with_failing_rows(context, history, failures)
    with history.writing() as tx:
        tx.tests.write(failures)
    return failures


def _results_on_disk(project: Project, run_id: str) -> Iterator[DbtTestResult]:
    results = list(read_run_files(project, run_id))
    # An invocation that was given its own target path may have been given the project's.
    with suppress(DqError):
        results += read_run_results(project, project.target_path / "run_results.json")
    return (result for result in results if isinstance(result, DbtTestResult))


def _observations(key: dg.AssetKey, history: Sequence[DbtTestResult]) -> Iterator[dg.AssetObservation]:
    rows = [
        {
            "run at": f"{result.run_at:%Y-%m-%d %H:%M} UTC",
            "status": result.status,
            "failures": result.failures_count,
            "test": result.test_name,
            "note": result.note,
        }
        for result in reversed(history[-_RESULTS_SHOWN:])
    ]
    yield dg.AssetObservation(
        key, "The history of this table's dbt tests.", {"dbt test history": rows_table(rows)}
    )
    for result in {result.test_id: result for result in history}.values():
        if result.failing_rows:
            description = f"Rows that fail the dbt test {markdown.escape(result.test_name)}."
            yield dg.AssetObservation(key, description, rows_metadata("failing rows", result.failing_rows))
