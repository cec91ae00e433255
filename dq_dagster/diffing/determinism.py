"""Finding the expressions that let one model give other rows from the same code and the same data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import sqlglot
from sqlglot import exp

from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.results import ModelDiff, Nondeterminism, NondeterminismKind
from dq_dagster.errors import DqError
from dq_dagster.project.artifacts.manifest import dependencies, reachable

_FUNCTIONS: dict[NondeterminismKind, re.Pattern[str]] = {
    "clock": re.compile(
        r"(utc_|get_)?current_?(date|time|datetime|timestamp)|local_?time(stamp)?|now|today|getdate|sysdate"
        r"|(clock|statement|transaction)_timestamp"
    ),
    "random": re.compile(
        r"randn?|random|uuid(v[47])?|uuid_string|uuid_generate_v\d|gen_random_uuid|generate_uuid"
    ),
}
_JINJA_CLOCK = re.compile(r"\{\{[^{}]*\b(run_started_at|invocation_id|datetime\.now|date\.today)\b[^{}]*\}\}")
#: Window functions whose result depends on the order of rows that tie.
_POSITIONAL = (exp.RowNumber, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue, exp.Ntile)
#: Aggregates whose result depends on the order in which rows arrive.
_ORDERED_AGGREGATES = (exp.ArrayAgg, exp.GroupConcat, exp.AnyValue, exp.First, exp.Last)
_MOST_NAMED, _MOST_TIE_QUERIES, _LONGEST_EXPRESSION = 3, 5, 200


@dataclass(frozen=True)
class _Suspect:
    found: Nondeterminism
    #: The name that its select list gives it. None in a filter, a join or a limit.
    alias: str | None
    #: A query that gives a row if the order has ties. None if there is nothing to confirm.
    ties_query: str | None = None


class Determinism:
    """Finds the SQL that can give other rows each time that it runs.

    It reads the SQL that dbt compiled for the branch. Threads may share it.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._manifest = comparison.builds.current.manifest
        self._suspects = cache(self._find_suspects)
        self._has_ties = cache(self._look_for_ties)

    def explain(self, model: ModelDiff) -> ModelDiff:
        """The result, with the expressions that can account for its differing rows."""
        if not model.differing_rows or model.only_newer_rows or model.change in ("added", "removed"):
            return model
        tables = [model.id]
        if model.is_unexplained:
            ancestors = reachable(tables, lambda key: dependencies(self._manifest.tables.get(key, {})))
            tables += sorted(ancestors & self._manifest.tables.keys() - {model.id})
        suspects = [
            suspect for key in tables for suspect in self._suspects(key) if _could_cause(suspect, model)
        ]
        asked = [suspect.ties_query for suspect in suspects if suspect.ties_query][:_MOST_TIE_QUERIES]
        tied = set(filter(self._has_ties, asked))
        found = {
            suspect.found.expression: suspect.found
            for suspect in reversed(suspects)
            if suspect.ties_query is None or suspect.ties_query in tied
        }
        return replace(model, nondeterministic=tuple(reversed(found.values()))[:_MOST_NAMED])

    def _look_for_ties(self, query: str) -> bool:
        """A query that fails, as a part of a correlated subquery does, shows no ties."""
        try:
            return bool(self._comparison.connections.current.query(query).rows)
        except DqError:
            return False

    def _find_suspects(self, key: str) -> list[_Suspect]:
        node, engine = self._manifest.tables[key], self._manifest.engine
        name = self._comparison.lineage.nodes[key].name
        suspects = [
            _Suspect(Nondeterminism("clock", match[0], name), _alias_after(match))
            for match in _JINJA_CLOCK.finditer(node.get("raw_code") or "")
        ]
        try:
            tree = sqlglot.parse_one(self._comparison.builds.current.compiled_sql(key), dialect=engine)
        except (sqlglot.errors.SqlglotError, ValueError):
            return suspects
        _inline_named_windows(tree)
        hides_literals = self._comparison.lineage.changes.inlines_values(key)
        for kind, part, tie_keys in _unstable_parts(tree):
            found = Nondeterminism(kind, _text(part, engine, hides_literals=hides_literals), name)
            suspects.append(
                _Suspect(found, _alias(part), (tie_keys and _ties_query(part, tie_keys, engine)) or None)
            )
        return suspects


def _could_cause(suspect: _Suspect, model: ModelDiff) -> bool:
    values = model.values
    keyed = values if values and values.key else None
    if keyed and suspect.alias in [name.lower() for name in keyed.mismatched_columns]:
        return True
    if model.is_explained:
        return False
    if suspect.found.kind == "order" or not suspect.alias or not values:
        return True
    # A load time that matches, is left out or stays in a parent has done no harm.
    is_own = suspect.found.model == model.name
    return is_own and suspect.alias not in map(str.lower, (*values.columns, *values.left_out))


