"""Results as Dagster shows them: descriptions, tables, charts and plotted numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from dq_dagster.integrations.dagster.expected import JOB
from dq_dagster.integrations.dagster.runner import MeasuredTable
from dq_dagster.model.finding import Finding, Restated, SeriesDetail
from dq_dagster.model.results import WindowResult
from dq_dagster.model.trace import Trace
from dq_dagster.rendering import markdown
from dq_dagster.rendering.charts import chart_png, sparkline
from dq_dagster.rendering.recurrences import Recurrence, group_into_recurrences, special_kind
from dq_dagster.wording.numbers import Unit, value_and_range
from dq_dagster.wording.series import segment_label, series_label

_MOST_STORIES, _MOST_CHARTS, _MOST_ROWS, _MOST_AVERAGES = 8, 4, 50, 4


@dataclass(frozen=True)
class CheckReport:
    """The fields that a check's result and its evaluation share."""

    passed: bool
    severity: dg.AssetCheckSeverity
    description: str
    metadata: Mapping[str, Any]


def passed_report(description: str, notes: Sequence[str] = ()) -> CheckReport:
    caveat = " Not everything was checked; see the notes." if notes else ""
    return CheckReport(True, dg.AssetCheckSeverity.WARN, description + caveat, _notes_metadata(notes))


def failed_report(
    findings: Sequence[Finding], traces: Mapping[Finding, Trace], notes: Sequence[str] = ()
) -> CheckReport:
    told = _worst_first(findings)
    lead, is_dated = told[0].story, len({finding.window_start for finding in findings}) > 1
    more = f" (and {len(told) - 1} more)" if len(told) > 1 else ""
    # One short line: Dagster shows a description as markdown on some pages, and unwrapped on others.
    description = markdown.escape(_word(told[0], is_dated)) + more
    metadata: dict[str, Any] = {"summary": dg.MetadataValue.text(_summarize(findings))}
    metadata |= _causes_metadata(told, is_dated)
    if rows := [finding for each in told for finding in each.story.findings if finding.metric]:
        metadata["findings"] = _table(rows[:_MOST_ROWS], traces)
    if charted := [traces[each.story.lead] for each in told if each.story.lead in traces][:_MOST_CHARTS]:
        metadata["chart"] = dg.MetadataValue.md("\n\n".join(map(_chart, charted)))
    if any(finding.lasting_since for finding in findings):
        metadata["if this is expected"] = dg.MetadataValue.text(
            f"The change has lasted. To make it the new normal, launch the job {JOB} with incident: {lead.lead.table}"
        )
    severity = dg.AssetCheckSeverity.ERROR if lead.severity == "error" else dg.AssetCheckSeverity.WARN
    return CheckReport(False, severity, description, {**metadata, **_notes_metadata(notes)})


def partition_metadata(measured: MeasuredTable, window: WindowResult) -> dict[str, Any]:
    """A partition's metadata. Dagster plots each number in it, so only the main metrics go here."""
    metadata: dict[str, Any] = {"status": window.status}
    # The Partitions tab shows every measured partition as green, so this is where it says what is wrong.
    if reason := _summarize(window.findings) or window.reason:
        metadata["reason"] = reason
    metadata |= _causes_metadata(_worst_first(window.findings), is_dated=False)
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
                metadata[f"metric {key}" if key in ("status", "reason", "causes") else key] = (
                    int(value) if metric == "row_count" else float(value)
                )
    return metadata


def _worst_first(findings: Sequence[Finding]) -> list[Recurrence]:
    """Among those of one severity, the newest comes first."""
    told = group_into_recurrences(findings)
    told.sort(
        key=lambda each: end.timestamp() if (end := each.stories[-1].lead.window_end) else math.inf,
        reverse=True,
    )
    return sorted(told, key=lambda each: each.story.severity != "error")


def _summarize(findings: Sequence[Finding]) -> str:
    is_dated = len({finding.window_start for finding in findings}) > 1
    return " · ".join(_word(each, is_dated) + each.remarks for each in _worst_first(findings)[:_MOST_STORIES])


def _causes_metadata(told: Sequence[Recurrence], is_dated: bool) -> dict[str, Any]:
    """The causes as text, which Dagster shows without a click, and the SQL for each segment's rows."""
    explained = [each for each in told[:_MOST_STORIES] if each.story.lead.explanations]
    texts = (
        ". ".join([*([_word(each, is_dated)] if len(told) > 1 else []), *each.story.lead.explanations])
        for each in explained
    )
    queries = (
        f"{markdown.escape(segment_label(cause.where))}\n\n{markdown.fenced(cause.sql, 'sql')}"
        for each in told[:_MOST_STORIES]
        for cause in each.story.lead.causes
        if cause.kind == "segment"
    )
    metadata = {
        "causes": dg.MetadataValue.text(" · ".join(texts)),
        "rows of the causes": dg.MetadataValue.md("\n\n".join(dict.fromkeys(queries))),
    }
    return {key: entry for key, entry in metadata.items() if entry.value}


def _word(recurrence: Recurrence, is_dated: bool) -> str:
    lead = recurrence.story.lead
    if lead.kind == "restated":
        return f"Restated: {lead.message}"
    return f"{recurrence.window}: {lead.message}" if is_dated and recurrence.window else lead.message


def _notes_metadata(notes: Sequence[str]) -> dict[str, Any]:
    return {"notes": dg.MetadataValue.text(" ".join(notes))} if notes else {}


def _chart(trace: Trace) -> str:
    title = trace.finding.series_title
    return (
        f"**{markdown.escape(title)}**, with its expected range\n\n{markdown.image(chart_png(trace), title)}"
    )


def _table(findings: Sequence[Finding], traces: Mapping[Finding, Trace]) -> dg.MetadataValue[Any]:
    def row(finding: Finding) -> dg.TableRecord:
        detail, kind = finding.detail, special_kind(finding)
        unit = detail.unit if isinstance(detail, SeriesDetail) else None
        # What was expected of a restated window is the value that it had before.
        bounds = (
            (detail.before,) * 2
            if isinstance(detail, Restated)
            else (finding.expected_low, finding.expected_high)
        )
        value, expected = value_and_range(finding.value, *bounds, unit or Unit.VALUE)
        history = sparkline(traces[finding]) if finding in traces else ""
        return dg.TableRecord(
            {
                "metric": f"{finding.series_title} ({kind})" if kind else finding.series_title,
                "value": value,
                "expected": expected,
                "history": history,
            }
        )

    return dg.MetadataValue.table([row(finding) for finding in findings])
