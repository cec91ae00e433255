"""Results as Dagster shows them: descriptions, tables, charts and plotted numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from dq_dagster.integrations.dagster.runner import MeasuredTable
from dq_dagster.model.results import Finding, WindowResult
from dq_dagster.monitoring.traces import Trace
from dq_dagster.rendering import markdown
from dq_dagster.rendering.charts import chart_png, sparkline
from dq_dagster.rendering.sentences import dimension_label, series_label, unit_of, value_and_range
from dq_dagster.rendering.stories import stories
from dq_dagster.wording.windows import window_label

_MOST_STORIES, _MOST_CHARTS, _MOST_ROWS, _MOST_AVERAGES = 8, 4, 50, 4


@dataclass(frozen=True)
class CheckReport:
    """The fields that a check's result and its evaluation share."""

    passed: bool
    severity: dg.AssetCheckSeverity
    description: str
    metadata: Mapping[str, Any]


def report(
    findings: Sequence[Finding], traces: Mapping[Finding, Trace], *, if_none: str, notes: Sequence[str] = ()
) -> CheckReport:
    extra = {"notes": dg.MetadataValue.text(" ".join(notes))} if notes else {}
    if not findings:
        return CheckReport(
            True,
            dg.AssetCheckSeverity.WARN,
            if_none + " Not everything was checked; see the notes." * bool(notes),
            extra,
        )
    told = sorted(stories(findings), key=lambda story: story.severity != "error")
    dated = len({finding.window_start for finding in findings}) > 1
    more = f" (and {len(told) - 1} more)" if len(told) > 1 else ""
    # One short line: Dagster shows a description as markdown on some pages, and unwrapped on others.
    description = markdown.escape(_dated(told[0].lead, told[0].lead.message, dated)) + more
    lines = [_dated(story.lead, story.text, dated) for story in told[:_MOST_STORIES]]
    metadata: dict[str, Any] = {"summary": dg.MetadataValue.text(" · ".join(lines))}
    if rows := [finding for story in told for finding in (story.lead, *story.others) if finding.metric]:
        metadata["findings"] = _table(rows[:_MOST_ROWS], traces)
    if charted := [traces[story.lead] for story in told if story.lead in traces][:_MOST_CHARTS]:
        metadata["chart"] = dg.MetadataValue.md("\n\n".join(map(_chart, charted)))
    severity = dg.AssetCheckSeverity.ERROR if told[0].severity == "error" else dg.AssetCheckSeverity.WARN
    return CheckReport(False, severity, description, {**metadata, **extra})


def partition_metadata(measured: MeasuredTable, window: WindowResult) -> dict[str, Any]:
    """Dagster plots each number by partition, so only the headline metrics go here."""
    metadata: dict[str, Any] = {"status": window.status}
    if window.outcome.reason:
        metadata["reason"] = window.outcome.reason
    if window.record:
        ruled = {((rule.column or "").lower(), rule.metric) for rule in measured.asset.settings.rules}
        averages = 0
        for (column, metric, _), value in zip(
            window.record.layout.series, window.record.values[0], strict=True
        ):
            name = (column or "").lower()
            is_average = (
                metric == "avg" and averages < _MOST_AVERAGES and name.rpartition("_")[2] not in ("id", "key")
            )
            averages += is_average
            if (column is None or is_average or (name, metric) in ruled) and not math.isnan(value):
                key = series_label(column, metric)
                metadata[f"metric {key}" if key in ("status", "reason") else key] = (
                    int(value) if metric == "row_count" else float(value)
                )
    return metadata


def _dated(finding: Finding, text: str, dated: bool) -> str:
    start, end = finding.window_start, finding.window_end
    return f"{window_label(start, end)}: {text}" if dated and start and end else text


def _chart(trace: Trace) -> str:
    title = _title(trace.finding)
    return (
        f"**{markdown.escape(title)}**, with its expected range\n\n{markdown.image(chart_png(trace), title)}"
    )


def _title(finding: Finding) -> str:
    title = series_label(finding.column, finding.metric)
    return f"{title} for {dimension_label(finding.dimension)}" if finding.dimension else title


def _table(findings: Sequence[Finding], traces: Mapping[Finding, Trace]) -> dg.MetadataValue[Any]:
    def row(finding: Finding) -> dg.TableRecord:
        numbers = (finding.value, finding.expected_low, finding.expected_high)
        value, expected = value_and_range(*numbers, unit_of(finding.metric))
        history = sparkline(traces[finding]) if finding in traces else ""
        return dg.TableRecord(
            {
                "metric": _title(finding),
                "value": value,
                "expected": expected,
                "history": history,
            }
        )

    return dg.MetadataValue.table([row(finding) for finding in findings])
