"""The one function through which the command line, Python, Dagster and Airflow monitor tables."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from dq_dagster.alerting.recording import Recorder
from dq_dagster.errors import DqError, StoreError
from dq_dagster.history import History
from dq_dagster.history.pruning import Retention
from dq_dagster.model.finding import Finding
from dq_dagster.model.incident import DagsterCheck
from dq_dagster.model.results import MonitorResult
from dq_dagster.monitoring.run import Progress, run_stages
from dq_dagster.monitoring.state import settle_states
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext

if TYPE_CHECKING:
    from dq_dagster.monitoring.dbt_tests import DbtResult

logger = logging.getLogger(__name__)


def monitor_tables(
    context: RunContext,
    tables: Sequence[Table | BrokenTable],
    request: WindowRequest,
    *,
    tests: Sequence["DbtResult"] = (),
    repeat_known_tests: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
    run_id: str | None = None,
    asset_owners: Mapping[str, Sequence[str]] | None = None,
    locate: Callable[[Finding], DagsterCheck | None] = lambda finding: None,
) -> MonitorResult:
    """Measure, judge and store tables, and turn their findings into incidents.

    Args:
        context: The project, with this run's clock, history and warehouse.
        tables: The tables to monitor. A broken one is recorded as a failure.
        request: Which of their windows to judge.
        tests: Results of dbt's tests, builds and freshness checks, which are recorded with the run.
        repeat_known_tests: Whether a failed test is a finding even if an earlier run has recorded it.
        dry_run: Only say what would be read.
        progress: Is called with the number of tables that are done, and their total.
        run_id: Notices with the same id go out in one message. By default the run has its own.
        asset_owners: By table id, the owners that Dagster knows.
        locate: Gives the Dagster check that shows a finding, so that an alert can link to it.

    Returns:
        One result for each table, in their order, and then for other tables whose dbt tests failed.

    Example:
        context = RunContext.of(project_dir="shop")
        result = monitor_tables(context, context.project.tables, WindowRequest())
    """
    with (
        History.open(context, create=not dry_run) as history,
        Recorder(context, history, run_id=run_id, asset_owners=asset_owners, locate=locate) as recorder,
    ):
        run = partial(
            run_stages,
            context,
            history,
            request=request,
            dry_run=dry_run,
            progress=progress,
            on_stored=recorder.record_measurement,
        )
        try:
            checked = recorder.owners.checked(tables)
        except DqError as error:
            # The vars are wrong, so nothing can be measured. That must be announced too.
            run([BrokenTable(table.id, table.name, str(error)) for table in tables])
            raise
        result = run(checked)
        if dry_run:
            return result
        if tests:
            from dq_dagster.alerting.dbt_tests import record_test_results
            from dq_dagster.monitoring.dbt_tests import with_test_findings

            tests = Privacy.in_history(context.project, history).screen(list(tests))
            new = record_test_results(recorder, tests, fetch_rows=True)
            result = with_test_findings(result, tests if repeat_known_tests else new)
        _tidy_up(recorder, result)
        is_backfill = request.start is not None or request.partitions is not None
        try:
            return settle_states(history, context, tables, result, is_backfill=is_backfill)
        except StoreError as error:
            logger.warning("The statuses are those of this run alone, without the open incidents. %s", error)
            return result


def close_unwatched_incidents(context: RunContext) -> None:
    """End the incidents of tables that are no longer monitored, in a run that has no table left to measure."""
    with History.open(context, create=False) as history, Recorder(context, history) as recorder:
        if history.exists:
            _tidy_up(recorder, MonitorResult(()))


def _tidy_up(recorder: Recorder, result: MonitorResult) -> None:
    """Close the incidents that no check will look at again, and prune. A failure here costs no result."""
    try:
        with recorder.history.writing() as tx:
            recorder.close_unwatched(tx)
            if retention := _retention(recorder.context, result):
                tx.pruning.apply(retention)
    except StoreError as error:
        logger.warning("Nothing was closed or pruned, and the next run will try again. %s", error)


def _retention(context: RunContext, result: MonitorResult) -> Retention | None:
    project = context.project
    if (days := project.settings.history_retention_days) is None:
        return None
    return Retention(
        days=days,
        clock=context.clock,
        required={
            table.baseline: table.required_history
            for table in result.tables
            if table.baseline and table.required_history
        },
        grains={
            table.id: None if isinstance(table, BrokenTable) else table.settings.time_gradient
            for table in project.all_monitored_tables()
        },
        node_ids=project.manifest.raw["nodes"],
    )
