"""The series of a table's total, or of one segment, as rules and detectors see them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from dq_dagster.model.finding import Detail, Finding, FindingKind, Unusual
from dq_dagster.model.series import Segment
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.detectors.lasting.change import LASTING
from dq_dagster.monitoring.detectors.timeline import Floats
from dq_dagster.wording.numbers import Unit


@dataclass(frozen=True)
class SegmentSeries:
    """The values of the total or of one segment. Windows and series are given by their places in the grid."""

    grid: Grid
    #: None for the total.
    segment: Segment | None
    #: [window, series]
    values: Floats
    #: The windows that are to be judged and in which this segment was measured, oldest first.
    reported: Sequence[int]

    @property
    def dimension(self) -> dict[str, str | None] | None:
        if self.segment is None:
            return None
        return dict(zip(self.grid.plan.layout.dimensions, self.segment, strict=True))

    def unit_of(self, series: int) -> Unit | None:
        """A series' unit. None for a custom metric."""
        metric = self.grid.plan.measures[series].metric
        return metric.unit if metric else None

    def to_local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.grid.schedule.calendar.zone)

    def make_finding(
        self,
        window: int,
        series: int,
        kind: FindingKind,
        severity: str,
        detail: Detail,
        band: tuple[float, float],
    ) -> Finding:
        table, (start, end) = self.grid.plan.table, self.grid.windows[window]
        column, metric, definition = self.grid.plan.layout.series[series]
        value, low, high = (
            float(number) if math.isfinite(number) else None
            for number in (self.values[window, series], *band)
        )
        return Finding(
            table=table.name,
            table_id=table.id,
            kind=kind,
            severity=severity,
            window_start=self.to_local(start),
            window_end=self.to_local(end),
            column=column,
            metric=metric,
            series_definition=definition,
            dimension=self.dimension,
            value=value,
            expected_low=low,
            expected_high=high,
            detail=detail,
        )

    def repeat_finding(self, earlier: Finding, window: int, series: int, severity: str) -> Finding:
        """The finding that a series has no value, for one more window."""
        finding = self.make_finding(
            window, series, earlier.kind, severity, Unusual(unit=self.unit_of(series)), (math.nan, math.nan)
        )
        since = earlier.lasting_since or earlier.window_start or self.grid.starts[window]
        return replace(
            finding,
            expected_low=earlier.expected_low,
            expected_high=earlier.expected_high,
            lasting_since=self.to_local(since),
            is_repeat=window >= LASTING and since <= self.grid.starts[window - LASTING],
        )
