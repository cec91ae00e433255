"""The built-in metrics: what each asks of the warehouse. Their wording is in `wording.series`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from dq_dagster.model.series import OF_TIMES, ORPHANS
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import NUMBERS, TIMES, Column, Kind
from dq_dagster.wording.numbers import Unit

#: In a metric `of_groups`, the number of rows that share a value.
COPIES = "dq_copies"

ANY = frozenset(Kind)
TEXT = frozenset({Kind.TEXT})
BOOLEAN = frozenset({Kind.BOOLEAN})


@dataclass(frozen=True)
class MetricInput:
    """What a metric is taken of: one column, or for a table metric all of them."""

    dialect: Dialect
    column: Column | None = None
    parameters: Mapping[str, Any] | None = None
    #: For a table metric, the SQL of the values that tell one row from another.
    row: tuple[str, ...] = ()

    @property
    def of(self) -> Column:
        assert self.column is not None
        return self.column

    @property
    def name(self) -> str:
        return self.dialect.sql_of(self.of)


@dataclass(frozen=True)
class Metric:
    """An aggregate, and the little arithmetic that is left to Python so that metrics can share aggregates."""

    name: str
    unit: Unit
    aggregate: Callable[[MetricInput], str]
    #: The columns that it applies to; None for a table metric.
    kinds: frozenset[Kind] | None = None
    #: Take the rows that the aggregate did not count.
    complement: bool = False
    square_root: bool = False
    #: The aggregate runs over groups of equal values, not over rows, and takes a query of its own.
    of_groups: bool = False
    takes_regex: bool = False

    @property
    def is_count_or_rate(self) -> bool:
        return self.unit in (Unit.COUNT, Unit.PERCENT)

    def as_sql(self, subject: MetricInput) -> str:
        """The whole metric as one expression, for users' macros that build on it."""
        sql = self.aggregate(subject)
        sql = f"(count(*) - {sql})" if self.complement else sql
        sql = f"sqrt({sql})" if self.square_root else sql
        return percentage(subject.dialect, sql, "count(*)") if self.unit is Unit.PERCENT else sql


def percentage(dialect: Dialect, part: str, total: str) -> str:
    return f"(100 * {dialect.as_double(f'({part})')} / nullif({total}, 0))"


def _with_percent(
    names: tuple[str, str], aggregate: Callable[[MetricInput], str], kinds: frozenset[Kind], **options: bool
) -> list[Metric]:
    return [
        Metric(names[0], Unit.COUNT, aggregate, kinds, **options),
        Metric(names[1], Unit.PERCENT, aggregate, kinds, **options),
    ]


def _extreme(function: str) -> Callable[[MetricInput], str]:
    return lambda s: s.dialect.extreme(function, s.of)


def _variance(s: MetricInput) -> str:
    return f"var_samp({s.dialect.for_moments(s.of)})"


def _of_lengths(function: str) -> Callable[[MetricInput], str]:
    return lambda s: f"{function}({s.dialect.length(s.name)})"


def _counting(condition: str) -> Callable[[MetricInput], str]:
    return lambda s: s.dialect.count_if(condition.format(s.name))


def _non_finite(s: MetricInput) -> str:
    return s.dialect.count_if(f"not ({s.dialect.is_finite(s.of) or 'true'})")


def _matches(s: MetricInput) -> str:
    pattern = str((s.parameters or {})["regex"])
    return s.dialect.count_if(s.dialect.regex_match(s.dialect.as_text(s.of), pattern))


def _distinct(s: MetricInput) -> str:
    return f"count(distinct {s.dialect.groupable(s.of)})"


def _of_groups(name: str, aggregate: str, kinds: frozenset[Kind] | None = ANY) -> Metric:
    return Metric(name, Unit.COUNT, lambda _: aggregate.format(COPIES), kinds, of_groups=True)


ROW_COUNT = Metric("row_count", Unit.COUNT, lambda _: "count(*)")
#: Worked out from the newest row, which the scan finds by itself.
FRESHNESS = Metric("freshness", Unit.SECONDS, lambda _: "")
REPEATED_ROWS = Metric(
    "repeated_rows_percent",
    Unit.PERCENT,
    lambda s: f"count(distinct {s.dialect.fingerprint(s.row)})",
    complement=True,
)
#: Counted by a query of its own, which also reads the parent table.
ORPHANS_PERCENT = Metric(ORPHANS, Unit.PERCENT, lambda _: "", ANY)
MIN = Metric("min", Unit.VALUE, _extreme("min"), NUMBERS)
MAX = Metric("max", Unit.VALUE, _extreme("max"), NUMBERS)

