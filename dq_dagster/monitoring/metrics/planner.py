"""From a table's settings and columns to the series that are measured."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from dq_dagster.errors import SettingsError, unknown
from dq_dagster.model.digests import digest_json
from dq_dagster.model.series import OF_TIMES, Series
from dq_dagster.monitoring.metrics.builtin import (
    ESTIMATED_DISTINCT,
    FRESHNESS,
    METRICS,
    METRICS_OF_COMBINATIONS,
    METRICS_OF_TIMES,
    ORPHANS_PERCENT,
    REPEATED_ROWS,
    ROW_COUNT,
    Metric,
    MetricInput,
)
from dq_dagster.monitoring.metrics.macros import MetricMacros
from dq_dagster.monitoring.metrics.parents import plan_orphans, switches_off
from dq_dagster.monitoring.metrics.plan import Measure, MetricPlan, is_about_times, known_groups
from dq_dagster.monitoring.metrics.profiling import ProfilePlan, ProfilePlanner, find_keys, is_profiled
from dq_dagster.monitoring.scan.time_axis import choose_axis
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.config.rules import BoundsRule, ChangeRule, Rule, TuningRule
from dq_dagster.project.config.settings import MetricGroup, MetricRequest, ProjectSettings
from dq_dagster.project.config.tables import Table
from dq_dagster.project.fields import Fields
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.project.time_filter import enclosed
from dq_dagster.warehouse.types import NUMBERS, TIMES, Column, Columns, Kind
from dq_dagster.wording.numbers import Unit
from dq_dagster.wording.series import series_label

_SECTIONS = {**dict.fromkeys(NUMBERS, "numeric"), Kind.TEXT: "text", Kind.BOOLEAN: "boolean"}


class _Private(SettingsError):
    """The metric would give a private column away. Named for a column it is an error; in a group it is left out."""


def plan_metrics(macros: Macros, table: Table, columns: Columns, policy: TablePolicy) -> MetricPlan:
    """The series that a table's settings ask for, as far as its privacy policy allows them."""
    policy.check()
    axis = choose_axis(table.settings, str(table.relation), columns, macros.warehouse)
    return _Planner(MetricMacros(macros, table, columns, axis), macros.project.settings, policy).plan()


