"""The quantities behind findings about a share of the rows."""

from dataclasses import replace

from dq_dagster.explaining.queries import equals
from dq_dagster.explaining.question import ROW_COUNT, Quantity
from dq_dagster.model.finding import Finding, UnusualShare
from dq_dagster.model.share import COMMONEST, FORMATS, HOURS, OF_VALUES, REPEATS
from dq_dagster.monitoring.causes.quantities import columns_of, count_repeats, count_where
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.metrics.profiling import classes_of
from dq_dagster.monitoring.scan.profile_queries import trait_tests
from dq_dagster.wording.numbers import Unit


def share_as_quantity(plan: MetricPlan, finding: Finding, detail: UnusualShare) -> Quantity | None:
    """None if no part of the rows could be blamed, as when the whole day has moved."""
    if finding.metric == HOURS:
        return None if detail.clock_shift else ROW_COUNT
    if has_lost_rows(finding, detail):
        return ROW_COUNT
    profiled = {value.name: value.sql for value in (plan.profile.values if plan.profile else ())}
    if (sql := profiled.get(str(finding.column))) is None:
        return None
    is_filled = f"({sql}) is not null"
    if finding.metric == REPEATS:
        quantity = count_repeats((sql,), is_filled)
    elif finding.metric == COMMONEST:
        # Which value is stuck is not known, but its rows repeat each other.
        quantity = replace(count_repeats((sql,), is_filled), unit=None, deviation=None)
    elif condition := _condition_of(plan, finding, detail, sql):
        quantity = count_where(condition, Unit.PERCENT, is_filled)
    else:
        return None
    return replace(quantity, reads=frozenset([str(finding.column)]))


def has_lost_rows(finding: Finding, detail: UnusualShare) -> bool:
    """Whether a value's rows are missing, rather than having gone to another value."""
    return finding.metric in OF_VALUES and not detail.is_rise and not detail.counterparts


def _condition_of(plan: MetricPlan, finding: Finding, detail: UnusualShare, sql: str) -> str | None:
    """SQL for the rows that count towards the share. `sql` gives the profiled value."""
    if finding.metric in OF_VALUES:
        column = columns_of(plan).get(str(finding.column))
        tests = [equals(plan.dialect, column, name) for name in detail.names] if column else []
        return f"({' or '.join(tests)})" if tests else None
    trait = FORMATS[str(finding.metric)]
    if classes := classes_of(trait):
        return f"({sql}) in ({', '.join(map(str, classes))})"
    return trait_tests(plan.dialect, sql, sql)[trait]
