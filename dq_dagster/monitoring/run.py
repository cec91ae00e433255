"""A run over many tables. Each succeeds or fails alone, and is stored as soon as it is judged."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import replace

from sqlalchemy import Connection

from dq_dagster.errors import DqError, StoreError, WarehouseError
from dq_dagster.history.samples import write_sample
from dq_dagster.history.store import Store
from dq_dagster.model.results import MonitorResult, TableResult
from dq_dagster.monitoring.scan.samples import take_sample
from dq_dagster.monitoring.table_run import Run, TableRun, failed
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.privacy.declarations import PrivateNames
from dq_dagster.privacy.private_flow import PrivateFlow
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.project.project import Project
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.execution import Cancelled, on_behalf_of

logger = logging.getLogger(__name__)

#: Told how many tables are done, and of how many.
Progress = Callable[[int, int], None]
#: Called for every table inside the transaction that stores it, so that both write or neither does.
OnStored = Callable[[Connection, TableResult], None]


def run_monitoring(
    project: Project,
    tables: Sequence[Table | BrokenTable],
    request: WindowRequest,
    *,
    dry_run: bool = False,
    progress: Progress | None = None,
    on_stored: OnStored | None = None,
    command: str = "run",
) -> MonitorResult:
    results = {
        table.id: failed(table.id, table.name, table.reason)
        for table in tables
        if isinstance(table, BrokenTable)
    }
    sound = [table for table in tables if isinstance(table, Table)]
    with Store(project.store_url) as store, ExitStack() as resources:
        has_history = store.prepare(create=not dry_run)
        warehouse, refusal = None, None
        try:
            if sound:
                warehouse = resources.enter_context(closing(connect(project.credentials.used_by(command))))
        except DqError as error:
            refusal = error
            results.update((table.id, failed(table.id, table.name, str(error))) for table in sound)
        if on_stored and results and not dry_run:
            with store.writing() as connection:
                for result in results.values():
                    on_stored(connection, result)
        if refusal and not isinstance(refusal, WarehouseError):
            # A profile that cannot be read ends the run, but only once the tables' owners are due to hear of it.
            raise refusal
        if warehouse:
            run = Run(
                project,
                request,
                warehouse,
                Macros(project, warehouse),
                store if has_history else None,
                dry_run,
            )
            measured = _in_parallel(run, sound, progress, on_stored)
            results.update((result.id, result) for result in measured)
    return MonitorResult(tuple(results[table.id] for table in tables))


def _in_parallel(
    run: Run, tables: Sequence[Table], progress: Progress | None, on_stored: OnStored | None
) -> list[TableResult]:
    privacy, results = PrivateFlow.in_warehouse(run.project, run.warehouse), []
    with ThreadPoolExecutor(run.project.threads, thread_name_prefix="dq") as pool:
        try:
            futures = [
                pool.submit(_run_table, run, table, privacy.of(table.id), on_stored) for table in tables
            ]
            for future in as_completed(futures):
                if run.warehouse.is_cancelled:
                    raise Cancelled
                results.append(future.result())
                if progress:
                    progress(len(results), len(tables))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            run.warehouse.cancel()
            raise
    return results


def _run_table(run: Run, table: Table, private: PrivateNames, on_stored: OnStored | None) -> TableResult:
    table_run, sample = TableRun(run, table, private), None
    try:
        with on_behalf_of(table.id):
            result = table_run.measure_and_judge()
            if result.baseline and run.project.settings.store_table_samples:
                try:
                    sample = take_sample(run, table, private)
                except WarehouseError as error:
                    result = replace(result, notes=(*result.notes, f"No sample was taken: {error}"))
    except Exception as error:  # noqa: BLE001
        result = _unexpected(table, error)
    # A table that was cut short has not failed, and nobody should be alerted to it.
    if run.dry_run or run.store is None or run.warehouse.is_cancelled:
        return result
    try:
        with run.store.writing() as connection:
            stored = table_run.store(connection, result)
            if sample:
                write_sample(connection, run.project.environment, sample)
            if on_stored:
                on_stored(connection, stored)
        return stored
    except StoreError as error:
        unstored = failed(table.id, table.name, str(error))
    except Exception as error:  # noqa: BLE001
        unstored = _unexpected(table, error)
    return replace(unstored, windows=result.windows)


def _unexpected(table: Table, error: Exception) -> TableResult:
    """A fault of ours on one table must not cost the others their results."""
    logger.error("Unexpected failure on %s", table.name, exc_info=error)
    return failed(table.id, table.name, f"{table.name}: an unexpected {type(error).__name__}; see the log.")
