"""Measuring partitions inside a Dagster step, and the events that tell of it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import dagster as dg

from dq_dagster.errors import DqError
from dq_dagster.integrations.dagster.compat import check_target, events_in_batches
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup
from dq_dagster.integrations.dagster.materializations import newest_of_partitions
from dq_dagster.integrations.dagster.metadata import (
    CheckReport,
    failed_report,
    partition_metadata,
    passed_report,
)
from dq_dagster.integrations.dagster.runner import MeasuredTable, measure
from dq_dagster.model.finding import Finding
from dq_dagster.model.incident import DagsterCheck
from dq_dagster.model.results import Outcome, WindowResult
from dq_dagster.monitoring.windows.schedule import WindowRequest

#: A partition's `metrics` check shows findings of these kinds, and its `anomalies` check all others.
METRICS_KINDS = ("error", "rule", "schema_change")


def run_asset_step(
    context: dg.AssetExecutionContext,
    setup: Setup,
    tables: Sequence[MonitoredAsset],
    partitions: dg.TimeWindowPartitionsDefinition,
) -> Iterator[Any]:
    selected = context.selected_asset_keys | {check.asset_key for check in context.selected_asset_check_keys}
    # A run that names no partition takes the windows of the periods settings.
    has_partitions = context.has_partition_key or context.has_partition_key_range
    starts = (
        {key: partitions.start_time_for_partition_key(key) for key in context.partition_keys}
        if has_partitions
        else {}
    )
    request = WindowRequest(partitions=list(starts.values()) or None)
    assets = [asset for asset in tables if asset.dq_key in selected]
    try:
        results = measure(context.op_execution_context, setup, assets, request, _check_showing)
    except DqError as error:
        raise dg.Failure(str(error)) from None
    shown = [(measured, _windows_by_key(measured, starts, partitions)) for measured in results]
    with events_in_batches():
        for measured, windows in shown:
            if measured.asset.dq_key in context.selected_asset_keys:
                yield from _materializations(context, measured, windows, starts)
    newest = newest_of_partitions(context.instance, {table.asset.dq_key: windows for table, windows in shown})
    for measured, windows in shown:
        yield from _evaluations(context, measured, windows, newest[measured.asset.dq_key])
    for measured, windows in shown:
        if measured.result.state.exit_code("never") and not windows:
            raise dg.Failure(str(measured.result.reason))


def _check_showing(asset: MonitoredAsset, finding: Finding) -> DagsterCheck:
    return DagsterCheck(tuple(asset.dq_key.path), "metrics" if finding.kind in METRICS_KINDS else "anomalies")


def _windows_by_key(
    measured: MeasuredTable, starts: Mapping[str, datetime], partitions: dg.TimeWindowPartitionsDefinition
) -> dict[str, WindowResult]:
    """The run's own partitions, and any other that it caught up on or found changed."""
    result = measured.result
    windows = {window.start.timestamp(): window for window in result.windows}
    # A table with wrong settings has no windows, and every partition takes its error.
    outcome = result.unmeasured or Outcome("skipped")
    own = {
        key: windows.pop(start.timestamp(), WindowResult(start, start, outcome, outcome))
        for key, start in starts.items()
    }
    others = {partitions.get_partition_key_for_timestamp(start): window for start, window in windows.items()}
    shown = {
        key: window
        for key, window in others.items()
        if partitions.has_partition_key(key) and (window.record or not starts)
    }
    return dict(sorted({**shown, **own}.items(), key=lambda item: item[1].start.timestamp()))


def _materializations(
    context: dg.AssetExecutionContext,
    measured: MeasuredTable,
    windows: Mapping[str, WindowResult],
    own: Collection[str],
) -> Iterator[Any]:
    key = measured.asset.dq_key
    for partition, window in windows.items():
        metadata = partition_metadata(measured, window)
        if partition in own:
            context.add_asset_metadata(metadata, key, partition)
        else:
            yield dg.AssetMaterialization(key, metadata=metadata, partition=partition)
    if own:
        yield dg.MaterializeResult(asset_key=key)


def _evaluations(
    context: dg.AssetExecutionContext,
    measured: MeasuredTable,
    windows: Mapping[str, WindowResult],
    materializations: Mapping[str, dg.EventLogRecord],
) -> Iterator[dg.AssetCheckEvaluation]:
    """These are evaluations, as an AssetCheckResult cannot name a partition."""
    key = measured.asset.dq_key
    for partition, window in windows.items():
        for name, found in _reports(measured, window):
            if dg.AssetCheckKey(key, name) in context.selected_asset_check_keys:
                yield dg.AssetCheckEvaluation(
                    key,
                    name,
                    partition=partition,
                    target_materialization_data=check_target(materializations.get(partition)),
                    **vars(found),
                )


def _reports(measured: MeasuredTable, window: WindowResult) -> Iterator[tuple[str, CheckReport]]:
    """The reports of a window's checks. A check that was not made has none, which Dagster shows as skipped."""
    result, traces = measured.result, measured.traces
    if errors := [finding for finding in result.table_findings if finding.kind == "error"]:
        yield "metrics", failed_report(errors, {})
        return
    # A schema change is found once, so it goes with the window of the run that saw it first.
    findings = [*window.findings, *(f for f in result.table_findings if f.window_start == window.start)]
    notes = (*window.notes, *result.notes)
    if broken := [finding for finding in findings if finding.kind in METRICS_KINDS]:
        yield "metrics", failed_report(broken, traces, notes)
    elif window.rules.status == "pass":
        has_rules = any(rule.has_limits for rule in measured.asset.settings.rules)
        passed = "Measured, and no rule is broken." if has_rules else "Measured. The table has no rules."
        yield "metrics", passed_report(passed, notes)
    if unusual := [finding for finding in findings if finding.kind not in METRICS_KINDS]:
        yield "anomalies", failed_report(unusual, traces)
    elif window.anomalies.status == "pass":
        yield "anomalies", passed_report("Nothing unusual.")
