"""Judging the newest windows of dbt assets, for their `data_quality` check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import dagster as dg

from dq_dagster.errors import DqError
from dq_dagster.integrations.dagster.checks import NAME
from dq_dagster.integrations.dagster.compat import check_target, partition_range_of
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup
from dq_dagster.integrations.dagster.materializations import newest_of_assets
from dq_dagster.integrations.dagster.metadata import CheckReport, failed_report, passed_report
from dq_dagster.integrations.dagster.runner import MeasuredTable, measure
from dq_dagster.model.finding import Finding
from dq_dagster.model.incident import DagsterCheck
from dq_dagster.model.moments import UTC
from dq_dagster.model.results import TableResult
from dq_dagster.model.state import TROUBLE, TableState
from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.rendering import markdown
from dq_dagster.rendering.states import word_left_behind, word_state


def run_check_step(
    context: dg.AssetCheckExecutionContext, setup: Setup, tables: Sequence[MonitoredAsset]
) -> Iterator[dg.AssetCheckResult]:
    keys = {check.asset_key for check in context.selected_asset_check_keys}
    selected = [asset for asset in tables if asset.spec.key in keys]
    for asset, found in _check_tables(context.op_execution_context, setup, selected, context.run):
        yield dg.AssetCheckResult(asset_key=asset.spec.key, check_name=NAME, **vars(found))


def make_up_checks(
    context: dg.OpExecutionContext, setup: Setup, tables: Sequence[MonitoredAsset], build: dg.DagsterRun
) -> Iterator[dg.AssetCheckEvaluation]:
    """Check tables that another run built. Only a check's own step may give results, so these are evaluations."""
    materializations = newest_of_assets(context.instance, [asset.spec.key for asset in tables])
    groups: dict[dg.PartitionsDefinition | None, list[MonitoredAsset]] = {}
    for asset in tables:
        groups.setdefault(asset.spec.partitions_def, []).append(asset)
    for group in groups.values():
        for asset, found in _check_tables(context, setup, group, build):
            yield dg.AssetCheckEvaluation(
                asset.spec.key,
                NAME,
                target_materialization_data=check_target(materializations.get(asset.spec.key)),
                **vars(found),
            )


def _check_tables(
    context: dg.OpExecutionContext, setup: Setup, tables: Sequence[MonitoredAsset], build: dg.DagsterRun
) -> Iterator[tuple[MonitoredAsset, CheckReport]]:
    """The reports of tables whose dbt assets are partitioned alike. One that could not be judged has none."""
    try:
        results = measure(context, setup, tables, _request(build, tables[0]), _check_showing)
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
            MeasuredTable(asset, TableResult.failed(asset.id, asset.name, reason), {}) for asset in tables
        ]
        reports = [_report(measured) for measured in results]
    for measured, found in zip(results, reports, strict=True):
        if found:
            yield measured.asset, found
        else:
            context.log.info(f"{measured.asset.name} is {measured.result.status}. {measured.result.reason}")


def _check_showing(asset: MonitoredAsset, _: Finding) -> DagsterCheck:
    return DagsterCheck(tuple(asset.spec.key.path), NAME)


def _request(build: dg.DagsterRun, asset: MonitoredAsset) -> WindowRequest:
    """The windows to judge: those of the partitions that the run built, or else those that are due."""
    partitions = asset.spec.partitions_def
    first, last = partition_range_of(build) or (None, None)
    if not (first and last and isinstance(partitions, dg.TimeWindowPartitionsDefinition)):
        return WindowRequest(incremental=True)
    span = (
        partitions.time_window_for_partition_key(first).start,
        partitions.time_window_for_partition_key(last).end,
    )
    return WindowRequest(overlapping=Window(*(edge.astimezone(UTC) for edge in span)), incremental=True)


def _report(measured: MeasuredTable) -> CheckReport | None:
    """The check's result for a table. None if nothing could be judged, which Dagster shows as skipped."""
    # dbt's tests have checks of their own, and this run's results of them are not in the history yet.
    result, state = measured.result, measured.result.state.without_dbt_tests
    asked = [window for window in result.windows if not window.rechecked]
    notes = (*(asked[-1].notes if asked else ()), *result.notes)
    has_rules = any(rule.has_limits for rule in measured.asset.settings.rules)
    if state.status in TROUBLE:
        report = _trouble_report(measured, state, notes)
    elif state.status == "pass":
        report = passed_report(markdown.escape(" ".join(word_state(state))), notes)
    elif has_rules and asked and all(window.rules.status == "pass" for window in asked):
        report = passed_report(f"No rule is broken. Anomalies were not looked for: {state.reason}", notes)
    else:
        return None
    incident = next((item.reason for item in state.evidence if item.source == "incident"), None)
    texts = {"status": state.status, "incident": incident, "still wrong": word_left_behind(state)}
    return replace(report, metadata={**report.metadata, **{key: text for key, text in texts.items() if text}})


def _trouble_report(measured: MeasuredTable, state: TableState, notes: Sequence[str]) -> CheckReport:
    """A failed check.

    Its severity is ERROR where `dq run` would exit with 1 or 2, as only that stops later steps.
    """
    severity = dg.AssetCheckSeverity.ERROR if state.exit_code("error") else dg.AssetCheckSeverity.WARN
    if state.findings:
        return replace(failed_report(state.findings, measured.traces, notes), severity=severity)
    return CheckReport(False, severity, markdown.escape(" ".join(word_state(state))), {})
