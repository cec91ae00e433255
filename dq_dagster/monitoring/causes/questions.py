"""From a table's findings to the questions whose answers explain them."""

import math
from collections.abc import Mapping, Sequence
from statistics import median

from dq_dagster.explaining.question import ROW_COUNT, MonitoredRows, Quantity, Question
from dq_dagster.model.finding import (
    BeyondBound,
    Compared,
    Finding,
    Mismatch,
    NotFinite,
    UnusualShare,
)
from dq_dagster.model.incident import window_of
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.causes.earlier import find_earlier
from dq_dagster.monitoring.causes.quantities import LARGEST, SMALLEST, SPREADS, as_quantity, columns_of
from dq_dagster.monitoring.causes.shares import share_as_quantity
from dq_dagster.monitoring.metrics.builtin import FRESHNESS
from dq_dagster.monitoring.metrics.plan import Measure, MetricPlan
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.monitoring.windows.schedule import calendar_of
from dq_dagster.privacy.filters import may_show_filter
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.project import Project
from dq_dagster.project.time_filter import enclosed
from dq_dagster.warehouse.types import Column

_HIDDEN_FILTER = "true /* Put dq_where here. It may hold a private value. */"


def describe_rows(
    project: Project, plan: MetricPlan, policy: TablePolicy, by: Sequence[Column] = ()
) -> MonitoredRows:
    """The table's rows, to be split by these columns, or else by its dimensions and its categories."""
    filters = []
    if where := (plan.table.settings.where or "").strip():
        filters.append(enclosed(where) if may_show_filter(project, policy, where) else _HIDDEN_FILTER)
    return MonitoredRows(
        dialect=plan.dialect,
        from_clause=Scan(plan, ()).from_clause,
        relation=plan.dialect.source(str(plan.table.relation)),
        shown_filters=filters,
        time=None if plan.axis.is_whole else plan.axis.time,
        zone=calendar_of(plan.table.settings).zone,
        policy=policy,
        asked=by or plan.dimensions,
        unasked=() if by else list(columns_of(plan).values()),
    )


class Asker:
    """Makes the questions about one table. `records` are its measured windows, as far as they are known."""

    def __init__(self, plan: MetricPlan, records: Mapping[Window, WindowRecord]) -> None:
        self._plan, self._records = plan, records
        self._calendar = calendar_of(plan.table.settings)
        self._measures = {measure.series[:2]: measure for measure in plan.measures}
        self._dimensions = {column.name: column for column in plan.dimensions}

    def ask(self, finding: Finding) -> Question | None:
        """None if the finding is about no rows, or its metric cannot be split among them."""
        window = window_of(finding)
        if window is None or not (finding.dimension or {}).keys() <= self._dimensions.keys():
            return None
        # A mismatch is a difference from another table, of which this table's past says nothing.
        if isinstance(finding.detail, Mismatch) or (
            (record := self._records.get(window)) and not record.rows
        ):
            return None
        earlier = self.find_earlier(window, finding)
        quantity, direction = self._read(finding, [each for group in earlier for each in group])
        if quantity is None:
            return None
        return Question(
            quantity=quantity,
            window=window,
            direction=direction,
            earlier=earlier,
            overshoot=abs(finding.excess) if direction and self._is_the_metric(quantity, finding) else 0.0,
            breaks_limit=isinstance(finding.detail, BeyondBound | NotFinite) and direction > 0,
            within={self._dimensions[name]: value for name, value in (finding.dimension or {}).items()},
        )

    def find_earlier(self, window: Window, finding: Finding | None = None) -> tuple[tuple[Window, ...], ...]:
        """The earlier windows that had rows, and no finding that is like this one."""
        if self._plan.axis.is_whole:
            return ()

        def sound_rows_in(each: Window) -> int | None:
            if (record := self._records.get(each)) is None:
                return 0 if self._plan.axis.cannot_hold(each) else None
            is_faulty = (
                finding and each != window and any(_spoils(other, finding) for other in record.findings)
            )
            return 0 if is_faulty else record.rows_left

        return find_earlier(window, self._calendar, sound_rows_in, finding.lasting_since if finding else None)

    def _read(self, finding: Finding, earlier: Sequence[Window]) -> tuple[Quantity | None, int]:
        """The quantity whose deviation the finding reports, and its direction."""
        if isinstance(finding.detail, UnusualShare):
            return share_as_quantity(self._plan, finding, finding.detail), 1 if finding.detail.is_rise else -1
        metric = "non_finite_count" if isinstance(finding.detail, NotFinite) else finding.metric
        measure, direction = self._measures.get((finding.column, str(metric))), _direction_of(finding)
        if measure is None or direction is None:
            return None, 0
        if measure.metric is FRESHNESS:
            return ROW_COUNT if direction >= 0 else None, -direction
        name = measure.metric and measure.metric.name
        if name not in (*SMALLEST, *LARGEST):
            return as_quantity(self._plan, measure, self._usual_average(measure, earlier)), direction
        # An extreme is explained by the rows that lie beyond its limit. One that has drawn back has no such rows.
        outwards = -1 if name in SMALLEST else 1
        if direction == -outwards:
            return None, 0
        limit = finding.limits[outwards > 0]
        return as_quantity(self._plan, measure, limit if math.isfinite(limit) else None), abs(direction)

    def _is_the_metric(self, quantity: Quantity, finding: Finding) -> bool:
        """Whether the quantity is the finding's own metric, and not a stand-in for it."""
        measure = self._measures.get((finding.column, str(finding.metric)))
        return measure is not None and quantity.unit is measure.unit and quantity.deviation is None

    def _usual_average(self, measure: Measure, earlier: Sequence[Window]) -> float | None:
        if not measure.metric or measure.metric.name not in SPREADS:
            return None
        average = measure.series._replace(metric="avg", definition="")
        records = [r for r in map(self._records.get, earlier) if r and average in r.layout.series]
        averages = [float(record.values[0, record.layout.series.index(average)]) for record in records]
        return median([each for each in averages if math.isfinite(each)] or [0.0])


def _spoils(earlier: Finding, finding: Finding) -> bool:
    """Whether an earlier finding's window is no fit comparison. One that broke a rule may still have been usual."""
    is_alike = (earlier.column, earlier.metric) == (finding.column, finding.metric)
    return is_alike and (earlier.kind != "rule" or finding.kind == "rule")


def _direction_of(finding: Finding) -> int | None:
    """1 if the value is too high, -1 if too low, 0 if it has not clearly moved, and None if there is none."""
    if isinstance(finding.detail, NotFinite):
        return 1
    if finding.value is None:
        return None
    if isinstance(finding.detail, Compared) and not finding.detail.is_unusual:
        return 0
    return (finding.excess > 0) - (finding.excess < 0)
