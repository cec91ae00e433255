"""One incident, one story: findings that share a cause are told together."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from dq_dagster.model.results import Finding
from dq_dagster.rendering.sentences import dimension_label, series_label
from dq_dagster.wording import counted, listed

#: The metrics that say most plainly what happened, and so lead a story.
_PLAINEST = (
    *(
        "repeated_rows_percent",
        "row_count",
        "nulls_percent",
        "missing_percent",
        "nulls_count",
        "missing_count",
    ),
    *("avg", "avg_length", "sum", "max", "min"),
)
_ABSENCE = ("nulls_percent", "nulls_count", "missing_percent", "missing_count")
_VOLUME = ("row_count", "repeated_rows_percent", "freshness", "distinct_table_rows")
_KINDS = ("error", "missing_window", "rule", "test", "schema_change", "anomaly")


@dataclass(frozen=True)
class Story:
    lead: Finding
    #: Findings of the same window that moved with the lead.
    others: tuple[Finding, ...] = ()

    @property
    def severity(self) -> str:
        return (
            "error" if any(finding.severity == "error" for finding in (self.lead, *self.others)) else "warn"
        )

    @property
    def also(self) -> str | None:
        """What else moved, in a few words."""
        lead, parts = self.lead, []
        same_part = [other for other in self.others if other.dimension == lead.dimension]
        if metrics := _unique(str(other.metric) for other in same_part if other.column == lead.column):
            parts.append(f"its {listed(metrics)}" if lead.column else listed(metrics))
        elsewhere = [other for other in same_part if other.column != lead.column]
        if lead.metric in _ABSENCE:
            columns = _unique(str(other.column) for other in elsewhere)
            parts += [f"in {listed(columns, 4)}"] if columns else []
        elif elsewhere:
            parts.append(listed(_unique(series_label(other.column, other.metric) for other in elsewhere)))
        labels = _unique(
            dimension_label(o.dimension) for o in self.others if o.dimension and o.dimension != lead.dimension
        )
        if labels:
            parts.append(
                f"for {listed(labels)}"
                if len(labels) <= 4
                else f"for {counted(len(labels), 'dimension value')}"
            )
        return f"also {'; '.join(parts)}" if parts else None

    @property
    def text(self) -> str:
        return f"{self.lead.message} ({self.also})" if self.also else self.lead.message


def stories(findings: Iterable[Finding]) -> list[Story]:
    """Oldest window first, and within a window the most telling story first."""
    windows: dict[Hashable, list[Finding]] = {}
    for finding in findings:
        windows.setdefault(
            (finding.table_id, finding.window_start and finding.window_start.timestamp()), []
        ).append(finding)
    return [story for window in windows.values() for story in _of_window(window)]


def _of_window(findings: Sequence[Finding]) -> list[Story]:
    anomalies = [finding for finding in findings if finding.kind == "anomaly"]
    emptied = {
        finding.column
        for finding in anomalies
        if finding.metric in _ABSENCE and finding.metric.endswith("percent")
    }
    has_volume = any(finding.metric == "row_count" and not finding.dimension for finding in anomalies)

    def subject(finding: Finding) -> Hashable:
        if finding.kind != "anomaly":
            # A broken rule is told once, however many dimension values broke it.
            return finding.kind, finding.column, finding.metric, finding.severity
        if finding.column in emptied:
            return "absence"
        is_count = str(finding.metric).endswith("_count") or str(finding.metric).startswith("count_")
        if finding.metric in _VOLUME or (has_volume and is_count):
            return "volume"
        return finding.column or ("metric", finding.metric)

    groups: dict[Hashable, list[Finding]] = {}
    for finding in sorted(findings, key=_rank):
        groups.setdefault(subject(finding), []).append(finding)
    return [Story(lead, tuple(others)) for lead, *others in groups.values()]


def _rank(finding: Finding) -> tuple[bool, int, bool, int]:
    plainness = _PLAINEST.index(finding.metric) if finding.metric in _PLAINEST else len(_PLAINEST)
    return finding.severity != "error", _KINDS.index(finding.kind), finding.dimension is not None, plainness


def _unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
