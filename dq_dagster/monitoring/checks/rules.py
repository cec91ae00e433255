"""Holding windows to fixed bounds, to limits on the change since an earlier window, and to other tables."""

import math
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction

import numpy as np

from dq_dagster.model.finding import BeyondBound, ChangedTooMuch, Finding, Mismatch, NotFinite
from dq_dagster.model.series import Series, parent_in
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.checks.segment_series import SegmentSeries
from dq_dagster.monitoring.metrics.builtin import FRESHNESS
from dq_dagster.monitoring.metrics.plan import Measure, MetricPlan
from dq_dagster.project.config.rules import BoundsRule, ChangeRule, MatchRule, TuningRule
from dq_dagster.warehouse.types import Kind
from dq_dagster.wording import counted
from dq_dagster.wording.numbers import Unit
from dq_dagster.wording.series import series_label

#: Even an exact sum is rounded a few times on its way from the warehouse.
_FEWEST_ROUNDINGS = 4


@dataclass(frozen=True)
class SkippedRule:
    """A rule that could not be checked on one series."""

    column: str | None
    metric: str
    note: str
    #: It is about a segment that has no rows in the window, so no row went unchecked.
    had_no_rows_to_check: bool = False


#: None if the rule holds.
RuleResult = Finding | SkippedRule | None


def check_rules(subject: SegmentSeries, clock: datetime) -> Iterator[tuple[int, RuleResult]]:
    """Each reported window, with the result of each rule on each series that it covers."""
    plan, rules_on = subject.grid.plan, Counter[int]()
    for rule in plan.rules:
        if isinstance(rule, TuningRule) or rule.per_dimension != (subject.segment is not None):
            continue
        for series in plan.covered_by(rule):
            rules_on[series] += 1
            for window in subject.reported:
                if isinstance(rule, BoundsRule):
                    result = _check_bounds(subject, rule, window, series, clock)
                elif isinstance(rule, MatchRule):
                    result = _check_match(subject, rule, window, series)
                else:
                    result = _check_change(subject, rule, window, series)
                if isinstance(result, Finding) and rules_on[series] > 1:
                    result = replace(result, variant=str(rules_on[series]))
                yield window, result
    if subject.segment is None:
        yield from _skip_uncounted_orphans(subject)


def skip_unmeasured_segments(plan: MetricPlan, record: WindowRecord) -> Iterator[SkippedRule]:
    """The per-dimension rules that were skipped, because the cap left segments out or the window has none."""
    if record.left_out or not record.segments:
        why = (
            "dimension values beyond max_dimension_values" if record.left_out else "lack of dimension values"
        )
        for rule in plan.rules:
            for at in plan.covered_by(rule) if rule.has_limits and rule.per_dimension else ():
                column, metric, _ = plan.layout.series[at]
                yield SkippedRule(
                    column, metric, f"The rule on {series_label(column, metric)} was skipped for {why}."
                )


def _check_bounds(
    subject: SegmentSeries, rule: BoundsRule, window: int, series: int, clock: datetime
) -> RuleResult:
    record, value = subject.grid.record_of(window), float(subject.values[window, series])
    low, high = rule.limits(subject.grid.schedule.calendar.zone)
    # More rows may yet come in a window that has not ended, so it cannot break a `min`.
    low = low if record.complete else -math.inf
    if (low, high) == (-math.inf, math.inf):
        return None
    if subject.grid.plan.measures[series].metric is FRESHNESS and record.window.end > clock:
        # Freshness is counted to the window's end, and time that is yet to come is no delay.
        value = float(np.maximum(value - (record.window.end - clock).total_seconds(), 0.0))
    unit = subject.unit_of(series)
    detail: BeyondBound | NotFinite
    if value < low or value > high:
        detail = BeyondBound(unit=unit, side="min" if value < low else "max")
    elif rows := _non_finite_rows(subject, window, series):
        detail = NotFinite(unit=unit, rows=rows)
    else:
        return _skip(subject, window, series, "it has no value") if math.isnan(value) else None
    finding = subject.make_finding(window, series, "rule", rule.severity, detail, (low, high))
    return replace(finding, value=value if math.isfinite(value) else None)


def _non_finite_rows(subject: SegmentSeries, window: int, series: int) -> int:
    """How many NaNs and infinities a statistic has left out. A count or a rate leaves out none."""
    measure = subject.grid.plan.measures[series]
    counter = subject.grid.place_of.get(Series(measure.series.column, "non_finite_count"))
    if counter is None or measure.metric is None or measure.metric.is_count_or_rate:
        return 0
    return int(np.nan_to_num(subject.values[window, counter]))


