"""From a foreign key, as dbt declares it, to the SQL that finds a row's parent."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.model.digests import digest_json
from dq_dagster.model.series import ORPHANS, orphans_definition
from dq_dagster.monitoring.metrics.profiling import is_profiled
from dq_dagster.project.artifacts.manifest import display_name
from dq_dagster.project.artifacts.references import ForeignKey, foreign_keys
from dq_dagster.project.config.rules import Rule, TuningRule
from dq_dagster.project.config.tables import Table
from dq_dagster.project.fields import Fields
from dq_dagster.project.project import Project
from dq_dagster.project.time_filter import enclosed
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.execution import Cancelled
from dq_dagster.warehouse.types import NUMBERS, Column


@dataclass(frozen=True)
class ParentLink:
    """How the rows of a table find their parents, or why they cannot."""

    #: What the series calls the key's column, or its several columns.
    column: str
    #: The definition of the series.
    definition: str
    #: SQL for each part of the key, and the conditions under which a row needs a parent.
    keys: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    #: A query for the parents' keys, which it calls dq_key_0 and so on.
    parents: str = ""
    problem: str | None = None


def plan_orphans(
    project: Project, warehouse: Warehouse, table: Table, fields: Fields, chosen: Sequence[Column]
) -> tuple[list[ParentLink], list[str]]:
    """A link for each of a table's foreign keys that is watched, and a note on each whose parent is no table.

    A key is watched where the table gets such checks unasked, or where a rule names `orphans_percent`.
    """
    rules = [rule for rule in table.settings.rules if rule.metric == ORPHANS]
    is_default = is_profiled(table.settings, project.settings)
    links, notes = {}, []
    for key in foreign_keys(project.manifest, table.id) if is_default or rules else ():
        own = [rule for rule in rules if _bare(rule.columns) in ([], _bare(key.columns))]
        is_chosen = table.settings.columns is None or {*_bare(key.columns)} <= {
            *_bare(c.name for c in chosen)
        }
        if not (any(not switches_off(rule) for rule in own) if own else is_default and is_chosen):
            continue
        if relation := _relation_of(key):
            link = _link_to_parent(key, relation, fields, warehouse)
            # A test and a constraint often state the same key.
            links[link.column, link.definition] = link
        else:
            notes.append(f"The orphans of {', '.join(key.columns)} are not counted, as {key.to} is no table.")
    return [links[key] for key in sorted(links)], notes


def switches_off(rule: Rule) -> bool:
    """Whether it is `anomaly: false`. Orphans that nothing judges are not worth their query."""
    return isinstance(rule, TuningRule) and rule.detector is None


def _bare(names: Iterable[str]) -> list[str]:
    return [name.strip('"`').lower() for name in names]


def _relation_of(key: ForeignKey) -> str | None:
    """The parent's name in the warehouse. None for an ephemeral model, or where only dbt could work it out."""
    if key.parent:
        return key.parent.get("relation_name")
    return key.to if re.fullmatch(r'[\w."`-]+', key.to) else None


def _link_to_parent(key: ForeignKey, relation: str, fields: Fields, warehouse: Warehouse) -> ParentLink:
    """Check both ends of a foreign key against the warehouse, without reading a row."""
    dialect, column = warehouse.dialect, ", ".join(key.columns)
    identity = [key.parent["unique_id"] if key.parent else key.to, key.where, key.parent_where]
    digest = digest_json([*identity, [name.lower() for name in key.parent_columns]])
    definition = orphans_definition(display_name(key.parent) if key.parent else key.to, digest)
    try:
        own = [fields.find(name) for name in key.columns]
        column = ", ".join(each.name for each in own)
        parent_fields = Fields(warehouse, relation, warehouse.columns(relation))
        theirs = [parent_fields.find(name) for name in key.parent_columns]
        if len(own) != len(theirs):
            raise SettingsError("the foreign key and its parent's key have different numbers of columns.")
    except Cancelled:
        raise
    except DqError as error:
        return ParentLink(column, definition, problem=str(error))
    pairs = list(zip(own, theirs, strict=True))
    items = [f"{_comparable(dialect, b, a)} as dq_key_{at}" for at, (a, b) in enumerate(pairs)]
    parents = f"select {', '.join(items)} from {dialect.source(relation)}"
    return ParentLink(
        column,
        definition,
        tuple(_comparable(dialect, a, b) for a, b in pairs),
        (*(f"{dialect.sql_of(each)} is not null" for each in own), *map(enclosed, key.where)),
        f"{parents} where {enclosed(key.parent_where)}" if key.parent_where else parents,
    )


def _comparable(dialect: Dialect, column: Column, other: Column) -> str:
    """Keys of unlike kinds, such as a number and its text, are compared as text, which no value can make fail."""
    if column.kind is other.kind or {column.kind, other.kind} <= NUMBERS:
        return dialect.in_common_type(column, other)
    return dialect.label(column)
