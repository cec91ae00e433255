"""Findings of one window that share a cause are told together, as one story."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from dq_dagster.model.finding import Finding, Unusual
from dq_dagster.model.sentences.findings import word_also
from dq_dagster.model.series import ABSENCE_METRICS, VOLUME_METRICS
from dq_dagster.model.share import HOURS, REPEATS, SHARE_METRICS, VALUE

Item = TypeVar("Item", bound=Hashable)

#: The metrics that say most plainly what happened, and so lead a story.
_PLAINEST = (
    *("repeated_rows_percent", *SHARE_METRICS, "row_count", *ABSENCE_METRICS),
    *("avg", "avg_length", "sum", "max", "min"),
)
_KINDS = (
    "error",
    "build",
    "stale_source",
    "missing_window",
    "rule",
    "test",
    "restated",
    "schema_change",
    "anomaly",
    "comparison",
)
#: These grow and shrink with the number of rows.
_TOTALS = ("sum", "distinct_values", "approx_distinct_values")
_MOST_SEGMENTS_NAMED = 4


@dataclass(frozen=True)
class AlsoMoved:
    """What moved together with a story's lead. Only `segments` holds values from the table's rows."""

    #: Further metrics of the lead's column, or of the table if `of_column` is false.
    metrics: tuple[str, ...] = ()
    of_column: bool = False
    #: Further columns that went empty, as the lead's did.
    columns: tuple[str, ...] = ()
    #: The (column, metric) of any other series.
    series: tuple[tuple[str | None, str], ...] = ()
    segment_count: int = 0
    #: Empty if there are too many to name, or if they may be private.
    segments: tuple[Mapping[str, str | None], ...] = field(default=(), hash=False)

    @property
    def text(self) -> str:
        return word_also(self)


@dataclass(frozen=True)
class Story:
    lead: Finding
    #: Findings of the same window that moved with the lead.
    others: tuple[Finding, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (self.lead, *self.others)

    @property
    def severity(self) -> str:
        return "error" if any(finding.severity == "error" for finding in self.findings) else "warn"

    @property
    def also(self) -> AlsoMoved | None:
        lead = self.lead
        moved = _unique((o.column, str(o.metric)) for o in self.others if o.dimension == lead.dimension)
        elsewhere = tuple(series for series in moved if series[0] != lead.column)
        went_empty = lead.metric in ABSENCE_METRICS and lead.kind == "anomaly"
        segments = _unique(
            tuple(o.dimension.items()) for o in self.others if o.dimension and o.dimension != lead.dimension
        )
        if not moved and not segments:
            return None
        return AlsoMoved(
            metrics=tuple(metric for column, metric in moved if column == lead.column),
            of_column=lead.column is not None,
            columns=_unique(str(column) for column, _ in elsewhere) if went_empty else (),
            series=() if went_empty else elsewhere,
            segment_count=len(segments),
            segments=tuple(map(dict, segments)) if len(segments) <= _MOST_SEGMENTS_NAMED else (),
        )

    @property
    def text(self) -> str:
        also = self.also
        return f"{self.lead.message} ({also.text})" if also else self.lead.message


def group_into_stories(findings: Iterable[Finding]) -> list[Story]:
    """Windows keep their order, and within a window the most telling story is first."""
    windows: dict[Hashable, list[Finding]] = {}
    for finding in findings:
        start = finding.window_start and finding.window_start.timestamp()
        windows.setdefault((finding.table_id, start), []).append(finding)
    return [story for window in windows.values() for story in _group_window(window)]


def _group_window(findings: Sequence[Finding]) -> list[Story]:
    anomalies = [finding for finding in findings if finding.kind == "anomaly"]
    emptied = {f.column for f in anomalies if f.metric in ("nulls_percent", "missing_percent")}
    volume = next((each for each in anomalies if each.metric == "row_count" and not each.dimension), None)

    def subject(finding: Finding) -> Hashable:
        if finding.kind == "restated":
            return finding.kind
        if finding.kind != "anomaly":
            # A broken rule is told once, however many segments broke it.
            return finding.kind, finding.column, finding.metric, finding.severity
        if finding.variant:
            # A further fault at a new level is no part of the lasting change's story.
            return finding.variant, finding.column
        if finding.column in emptied:
            return "absence"
        if finding.metric in (*VOLUME_METRICS, HOURS) or (volume and _moves_with(finding, volume)):
            return "volume"
        return finding.column or ("metric", finding.metric)

    groups: dict[Hashable, list[Finding]] = {}
    for finding in sorted(findings, key=_rank):
        groups.setdefault(subject(finding), []).append(finding)
    return [Story(lead, tuple(others)) for lead, *others in groups.values()]


def _moves_with(finding: Finding, row_count: Finding) -> bool:
    """Whether rows that came or went are the likely cause of an anomaly."""
    metric = str(finding.metric)
    if metric.endswith("_count") or metric.startswith("count_") or metric == REPEATS:
        return True
    if metric == VALUE:
        return finding.value == 0
    # A custom metric has no unit, and is most often a total too.
    is_total = metric in _TOTALS or (isinstance(finding.detail, Unusual) and finding.detail.unit is None)
    return is_total and _is_too_high(finding) == _is_too_high(row_count)


def _is_too_high(finding: Finding) -> bool:
    return finding.expected_high is not None and (finding.value or 0) > finding.expected_high


def _rank(finding: Finding) -> tuple[bool, int, bool, int]:
    plainness = _PLAINEST.index(finding.metric) if finding.metric in _PLAINEST else len(_PLAINEST)
    return finding.severity != "error", _KINDS.index(finding.kind), finding.dimension is not None, plainness


def _unique(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(items))
