"""The series that are measured of a table, each with its SQL."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from dq_dagster.model.digests import digest_json
from dq_dagster.model.series import Series, SeriesLayout
from dq_dagster.model.window import Window
from dq_dagster.monitoring.metrics.builtin import (
    BUILT_IN_GROUPS,
    Metric,
)
from dq_dagster.monitoring.metrics.parents import ParentLink
from dq_dagster.monitoring.metrics.profiling import ProfilePlan
from dq_dagster.monitoring.scan.time_axis import TimeAxis
from dq_dagster.project.config.rules import BoundsRule, MatchRule, Rule
from dq_dagster.project.config.settings import MetricGroup, ProjectSettings
from dq_dagster.project.config.tables import Table
from dq_dagster.project.lineage.names import mentioned_in
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import Column, Columns
from dq_dagster.wording.numbers import Unit


@dataclass(frozen=True)
class Measure:
    """One series, and how to get it."""

    series: Series
    #: None for a custom metric.
    metric: Metric | None
    aggregate: str
    column: Column | None = None
    #: What the rows are grouped by first, for a metric `of_groups`.
    group_by: tuple[str, ...] = ()
    #: For a macro whose SQL differs from one window to the next.
    for_window: Callable[[Window], str] | None = None
    #: Set for a share of orphans, which has a query of its own and no aggregate.
    parent: ParentLink | None = None
    #: It is of a struct's field that no setting names, so a rule holds for it only by naming it.
    is_of_unnamed_field: bool = False

    @property
    def unit(self) -> Unit:
        return self.metric.unit if self.metric else Unit.VALUE

    def is_covered_by(self, rule: Rule) -> bool:
        names = (None, self.series.metric, self.metric and self.metric.name)
        must_be_named = self.is_of_unnamed_field or is_about_times(rule) != (self.unit is Unit.TIME)
        if rule.has_limits and must_be_named and not rule.columns:
            return False
        return rule.metric in names and rule.column in (None, self.series.column)


@dataclass(frozen=True)
class Counterpart:
    """The series of another table that a `matches` rule holds one of this table's to."""

    #: Under this the windows keep what was read of it.
    key: str
    table: Table
    #: The place of the rule's series in this table's plan.
    own_place: int
    #: The other table's plan, narrowed to its series. None if there is a `problem`.
    plan: "MetricPlan | None" = None
    problem: str | None = None

    @property
    def place(self) -> int:
        """The series comes after the row count, unless it is the row count."""
        return int(self.plan is not None and len(self.plan.measures) > 1)


@dataclass(frozen=True)
class MetricPlan:
    table: Table
    dialect: Dialect
    columns: Columns
    axis: TimeAxis
    #: The first is always row_count.
    measures: tuple[Measure, ...]
    dimensions: tuple[Column, ...]
    #: The table's rules, with their columns named as the warehouse names them.
    rules: tuple[Rule, ...]
    notes: tuple[str, ...]
    #: None if the table is not profiled.
    profile: ProfilePlan | None = None
    counterparts: Mapping[MatchRule, Counterpart] = field(default_factory=dict)

    @property
    def keys(self) -> tuple[str, ...]:
        """The profiled columns that the project declares unique."""
        return self.profile.keys if self.profile else ()

    @cached_property
    def layout(self) -> SeriesLayout:
        return SeriesLayout(
            tuple(m.series for m in self.measures), tuple(column.name for column in self.dimensions)
        )

    @cached_property
    def time_column(self) -> str | None:
        """The one column that dates the rows, if the time filter names exactly one."""
        if self.axis.is_whole:
            return None
        written = str(self.table.settings.time_filter)
        named = (
            [column.name]
            if (column := self.columns.find(written))
            else mentioned_in(written, self.columns.names)
        )
        return min(named) if len(named) == 1 else None

    @property
    def may_have_undated_rows(self) -> bool:
        column = self.columns.find(str(self.table.settings.time_filter))
        return not self.axis.is_whole and (column is None or column.nullable)

    def narrowed_to(self, place: int) -> "MetricPlan":
        """The plan for the total's row count, one series, and the count of the NaNs that this one leaves out."""
        measure = self.measures[place]
        is_statistic = measure.metric is not None and not measure.metric.is_count_or_rate
        counter = Series(measure.series.column, "non_finite_count") if is_statistic else None
        measures = dict.fromkeys(
            [self.measures[0], measure, *(m for m in self.measures if m.series == counter)]
        )
        return replace(self, measures=tuple(measures), dimensions=(), profile=None, counterparts={})

    def covered_by(self, rule: Rule) -> list[int]:
        """The positions of the measures that a rule is about."""
        return [at for at, measure in enumerate(self.measures) if measure.is_covered_by(rule)]


def is_about_times(rule: Rule) -> bool:
    return isinstance(rule, BoundsRule) and rule.is_of_times


def known_groups(project: ProjectSettings) -> dict[str, MetricGroup]:
    return {**built_in_groups(), **project.metrics_groups}


@cache
def built_in_groups() -> dict[str, MetricGroup]:
    return {name: MetricGroup.model_validate(group) for name, group in BUILT_IN_GROUPS.items()}


def definition_of(table: Table) -> str:
    """A digest of whatever decides which rows are in a window. When it changes, a new baseline starts."""
    settings = table.settings
    sql = [" ".join((text or "").split()) for text in (settings.time_filter, settings.where)]
    return digest_json(
        [table.relation, *sql, settings.whole_table, settings.time_zone, settings.column_time_zone]
    )
