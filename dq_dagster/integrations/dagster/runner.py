"""Monitoring from inside a Dagster step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import dagster as dg

from dq_dagster.alerting.recording import Recorder
from dq_dagster.errors import DqError
from dq_dagster.history.samples import Sample, read_samples
from dq_dagster.history.store import Store
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup
from dq_dagster.integrations.dagster.owners import asset_owners
from dq_dagster.integrations.dagster.partitioning import Partitioning
from dq_dagster.integrations.dagster.row_metadata import rows_metadata
from dq_dagster.model.incident import DagsterCheck
from dq_dagster.model.results import Finding, TableResult
from dq_dagster.monitoring.run import run_monitoring
from dq_dagster.monitoring.traces import Trace, read_traces
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.project.config.tables import BrokenTable, Table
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
    with Recorder(
        project, run_id=context.run.run_id, asset_owners=asset_owners(setup), locate=locate
    ) as recorder:
        run = partial(run_monitoring, project, request=request, on_stored=recorder.record_measurement)
        try:
            current = {table.id: table for table in recorder.owners.checked(project.tables)}
        except DqError as error:
            # The project no longer parses, or a var is wrong. The manifest that was loaded will do to announce it.
            project.manifest = setup.loaded.manifest
            run([BrokenTable(item.id, item.name, str(error)) for item in asset])
            raise
        tables = [_as_it_is_now(item, current.get(item.id), request) for item in asset]
        results = run(tables).tables
    measured = []
    with Store(project.store_url) as store, store.reading() as connection:
        if project.settings.store_table_samples:
            _show_samples(context, asset, read_samples(connection, project.environment), project.clock)
        for item, result in zip(asset, results, strict=True):
            shown = [
                f for story in stories(result.findings) for f in (story.lead, *story.others[:_TRACED_OTHERS])
            ]
            traces = read_traces(connection, result.baseline, shown) if result.baseline else []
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


def _show_samples(
    context: StepContext, asset: Sequence[MonitoredAsset], samples: Sequence[Sample], began: datetime
) -> None:
    keys = {item.id: item.spec.key for item in asset}
    for sample in samples:
        if sample.table_id in keys and sample.rows and sample.sampled_at >= began.replace(microsecond=0):
            metadata = rows_metadata("sample", sample.rows)
            observation = dg.AssetObservation(
                keys[sample.table_id], "A sample of the table's rows.", metadata
            )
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
