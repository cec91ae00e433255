"""Holding windows to fixed bounds, and to limits on the change since an earlier window."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction

from dq_dagster.model.finding import BeyondBound, ChangedTooMuch, Finding
from dq_dagster.monitoring.checks.segment_series import SegmentSeries
from dq_dagster.monitoring.metrics.builtin import FRESHNESS
from dq_dagster.project.config.rules import BoundsRule, ChangeRule, TuningRule
from dq_dagster.wording import counted
from dq_dagster.wording.series import series_label


@dataclass(frozen=True)
class SkippedRule:
    """A rule that could not be checked on one series."""

    column: str | None
    metric: str
    note: str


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
                else:
                    result = _check_change(subject, rule, window, series)
                if isinstance(result, Finding) and rules_on[series] > 1:
                    result = replace(result, variant=str(rules_on[series]))
                yield window, result


def _check_bounds(
    subject: SegmentSeries, rule: BoundsRule, window: int, series: int, clock: datetime
) -> RuleResult:
    record, value = subject.grid.record_of(window), float(subject.values[window, series])
    # More rows may yet come in a window that has not ended, so it cannot break a `min`.
    low = rule.min if record.complete else -math.inf
    if (low, rule.max) == (-math.inf, math.inf):
        return None
    if math.isnan(value):
        return _skip(subject, series, "it has no value")
    if subject.grid.plan.measures[series].metric is FRESHNESS and record.window.end > clock:
        # Freshness is counted to the window's end, and time that is yet to come is no delay.
        value = max(value - (record.window.end - clock).total_seconds(), 0.0)
    if low <= value <= rule.max:
        return None
    detail = BeyondBound(unit=subject.unit_of(series), side="min" if value < low else "max")
    finding = subject.make_finding(window, series, "rule", rule.severity, detail, (low, rule.max))
    return replace(finding, value=value if math.isfinite(value) else None)


def _check_change(subject: SegmentSeries, rule: ChangeRule, window: int, series: int) -> RuleResult:
    grid, value = subject.grid, float(subject.values[window, series])
    if not grid.record_of(window).complete:
        return None
    if not math.isfinite(value):
        return _skip(subject, series, "it has no value")
    then, period = (
        grid.earlier(window, rule.periods_ago),
        "window" if grid.schedule.span else grid.schedule.grain,
    )
    if then is None or not grid.is_history[then] or not math.isfinite(subject.values[then, series]):
        return _skip(subject, series, f"it has no value {counted(rule.periods_ago, period)} earlier")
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


def _skip(subject: SegmentSeries, series: int, why: str) -> SkippedRule:
    column, metric, _ = subject.grid.plan.layout.series[series]
    where = "" if subject.segment is None else " for some dimension values"
    return SkippedRule(
        column, metric, f"The rule on {series_label(column, metric)} was skipped{where}: {why}."
    )
