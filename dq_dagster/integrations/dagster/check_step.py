"""Judging the newest windows of dbt assets, inside the step of their check."""

from collections.abc import Iterator, Sequence

import dagster as dg

from dq_dagster.errors import DqError
from dq_dagster.integrations.dagster.compat import partition_range_of
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup
from dq_dagster.integrations.dagster.metadata import CheckReport, report
from dq_dagster.integrations.dagster.missed_checks import BUILT_RANGE_TAGS
from dq_dagster.integrations.dagster.runner import MeasuredTable, measure
from dq_dagster.model.results import Finding, TableResult
from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.calendar import UTC
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.wording import listed
from dq_dagster.wording.windows import window_label


def run_check_step(
    context: dg.AssetCheckExecutionContext, setup: Setup, tables: Sequence[MonitoredAsset], name: str
) -> Iterator[dg.AssetCheckResult]:
    keys = {check.asset_key for check in context.selected_asset_check_keys}
    selected = [asset for asset in tables if asset.spec.key in keys]
    try:
        results = measure(context, setup, selected, _request(context, selected[0]))
        reports = [_report(measured) for measured in results]
    except Exception as error:
        # Whatever went wrong, it is the check that fails, and the user's run only if that blocks.
        if not isinstance(error, DqError):
            context.log.exception("Monitoring failed unexpectedly.")
        reason = (
            str(error)
            if isinstance(error, DqError)
            else f"An unexpected {type(error).__name__}; see the log."
        )
        results = [
            MeasuredTable(asset, TableResult.failed(asset.id, asset.name, reason), {}) for asset in selected
        ]
        reports = [_report(measured) for measured in results]
    for measured, found in zip(results, reports, strict=True):
        if found:
            yield dg.AssetCheckResult(asset_key=measured.asset.spec.key, check_name=name, **vars(found))
        else:
            context.log.info(f"{measured.asset.name} is {measured.result.status}. {measured.result.reason}")


def _request(context: dg.AssetCheckExecutionContext, asset: MonitoredAsset) -> WindowRequest:
    """After building some partitions of a table, those are what is to be judged."""
    partitions = asset.spec.partitions_def
    first, last = partition_range_of(context.run) or map(context.run.tags.get, BUILT_RANGE_TAGS)
    if not (first and last and isinstance(partitions, dg.TimeWindowPartitionsDefinition)):
        return WindowRequest(incremental=True)
    span = (
        partitions.time_window_for_partition_key(first).start,
        partitions.time_window_for_partition_key(last).end,
    )
    return WindowRequest(overlapping=Window(*(edge.astimezone(UTC) for edge in span)), incremental=True)


def _report(measured: MeasuredTable) -> CheckReport | None:
    """None if nothing could be judged, which Dagster shows as skipped."""
    result, findings = measured.result, _current_findings(measured.result)
    asked = [window for window in result.windows if not window.rechecked]
    judged = [window for window in asked if window.status == "pass"]
    has_rules = any(rule.has_limits for rule in measured.asset.settings.rules)
    held_to_rules = [window for window in asked if has_rules and window.rules.status == "pass"]
    if judged:
        passed = (
            f"Nothing is wrong in {listed([window_label(window.start, window.end) for window in judged])}."
        )
    elif held_to_rules:
        passed = f"No rule is broken. Anomalies were not looked for: {held_to_rules[0].anomalies.reason}"
    elif findings:
        passed = ""
    else:
        return None
    notes = (*(asked[-1].notes if asked else ()), *result.notes)
    return report(findings, measured.traces, if_none=passed, notes=notes)


def _current_findings(result: TableResult) -> list[Finding]:
    """An old window that was measured again and is still wrong must not block once a newer one is sound."""
    findings, superseded = list(result.table_findings), False
    for window in reversed(result.windows):
        if not (window.rechecked and superseded):
            findings += window.findings
        superseded |= bool(window.record and window.record.complete and not window.findings)
    return findings
