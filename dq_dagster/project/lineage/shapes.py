"""What a query's columns and its set of rows are made from. Privacy and the diff's impact both rest on it."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from dq_dagster.project.lineage.sql_trees import UNLISTED, Tables, resolve_query

#: A table's id and a lower-cased column name.
Input = tuple[str, str]
#: Stands for a table that is not dbt's: one named outright, or a table function.
OUTSIDE = ""
#: Stands for the query itself, in which a value can pass under an alias that no table has.
ALIAS = "alias"
#: These give a count or a truth value, and so pass on none of their arguments' values.
_SUMMARIES = (exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Predicate, exp.StartsWith, exp.Contains)
#: These arguments choose or order rows, and their values do not show in the result.
_STEERING: Mapping[type, tuple[str, ...]] = {
    exp.Window: ("partition_by", "order"),
    exp.Filter: ("expression",),
}


class _Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Formula:
    #: Equal for equal expressions, whatever the aliases, CTEs, comments and layout.
    signature: str
    inputs: frozenset[Input] = frozenset()
    #: The inputs whose values may show in the result.
    carried: frozenset[Input] = frozenset()
    #: It sums up many rows, so its value moves with their number.
    is_aggregate: bool = False

    @property
    def is_copy(self) -> bool:
        """Whether it is one column of a table, unchanged."""
        return any(self.signature == f"{table}.{column}" for table, column in self.inputs)


@dataclass(frozen=True)
class Shape:
    #: By lower-cased name, in order.
    columns: Mapping[str, Formula]
    rows: Formula
    #: False if an expression, such as a whole row or `columns(...)`, was taken to be made from all within its reach.
    is_exact: bool = True


def shape_of(sql: str, engine: str, tables: Mapping[str, Mapping[str, str]]) -> Shape | None:
    """What a query's columns and rows are made from.

    None if any part of the SQL cannot be followed. `tables` holds each table's columns, with the name by which each
    is known across a rename.
    """
    shape = rough_shape_of(sql, engine, tables)
    return shape if shape and shape.is_exact else None


def rough_shape_of(sql: str, engine: str, tables: Tables) -> Shape | None:
    """Like `shape_of`, but an expression that cannot be followed does not cost the others their formulas."""
    try:
        tree, columns = resolve_query(sql, engine, tables)
        return _Reader(columns, traverse_scope(tree)).read()
    except Exception:  # noqa: BLE001 - sqlglot raises all kinds on SQL that it does not know
        return None


class _Reader:
    def __init__(self, tables: Mapping[str, Mapping[str, str]], scopes: Sequence[Scope]) -> None:
        self._scopes = {id(scope.expression): scope for scope in scopes}
        self._tables = {name.lower(): (name, columns) for name, columns in tables.items()}
        self._shapes: dict[int, Shape] = {}
        self._outermost = scopes[-1]
        #: For each recursive CTE, what it has been found to give so far.
        self._earlier_rounds: dict[int, Shape] = {}
        self.is_exact = True

    def read(self) -> Shape:
        """A recursive CTE can pass a value to another column in each round, so it is read until none does."""
        while True:
            shape = self.shape(self._outermost)
            earlier = self._earlier_rounds
            latest = {key: self.shape(self._scopes[key]) for key in list(earlier)}
            if _carried_by(latest) == _carried_by(earlier):
                return replace(shape, is_exact=self.is_exact and not latest)
            self._shapes, self._earlier_rounds = {}, earlier | latest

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
        items = [(item, self._selected_item(scope, item)) for item in query.selects]
        columns: dict[str, Formula] = {}
        for item, formula in items:
            name = item.alias_or_name
            if name in columns:
                # Stars over tables of unknown columns repeat the guessed ones.
                columns[name] = _joined("either", [columns[name], formula])
            else:
                columns[name] = formula
        parts = [
            self._formula(scope, clause, columns)
            for name, value in sorted(query.args.items())
            if name not in ("expressions", "with_") and (name != "order" or _order_picks_rows(query))
            for clause in (value if isinstance(value, list) else [value])
            if isinstance(clause, exp.Expression)
        ]
        distinct, group = query.args.get("distinct"), query.args.get("group")
        for item, formula in items:
            groups_by_it = group and group.args.get("all") and not _aggregates(item)
            if (
                (distinct and not distinct.args.get("on"))
                or groups_by_it
                or item.find(exp.Explode, exp.Unnest, exp.GenerateSeries)
            ):
                parts.append(formula)
        is_one_row = any(map(_aggregates, query.selects)) and not group
        if len(parts) == 1 and query.args.get("from_") and not is_one_row:
            # It has the rows of what it reads, so wrapping a table in a CTE changes nothing.
            return Shape(columns, self._formula(scope, query.args["from_"].this, {}))
        return Shape(columns, _joined(f"select {is_one_row}", parts))

    def _selected_item(self, scope: Scope, item: exp.Expr) -> Formula:
        value = item.unalias()
        formula = self._formula(scope, value, {})
        if isinstance(value, exp.Column) and value.name == item.alias_or_name:
            return formula
        return replace(formula, carried=formula.carried | {(ALIAS, item.alias_or_name)})

    def _combined(self, query: exp.SetOperation, branches: Sequence[Shape]) -> Shape:
        if query.args.get("by_name"):
            self.is_exact = False
            names = dict.fromkeys(name for branch in branches for name in branch.columns)
            by_name = {
                name: _joined(
                    "union", (branch.columns[name] for branch in branches if name in branch.columns)
                )
                for name in names
            }
            return Shape(by_name, _joined("union", (branch.rows for branch in branches)))
        if any(UNLISTED in branch.columns for branch in branches):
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
                if node.is_star:
                    return self._everything(scope)
                return outputs[node.name] if not node.table and outputs else self._column(scope, node)
            if isinstance(node, exp.Table) and _is_function_of_columns(node):
                return self._formula(scope, node.this, {})
            if isinstance(node, exp.Table):
                return self._source(scope.sources[node.alias_or_name]).rows
            if isinstance(node, (exp.Columns, exp.TableColumn, exp.PositionalColumn)) or (
                isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)
            ):
                return self._everything(scope)
            if id(node) in inner:
                shape = self.shape(inner[id(node)])
                is_table = inner[id(node)] in scope.table_scopes and not scope.is_udtf
                return shape.rows if is_table else _joined("subquery", [shape.rows, *shape.columns.values()])
            return _operation(node, read)

        return read(root)

    def _everything(self, scope: Scope | None) -> Formula:
        """All the columns that an expression in this scope could read."""
        self.is_exact = False
        parts = [Formula("anything", carried=frozenset({(OUTSIDE, UNLISTED)}))]
        while scope:
            for _, source in scope.selected_sources.values():
                parts += self._source(source).columns.values()
            scope = scope.parent if scope.is_subquery or scope.is_udtf else None
        return _joined("anything", parts)

    def _column(self, own_scope: Scope, column: exp.Column) -> Formula:
        scope: Scope | None = own_scope
        if not column.table:
            # sqlglot leaves a column bare in a table function's arguments, and if it does not know the table's.
            sources = {name: source for name, (_, source) in own_scope.selected_sources.items()}
            if len(sources) > 1 and not own_scope.is_udtf:
                columns = {name: self._source(source).columns for name, source in sources.items()}
                # Columns that were only guessed are no evidence.
                if not any(UNLISTED in names for names in columns.values()):
                    sources = {name: sources[name] for name in sources if column.name in columns[name]}
            if len(sources) == 1:
                column = exp.column(column.this.copy(), table=next(iter(sources)))
        while scope and column.table not in scope.sources:
            scope = scope.parent
        if scope is None:
            return self._everything(own_scope)
        origin = scope.sources[column.table]
        if isinstance(origin, exp.Table) and _is_function_of_columns(origin):
            return _joined(column.name, [self._formula(scope, origin.this, {})])
        table = self._source(origin)
        if not table.columns and isinstance(origin, Scope):
            return _joined(column.name, [table.rows])
        if not table.columns:
            outside = frozenset({(OUTSIDE, column.name)})
            return Formula(f"{table.rows.signature} as {column.table}.{column.name}", outside, outside)
        if column.name not in table.columns:
            return self._everything(own_scope)
        formula = table.columns[column.name]
        # In a self-join, the same column of the second copy is another value.
        earlier = 0
        for name, (_, source) in () if scope.is_udtf else scope.selected_sources.items():
            if name == column.table:
                break
            earlier += formula in self._source(source).columns.values()
        return _joined(f"copy {earlier}", [formula]) if earlier else formula

    def _source(self, source: exp.Table | Scope) -> Shape:
        if isinstance(source, Scope) and self._scopes.get(id(source.expression)) is not source:
            # Where a recursive CTE reads itself, sqlglot gives a copy of the scope of its union's first part.
            union = source.expression.parent
            if not isinstance(union, exp.SetOperation):
                raise _Unreadable
            nothing = Shape({name: Formula(name) for name in union.named_selects}, Formula("recursive"))
            return self._earlier_rounds.setdefault(id(union), nothing)
        if isinstance(source, Scope):
            return self.shape(source)
        if id(source) not in self._shapes:
            self._shapes[id(source)] = self._table(source)
        return self._shapes[id(source)]

    def _table(self, source: exp.Table) -> Shape:
        if source.name not in self._tables:
            if source.find(exp.Query, exp.Star) or _is_recursive_name(source):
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


def _carried_by(shapes: Mapping[int, Shape]) -> list[list[frozenset[Input]]]:
    return [[formula.carried for formula in shape.columns.values()] for shape in shapes.values()]


def _is_recursive_name(table: exp.Table) -> bool:
    """sqlglot takes a CTE for a table if it is read before it is defined, which `with recursive` allows."""
    clauses = (clause for clause in table.root().find_all(exp.With) if clause.recursive)
    return any(cte.alias == table.name for clause in clauses for cte in clause.expressions)


def _is_function_of_columns(table: exp.Table) -> bool:
    """Whether a table is a function of columns, as in `from orders, jsonb_array_elements(lines) line`."""
    return isinstance(table.this, exp.Func) and table.this.find(exp.Column) is not None


def _operation(node: exp.Expr, read: Callable[[object], Formula]) -> Formula:
    arguments = {
        name: value
        for name, value in sorted(node.args.items())
        if name != "alias" and value not in (None, [], False)
    }
    steering = arguments if isinstance(node, _SUMMARIES) else _STEERING.get(type(node), ())
    parts = (
        replace(read(value), carried=frozenset()) if name in steering else read(value)
        for name, value in arguments.items()
    )
    formula = _joined(f"{node.key} {list(arguments)}", parts)
    return replace(formula, is_aggregate=True) if isinstance(node, exp.AggFunc) else formula


def _joined(label: str, parts: Iterable[Formula]) -> Formula:
    listed = list(parts)
    text = "\0".join([label, *(part.signature for part in listed)])
    return Formula(
        hashlib.sha256(text.encode(errors="replace")).hexdigest(),
        frozenset().union(*(part.inputs for part in listed)),
        frozenset().union(*(part.carried for part in listed)),
        any(part.is_aggregate for part in listed),
    )


def _aggregates(item: exp.Expr) -> bool:
    return any(
        isinstance(node, exp.AggFunc)
        for node in item.walk(prune=lambda node: isinstance(node, (exp.Window, exp.Query)))
    )


def _order_picks_rows(query: exp.Select) -> bool:
    return any(query.args.get(name) for name in ("limit", "offset", "distinct"))
