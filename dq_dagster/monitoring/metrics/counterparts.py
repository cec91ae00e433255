"""Planning the other side of each `matches` rule.

The other table is read whenever this one is judged. So it does not matter whether, or when, it is itself run.
"""

from dataclasses import replace

from dq_dagster.errors import SettingsError, WarehouseError, unknown
from dq_dagster.model.digests import digest_json
from dq_dagster.monitoring.metrics.builtin import METRICS
from dq_dagster.monitoring.metrics.plan import Counterpart, MetricPlan, definition_of
from dq_dagster.monitoring.metrics.planner import plan_metrics
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.artifacts.manifest import display_name
from dq_dagster.project.artifacts.references import tables_named
from dq_dagster.project.config.rules import MatchRule
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import Table, settings_of
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.project.project import Project
from dq_dagster.warehouse.execution import Cancelled
from dq_dagster.wording import listed
from dq_dagster.wording.numbers import Unit


def plan_counterparts(macros: Macros, privacy: Privacy, plan: MetricPlan) -> MetricPlan:
    """The plan with a counterpart for each of its `matches` rules."""
    rules = [rule for rule in plan.rules if isinstance(rule, MatchRule)]
    try:
        counterparts = {rule: _plan_counterpart(macros, privacy, plan, rule) for rule in rules}
    except SettingsError as error:
        raise SettingsError(f"rules: matches: {error}") from None
    return replace(plan, counterparts=counterparts) if rules else plan


def _plan_counterpart(macros: Macros, privacy: Privacy, own: MetricPlan, rule: MatchRule) -> Counterpart:
    table, own_place = _find_table(macros.project, rule.other.table), _only_series(own, rule)
    _check_windows(own.table.settings, table)
    name = rule.other.metric or str(rule.metric)
    metric = METRICS.get(name)
    columns = rule.other.column or (() if metric and metric.kinds is None else rule.columns)
    key = digest_json([table.id, definition_of(table), name, columns])
    # A metric that needs no definition needs none of the table's groups either.
    groups = () if metric and not metric.takes_regex else table.settings.metrics_groups
    rules = (replace(rule, metric=name, columns=columns),)
    asked = {"rules": rules, "metrics_groups": groups, "dimensions": (), "profiling": False}
    table = replace(table, settings=table.settings.model_copy(update=asked))
    try:
        other = plan_metrics(
            macros, table, macros.warehouse.columns(str(table.relation)), privacy.of(table.id)
        )
        place = _only_series(other, *(each for each in other.rules if isinstance(each, MatchRule)))
    except SettingsError as error:
        raise SettingsError(f"{table.name}: {str(error).removeprefix('rules: ')}") from None
    except Cancelled:
        raise
    except WarehouseError as error:
        return Counterpart(key, table, own_place, problem=str(error))
    if (own.measures[own_place].unit is Unit.TIME) != (other.measures[place].unit is Unit.TIME):
        raise SettingsError("a time cannot be held to a number.")
    if rule.within_percent and other.measures[place].unit is Unit.TIME:
        raise SettingsError("a time has no percentages. Remove within_percent.")
    return Counterpart(key, table, own_place, other.narrowed_to(place))


def _only_series(plan: MetricPlan, *rules: MatchRule) -> int:
    places = [at for rule in rules for at in plan.covered_by(rule)]
    if len(places) > 1:
        raise SettingsError(f"{rules[0].metric} is measured of several columns. Name one.")
    return places[0]


def _find_table(project: Project, written: str) -> Table:
    manifest = project.manifest
    nodes = tables_named(manifest, written)
    if not nodes:
        raise SettingsError(unknown("table", written, map(display_name, manifest.tables.values())))
    try:
        settings = [settings_of(node, project.table_defaults) for node in nodes]
    except SettingsError as error:
        raise SettingsError(f"{written} has a wrong setting: {error}") from None
    tables = [
        Table(node["unique_id"], display_name(node), node.get("relation_name"), its)
        for node, its in zip(nodes, settings, strict=True)
        if its.monitored
    ]
    if not tables:
        raise SettingsError(f"{written} is not monitored, so it has no windows. Give it dq_monitored: true.")
    if len(tables) > 1:
        raise SettingsError(f"{written} may be {listed([table.id for table in tables])}. Write one of these.")
    if tables[0].relation is None:
        raise SettingsError(f"{written} is ephemeral. Materialize it as a view or a table.")
    return tables[0]


def _check_windows(own: TableSettings, table: Table) -> None:
    def describe(settings: TableSettings) -> str:
        return "whole" if settings.whole_table else f"by {settings.time_gradient} in {settings.time_zone}"

    if describe(own) != describe(table.settings):
        raise SettingsError(
            f"{table.name} is measured {describe(table.settings)}, and this table {describe(own)}. "
            "Give both the same windows."
        )
