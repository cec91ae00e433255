"""Each metric as sums over rows, where it can be put so."""

from dataclasses import replace

from dq_dagster.explaining.cells import Summand
from dq_dagster.explaining.question import ROW_COUNT, Quantity
from dq_dagster.explaining.sums import one_if, read_sums
from dq_dagster.monitoring.metrics.builtin import REPEATED_ROWS
from dq_dagster.monitoring.metrics.plan import Measure, MetricPlan
from dq_dagster.project.lineage.names import mentioned_in
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import Column
from dq_dagster.wording.numbers import Unit

SMALLEST, LARGEST = ("min", "min_length"), ("max", "max_length")
SPREADS = ("stddev", "variance")


def columns_of(plan: MetricPlan) -> dict[str, Column]:
    """By name, the table's columns, and the fields and expressions that are measured of it."""
    fields = [measure.column for measure in plan.measures if measure.column and measure.column.sql]
    return {column.name: column for column in (*plan.columns.all, *fields, *plan.dimensions)}


def as_quantity(plan: MetricPlan, measure: Measure, reference: float | None) -> Quantity | None:
    """None if the metric cannot be split among rows, as a count of distinct values cannot.

    For a smallest or largest value `reference` is the limit that it has passed, and for a spread the usual average.
    """
    if measure.for_window or not measure.aggregate or measure.unit is Unit.TIME:
        return None
    if measure.metric is None:
        quantity = read_sums(measure.aggregate, plan.dialect)
        return quantity and replace(
            quantity, reads=frozenset(mentioned_in(measure.aggregate, plan.columns.names))
        )
    quantity = _of_built_in(plan.dialect, measure, reference)
    return quantity and replace(quantity, reads=frozenset([measure.column.name] if measure.column else ()))


def count_where(condition: str, unit: Unit, among: str = "true") -> Quantity:
    """The rows that meet a condition, as a count or as a percentage of those that meet `among`."""
    is_percent = unit is Unit.PERCENT
    return Quantity(
        summand=Summand.EVENTS,
        amount=one_if(condition),
        weight=one_if(among),
        is_ratio=is_percent,
        factor=100 if is_percent else 1,
        unit=unit,
    )


def count_repeats(values: tuple[str, ...], among: str = "true") -> Quantity:
    """The rows that repeat another row's values."""
    return replace(count_where(among, Unit.COUNT, among), repeats=values, deviation="repeated_rows")


def _of_built_in(dialect: Dialect, measure: Measure, reference: float | None) -> Quantity | None:
    assert measure.metric
    name, column = measure.metric.name, measure.column
    if name == "row_count":
        return ROW_COUNT
    if measure.metric is REPEATED_ROWS:
        return count_repeats((measure.aggregate.removeprefix("count(distinct ")[:-1],))
    if name in ("duplicate_rows", "duplicate_values"):
        return count_repeats(measure.group_by, f"{dialect.sql_of(column)} is not null" if column else "true")
    if column is None or measure.metric.of_groups or "distinct" in name:
        return None
    if measure.metric.is_count_or_rate:
        counted = measure.aggregate.removeprefix("count")
        return count_where(f"{counted} is {'' if measure.metric.complement else 'not '}null", measure.unit)
    is_length = name.endswith("_length")
    number = dialect.length(dialect.sql_of(column)) if is_length else dialect.for_moments(column)
    average = Quantity(
        summand=Summand.VALUES,
        amount=number,
        weight=one_if(f"({number}) is not null"),
        is_ratio=True,
        unit=measure.unit,
        number=None if is_length else number,
    )
    if name == "sum":
        # A value that is lost lowers a sum, although it leaves the average as it was.
        return replace(average, weight="1", is_ratio=False)
    if name in ("avg", "avg_length"):
        return average
    if reference is None:
        return None
    literal = dialect.as_double(dialect.float_literal(reference))
    if name in SPREADS:
        return replace(average, amount=f"power({number} - {literal}, 2)", unit=None)
    # A float of four bytes may differ from its printed limit in the digits that it does not have.
    margin = dialect.float_literal(abs(reference) * 1e-6 * dialect.is_single_precision(column))
    beyond = f"{number} < {literal} - {margin}" if name in SMALLEST else f"{number} > {literal} + {margin}"
    return replace(count_where(beyond, Unit.COUNT), number=average.number, deviation="outlying_rows")
