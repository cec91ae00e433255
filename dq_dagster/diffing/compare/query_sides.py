"""A user's query as one side runs it, with `ref` and `source` resolved to that side's tables."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlglot

from dq_dagster.diffing.compare.sides import Side
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.results import NotCompared
from dq_dagster.errors import SettingsError, WarehouseError
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.jinja.model_sql import SqlRenderer
from dq_dagster.project.lineage.names import with_ids
from dq_dagster.warehouse.connection import Rows, Warehouse
from dq_dagster.warehouse.execution import Cancelled, TimedOut
from dq_dagster.warehouse.guard import DECLARED, without_last_semicolons
from dq_dagster.warehouse.types import Column


@dataclass(frozen=True)
class QuerySide:
    side: Side
    sql: str
    #: The ids of the project's tables that it reads.
    tables: tuple[str, ...]
    #: The result's private columns, in lower case.
    private: frozenset[str]


class OnOtherSide(SettingsError):
    """The query names a table that only the other side has."""


def resolve_query(comparison: Comparison, template: str, *, is_base: bool) -> QuerySide:
    def run_query(sql: str) -> Rows:
        inner = _resolve_ids(comparison, sql, is_base=is_base)
        if inner.private:
            raise SettingsError("run_query would put a private column's values in the SQL.")
        return inner.side.warehouse.query(inner.sql)

    build, home = _side_of(comparison, is_base)
    # The other side's tables are known too, so that naming one is told apart from a misspelling.
    own_names = {node["name"] for node in build.manifest.tables.values()}
    others = _side_of(comparison, not is_base)[0].manifest.tables
    # A renamed table has one id on both sides, and so answers to either of its names.
    others = {f"other {key}": node for key, node in others.items() if node["name"] not in own_names}
    project = build.project.seen_through(build.manifest.with_nodes(others))
    ids = {key: f'"{node["unique_id"]}"' for key, node in project.manifest.tables.items()}
    sql = SqlRenderer(project, home, ids, run_query).render(template)
    for key, node in others.items():
        if node["unique_id"] not in build.manifest.tables and ids[key] in sql:
            raise OnOtherSide(f"Only {side_name(is_base=not is_base)} has {node['name']}.")
    return _resolve_ids(comparison, sql, is_base=is_base)


def side_name(*, is_base: bool) -> str:
    return "the base" if is_base else "the branch"


def find_failure(side: Side) -> tuple[Column | None, WarehouseError] | None:
    """Run a side's query by itself. If it fails, give the column that cannot be computed, if any, and the error."""

    def error_in(columns: Sequence[Column]) -> WarehouseError | None:
        dialect = side.warehouse.dialect
        # An engine leaves out the columns that nothing reads, and so meets no error in them.
        reads = (f"max(length({dialect.text_of(dialect.groupable(one), one.kind)}))" for one in columns)
        try:
            side.rows(", ".join(f"{read} as r{at}" for at, read in enumerate(["count(*)", *reads])))
        except (Cancelled, TimedOut):
            raise
        except WarehouseError as error:
            return error
        return None

    suspects = list(side.columns.all)
    if not (error := error_in(suspects)):
        return None
    if error_in([]):
        return None, error
    while len(suspects) > 1:
        half = len(suspects) // 2
        suspects = suspects[:half] if error_in(suspects[:half]) else suspects[half:]
    return suspects[0], error_in(suspects) or error


def _side_of(comparison: Comparison, is_base: bool) -> tuple[Build, Warehouse]:
    builds, connections = comparison.builds, comparison.connections
    return (builds.base, connections.base) if is_base else (builds.current, connections.current)


def _resolve_ids(comparison: Comparison, abstract: str, *, is_base: bool) -> QuerySide:
    """One side of a query, from SQL (`abstract`) that calls the project's tables by their ids."""
    connections = comparison.connections
    build, home = _side_of(comparison, is_base)
    tables = build.manifest.tables
    abstract = _single_statement(with_ids(abstract, tables.values()), home)
    used = [key for key in tables if f'"{key}"' in abstract]
    relations = {key: _relation(comparison, key, is_base=is_base) for key in used}
    # Only what `ref` and `source` name can be moved to the branch's connection.
    readers = {
        key: connections.reader_of_base(name) for key, name in relations.items() if is_base and name[0] != "("
    }
    if len(readers) == len(relations) > 0 and all(
        reader is connections.current for reader, _ in readers.values()
    ):
        home, relations = connections.current, {key: address for key, (_, address) in readers.items()}
    home.confine(_with_relations(abstract, dict.fromkeys(used, DECLARED)))
    sql = _with_relations(abstract, relations)
    columns = home.columns_of_query(f"{sql}\n")
    if repeated := [name for name, count in Counter(columns.names).items() if count > 1]:
        raise SettingsError(f"The query has two columns called {repeated[0]}. Give each its own name.")
    side = Side(home, home.dialect.subquery(sql, columns.names), columns)
    policy = comparison.privacy.of_query(abstract, columns.names)
    policy.check()
    private = frozenset(name.lower() for name in columns.names if policy.hides(name))
    return QuerySide(side, sql, tuple(used), private)


def _with_relations(abstract: str, relations: Mapping[str, str]) -> str:
    return re.sub(r'"(\w+\.[^"\n]+)"', lambda match: relations.get(match[1], match[0]), abstract)


def _relation(comparison: Comparison, key: str, *, is_base: bool) -> str:
    base, current = comparison.lineage.manifests
    node = (base if is_base else current).tables[key]
    if not node.get("relation_name"):
        if not node.get("compiled_code"):
            raise NotCompared(
                f"{node['name']} is ephemeral, and the manifest has no compiled SQL to put in its place"
            )
        return f"(\n{node['compiled_code']}\n)"
    if not is_base and (reason := comparison.why_not_built(key)):
        # As under dbt's --defer, an untouched model is read from the base. A touched one would hide the change.
        if (
            key in comparison.lineage.affected
            or comparison.connections.base is not comparison.connections.current
        ):
            raise NotCompared(f"{node['name']}: {reason}")
        return str(base.tables[key]["relation_name"])
    return str(node["relation_name"])


def _single_statement(sql: str, warehouse: Warehouse) -> str:
    """The query without its last semicolon.

    A second statement is refused, as it could end the read-only session.
    """
    sql, types = without_last_semicolons(sql, warehouse.dialect.name)
    if not types or sqlglot.TokenType.SEMICOLON in types:
        raise SettingsError("Give a single query that reads.")
    return sql
