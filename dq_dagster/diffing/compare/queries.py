"""A diff of any query, which each side answers from its own tables."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import sqlglot

from dq_dagster.diffing.compare.query_sides import (
    OnOtherSide,
    QuerySide,
    find_failure,
    resolve_query,
    side_name,
)
from dq_dagster.diffing.compare.samples import first_rows
from dq_dagster.diffing.compare.sides import Side
from dq_dagster.diffing.compare.table_pair import TableDeclarations, TablePair, absent
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.options import DiffRequest, Scope
from dq_dagster.diffing.results import DiffResult, ModelDiff, NotCompared
from dq_dagster.errors import SettingsError, WarehouseError
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.keys import Key
from dq_dagster.warehouse.execution import Cancelled, TimedOut
from dq_dagster.wording import counted

UNTOUCHED = "the branch neither affects nor builds the tables that it reads"
_FOR_THE_BASE = (
    "Write another query for the base (base_sql_template in a check), or run this one on the branch alone."
)


def diff_query(
    comparison: Comparison, sql: str, key: tuple[str, ...] | None, request: DiffRequest
) -> DiffResult:
    heading = ModelDiff("query", "query", "unchanged", "error")
    model = compare_query(comparison, sql, request, heading, Scope(key=key))
    return DiffResult((model,), diffs=request.everywhere, shows_values=request.samples > 0)


def compare_query(
    comparison: Comparison,
    sql: str,
    request: DiffRequest,
    heading: ModelDiff,
    scope: Scope,
    *,
    base_sql: str | None = None,
    current_model: str | None = None,
) -> ModelDiff:
    """Run a query on both sides, and compare the answers.

    `base_sql` gives the base a query of its own. `current_model` puts that model, as the branch built it, in the
    base's place.
    """

    def make_pair() -> TablePair:
        current = _resolve(comparison, sql, is_base=False)
        if current_model:
            built = comparison.lineage.find(current_model)
            base = _resolve(comparison, f'select * from "{built}"', is_base=False)
        else:
            advice = "" if base_sql else _FOR_THE_BASE
            base = _resolve(comparison, base_sql or sql, is_base=True, advice=advice)
        if (base.side.source, base.side.warehouse) == (current.side.source, current.side.warehouse):
            if current.tables and comparison.lineage.affected.isdisjoint(current.tables):
                raise NotCompared(UNTOUCHED)
            raise NotCompared(
                "both sides would run the same SQL on the same tables; name models with {{ ref('...') }}"
            )
        return _run_pair(comparison, {False: current, True: base}, scope, request)

    return comparison.judge(make_pair, request, heading)


def run_on_one_side(
    comparison: Comparison, sql: str, request: DiffRequest, heading: ModelDiff, *, is_base: bool
) -> ModelDiff:
    """The rows that a query gives on one side. Nothing is compared."""

    query: QuerySide | None = None

    def make_pair() -> TablePair:
        nonlocal query
        query = _resolve(comparison, sql, is_base=is_base)
        return _run_pair(comparison, {is_base: query}, Scope(), request)

    model = comparison.judge(make_pair, request, heading)
    if not (query and model.verdict == "different" and model.rows and model.values):
        return model
    values = model.values
    if request.samples and (ordered := _keep_order(query, request.samples)):
        kind: Literal["added", "removed"] = "removed" if is_base else "added"
        values = replace(values, samples=first_rows(ordered, query.private, kind, request.samples))
    reason = f"it runs on {side_name(is_base=is_base)} alone, and gives {counted(max(model.rows), 'row')}"
    return replace(model, verdict="not_compared", reason=reason, schema=(), values=values)


def _resolve(comparison: Comparison, sql: str, *, is_base: bool, advice: str = "") -> QuerySide:
    try:
        return resolve_query(comparison, sql, is_base=is_base)
    except Cancelled:
        raise
    except (OnOtherSide, WarehouseError) as error:
        failed = f"The query failed on {side_name(is_base=is_base)}."
        raise SettingsError(f"{failed} {error} {advice}".strip()) from None


def _run_pair(
    comparison: Comparison, queries: Mapping[bool, QuerySide], scope: Scope, request: DiffRequest
) -> TablePair:
    """A query's results as two tables to compare. `queries` has one side or both, by whether it is the base."""
    nothing = absent(next(iter(queries.values())).side)
    sides = Both(True, False).map(lambda is_base: queries[is_base].side if is_base in queries else nothing)
    private = frozenset[str]().union(*(query.private for query in queries.values()))
    keys = [Key(scope.key, "the query's key", is_explicit=True)] if scope.key else []
    compared = {key for query in queries.values() for key in query.tables} if len(queries) > 1 else ()
    doubt = comparison.evidence.doubt_about_query(compared)
    declared = TableDeclarations(keys, TablePolicy(bool(private), private), doubt=doubt)
    pair = TablePair(sides, scope, declared, comparison.connections)
    try:
        # The pair remembers its answer. It is asked here, where a failure can be traced to its side.
        with suppress(NotCompared):
            pair.values() if "value" in request.everywhere else pair.row_counts()
    except (Cancelled, TimedOut):
        raise
    except WarehouseError:
        for is_base, query in queries.items():
            if failure := find_failure(query.side):
                column, error = failure
                place = side_name(is_base=is_base) + (f", in its column {column.name}" if column else "")
                raise SettingsError(
                    f"The query failed on {place}. {error} Change the query so that it handles those rows."
                ) from None
        raise
    return pair


def _keep_order(query: QuerySide, limit: int) -> Side | None:
    """The query's first rows, if it has an ORDER BY. Some engines ignore one in a subquery that has no limit."""
    dialect = query.side.warehouse.dialect
    try:
        tree = sqlglot.parse_one(query.sql, dialect=dialect.name)
    except sqlglot.ParseError:
        return query.side
    if not tree.args.get("order"):
        return None
    if tree.args.get("limit") or tree.args.get("offset"):
        return query.side
    return replace(
        query.side, source=dialect.subquery(f"{query.sql}\nlimit {limit}", query.side.columns.names)
    )
