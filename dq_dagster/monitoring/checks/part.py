"""One part of a table, its total or a dimension value, as rules and detectors see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dq_dagster.model.results import Finding, FindingKind
from dq_dagster.model.window import Segment
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.detectors.timeline import Floats
from dq_dagster.rendering.sentences import dimension_label, finite


@dataclass(frozen=True)
class Part:
    grid: Grid
    #: None for the total.
    segment: Segment | None
    #: [window, series]
    values: Floats
    #: The windows of the grid that are reported, and in which this part was measured.
    reported: Sequence[int]

    @property
    def dimension(self) -> dict[str, str | None] | None:
        return (
            None
            if self.segment is None
            else dict(zip(self.grid.plan.layout.dimensions, self.segment, strict=True))
        )

    def local_start(self, window: int) -> datetime:
        return self.grid.windows[window].start.astimezone(self.grid.schedule.calendar.zone)

    def finding(
        self,
        kind: FindingKind,
        severity: str,
        at: tuple[int, int],
        numbers: tuple[float, float, float],
        message: str,
    ) -> Finding:
        """`at` is (window, series), and `numbers` are the value and the two ends of what was expected."""
        table, dimension, start = self.grid.plan.table, self.dimension, self.local_start(at[0])
        column, metric, _ = self.grid.plan.layout.series[at[1]]
        value, low, high = map(finite, numbers)
        return Finding(
            table=table.name,
            table_id=table.id,
            kind=kind,
            severity=severity,
            window_start=start,
            window_end=self.grid.windows[at[0]].end.astimezone(start.tzinfo),
            column=column,
            metric=metric,
            dimension=dimension,
            value=value,
            expected_low=low,
            expected_high=high,
            message=f"{dimension_label(dimension)}: {message}" if dimension else message,
        )
