"""What a query's columns and its set of rows are made from, read with sqlglot."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

#: A table's id and a lower-cased column name.
Input = tuple[str, str]
#: Stands for a table that is not dbt's: one named outright, or a table function.
OUTSIDE = ""
#: These give a count or a truth value, and so pass on none of their arguments' values.
_SUMMARIES = (exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Predicate)


class _Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Formula:
    #: Equal for equal expressions, whatever the aliases, CTEs, comments and layout.
    signature: str
    inputs: frozenset[Input] = frozenset()
    #: The inputs whose values may show in the result.
    carried: frozenset[Input] = frozenset()


@dataclass(frozen=True)
class Shape:
    #: By lower-cased name, in order.
    columns: Mapping[str, Formula]
    rows: Formula


def shape_of(sql: str, engine: str, tables: Mapping[str, Mapping[str, str]]) -> Shape | None:
    """None if any part of it cannot be followed.

    `tables` holds each table's columns, with the name by which each is known across a rename.
    """
    schema: dict[str, object] = {
        name: dict.fromkeys(columns, "unknown") for name, columns in tables.items() if columns
    }
    known = {name.lower() for name in tables}
    try:
        tree = sqlglot.parse_one(sql, dialect=engine)
        _restore_chained_columns(tree, engine)
        _restore_json_arrows(tree, engine)
        for identifier in tree.find_all(exp.Identifier):
            identifier.set("this", identifier.name.lower())
        for table in tree.find_all(exp.Table):
            # Where a quoted name may hold a whole path, an id was taken apart at its dots.
            if len(table.parts) > 1 and (name := ".".join(part.name for part in table.parts)) in known:
                table.args.update(catalog=None, db=None)
                table.set("this", exp.to_identifier(name, quoted=True))
        folding = f"{engine}, normalization_strategy = case_insensitive"
        tree = qualify(tree, dialect=folding, schema=schema, validate_qualify_columns=False)
        scopes = traverse_scope(tree)
        return _Reader(tables, scopes).shape(scopes[-1])
    except Exception:  # noqa: BLE001 - SQL that trips the parser is still to be compared
        return None


def _restore_chained_columns(tree: exp.Expr, engine: str) -> None:
    """DuckDB takes `email.upper()` as `upper(email)`. sqlglot takes all that is before the dot for mere names."""
    for call in [dot for dot in tree.find_all(exp.Dot) if isinstance(dot.expression, exp.Func)]:
        if engine != "duckdb" and all(isinstance(n, exp.Dot | exp.Identifier) for n in call.this.walk()):
            continue
        for name in list(call.this.find_all(exp.Identifier)):
            parent = name.parent
            if isinstance(parent, exp.Dot) and isinstance(parent.expression, exp.Identifier):
                if name is parent.this:
                    parent.replace(exp.column(parent.expression.copy(), name.copy()))
            elif not isinstance(parent, exp.Column | exp.Table | exp.TableAlias | exp.Alias):
                name.replace(exp.column(name.copy()))


def _restore_json_arrows(tree: exp.Expr, engine: str) -> None:
    """As a function's argument, sqlglot takes `payload -> 'key'` for a lambda, and so for no use of the column."""
    for arrow in reversed(list(tree.find_all(exp.Lambda))):
        name, *others = arrow.expressions
        is_used = any(found.name == name.name for found in arrow.this.find_all(exp.Identifier))
        if engine == "postgres" or not (others or is_used or arrow.args.get("colon")):
            arrow.replace(exp.JSONExtract(this=exp.column(name.copy()), expression=arrow.this))


