"""A diff of any query, which each side answers from its own tables."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import sqlglot

from dq_dagster.diffing.changes import with_ids
from dq_dagster.diffing.compare.keys import Key
from dq_dagster.diffing.compare.sides import Side
from dq_dagster.diffing.compare.table_pair import Declared, TablePair, absent
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.options import DiffRequest, Scope
from dq_dagster.diffing.results import DiffResult, ModelDiff, NotCompared
from dq_dagster.errors import SettingsError
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.jinja.model_sql import SqlRenderer
from dq_dagster.warehouse.connection import Rows, Warehouse
from dq_dagster.warehouse.guard import DECLARED, without_last_semicolons

UNTOUCHED = "the branch neither affects nor builds the tables that it reads"


@dataclass(frozen=True)
class _Answer:
    side: Side
    private: set[str]
    is_untouched: bool = False
    sql: str = ""


def diff_query(
    comparison: Comparison, sql: str, key: tuple[str, ...] | None, request: DiffRequest
) -> DiffResult:
    heading = ModelDiff("query", "query", "unchanged", "error")
    model = comparison.judge(lambda: query_pair(comparison, sql, scope=Scope(key=key)), request, heading)
    return DiffResult((model,), diffs=request.everywhere, shows_values=request.samples > 0)


def query_pair(
    comparison: Comparison,
    sql: str,
    *,
    base_sql: str | None = None,
    current_model: str | None = None,
    scope: Scope | None = None,
) -> TablePair:
    """A query's two sides, with `ref` and `source` resolved for each.

    `base_sql` gives the base a query of its own. `current_model` puts that model, as the branch built it, in the
    base's place.
    """
    current = _answer(comparison, sql, is_base=False)
    if current_model:
        built = comparison.lineage.find(current_model)
        base = _answer(comparison, f'select * from "{built}"', is_base=False)
    else:
        base = _answer(comparison, base_sql or sql, is_base=True)
    if (base.side.source, base.side.warehouse) == (current.side.source, current.side.warehouse):
        if current.is_untouched:
            raise NotCompared(UNTOUCHED)
        raise NotCompared(
            "both sides would run the same SQL on the same tables; name models with {{ ref('...') }}"
        )
    return _pair(comparison, Both(base, current), scope or Scope())


def one_sided_query(comparison: Comparison, sql: str, *, is_base: bool) -> TablePair:
    answer = _answer(comparison, sql, is_base=is_base)
    nothing = _Answer(absent(answer.side), set())
    return _pair(comparison, Both(answer, nothing) if is_base else Both(nothing, answer), Scope())


def _pair(comparison: Comparison, answers: Both[_Answer], scope: Scope) -> TablePair:
    keys = [Key(scope.key, "the query's key", is_explicit=True)] if scope.key else []
    private = answers.base.private | answers.current.private
    declared = Declared(keys, TablePolicy(bool(private), frozenset(private)))
    return TablePair(answers.map(lambda answer: answer.side), scope, declared, comparison.connections)


def _answer(comparison: Comparison, template: str, *, is_base: bool) -> _Answer:
    def run_query(sql: str) -> Rows:
        inner = _resolved(comparison, sql, is_base=is_base)
        if inner.private:
            raise SettingsError("run_query would put a private column's values in the SQL.")
        return inner.side.warehouse.query(inner.sql)

    build, home = _side_of(comparison, is_base)
    ids = {key: f'"{key}"' for key in build.manifest.tables}
    return _resolved(
        comparison, SqlRenderer(build.project, home, ids, run_query).render(template), is_base=is_base
    )


def _side_of(comparison: Comparison, is_base: bool) -> tuple[Build, Warehouse]:
    builds, connections = comparison.builds, comparison.connections
    return (builds.base, connections.base) if is_base else (builds.current, connections.current)


def _resolved(comparison: Comparison, abstract: str, *, is_base: bool) -> _Answer:
    """`abstract` calls the project's tables by their ids."""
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
    private = {name.lower() for name in columns.names if policy.hides(name)}
    is_untouched = bool(used) and not comparison.lineage.affected.intersection(used)
    return _Answer(side, private, is_untouched, sql)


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
    """Without its last semicolon. Inside our own SQL, another statement could end the read-only session."""
    sql, types = without_last_semicolons(sql, warehouse.dialect.name)
    if not types or sqlglot.TokenType.SEMICOLON in types:
        raise SettingsError("Give a single query that reads.")
    return sql
