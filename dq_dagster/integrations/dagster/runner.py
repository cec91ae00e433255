"""Monitoring from inside a Dagster step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import dagster as dg

from dq_dagster.api.run import monitor_tables
from dq_dagster.errors import DqError
from dq_dagster.history import Transaction
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup
from dq_dagster.integrations.dagster.owners import asset_owners
from dq_dagster.integrations.dagster.partitioning import Partitioning
from dq_dagster.integrations.dagster.row_metadata import rows_metadata
from dq_dagster.integrations.dagster.stored_windows import with_stored_verdicts
from dq_dagster.model.finding import Finding
from dq_dagster.model.incident import DagsterCheck
from dq_dagster.model.results import TableResult
from dq_dagster.model.story import group_into_stories
from dq_dagster.model.trace import Trace
from dq_dagster.monitoring.traces import read_traces
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.config.tables import BrokenTable, Table

#: How many of a story's findings get a chart or a sparkline.
_MOST_TRACED = 10


@dataclass(frozen=True)
class MeasuredTable:
    asset: MonitoredAsset
    result: TableResult
    #: The history behind each story's first findings.
    traces: Mapping[Finding, Trace]


def measure(
    step: dg.OpExecutionContext,
    setup: Setup,
    assets: Sequence[MonitoredAsset],
    request: WindowRequest,
    check_showing: Callable[[MonitoredAsset, Finding], DagsterCheck],
) -> list[MeasuredTable]:
    """Monitor a step's tables. It records no event, so that the warehouse is held for as short a time as can be."""
    context, by_id = setup.run_context(), {asset.id: asset for asset in assets}
    monitor = partial(
        monitor_tables,
        request=request,
        run_id=step.run.run_id,
        asset_owners=asset_owners(setup),
        locate=lambda finding: check_showing(by_id[finding.table_id], finding),
    )
    try:
        current = {table.id: table for table in context.project.tables}
    except DqError as error:
        # The project no longer parses, or a var is wrong. The manifest that was loaded will do to announce it.
        monitor(
            setup.context_as_loaded(), [BrokenTable(asset.id, asset.name, str(error)) for asset in assets]
        )
        raise
    tables = [_table_of(asset, current.get(asset.id), request) for asset in assets]
    results = monitor(context, tables).tables[: len(tables)]
    with ScreenedHistory.open(context) as history, history.reading() as tx:
        if request.partitions:
            results = tuple(map(partial(with_stored_verdicts, tx), tables, results))
        measured = [
            MeasuredTable(a, result, _traces(tx, result)) for a, result in zip(assets, results, strict=True)
        ]
    for table in measured:
        _log(step, table)
    return measured


def _traces(tx: Transaction, result: TableResult) -> dict[Finding, Trace]:
    shown = [
        finding for story in group_into_stories(result.findings) for finding in story.findings[:_MOST_TRACED]
    ]
    traces = read_traces(tx, result.baseline, shown) if result.baseline else []
    return {trace.finding: trace for trace in traces}


def _log(step: dg.OpExecutionContext, measured: MeasuredTable) -> None:
    asset, result = measured.asset, measured.result
    for finding in result.table_findings:
        step.log.warning(finding.message if finding.kind == "error" else f"{asset.name}: {finding.message}")
    if result.sample and result.sample.rows:
        metadata = rows_metadata("sample", result.sample.rows)
        step.log_event(dg.AssetObservation(asset.spec.key, "A sample of the table's rows.", metadata))


def _table_of(
    asset: MonitoredAsset, table: Table | BrokenTable | None, request: WindowRequest
) -> Table | BrokenTable:
    """The table as this run's dbt project has it, unless that no longer fits the asset that Dagster loaded."""
    if table is None:
        problem = "it is not monitored under this dbt target"
    elif (
        request.partitions
        and isinstance(table, Table)
        and Partitioning.of(table.settings) != asset.partitioning
    ):
        problem = "its windows are no longer those of its partitions"
    else:
        return table
    reason = f"{asset.name}: {problem}. Parse the dbt project again, and reload the definitions."
    return BrokenTable(asset.id, asset.name, reason)