class _Reader:
    def __init__(self, tables: Mapping[str, Mapping[str, str]], scopes: Sequence[Scope]) -> None:
        self._scopes = {id(scope.expression): scope for scope in scopes}
        self._tables = {name.lower(): (name, columns) for name, columns in tables.items()}
        self._shapes: dict[int, Shape] = {}

    def shape(self, scope: Scope) -> Shape:
        if id(scope) not in self._shapes:
            query = scope.expression
            if isinstance(query, exp.SetOperation):
                branches = (self._scopes[id(branch.unnest())] for branch in (query.left, query.right))
                shape = self._combined(query, list(map(self.shape, branches)))
            elif isinstance(query, exp.Select) and not query.is_star and not scope.pivots:
                shape = self._selected(scope, query)
            elif isinstance(query, exp.Subquery) and len(scope.table_scopes) == 1:
                shape = self.shape(scope.table_scopes[0])
            elif scope.is_udtf:
                whole = self._formula(scope, query, {})
                shape = Shape({name: _joined(name, [whole]) for name in query.alias_column_names}, whole)
            else:
                raise _Unreadable
            self._shapes[id(scope)] = shape
        return self._shapes[id(scope)]

    def _selected(self, scope: Scope, query: exp.Select) -> Shape:
        if query.args.get("with_") and query.args["with_"].recursive:
            raise _Unreadable
        columns = {item.alias_or_name: self._formula(scope, item.unalias(), {}) for item in query.selects}
        if len(columns) < len(query.selects):
            raise _Unreadable
        parts = [
            self._formula(scope, clause, columns)
            for name, value in sorted(query.args.items())
            if name not in ("expressions", "with_") and (name != "order" or _order_picks_rows(query))
            for clause in (value if isinstance(value, list) else [value])
            if isinstance(clause, exp.Expression)
        ]
        distinct, group = query.args.get("distinct"), query.args.get("group")
        for item, formula in zip(query.selects, columns.values(), strict=True):
            groups_by_it = group and group.args.get("all") and not _aggregates(item)
            if (
                (distinct and not distinct.args.get("on"))
                or groups_by_it
                or item.find(exp.Explode, exp.Unnest, exp.GenerateSeries)
            ):
                parts.append(formula)
        return Shape(columns, _joined(f"select {any(map(_aggregates, query.selects)) and not group}", parts))

    @staticmethod
    def _combined(query: exp.SetOperation, branches: Sequence[Shape]) -> Shape:
        if query.args.get("by_name"):
            raise _Unreadable
        stacked = zip(*(branch.columns.values() for branch in branches), strict=True)
        columns = {
            name: _joined("union", parts) for name, parts in zip(branches[0].columns, stacked, strict=True)
        }
        keeps_every_row = (
            isinstance(query, exp.Union) and not query.args.get("distinct") and not query.args.get("limit")
        )
        clauses = [
            query.key,
            *(str(query.args.get(name)) for name in ("distinct", "order", "limit", "offset")),
        ]
        parts = [*(branch.rows for branch in branches), *(() if keeps_every_row else columns.values())]
        return Shape(columns, _joined(" ".join(clauses), parts))

    def _formula(self, scope: Scope, root: exp.Expr, outputs: Mapping[str, Formula]) -> Formula:
        """The expression with each column, table and subquery replaced by what it is made from."""
        inner = {id(child.expression): child for child in (*scope.subquery_scopes, *scope.table_scopes)}

        def read(node: object) -> Formula:
            if isinstance(node, list):
                return _joined("list", map(read, node))
            if not isinstance(node, exp.Expr):
                return Formula(repr(node))
            if isinstance(node, exp.Paren):
                return read(node.this)
            if isinstance(node, exp.Column):
                return outputs[node.name] if not node.table and outputs else self._column(scope, node)
            if isinstance(node, exp.Table):
                return self._source(scope.sources[node.alias_or_name]).rows
            if isinstance(node, (exp.Columns, exp.TableColumn, exp.PositionalColumn)) or (
                isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)
            ):
                raise _Unreadable
            if id(node) in inner:
                shape = self.shape(inner[id(node)])
                is_table = inner[id(node)] in scope.table_scopes and not scope.is_udtf
                return shape.rows if is_table else _joined("subquery", [shape.rows, *shape.columns.values()])
            return _operation(node, read)

        return read(root)

    def _column(self, scope: Scope | None, column: exp.Column) -> Formula:
        if scope and not column.table and len(scope.selected_sources) == 1:
            # sqlglot leaves a column bare if it does not know the table's.
            column = exp.column(column.this.copy(), table=next(iter(scope.selected_sources)))
        while scope and column.table not in scope.sources:
            scope = scope.parent
        if scope is None:
            raise _Unreadable
        table = self._source(scope.sources[column.table])
        if not table.columns and isinstance(scope.sources[column.table], Scope):
            return _joined(column.name, [table.rows])
        if not table.columns:
            outside = frozenset({(OUTSIDE, column.name)})
            return Formula(f"{table.rows.signature} as {column.table}.{column.name}", outside, outside)
        formula = table.columns[column.name]
        # In a self-join, the same column of the second copy is another value.
        earlier = 0
        for name, (_, source) in () if scope.is_udtf else scope.selected_sources.items():
            if name == column.table:
                break
            earlier += formula in self._source(source).columns.values()
        return _joined(f"copy {earlier}", [formula]) if earlier else formula

    def _source(self, source: exp.Table | Scope) -> Shape:
        if isinstance(source, Scope):
            return self.shape(source)
        if id(source) not in self._shapes:
            self._shapes[id(source)] = self._table(source)
        return self._shapes[id(source)]

    def _table(self, source: exp.Table) -> Shape:
        if source.name not in self._tables:
            if source.find(exp.Column, exp.Query):
                raise _Unreadable
            return Shape({}, Formula(source.sql()))
        table, names = self._tables[source.name]
        if not names:
            raise _Unreadable
        # An alias can rename a table's columns by position.
        aliases = [*source.alias_column_names, *list(names)[len(source.alias_column_names) :]]
        columns = {
            alias: Formula(f"{table}.{lasting}", frozenset({(table, name)}), frozenset({(table, name)}))
            for alias, (name, lasting) in zip(aliases, names.items(), strict=True)
        }
        return Shape(columns, Formula(table))


def _operation(node: exp.Expr, read: Callable[[object], Formula]) -> Formula:
    arguments = {
        name: value
        for name, value in sorted(node.args.items())
        if name != "alias" and value not in (None, [], False)
    }
    formula = _joined(f"{node.key} {list(arguments)}", map(read, arguments.values()))
    return Formula(formula.signature, formula.inputs) if isinstance(node, _SUMMARIES) else formula


def _joined(label: str, parts: Iterable[Formula]) -> Formula:
    listed = list(parts)
    text = "\0".join([label, *(part.signature for part in listed)])
    return Formula(
        hashlib.sha256(text.encode(errors="replace")).hexdigest(),
        frozenset().union(*(part.inputs for part in listed)),
        frozenset().union(*(part.carried for part in listed)),
    )


def _aggregates(item: exp.Expr) -> bool:
    return any(
        isinstance(node, exp.AggFunc)
        for node in item.walk(prune=lambda node: isinstance(node, (exp.Window, exp.Query)))
    )


def _order_picks_rows(query: exp.Select) -> bool:
    return any(query.args.get(name) for name in ("limit", "offset", "distinct"))
