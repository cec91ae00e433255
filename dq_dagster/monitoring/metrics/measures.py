"""Collecting a table's measures: from a metric that is asked of a column to its series and its SQL."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dq_dagster.errors import SettingsError, unknown
from dq_dagster.model.digests import digest_json
from dq_dagster.model.series import OF_TIMES, ORPHANS, Series
from dq_dagster.monitoring.metrics.builtin import (
    ESTIMATED_DISTINCT,
    FRESHNESS,
    METRICS,
    METRICS_OF_TIMES,
    ORPHANS_PERCENT,
    REPEATED_ROWS,
    Metric,
    MetricInput,
)
from dq_dagster.monitoring.metrics.macros import MetricMacros
from dq_dagster.monitoring.metrics.parents import ParentLink
from dq_dagster.monitoring.metrics.plan import Measure
from dq_dagster.privacy.categories import may_hold_categories
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.config.rules import Rule
from dq_dagster.project.config.settings import MetricRequest
from dq_dagster.project.fields import Fields
from dq_dagster.project.time_filter import enclosed
from dq_dagster.warehouse.types import NUMBERS, TIMES, Column, Kind
from dq_dagster.wording.numbers import Unit


class _Private(SettingsError):
    """The metric would give a private column away. Named for a column it is an error; in a group it is left out."""


class Measures:
    """The measures that have been planned so far, in order. Each is there once, however often it is asked for."""

    def __init__(self, macros: MetricMacros, policy: TablePolicy) -> None:
        self._macros, self._policy = macros, policy
        self._columns, self._axis, self._settings = macros.columns, macros.axis, macros.table.settings
        self.dialect = macros.macros.warehouse.dialect
        self.fields = Fields(macros.macros.warehouse, str(macros.table.relation), self._columns)
        self._estimates = self._settings.approximate and self.dialect.estimates_distinct
        #: The names under which estimates are stored, by those that rules know them by.
        self.estimated = {"distinct_values": ESTIMATED_DISTINCT.name} if self._estimates else {}
        self._measures: dict[tuple[str | None, str], Measure] = {}

    def __iter__(self) -> Iterator[Measure]:
        return iter(self._measures.values())

    def covered_by(self, rule: Rule) -> list[Measure]:
        return [measure for measure in self if measure.is_covered_by(rule)]

    def find(self, name: str, key: str) -> Column:
        try:
            return self.fields.find(name)
        except SettingsError as error:
            raise SettingsError(f"{key}: {error}") from None

    def find_all(self, names: tuple[str, ...], key: str) -> tuple[Column, ...]:
        return tuple(dict.fromkeys(self.find(name, key) for name in names))

    def has(self, column: Column | None, metric: str) -> bool:
        if column:
            return (column.name, metric) in self._measures
        return any(name == metric for _, name in self._measures)

    def add_if_allowed(self, request: MetricRequest, column: Column | None) -> None:
        try:
            self.add(request, column)
        except _Private:
            return

    def add(self, request: MetricRequest, column: Column | None) -> None:
        parameters = request.parameters if isinstance(request.parameters, Mapping) else {}
        if metric := METRICS.get(request.name):
            name = str(parameters.get("name") or request.name)
            if self._estimates and metric.name in ("distinct_values", ESTIMATED_DISTINCT.name):
                metric = ESTIMATED_DISTINCT
                name = self.estimated.setdefault(name, f"approx_{name.removeprefix('approx_')}")
            measure = self._built_in(metric, column, request.parameters)
            if name != metric.name and measure.unit is not Unit.TIME:
                # A name that is given to another metric, such as an estimate, must not inherit the baseline.
                definition = digest_json([metric.name, measure.series.definition])
                measure = replace(measure, series=measure.series._replace(definition=definition))
        else:
            measure, name = self._custom(request, column), request.name
        # The same metric with other parameters is numbered; with the same ones it is measured once.
        label, number = name, 1
        while existing := self._measures.get((measure.series.column, label)):
            if existing.aggregate == measure.aggregate and existing.metric is measure.metric:
                return
            number += 1
            label = f"{name}_{number}"
        if label != measure.series.metric:
            measure = replace(measure, series=measure.series._replace(metric=label))
        self._measures[measure.series.column, label] = measure

    def add_for_unnamed_field(self, request: MetricRequest, field: Column) -> None:
        """Add a built-in metric of a struct's field. A field that may be personal gets only counts and rates."""
        metric = METRICS[request.name]
        if metric.is_count_or_rate or may_hold_categories(self._policy, field.name):
            measure = replace(self._built_in(metric, field, None), is_of_unnamed_field=True)
            self._measures.setdefault(measure.series[:2], measure)

    def add_combination(self, metric: Metric, columns: Sequence[Column]) -> None:
        """Add a metric that counts the combinations of several columns."""
        series = Series(", ".join(column.name for column in columns), metric.name)
        aggregate, row = (
            metric.aggregate(MetricInput(self.dialect)),
            tuple(map(self.dialect.groupable, columns)),
        )
        self._measures[series[:2]] = Measure(series, metric, aggregate, group_by=row)

    def add_orphans(self, link: ParentLink) -> None:
        earlier = sum(1 for measure in self if measure.parent and measure.parent.column == link.column)
        series = Series(link.column, ORPHANS + (f"_{earlier + 1}" if earlier else ""), link.definition)
        self._measures.setdefault(series[:2], Measure(series, ORPHANS_PERCENT, "", parent=link))

    def _built_in(self, metric: Metric, column: Column | None, parameters: Any) -> Measure:
        if column and column.is_from_json and metric.kinds and Kind.TEXT not in metric.kinds:
            column = self.dialect.convert(column, Kind.FLOAT if Kind.FLOAT in metric.kinds else Kind.BOOLEAN)
        if column and column.kind in TIMES:
            metric = METRICS_OF_TIMES.get(metric.name, metric)
        _check_use(metric, column, parameters)
        if column and self._policy.hides(column.name) and not metric.is_count_or_rate:
            raise _Private(
                f"{column.name} is private, so it has only counts and rates, and no {metric.name}."
            )
        if (
            metric is FRESHNESS
            and self._axis.time
            and (cause := self._policy.exposed_by(self._axis.time.sql))
        ):
            raise _Private(f"{cause}, and freshness would give its newest value away.")
        row = self._row(metric, column) if metric.of_groups or metric is REPEATED_ROWS else ()
        aggregate = metric.aggregate(MetricInput(self.dialect, column, parameters, row))
        definition = digest_json(parameters["regex"]) if metric.takes_regex else ""
        definition = "estimated" if metric is ESTIMATED_DISTINCT else definition
        definition = OF_TIMES if metric.unit is Unit.TIME else definition
        series = Series(column.name if column else None, metric.name, definition)
        return Measure(series, metric, aggregate, column, row if metric.of_groups else ())

    def _row(self, metric: Metric, column: Column | None) -> tuple[str, ...]:
        """The SQL of the values that tell one row from another."""
        if metric is not REPEATED_ROWS:
            return tuple(map(self.dialect.groupable, [column] if column else self._columns.all))
        # Times other than the time filter are left out, as a second load stamps its rows anew.
        # So is whatever `columns` leaves out, which would cost a columnar warehouse more to read.
        names = self._settings.columns
        columns = self._columns.all if names is None else self.find_all(names, "columns")
        values = [self.dialect.sql_of(c) for c in columns if c.kind not in (*TIMES, Kind.COMPLEX)]
        return tuple(dict.fromkeys([*values, self._axis.time.sql] if self._axis.time else values)) or ("1",)

    def _custom(self, request: MetricRequest, column: Column | None) -> Measure:
        parameters, for_window = request.parameters, None
        # A macro comes first, so that one of its parameters may be called sql.
        if rendered := self._macros.render(request.name, column, parameters):
            sql, for_window = rendered.sql, rendered.for_window
        elif isinstance(parameters, Mapping) and parameters.get("sql") is not None:
            sql = enclosed(str(parameters["sql"]))
        elif isinstance(parameters, Mapping | str) and not request.name.startswith(("match_", "not_match_")):
            raise SettingsError(
                f"{self._unknown_metric(request.name)} To define it, write {{{request.name}: {{sql: ...}}}}."
            )
        else:
            raise SettingsError(self._unknown_metric(request.name))
        if cause := self._policy.exposed_by(sql):
            raise _Private(f"{cause}, so {request.name} may count or test it, but not use its values.")
        series = Series(column.name if column else None, request.name, digest_json(" ".join(sql.split())))
        return Measure(series, None, sql, column, for_window=for_window)

    def _unknown_metric(self, name: str) -> str:
        if name == ORPHANS:
            return f"{name} follows dbt's foreign keys. To ask for it, give it a rule."
        return unknown(
            "metric", name, [*METRICS, *self._macros.names(), *(name for _, name in self._measures)]
        )


def _check_use(metric: Metric, column: Column | None, parameters: Any) -> None:
    if (column is None) != (metric.kinds is None):
        place = "a column metric; name its column" if column is None else "a table metric; it takes no column"
        raise SettingsError(f"{metric.name} is {place}.")
    if column and metric.kinds and column.kind not in metric.kinds:
        kinds = "numeric" if metric.kinds == NUMBERS else next(iter(metric.kinds)).value
        raise SettingsError(f"{metric.name} needs a {kinds} column, but {column.name} is {column.type}.")
    allowed = ("name", "regex") if metric.takes_regex else ("name",)
    if metric.takes_regex and not (isinstance(parameters, Mapping) and parameters.get("regex") is not None):
        raise SettingsError(f"{metric.name} needs a pattern. Write it as {{{metric.name}: {{regex: '^a'}}}}.")
    for key in parameters if isinstance(parameters, Mapping) else [parameters] if parameters else ():
        if key == "sql":
            raise SettingsError(f"{metric.name} is a built-in metric. Give your own another name.")
        if key not in allowed:
            raise SettingsError(f"{metric.name}: {unknown('parameter', str(key), allowed)}")
