"""From a table's settings and columns to the series that are measured."""

from collections.abc import Iterator, Sequence

from dq_dagster.errors import SettingsError, unknown
from dq_dagster.monitoring.metrics.builtin import (
    FRESHNESS,
    METRICS,
    REPEATED_ROWS,
    ROW_COUNT,
)
from dq_dagster.monitoring.metrics.macros import MetricMacros
from dq_dagster.monitoring.metrics.measures import Measures
from dq_dagster.monitoring.metrics.parents import plan_orphans
from dq_dagster.monitoring.metrics.plan import MetricPlan, built_in_groups, known_groups
from dq_dagster.monitoring.metrics.profiling import ProfilePlanner, find_keys, is_profiled
from dq_dagster.monitoring.metrics.ruled import plan_rules
from dq_dagster.monitoring.scan.time_axis import choose_axis
from dq_dagster.privacy.personal import names_personal_numbers
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.config.settings import MetricGroup, MetricRequest, ProjectSettings, TableSettings
from dq_dagster.project.config.tables import Table
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import NUMBERS, Column, Columns, Kind

_SECTIONS = {**dict.fromkeys(NUMBERS, "numeric"), Kind.TEXT: "text", Kind.BOOLEAN: "boolean"}


def plan_metrics(macros: Macros, table: Table, columns: Columns, policy: TablePolicy) -> MetricPlan:
    """The series that a table's settings ask for, as far as its privacy policy allows them."""
    policy.check()
    settings, project, dialect = table.settings, macros.project, macros.warehouse.dialect
    axis = choose_axis(settings, str(table.relation), columns, macros.warehouse)
    if axis.time is None and any(
        rule.metric == FRESHNESS.name and rule.has_limits for rule in settings.rules
    ):
        raise SettingsError("rules: freshness needs a time_filter.")
    measures = Measures(MetricMacros(macros, table, columns, axis), policy)
    chosen = columns.all if settings.columns is None else measures.find_all(settings.columns, "columns")
    _add_metrics(measures, settings, project.settings, chosen)
    links, unlinked = plan_orphans(project, macros.warehouse, table, measures.fields, chosen)
    for link in links:
        measures.add_orphans(link)
    profile = None
    if is_profiled(settings, project.settings):
        keys = find_keys(project.manifest, table.id, columns)
        profile = ProfilePlanner(settings, dialect, measures.fields, axis.time, policy).plan(chosen, keys)
    rules, dimensions = plan_rules(settings, measures, chosen), _find_dimensions(measures, settings, policy)
    opaque = []
    for column in (column for column in chosen if column.kind is Kind.COMPLEX):
        fields = [f for f in measures.fields.leaves(column) if f.name in profile.columns] if profile else []
        _add_metrics_of_fields(measures, fields)
        opaque += [] if fields else [column]
    notes = (*(f"{c.name} is {c.type}, so by default only its nulls are counted." for c in opaque), *unlinked)
    return MetricPlan(table, dialect, columns, axis, tuple(measures), dimensions, rules, notes, profile)


def _add_metrics(
    measures: Measures, settings: TableSettings, project: ProjectSettings, chosen: Sequence[Column]
) -> None:
    """Add the metrics of the table's groups, and those that it names."""
    names = project.default_metrics if settings.metrics_groups is None else settings.metrics_groups
    known = known_groups(project)
    if missing := [name for name in names if name not in known]:
        raise SettingsError(unknown("metrics group", missing[0], known))
    groups = [known[name] for name in names]
    measures.add(MetricRequest(name=ROW_COUNT.name), None)
    for request in (request for group in groups for request in group.table):
        measures.add_if_allowed(request, None)
    for request in settings.metrics.table:
        measures.add(request, None)
    if settings.anomaly_detector.name in (None, "auto") and "table_metrics" in names:
        measures.add(MetricRequest(name=REPEATED_ROWS.name), None)
    for column in chosen:
        # The largest phone number is somebody's, and the average of one row is too.
        is_personal = (
            settings.metrics_groups is None and column.kind in NUMBERS and names_personal_numbers(column.name)
        )
        for request in _requests_for(column, groups, measures.dialect):
            if not (is_personal and request.name in METRICS and not METRICS[request.name].is_count_or_rate):
                measures.add_if_allowed(request, column)
    for name, requests in settings.metrics.column.items():
        for request in requests:
            measures.add(request, measures.find(name, "metrics"))


def _add_metrics_of_fields(measures: Measures, fields: Sequence[Column]) -> None:
    """The profile counts no NULLs and takes no averages, so its fields also get the built-in metrics of a column."""
    for field in fields:
        for request in _requests_for(field, [built_in_groups()["column_metrics"]], measures.dialect):
            measures.add_for_unnamed_field(request, field)


def _requests_for(column: Column, groups: Sequence[MetricGroup], dialect: Dialect) -> Iterator[MetricRequest]:
    section = _SECTIONS.get(column.kind, "other")
    for request in (request for group in groups for request in getattr(group.column, section, ())):
        if request.name != "non_finite_count" or dialect.is_finite(column):
            yield request


def _find_dimensions(measures: Measures, settings: TableSettings, policy: TablePolicy) -> tuple[Column, ...]:
    dimensions = measures.find_all(settings.dimensions, "dimensions")
    if private := [column.name for column in dimensions if policy.hides(column.name)]:
        raise SettingsError(
            f"dimensions: {private[0]} is private, and its values would become labels. Remove it."
        )
    return dimensions
