"""Fixed limits, and limits on the change since an earlier window."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

from dq_dagster.model.results import Finding
from dq_dagster.monitoring.checks.part import Part
from dq_dagster.monitoring.metrics.builtin import FRESHNESS
from dq_dagster.project.config.settings import Rule
from dq_dagster.rendering import sentences
from dq_dagster.wording import counted


@dataclass(frozen=True)
class Skipped:
    """A rule that could not be checked."""

    column: str | None
    metric: str
    note: str


def check_rules(part: Part, clock: datetime) -> Iterator[tuple[int, Finding | Skipped | None]]:
    """Each rule's result in each reported window; None if it is kept. An open window has only ceilings."""
    plan = part.grid.plan
    for rule in plan.rules:
        if rule.has_limits and rule.per_dimension == (part.segment is not None):
            for series in plan.covered_by(rule):
                for window in part.reported:
                    yield window, _check(part, rule, window, series, clock)


def _check(part: Part, rule: Rule, window: int, series: int, clock: datetime) -> Finding | Skipped | None:
    grid, measure = part.grid, part.grid.plan.measures[series]
    record, value = grid.records[window], float(part.values[window, series])
    assert record is not None
    if not record.complete and rule.max is None:
        return None
    if math.isnan(value):
        return _skipped(part, series, "it has no value")
    if measure.metric is FRESHNESS and record.window.end > clock:
        # Freshness is counted to the window's end, and time that is yet to come is no delay.
        value = max(value - (record.window.end - clock).total_seconds(), 0.0)
    low = rule.min if rule.min is not None and record.complete else -math.inf
    high = math.inf if rule.max is None else rule.max
    if not low <= value <= high:
        message = sentences.beyond_limit(measure, value, low if value < low else high)
        return part.finding("rule", rule.severity or "error", (window, series), (value, low, high), message)
    return _check_change(part, rule, window, series) if record.complete else None


def _check_change(part: Part, rule: Rule, window: int, series: int) -> Finding | Skipped | None:
    if rule.max_change_percent is None:
        return None
    grid, then = part.grid, part.grid.earlier(window, rule.periods_ago)
    when = f"{counted(rule.periods_ago, 'window' if grid.schedule.span else grid.schedule.grain)} earlier"
    if then is None or not grid.is_history[then] or math.isnan(part.values[then, series]):
        return _skipped(part, series, f"it has no value {when}")
    value, earlier = float(part.values[window, series]), float(part.values[then, series])
    # In exact arithmetic on the numbers as they are written, so that 1.1 is 10% above 1.0 and no more.
    now, before, limit = (Fraction(repr(number)) for number in (value, earlier, rule.max_change_percent))
    margin = abs(before) * limit / 100
    if abs(now - before) <= margin:
        return None
    message = sentences.changed_too_much(
        grid.plan.measures[series], value, earlier, rule.max_change_percent, when
    )
    numbers = (value, float(before - margin), float(before + margin))
    return part.finding("rule", rule.severity or "error", (window, series), numbers, message)


def _skipped(part: Part, series: int, why: str) -> Skipped:
    column, metric, _ = part.grid.plan.layout.series[series]
    where = "" if part.segment is None else " for some dimension values"
    return Skipped(
        column, metric, f"The rule on {sentences.series_label(column, metric)} was skipped{where}: {why}."
    )