METRICS = {
    metric.name: metric
    for metric in (
        ROW_COUNT,
        FRESHNESS,
        REPEATED_ROWS,
        _of_groups("distinct_table_rows", "count(*)", None),
        MIN,
        MAX,
        Metric("avg", Unit.VALUE, lambda s: s.dialect.average(s.of), NUMBERS),
        Metric("sum", Unit.VALUE, lambda s: s.dialect.total(s.of), NUMBERS),
        Metric("stddev", Unit.SIZE, _variance, NUMBERS, square_root=True),
        Metric("variance", Unit.SIZE, _variance, NUMBERS),
        Metric("non_finite_count", Unit.COUNT, _non_finite, NUMBERS),
        Metric("min_length", Unit.LENGTH, _of_lengths("min"), TEXT),
        Metric("max_length", Unit.LENGTH, _of_lengths("max"), TEXT),
        Metric("avg_length", Unit.SIZE, _of_lengths("avg"), TEXT),
        Metric("count_true", Unit.COUNT, _counting("{}"), BOOLEAN),
        Metric("count_false", Unit.COUNT, _counting("not {}"), BOOLEAN),
        *_with_percent(("nulls_count", "nulls_percent"), lambda s: f"count({s.name})", ANY, complement=True),
        *_with_percent(("missing_count", "missing_percent"), _counting("{} <> ''"), TEXT, complement=True),
        *_with_percent(("zero_count", "zero_percent"), _counting("{} = 0"), NUMBERS),
        *_with_percent(("match_regex", "match_regex_percent"), _matches, ANY, takes_regex=True),
        *_with_percent(
            ("not_match_regex", "not_match_regex_percent"), _matches, ANY, takes_regex=True, complement=True
        ),
        Metric("distinct_values", Unit.COUNT, _distinct, ANY),
        Metric(
            "approx_distinct_values",
            Unit.COUNT,
            lambda s: s.dialect.approx_distinct(s.dialect.groupable(s.of)),
            ANY,
        ),
        _of_groups("duplicate_values", "count(case when {} > 1 then 1 end)"),
        _of_groups("duplicate_rows", "sum(case when {0} > 1 then {0} else 0 end)"),
        _of_groups("unique_rows", "count(case when {} = 1 then 1 end)"),
    )
}

#: Under the setting `approximate` this stands in for both counts of distinct values.
ESTIMATED_DISTINCT = replace(
    METRICS["approx_distinct_values"],
    aggregate=lambda s: s.dialect.estimated_distinct(s.dialect.groupable(s.of)),
)

#: These stand in for the metrics of their names on a column of dates or timestamps.
METRICS_OF_TIMES = {
    "min": Metric("min", Unit.TIME, lambda s: s.dialect.epoch(f"min({s.name})"), TIMES),
    "max": Metric("max", Unit.TIME, lambda s: s.dialect.epoch(f"max({s.name})"), TIMES),
}
#: The metrics that can count the combinations of several columns.
METRICS_OF_COMBINATIONS = {
    "distinct_values": _of_groups("distinct_values", "count(*)"),
    **{name: metric for name, metric in METRICS.items() if metric.of_groups and metric.kinds},
}

#: Metrics that carry the rounding error of a sum. Where all values are equal, the exact result replaces them.
MOMENTS = ("avg", "stddev", "variance")

_NULLS = ["nulls_count", "nulls_percent"]
BUILT_IN_GROUPS: Mapping[str, Any] = {
    "table_metrics": {"table": ["row_count", "freshness"]},
    "column_metrics": {
        "column": {
            "numeric": ["min", "max", "avg", "stddev", "variance", *_NULLS, "non_finite_count"],
            "text": ["min_length", "max_length", "avg_length", *_NULLS, "missing_count", "missing_percent"],
            "boolean": ["count_true", "count_false", *_NULLS],
            "other": _NULLS,
        }
    },
}


def unit_of(metric: str | None, definition: str | None = None) -> Unit:
    """The unit of a stored series."""
    if definition == OF_TIMES:
        return Unit.TIME
    if str(metric).startswith(ORPHANS):
        return Unit.PERCENT
    return METRICS[metric].unit if metric in METRICS else Unit.VALUE
