"""How two measurements of one window differ, beyond what the rows that came or went can account for."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dq_dagster.model.series import ABSENCE_METRICS, Series
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.detectors.timeline import Flags, Floats
from dq_dagster.monitoring.metrics.plan import Measure, MetricPlan
from dq_dagster.wording.numbers import Unit

#: One row can move these by any amount.
_NOT_COMPARED = ("freshness", "min", "max", "variance", "min_length", "max_length")
#: These rise when values are lost, and fall when they are filled in.
_GAPS = (*ABSENCE_METRICS, "non_finite_count")
_AMOUNTS = ("avg", "sum", "stddev")
#: The series that hold a mean's lowest and highest value.
_BOUNDS = {"avg": ("min", "max"), "sum": ("min", "max"), "avg_length": ("min_length", "max_length")}
_KEY_NAME = re.compile(r"(?i:(^|_)(id|key|sk|pk))$|[a-z]I[dD]$")
#: Sums of floats differ by this share from one query to the next.
_NOISE = 1e-9


@dataclass(frozen=True)
class SeriesChange:
    """One series of a window's total that has another value now."""

    #: The series' place in the plan.
    at: int
    series: Series
    before: float
    after: float
    #: The window's row counts at the two times.
    rows: tuple[float, float]
    #: Negative for a fall. For counts and rates it is a share of the rows, and otherwise of the earlier value.
    size: float
    #: It is the kind of change that updating a status makes: in text or flags, or a gap that is filled in.
    is_update: bool = False

    @property
    def is_of_rows(self) -> bool:
        return self.at == 0

    @property
    def is_loss_of_most_rows(self) -> bool:
        return self.is_of_rows and self.size < -0.5

    @property
    def is_of_gaps(self) -> bool:
        return self.series.metric in _GAPS


def find_changes(plan: MetricPlan, before: Floats, after: Floats) -> list[SeriesChange]:
    """How a window's totals, in the plan's order, have changed.

    Rows that arrive in an empty window are no change.
    """
    if not before[0]:
        return []
    rows = float(before[0]), float(after[0])
    changes = (
        [SeriesChange(0, plan.layout.series[0], *rows, rows, rows[1] / rows[0] - 1)]
        if rows[0] != rows[1]
        else []
    )
    return [*changes, *_MeasurementPair(plan, before, after).changes()] if after[0] else changes


def has_changed(stored: WindowRecord, fresh: WindowRecord) -> bool:
    """Whether any total differs at all. Freshness is left out, as an empty window takes it from its neighbours."""
    compared = [series.metric != "freshness" for series in fresh.layout.series]
    return bool(differ(reshape_like(fresh, stored, stored.values)[0], fresh.values[0])[compared].any())


def differ(before: Floats, after: Floats) -> Flags:
    return ~np.isclose(before, after, rtol=_NOISE, atol=0, equal_nan=True)


def reshape_like(fresh: WindowRecord, stored: WindowRecord, values: Floats) -> Floats:
    """Values of a stored record, in the rows and columns of a fresh one.

    A series that was not measured then takes its fresh value, so that it counts as unchanged.
    A segment that did not exist then has no values.
    """
    if (stored.layout, stored.segments) == (fresh.layout, fresh.segments):
        return values
    columns = {series: at for at, series in enumerate(stored.layout.series)}
    shared = [at for at, series in enumerate(fresh.layout.series) if series in columns]
    sources = [columns[fresh.layout.series[at]] for at in shared]
    reshaped = fresh.values.copy()
    reshaped[0, shared] = values[0, sources]
    if stored.layout.dimensions == fresh.layout.dimensions:
        rows = dict(zip(stored.segments, values[1:], strict=True))
        for at, segment in enumerate(fresh.segments, start=1):
            reshaped[at, shared] = rows[segment][sources] if segment in rows else np.nan
    return reshaped


def per_row(measure: Measure, value: float, rows: float) -> float:
    """A value in a form that does not depend on how many rows its window has. Rates become shares of 1."""
    if measure.unit is Unit.COUNT or _name_of(measure) == "sum":
        return value / rows
    return value / 100 if measure.unit is Unit.PERCENT else value


def is_key(column: str | None) -> bool:
    """Whether a column is named like a key.

    Late rows and rebuilds give keys any numbers, so they are not compared.
    """
    return bool(column and _KEY_NAME.search(column))


def _name_of(measure: Measure) -> str:
    return measure.metric.name if measure.metric else "custom"


class _MeasurementPair:
    def __init__(self, plan: MetricPlan, before: Floats, after: Floats) -> None:
        self._plan, self._before, self._after = plan, before, after
        self._places = {series[:2]: at for at, series in enumerate(plan.layout.series)}
        self._rows = float(before[0]), float(after[0])
        #: The share of the rows that came or went.
        self._moved = float(abs(after[0] - before[0]) / max(after[0], before[0]))

    def changes(self) -> Iterator[SeriesChange]:
        for at in np.flatnonzero(differ(self._before, self._after)).tolist():
            measure = self._plan.measures[at]
            name, column = _name_of(measure), measure.series.column
            is_ignored = name in _NOT_COMPARED or (name in _AMOUNTS and is_key(column))
            # The time column's nulls are the rows without a time, which are not the window's own.
            if at == 0 or is_ignored or (name in _GAPS and column == self._plan.time_column):
                continue
            before, after = float(self._before[at]), float(self._after[at])
            if size := self._size(measure, before, after):
                is_loss = name in (*_GAPS, "repeated_rows_percent") and size > 0
                is_rewrite = name in _AMOUNTS and not math.isnan(before)
                yield SeriesChange(
                    at, measure.series, before, after, self._rows, size, not (is_loss or is_rewrite)
                )

    def _size(self, measure: Measure, before: float, after: float) -> float:
        name, column = _name_of(measure), measure.series.column
        if math.isnan(before) or math.isnan(after):
            return 0.0 if name == "stddev" else 1.0 if math.isnan(before) else -1.0
        old, new = per_row(measure, before, self._before[0]), per_row(measure, after, self._after[0])
        if name == "repeated_rows_percent":
            return float(new - old)
        if measure.unit in (Unit.COUNT, Unit.PERCENT):
            scale, allowance = 1.0, self._moved
        else:
            # A mean near zero is held against the spread of its values.
            scale = max(abs(old), np.nan_to_num(self._values(column, "stddev")[0]) / 4) or abs(new)
            allowance = self._allowance(name, column, scale)
        return math.copysign(max(abs(new - old) - allowance, 0.0) / scale, new - old) if scale else 0.0

    def _allowance(self, name: str, column: str | None, scale: float) -> float:
        """The most that a value can move through rows that came, went, or had their gaps filled in."""
        filled = 1 - np.nan_to_num(self._values(column, "nulls_percent")) / 100
        moved = self._moved + abs(filled[1] - filled[0]) / (filled.max() or 1)
        if not moved:
            return 0.0
        if name == "stddev":
            return math.inf
        extremes = np.ravel([self._values(column, bound) for bound in _BOUNDS.get(name, ())])
        is_bounded = len(extremes) and np.isfinite(extremes).all()
        return float(moved * (np.ptp(extremes) if is_bounded else 3 * scale))

    def _values(self, column: str | None, metric: str) -> Floats:
        """A series' value before and after. Both are NaN if it is not measured."""
        at = self._places.get((column, metric))
        return np.full(2, np.nan) if at is None else np.array([self._before[at], self._after[at]])