class _Planner:
    def __init__(self, macros: MetricMacros, project: ProjectSettings, policy: TablePolicy) -> None:
        self._macros = macros
        self._table, self._columns, self._axis = macros.table, macros.columns, macros.axis
        self._settings = macros.table.settings
        self._dialect = macros.macros.warehouse.dialect
        self._fields = Fields(macros.macros.warehouse, str(self._table.relation), self._columns)
        self._project = project
        self._policy = policy
        self._estimates = self._settings.approximate and self._dialect.estimates_distinct
        #: The names under which estimates are stored, by those that rules know them by.
        self._estimated = {"distinct_values": ESTIMATED_DISTINCT.name} if self._estimates else {}
        self._measures: dict[tuple[str | None, str], Measure] = {}

    def plan(self) -> MetricPlan:
        settings = self._settings
        chosen = (
            self._columns.all if settings.columns is None else self._find_all(settings.columns, "columns")
        )
        groups = self._groups()
        self._add(MetricRequest(name=ROW_COUNT.name), None)
        for request in (request for group in groups for request in group.table):
            self._add_if_allowed(request, None)
        for request in settings.metrics.table:
            self._add(request, None)
        if settings.anomaly_detector.name in (None, "auto") and "table_metrics" in self._group_names():
            self._add(MetricRequest(name=REPEATED_ROWS.name), None)
        for column in chosen:
            for request in self._from_groups(groups, column):
                self._add_if_allowed(request, column)
        for name, requests in settings.metrics.column.items():
            for request in requests:
                self._add(request, self._find(name, "metrics"))
        unlinked = self._add_orphans(chosen)
        asked = set(self._measures)
        rules = tuple(planned for rule in settings.rules for planned in self._add_rule(rule, chosen))
        rules += self._leave_times_unjudged(rules, asked)
        self._add_non_finite_counts(rules)
        measures = tuple(self._measures.values())
        return MetricPlan(
            self._table,
            self._dialect,
            self._columns,
            self._axis,
            measures,
            self._dimensions(),
            rules,
            (*_notes(chosen), *unlinked),
            self._plan_profile(chosen),
        )

    def _plan_profile(self, chosen: tuple[Column, ...]) -> ProfilePlan | None:
        if not is_profiled(self._settings, self._project):
            return None
        keys = find_keys(self._macros.macros.project.manifest, self._table.id, self._columns)
        planner = ProfilePlanner(self._settings, self._dialect, self._fields, self._axis.time, self._policy)
        return planner.plan(chosen, keys)

    def _group_names(self) -> tuple[str, ...]:
        names = self._settings.metrics_groups
        return self._project.default_metrics if names is None else names

    def _groups(self) -> list[MetricGroup]:
        known = known_groups(self._project)
        if missing := [name for name in self._group_names() if name not in known]:
            raise SettingsError(unknown("metrics group", missing[0], known))
        return [known[name] for name in self._group_names()]

    def _from_groups(self, groups: list[MetricGroup], column: Column) -> Iterator[MetricRequest]:
        for group in groups:
            for request in getattr(group.column, _SECTIONS.get(column.kind, "other"), ()):
                if request.name != "non_finite_count" or self._dialect.is_finite(column):
                    yield request

    def _dimensions(self) -> tuple[Column, ...]:
        dimensions = self._find_all(self._settings.dimensions, "dimensions")
        if private := [column.name for column in dimensions if self._is_private(column)]:
            raise SettingsError(
                f"dimensions: {private[0]} is private, and its values would become labels. Remove it."
            )
        return dimensions

    def _add_orphans(self, chosen: tuple[Column, ...]) -> list[str]:
        """Measure the orphans of the foreign keys that are watched. Returns a note on each that cannot be."""
        macros = self._macros.macros
        links, notes = plan_orphans(macros.project, macros.warehouse, self._table, self._fields, chosen)
        for link in links:
            earlier = [m for m in self._measures.values() if m.parent and m.parent.column == link.column]
            name = ORPHANS_PERCENT.name + (f"_{len(earlier) + 1}" if earlier else "")
            series = Series(link.column, name, link.definition)
            self._measures[link.column, name] = Measure(series, ORPHANS_PERCENT, "", parent=link)
        return notes

    def _is_private(self, column: Column) -> bool:
        """An expression may also read the private columns of another table."""
        is_expression = column.sql == enclosed(column.name)
        return self._policy.hides(column.name) or bool(is_expression and self._policy.exposed_by(column.name))

    def _add_rule(self, rule: Rule, chosen: tuple[Column, ...]) -> Iterator[Rule]:
        """Measure what a rule is about, and give it with the columns' own names.

        Several columns get a rule each, unless the metric counts their combinations.
        """
        if rule.per_dimension and not self._settings.dimensions:
            raise SettingsError("rules: per_dimension needs dq_dimensions.")
        columns = self._find_all(rule.columns, "rules")
        if rule.metric == ORPHANS_PERCENT.name:
            rule = replace(rule, columns=tuple(column.name for column in columns))
            covered = [m for m in self._measures.values() if m.is_covered_by(rule)]
            if not covered and not switches_off(rule):
                raise SettingsError(
                    f"rules: {rule.metric} needs a relationships test or a foreign key there."
                )
            _check_fit(rule, covered)
            yield rule
            return
        if len(columns) > 1 and rule.metric in METRICS_OF_COMBINATIONS:
            rule = replace(rule, columns=tuple(column.name for column in columns))
            metric, row = METRICS_OF_COMBINATIONS[rule.metric], tuple(map(self._dialect.groupable, columns))
            series, aggregate = Series(rule.column, metric.name), metric.aggregate(MetricInput(self._dialect))
            self._measures[rule.column, metric.name] = Measure(series, metric, aggregate, group_by=row)
            yield rule
            return
        if rule.metric in self._estimated:
            rule = replace(rule, metric=self._estimated[rule.metric])
        for column in columns or [None]:
            single = replace(rule, columns=(column.name,) if column else ())
            if rule.metric:
                self._add_ruled(single, rule.metric, column, chosen)
                _check_fit(single, [m for m in self._measures.values() if m.is_covered_by(single)])
            yield single

    def _add_ruled(self, rule: Rule, name: str, column: Column | None, chosen: tuple[Column, ...]) -> None:
        """A rule that names a column metric and no column covers every column that the metric applies to."""
        request, metric = MetricRequest(name=name), METRICS.get(name)
        if metric is FRESHNESS and self._axis.time is None and rule.has_limits:
            raise SettingsError("rules: freshness needs a time_filter.")
        if is_about_times(rule):
            if (metric := METRICS_OF_TIMES.get(name)) is None:
                raise SettingsError(f"rules: only min and max take a date as a bound. Give {name} a number.")
            if column and column.is_from_json:
                column = self._dialect.convert(column, Kind.TIMESTAMP_TZ)
        if column is None and metric and metric.kinds and not metric.takes_regex:
            for candidate in chosen:
                if candidate.kind in metric.kinds and (rule.has_limits or not self._has(None, name)):
                    self._add_if_allowed(request, candidate)
        elif not self._has(column, name):
            self._add(request, column)

    def _leave_times_unjudged(
        self, rules: tuple[Rule, ...], asked: set[tuple[str | None, str]]
    ) -> tuple[Rule, ...]:
        """The newest date moves on every day, so the detector judges it only where that was asked for."""
        tuning = [rule for rule in rules if isinstance(rule, TuningRule) and rule.metric]
        return tuple(
            TuningRule(metric=m.series.metric, columns=(m.column.name,), per_dimension=False, detector=None)
            for m in self._measures.values()
            if m.column
            and m.unit is Unit.TIME
            and m.series[:2] not in asked
            and not any(map(m.is_covered_by, tuning))
        )

    def _add_non_finite_counts(self, rules: tuple[Rule, ...]) -> None:
        """Statistics leave out NaN and infinities, so a rule on one must also know whether there are any."""
        ruled = [
            m for rule in rules if rule.has_limits for m in self._measures.values() if m.is_covered_by(rule)
        ]
        for measure in ruled:
            column, metric = measure.column, measure.metric
            if column and metric and not metric.is_count_or_rate and self._dialect.is_finite(column):
                self._add(MetricRequest(name="non_finite_count"), column)

    def _has(self, column: Column | None, metric: str) -> bool:
        if column:
            return (column.name, metric) in self._measures
        return any(name == metric for _, name in self._measures)

    def _add_if_allowed(self, request: MetricRequest, column: Column | None) -> None:
        try:
            self._add(request, column)
        except _Private:
            return

    def _add(self, request: MetricRequest, column: Column | None) -> None:
        parameters = request.parameters if isinstance(request.parameters, Mapping) else {}
        if metric := METRICS.get(request.name):
            name = str(parameters.get("name") or request.name)
            if self._estimates and metric.name in ("distinct_values", ESTIMATED_DISTINCT.name):
                metric = ESTIMATED_DISTINCT
                name = self._estimated.setdefault(name, f"approx_{name.removeprefix('approx_')}")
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

    def _built_in(self, metric: Metric, column: Column | None, parameters: Any) -> Measure:
        if column and column.is_from_json and metric.kinds and Kind.TEXT not in metric.kinds:
            column = self._dialect.convert(column, Kind.FLOAT if Kind.FLOAT in metric.kinds else Kind.BOOLEAN)
        if column and column.kind in TIMES:
            metric = METRICS_OF_TIMES.get(metric.name, metric)
        _check_use(metric, column, parameters)
        if column and self._is_private(column) and not metric.is_count_or_rate:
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
        aggregate = metric.aggregate(MetricInput(self._dialect, column, parameters, row))
        definition = digest_json(parameters["regex"]) if metric.takes_regex else ""
        definition = "estimated" if metric is ESTIMATED_DISTINCT else definition
        definition = OF_TIMES if metric.unit is Unit.TIME else definition
        series = Series(column.name if column else None, metric.name, definition)
        return Measure(series, metric, aggregate, column, row if metric.of_groups else ())

    def _row(self, metric: Metric, column: Column | None) -> tuple[str, ...]:
        """The SQL of the values that tell one row from another."""
        if metric is not REPEATED_ROWS:
            return tuple(map(self._dialect.groupable, [column] if column else self._columns.all))
        # Times other than the time filter are left out, as a second load stamps its rows anew.
        # So is whatever `columns` leaves out, which would cost a columnar warehouse more to read.
        names = self._settings.columns
        columns = self._columns.all if names is None else self._find_all(names, "columns")
        values = [self._dialect.sql_of(c) for c in columns if c.kind not in (*TIMES, Kind.COMPLEX)]
        return tuple(dict.fromkeys([*values, self._axis.time.sql] if self._axis.time else values)) or ("1",)

    def _custom(self, request: MetricRequest, column: Column | None) -> Measure:
        if request.name == ORPHANS_PERCENT.name:
            raise SettingsError(f"{request.name} follows dbt's foreign keys. To ask for it, give it a rule.")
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
        return unknown(
            "metric", name, [*METRICS, *self._macros.names(), *(name for _, name in self._measures)]
        )

    def _find(self, name: str, key: str) -> Column:
        try:
            return self._fields.find(name)
        except SettingsError as error:
            raise SettingsError(f"{key}: {error}") from None

    def _find_all(self, names: tuple[str, ...], key: str) -> tuple[Column, ...]:
        return tuple(dict.fromkeys(self._find(name, key) for name in names))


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


def _notes(columns: tuple[Column, ...]) -> tuple[str, ...]:
    return tuple(
        f"{column.name} is {column.type}, so by default only its nulls are counted."
        for column in columns
        if column.kind is Kind.COMPLEX
    )
