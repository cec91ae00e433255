"""Findings of one window that share a cause are told together, as one story."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from dq_dagster.model.finding import Finding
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
    volume_moved = any(finding.metric == "row_count" and not finding.dimension for finding in anomalies)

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
        is_count = str(finding.metric).endswith("_count") or str(finding.metric).startswith("count_")
        changes_volume = finding.metric == REPEATS or (finding.metric == VALUE and finding.value == 0)
        if finding.metric in (*VOLUME_METRICS, HOURS) or (volume_moved and (is_count or changes_volume)):
            return "volume"
        return finding.column or ("metric", finding.metric)

    groups: dict[Hashable, list[Finding]] = {}
    for finding in sorted(findings, key=_rank):
        groups.setdefault(subject(finding), []).append(finding)
    return [Story(lead, tuple(others)) for lead, *others in groups.values()]


def _rank(finding: Finding) -> tuple[bool, int, bool, int]:
    plainness = _PLAINEST.index(finding.metric) if finding.metric in _PLAINEST else len(_PLAINEST)
    return finding.severity != "error", _KINDS.index(finding.kind), finding.dimension is not None, plainness


def _unique(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(items))
