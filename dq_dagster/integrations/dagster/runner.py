"""Monitoring from inside a Dagster step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import dagster as dg

from dq_dagster.api.run import monitor_tables
from dq_dagster.errors import DqError
from dq_dagster.history import History
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup
from dq_dagster.integrations.dagster.owners import asset_owners
from dq_dagster.integrations.dagster.partitioning import Partitioning
from dq_dagster.integrations.dagster.row_metadata import rows_metadata
from dq_dagster.model.incident import DagsterCheck
from dq_dagster.model.results import Finding, TableResult
from dq_dagster.model.sample import Sample
from dq_dagster.monitoring.traces import Trace, read_traces
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext
from dq_dagster.rendering.stories import stories

_TRACED_OTHERS = 9

StepContext = dg.AssetExecutionContext | dg.AssetCheckExecutionContext


@dataclass(frozen=True)
class MeasuredTable:
    asset: MonitoredAsset
    result: TableResult
    #: The history behind each story's first findings.
    traces: dict[Finding, Trace]


def measure(
    context: StepContext, setup: Setup, asset: Sequence[MonitoredAsset], request: WindowRequest
) -> list[MeasuredTable]:
    """Everything is measured before any event is recorded, so the warehouse is held for as short a time as can be."""
    project = setup.project()
    locate = partial(_check_showing, context, {item.id: item for item in asset})
    run_context = RunContext(project)
    run = partial(
        monitor_tables,
        run_context,
        request=request,
        run_id=context.run.run_id,
        asset_owners=asset_owners(setup),
        locate=locate,
    )
    try:
        current = {table.id: table for table in project.tables}
    except DqError as error:
        # The project no longer parses, or a var is wrong. The manifest that was loaded will do to announce it.
        project.manifest = setup.loaded.manifest
        run([BrokenTable(item.id, item.name, str(error)) for item in asset])
        raise
    results = run([_as_it_is_now(item, current.get(item.id), request) for item in asset]).tables
    measured = []
    with History.open(run_context) as history, history.reading() as tx:
        for item, result in zip(asset, results, strict=True):
            if result.sample and result.sample.rows:
                _show_sample(context, item, result.sample)
            shown = [
                f for story in stories(result.findings) for f in (story.lead, *story.others[:_TRACED_OTHERS])
            ]
            traces = read_traces(tx, result.baseline, shown) if result.baseline else []
            measured.append(MeasuredTable(item, result, {trace.finding: trace for trace in traces}))
            for finding in result.table_findings:
                context.log.warning(
                    finding.message if finding.kind == "error" else f"{item.name}: {finding.message}"
                )
    return measured


def _check_showing(
    context: StepContext, asset: Mapping[str, MonitoredAsset], finding: Finding
) -> DagsterCheck:
    table = asset[finding.table_id]
    if isinstance(context, dg.AssetCheckExecutionContext):
        return DagsterCheck(tuple(table.spec.key.path), next(iter(context.selected_asset_check_keys)).name)
    name = "anomalies" if finding.kind in ("anomaly", "missing_window") else "metrics"
    return DagsterCheck(tuple(table.dq_key.path), name)


def _show_sample(context: StepContext, asset: MonitoredAsset, sample: Sample) -> None:
    metadata = rows_metadata("sample", sample.rows)
    observation = dg.AssetObservation(asset.spec.key, "A sample of the table's rows.", metadata)
    context.op_execution_context.log_event(observation)


def _as_it_is_now(
    asset: MonitoredAsset, table: Table | BrokenTable | None, request: WindowRequest
) -> Table | BrokenTable:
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