def _check_change(subject: SegmentSeries, rule: ChangeRule, window: int, series: int) -> RuleResult:
    grid, value = subject.grid, float(subject.values[window, series])
    if not grid.record_of(window).complete:
        return None
    if not math.isfinite(value):
        return _skip(subject, window, series, "it has no value")
    then, period = (
        grid.earlier(window, rule.periods_ago),
        "window" if grid.schedule.span else grid.schedule.grain,
    )
    if then is None or not grid.is_history[then] or not math.isfinite(subject.values[then, series]):
        return _skip(subject, window, series, f"it has no value {counted(rule.periods_ago, period)} earlier")
    earlier = float(subject.values[then, series])
    # In exact arithmetic on the numbers as they are written, so that 1.1 is 10% above 1.0 and no more.
    now, before, percent = (Fraction(repr(number)) for number in (value, earlier, rule.max_change_percent))
    margin = abs(before) * percent / 100
    if abs(now - before) <= margin:
        return None
    detail = ChangedTooMuch(
        unit=subject.unit_of(series),
        earlier=earlier,
        max_change_percent=rule.max_change_percent,
        periods_ago=rule.periods_ago,
        period=period,
    )
    band = (float(before - margin), float(before + margin))
    return subject.make_finding(window, series, "rule", rule.severity, detail, band)


def _check_match(subject: SegmentSeries, rule: MatchRule, window: int, series: int) -> RuleResult:
    plan, record = subject.grid.plan, subject.grid.record_of(window)
    counterpart, value = plan.counterparts[rule], float(subject.values[window, series])
    other, name = record.reading_of(counterpart.key), counterpart.table.name
    if not record.complete:
        return None
    if other is None or other.problem or counterpart.plan is None:
        return _skip(subject, window, series, (other and other.problem) or f"{name} was not measured")
    if not (record.rows or other.rows):
        return _skip(subject, window, series, f"neither this table nor {name} has rows in the window")
    if math.isnan(value) and other.value is None:
        return _skip(subject, window, series, "it has no value")
    unit, theirs = subject.unit_of(series), counterpart.plan.measures[counterpart.place]
    if rows := _non_finite_rows(subject, window, series):
        not_finite = NotFinite(unit=unit, rows=rows)
        return subject.make_finding(window, series, "rule", rule.severity, not_finite, (math.nan, math.nan))
    wanted = math.nan if other.value is None else other.value
    margin = abs(wanted) * rule.within_percent / 100
    noise = _rounding_error(plan.measures[series], value, record.rows) + _rounding_error(
        theirs, wanted, other.rows
    )
    # An empty table has no nulls or duplicates either, which shows nothing.
    if other.rows and abs(value - wanted) <= margin + noise:
        return None
    detail = Mismatch(
        unit=unit,
        table=name,
        table_id=counterpart.table.id,
        series=theirs.series,
        value=other.value,
        has_rows=bool(other.rows),
        within_percent=rule.within_percent,
    )
    return subject.make_finding(
        window, series, "rule", rule.severity, detail, (wanted - margin, wanted + margin)
    )


def _rounding_error(measure: Measure, value: float, rows: int) -> float:
    """How far from the truth a measured value may be. A sum of floats is rounded once for each row."""
    is_of_floats = measure.column is None or measure.column.kind is Kind.FLOAT
    if is_of_floats and measure.unit in (Unit.VALUE, Unit.SIZE) and math.isfinite(value):
        return max(abs(value), 1.0) * max(rows, _FEWEST_ROUNDINGS) * sys.float_info.epsilon
    return abs(value) * _FEWEST_ROUNDINGS * sys.float_info.epsilon if math.isfinite(value) else 0.0


def _skip_uncounted_orphans(subject: SegmentSeries) -> Iterator[tuple[int, SkippedRule]]:
    """A foreign key is a promise, like a rule. A window in which it could not be checked has not passed."""
    for column, metric, definition in (m.series for m in subject.grid.plan.measures if m.parent):
        for window in subject.reported:
            if failure := subject.grid.record_of(window).reading_of(definition):
                note = f"{column} could not be looked up in {parent_in(definition)}: {failure.problem}"
                yield window, SkippedRule(column, metric, note)


def _skip(subject: SegmentSeries, window: int, series: int, why: str) -> SkippedRule:
    column, metric, _ = subject.grid.plan.layout.series[series]
    where = "" if subject.segment is None else " for some dimension values"
    note = f"The rule on {series_label(column, metric)} was skipped{where}: {why}."
    return SkippedRule(column, metric, note, subject.segment is not None and not subject.values[window, 0])
