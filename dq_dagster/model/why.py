"""What `dq why` found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dq_dagster.model.cause import Deviation
from dq_dagster.model.finding import Finding
from dq_dagster.model.serializing import to_json_fields
from dq_dagster.wording.numbers import Unit


@dataclass(frozen=True)
class SegmentMove:
    """A metric within one segment, beside what the earlier windows led one to expect of it there."""

    where: Mapping[str, str | None] = field(hash=False)
    value: float | None
    expected: float | None
    #: How many rows the segment has in the window.
    rows: int
    unit: Unit
    #: Set if `value` and `expected` are not the metric, but count the outlying or the repeated rows.
    counts: Deviation | None = None


@dataclass(frozen=True)
class Explanation:
    finding: Finding
    #: The single values that have moved the metric most, whether or not any is a cause.
    segments: tuple[SegmentMove, ...] = ()
    #: The columns that were searched.
    searched: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        segments = list(map(to_json_fields, self.segments))
        return {**self.finding.to_dict(), "segments": segments, "searched": list(self.searched)}


@dataclass(frozen=True)
class WhyResult:
    """All that `why()` found.

    Attributes:
        table: The table's name.
        findings: The findings of the window, each with its `causes`. If a metric was asked for, there is one.
        explanations: For each finding, the `segments` that have moved most, and the columns that were `searched`.
        notes: Sentences about what was not explained, and why.

    Example:
        >>> [cause.message for finding in dq_dagster.why("orders").findings for cause in finding.causes]
        ['93% of the missing rows have country = DE and app = ios (7 against a usual 410)']
    """

    table: str
    explanations: tuple[Explanation, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(each.finding for each in self.explanations)

    def to_dict(self) -> dict[str, Any]:
        """What `dq why --json` prints."""
        findings = [each.to_dict() for each in self.explanations]
        return {"table": self.table, "findings": findings, "notes": list(self.notes)}
