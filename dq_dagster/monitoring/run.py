"""A run: plan, measure, judge, explain, store. Each table succeeds or fails alone, and is stored once it is judged."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from dq_dagster.errors import DqError, StoreError, WarehouseError
from dq_dagster.explaining.budget import Budget
from dq_dagster.history import History, Transaction
from dq_dagster.model.results import MonitorResult, TableResult
from dq_dagster.monitoring.judging_order import JudgingOrder
from dq_dagster.monitoring.renames import follow_renames
from dq_dagster.monitoring.stages.explain import explain_by_lineage, explain_by_rows
from dq_dagster.monitoring.stages.judge import judge_table
from dq_dagster.monitoring.stages.measure import describe_measuring, measure_table
from dq_dagster.monitoring.stages.plan import plan_table
from dq_dagster.monitoring.stages.store import store_table
from dq_dagster.monitoring.stages.values import Judgement, Run
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.monitoring.workers import Workers, count_cores
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.artifacts.manifest import display_name
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.execution import Cancelled, on_behalf_of

logger = logging.getLogger(__name__)

#: It is called with the number of tables that are done, and the number of all.
Progress = Callable[[int, int], None]
#: It is called for every table inside the transaction that stores it, so that both write or neither does.
OnStored = Callable[[Transaction, TableResult], None]
#: It plans, measures and judges the table of this id.
_Examine = Callable[[str], Judgement]

#: For fewer tables, starting worker processes takes longer than they save.
_FEWEST_TABLES_FOR_WORKERS = 12


def run_stages(
    context: RunContext,
    history: History,
    tables: Sequence[Table | BrokenTable],
    request: WindowRequest,
    *,
    dry_run: bool = False,
    progress: Progress | None = None,
    on_stored: OnStored = lambda tx, result: None,
    command: str = "run",
) -> MonitorResult:
    """Take the tables through the stages. Incidents are the caller's job; see `api.run.monitor_tables`.

    A dry run stops after the plan. `command` names the run in the warehouse's query log.
    """
    results: dict[str, TableResult] = {}
    others: list[TableResult] = []

    def fail(broken: Sequence[Table | BrokenTable], error: DqError | None = None) -> None:
        for table in broken:
            reason = table.reason if isinstance(table, BrokenTable) else str(error)
            results[table.id] = TableResult.failed(table.id, table.name, reason)
        if broken and not dry_run:
            with history.writing() as tx:
                for table in broken:
                    on_stored(tx, results[table.id])

    sound = [table for table in tables if isinstance(table, Table)]
    if sound and not dry_run:
        # While the main thread waits for a lock in Postgres, it cannot handle Ctrl-C.
        with ThreadPoolExecutor(1, thread_name_prefix="dq") as worker:
            worker.submit(follow_renames, history, context.project).result()
    fail([table for table in tables if isinstance(table, BrokenTable)])
    if sound:
        try:
            warehouse = connect(context.credentials.used_by(command))
        except DqError as error:
            fail(sound, error)
            # A profile that cannot be read ends the run, but only now that the tables' owners will hear of it.
            if not isinstance(error, WarehouseError):
                raise
        else:
            with closing(warehouse), closing(Workers()) as workers:
                history.require_warehouse(warehouse.location, remember=not dry_run)
                run, examine = _prepare(context, request, history, warehouse, sound, workers, dry_run=dry_run)
                measured = _run_in_parallel(
                    run, len(sound), examine, None if dry_run else on_stored, progress
                )
                results.update((result.id, result) for result in measured)
                others = _check_other_tables(run, results)
    return MonitorResult((*(results[table.id] for table in tables), *others))


def _check_other_tables(run: Run, results: Mapping[str, TableResult]) -> list[TableResult]:
    """A run of the whole project also fails the unmonitored tables whose private names are no columns."""
    project = run.context.project
    if not all(table.id in results for table in project.tables if isinstance(table, Table)):
        return []
    told = [result.unmeasured.reason or "" for result in results.values() if result.unmeasured]
    return [
        TableResult.failed(key, name, f"{name}: {problem}")
        for key, problem in run.privacy.misspelt_columns().items()
        for name in [display_name(project.manifest.tables[key])]
        if not any(problem in reason for reason in told)
    ]


def _prepare(
    context: RunContext,
    request: WindowRequest,
    history: History,
    warehouse: Warehouse,
    tables: Sequence[Table],
    workers: Workers,
    *,
    dry_run: bool,
) -> tuple[Run, _Examine]:
    """What the tables share, and the function that examines one, in a worker process if that pays."""
    project, by_id = context.project, {table.id: table for table in tables}
    budget = workers.share(
        Budget(warehouse, project.settings.explain_queries, project.settings.explain_timeout)
    )
    warehouse = workers.share(warehouse)
    privacy = Privacy.in_warehouse(project, warehouse, history)
    macros = Macros(project, warehouse, partial(privacy.query_public, warehouse))
    order = JudgingOrder.upstream_first(tables, project.manifest)
    run = Run(context, request, history, warehouse, macros, privacy, order)

    def examine(table_id: str) -> Judgement:
        table = by_id[table_id]
        try:
            return _examine(run, budget, table, dry_run=dry_run)
        except Exception as error:  # noqa: BLE001
            return Judgement(_report_bug(table.id, table.name, error))

    processes = _count_workers(context, warehouse, tables)
    if processes < 2 or dry_run:
        return run, examine
    for table in tables:
        # Cache these before the fork, or each worker would walk the same ancestors. Planning reports any failure.
        with suppress(Exception), on_behalf_of(table.id):
            privacy.of(table.id)
            run.code.digest(table.id)
    history.disconnect()
    return run, workers.start(processes, examine)


def _count_workers(context: RunContext, warehouse: Warehouse, tables: Sequence[Table]) -> int:
    cores = count_cores() if context.may_fork and warehouse.suits_workers else 0
    if cores < 2 or len(tables) < _FEWEST_TABLES_FOR_WORKERS:
        return 0
    # A worker has one query under way at a time. A server can answer more of them at once than this machine has cores.
    return min(context.threads, len(tables), cores if warehouse.is_local else context.threads)


def _run_in_parallel(
    run: Run, count: int, examine: _Examine, on_stored: OnStored | None, progress: Progress | None
) -> list[TableResult]:
    results: list[TableResult] = []
    with ThreadPoolExecutor(run.context.threads, thread_name_prefix="dq") as pool:
        try:
            futures = [pool.submit(_run_next_table, run, examine, on_stored) for _ in range(count)]
            for future in as_completed(futures):
                if run.warehouse.is_cancelled:
                    raise Cancelled
                results.append(future.result())
                if progress:
                    progress(len(results), count)
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            run.warehouse.cancel()
            raise
    return results


def _run_next_table(run: Run, examine: _Examine, on_stored: OnStored | None) -> TableResult:
    """Take a table through the stages. Without `on_stored` it is a dry run."""
    with run.order.taking_next() as table, on_behalf_of(table.id):
        judgement = examine(table.id)
        run.order.announce(judgement.result)
        judgement = explain_by_lineage(run, table, judgement)
    # A table that was cut short has not failed, and nobody should be alerted to it.
    if on_stored is None or run.warehouse.is_cancelled:
        return judgement.result
    return _store(run, table, judgement, on_stored)


def _examine(run: Run, budget: Budget, table: Table, *, dry_run: bool) -> Judgement:
    """All that needs no other table's verdict and writes nothing."""
    plan = plan_table(run, table)
    if isinstance(plan, Judgement):
        return plan
    if dry_run:
        return Judgement(describe_measuring(plan))
    measurement = measure_table(run, plan)
    if isinstance(measurement, Judgement):
        return measurement
    judgement = judge_table(measurement, run.context.project.settings, run.context.clock)
    return explain_by_rows(run, budget, plan, judgement)


def _store(run: Run, table: Table, judgement: Judgement, on_stored: OnStored) -> TableResult:
    result = judgement.result
    try:
        with run.history.writing() as tx:
            stored = store_table(tx, table, judgement, run.context.clock)
            on_stored(tx, stored)
        return stored
    except StoreError as error:
        unstored = TableResult.failed(result.id, result.name, str(error))
    except Exception as error:  # noqa: BLE001
        unstored = _report_bug(result.id, result.name, error)
    return replace(unstored, windows=result.windows)


def _report_bug(table_id: str, name: str, error: Exception) -> TableResult:
    """Log a fault of ours, and make it one table's error, so that the other tables keep their results."""
    logger.error("Unexpected failure on %s", name, exc_info=error)
    return TableResult.failed(table_id, name, f"{name}: an unexpected {type(error).__name__}; see the log.")