def _unstable_parts(tree: exp.Expr) -> Iterator[tuple[NondeterminismKind, exp.Expr, list[exp.Expr]]]:
    """Each with the expressions in which rows would have to tie for it to matter, if it has any."""
    for part in tree.walk():
        if isinstance(part, exp.Window) and _depends_on_position(part):
            yield "order", part, [*(part.args.get("partition_by") or ()), *_sort_keys(part)]
        elif (
            isinstance(part, exp.Select)
            and (distinct := part.args.get("distinct"))
            and distinct.args.get("on")
        ):
            yield "order", distinct, [*distinct.args["on"].expressions, *_sort_keys(part)]
        elif isinstance(part, exp.Limit) and isinstance(part.parent, exp.Select):
            yield "order", part, _sort_keys(part.parent)
        elif isinstance(part, _ORDERED_AGGREGATES):
            is_ordered = part.find(exp.Order) or part.find_ancestor(exp.Window, exp.WithinGroup)
            if not is_ordered and not part.find_ancestor(exp.ArraySort):
                yield "order", part, []
        elif isinstance(part, exp.TableSample) and not part.args.get("seed"):
            yield "random", part, []
        elif isinstance(part, exp.Func):
            name = (part.name if isinstance(part, exp.Anonymous) else part.sql_name()).lower()
            yield from ((kind, part, []) for kind, names in _FUNCTIONS.items() if names.fullmatch(name))


def _inline_named_windows(tree: exp.Expr) -> None:
    """Write what a WINDOW clause defines into each OVER that names it."""
    for select in tree.find_all(exp.Select):
        named = {window.name.lower(): window for window in select.args.get("windows") or ()}
        for window in [*named.values(), *select.find_all(exp.Window)]:
            if defined := named.get(window.alias.lower()):
                for part in ("partition_by", "order", "spec"):
                    window.set(part, window.args.get(part) or defined.copy().args.get(part))
                window.set("alias", None)
        select.set("windows", None)


def _depends_on_position(window: exp.Window) -> bool:
    frame = window.args.get("spec")
    counts_rows = frame and str(frame.args.get("kind")).lower() == "rows" and window.args.get("order")
    function = (
        window.this.this if isinstance(window.this, exp.IgnoreNulls | exp.RespectNulls) else window.this
    )
    return isinstance(function, _POSITIONAL) or bool(counts_rows)


def _sort_keys(owner: exp.Expr) -> list[exp.Expr]:
    order = owner.args.get("order")
    return [ordered.this for ordered in order.expressions] if order else []


def _ties_query(part: exp.Expr, keys: list[exp.Expr], engine: str) -> str | None:
    select = part.find_ancestor(exp.Select)
    if select is None:
        return None
    named = {item.alias.lower(): item.unalias() for item in select.selects if item.alias}

    def resolved(key: exp.Expr) -> exp.Expr:
        """ORDER BY may name a result column by its alias or by its place."""
        if isinstance(part, exp.Window):
            return key
        if key.is_int and 0 < int(key.name) <= len(select.selects):
            return select.selects[int(key.name) - 1].unalias()
        return named.get(key.name.lower(), key) if isinstance(key, exp.Column) and not key.table else key

    peers = exp.Window(this=exp.Count(this=exp.Star()), partition_by=[resolved(key).copy() for key in keys])
    rows = select.select(peers.as_("dq_ties"))
    for clause in ("distinct", "qualify", "order", "limit", "offset"):
        rows.set(clause, None)
    query = exp.select("1").from_(rows.subquery("dq_rows")).where("dq_ties > 1").limit(1)
    root = select.root()
    if root is not select and (ctes := root.args.get("with_")):
        query.set("with_", ctes.copy())
    return query.sql(engine)


def _text(part: exp.Expr, engine: str, *, hides_literals: bool) -> str:
    shown = [part]
    if (
        isinstance(part, exp.Limit | exp.Distinct)
        and part.parent
        and (order := part.parent.args.get("order"))
    ):
        shown.insert(isinstance(part, exp.Distinct), order)

    def hidden(node: exp.Expr) -> exp.Expr:
        return exp.var("…") if hides_literals and isinstance(node, exp.Literal) else node

    words = (
        item.transform(hidden).sql(engine, comments=False, normalize_functions="lower") for item in shown
    )
    text = " ".join(words)
    return text[:_LONGEST_EXPRESSION] + "…" * (len(text) > _LONGEST_EXPRESSION)


def _alias(part: exp.Expr) -> str | None:
    holder = part.find_ancestor(exp.Alias, exp.Select)
    return holder.alias.lower() if isinstance(holder, exp.Alias) else None


def _alias_after(jinja: re.Match[str]) -> str | None:
    found = re.match(r"(?i)[^,\n]*\bas\s+\W?(\w+)", jinja.string[jinja.end() :])
    return found[1].lower() if found else None
