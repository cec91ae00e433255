"""Planning the series that a table's rules are about, and refusing a rule that could never be checked."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dq_dagster.errors import SettingsError
from dq_dagster.model.series import ORPHANS
from dq_dagster.model.share import SHARE_METRICS
from dq_dagster.monitoring.metrics.builtin import (
    METRICS,
    METRICS_OF_COMBINATIONS,
    METRICS_OF_TIMES,
)
from dq_dagster.monitoring.metrics.measures import Measures
from dq_dagster.monitoring.metrics.parents import switches_off
from dq_dagster.monitoring.metrics.plan import Measure, is_about_times
from dq_dagster.project.config.rules import BoundsRule, ChangeRule, Rule, TuningRule
from dq_dagster.project.config.settings import MetricRequest, TableSettings
from dq_dagster.warehouse.types import Column, Kind
from dq_dagster.wording.numbers import Unit
from dq_dagster.wording.series import series_label


def plan_rules(settings: TableSettings, measures: Measures, chosen: Sequence[Column]) -> tuple[Rule, ...]:
    """Add what the rules need to `measures`, and give the rules with the columns' own names.

    A rule that names a column metric and no column covers those of the `chosen` columns that the metric applies to.
    """
    if not settings.rules:
        return ()
    if not settings.dimensions and any(rule.per_dimension for rule in settings.rules):
        raise SettingsError("rules: per_dimension needs dq_dimensions.")
    asked = {measure.series for measure in measures}
    rules = [planned for rule in settings.rules for planned in _plan_rule(rule, measures, chosen)]
    for rule in rules:
        _check_fit(rule, measures.covered_by(rule))
        _add_non_finite_counts(rule, measures)
    return (*rules, *_leave_times_unjudged(rules, [m for m in measures if m.series not in asked]))


def _plan_rule(rule: Rule, measures: Measures, chosen: Sequence[Column]) -> Iterator[Rule]:
    """Several columns get a rule each, unless the metric is about their combinations."""
    columns = measures.find_all(rule.columns, "rules")
    rule = replace(rule, columns=tuple(column.name for column in columns))
    if rule.metric == ORPHANS:
        if not (measures.covered_by(rule) or switches_off(rule)):
            raise SettingsError(f"rules: {ORPHANS} needs a relationships test or a foreign key there.")
        yield rule
    elif rule.metric in SHARE_METRICS:
        if rule.has_limits or rule.per_dimension:
            raise SettingsError(
                f"rules: {rule.metric} takes only `anomaly`, with no bound and no per_dimension."
            )
        yield from [replace(rule, columns=(column.name,)) for column in columns] or [rule]
    elif len(columns) > 1 and (metric := METRICS_OF_COMBINATIONS.get(rule.metric or "")):
        measures.add_combination(metric, columns)
        yield rule
    else:
        name = rule.metric and measures.estimated.get(rule.metric, rule.metric)
        for column in columns or [None]:
            if name:
                _add_series(rule, name, column, measures, chosen)
            yield replace(rule, metric=name, columns=(column.name,) if column else ())


def _add_series(
    rule: Rule, name: str, column: Column | None, measures: Measures, chosen: Sequence[Column]
) -> None:
    request, metric = MetricRequest(name=name), METRICS.get(name)
    if is_about_times(rule):
        if (metric := METRICS_OF_TIMES.get(name)) is None:
            raise SettingsError(f"rules: only min and max take a date as a bound. Give {name} a number.")
        if column and column.is_from_json:
            column = measures.dialect.convert(column, Kind.TIMESTAMP_TZ)
    if column is None and metric and metric.kinds and not metric.takes_regex:
        for candidate in chosen:
            if candidate.kind in metric.kinds and (rule.has_limits or not measures.has(None, name)):
                measures.add_if_allowed(request, candidate)
    elif not measures.has(column, name):
        measures.add(request, column)


def _check_fit(rule: Rule, covered: list[Measure]) -> None:
    """Refuse a rule that could never be checked on the series that it covers."""
    if rule.has_limits and not covered:
        raise SettingsError(f"rules: {rule.metric} applies to none of the monitored columns.")
    for measure in covered:
        if rule.per_dimension and measure.for_window:
            raise SettingsError(
                f"rules: {rule.metric} applies the window itself, so it has no value per dimension."
            )
        if rule.per_dimension and measure.parent:
            raise SettingsError(f"rules: {rule.metric} has no value per dimension.")
        label, holds_times = series_label(*measure.series[:2]), measure.unit is Unit.TIME
        if isinstance(rule, BoundsRule) and rule.is_of_times != holds_times:
            fix = "a time, so write its bounds like 2024-12-31" if holds_times else "a number, not a time"
            raise SettingsError(f"rules: {label} is {fix}.")
        if isinstance(rule, ChangeRule) and holds_times:
            raise SettingsError(f"rules: {label} is a time, which has no percentages. Give it min or max.")


def _add_non_finite_counts(rule: Rule, measures: Measures) -> None:
    """Statistics leave out NaN and infinities, so a rule on one must also know whether there are any."""
    for measure in measures.covered_by(rule) if rule.has_limits else ():
        column, metric = measure.column, measure.metric
        if column and metric and not metric.is_count_or_rate and measures.dialect.is_finite(column):
            measures.add(MetricRequest(name="non_finite_count"), column)


def _leave_times_unjudged(rules: Sequence[Rule], only_for_rules: Sequence[Measure]) -> Iterator[Rule]:
    """The newest date moves on every day, so the detector judges it only where that was asked for."""
    tuning = [rule for rule in rules if isinstance(rule, TuningRule) and rule.metric]
    for measure in only_for_rules:
        column, metric, _ = measure.series
        if column and measure.unit is Unit.TIME and not any(map(measure.is_covered_by, tuning)):
            yield TuningRule(metric=metric, columns=(column,), per_dimension=False, detector=None)
