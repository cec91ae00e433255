"""Parsing a query, and giving each of its columns the table that it comes from."""

from collections.abc import Iterator, Mapping
from itertools import chain, count

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify

#: Each table's lower-cased columns, with the name by which each is known across a rename.
Tables = Mapping[str, Mapping[str, str]]
#: Among a table's columns, it stands for any number of further ones whose names are not known.
UNLISTED = "dq_unlisted"
#: What an incremental model's SQL calls its own table.
THIS = "dq_this"


def resolve_query(sql: str, engine: str, tables: Tables) -> tuple[exp.Expr, Tables]:
    """The query in lower case with its stars expanded, and the tables with any columns that had to be guessed."""
    tree = sqlglot.parse_one(sql, dialect=engine)
    if not isinstance(tree, exp.Query):
        raise TypeError("It is no query.")
    _restore_chained_columns(tree, engine)
    _restore_json_arrows(tree, engine)
    for identifier in tree.find_all(exp.Identifier):
        identifier.set("this", identifier.name.lower())
    _mark_recursion(tree)
    known = {name.lower() for name in tables}
    for table in tree.find_all(exp.Table):
        # Where a quoted name may hold a whole path, an id was taken apart at its dots.
        if len(table.parts) > 1 and (name := ".".join(part.name for part in table.parts)) in known:
            table.args.update(catalog=None, db=None)
            table.set("this", exp.to_identifier(name, quoted=True))
    if any(UNLISTED in columns for columns in tables.values()):
        guessed = {name: name for name in _guess_columns(tree)}
        tables = {name: {**own, **guessed} if UNLISTED in own else own for name, own in tables.items()}
    schema: dict[str, object] = {
        name: dict.fromkeys(columns, "unknown") for name, columns in tables.items() if columns
    }
    folding = f"{engine}, normalization_strategy = case_insensitive"
    # A star over repeated names is expanded only once they have been told apart.
    while True:
        tree = qualify(tree, dialect=folding, schema=schema, validate_qualify_columns=False)
        if not _number_repeated_names(tree):
            return tree, tables


def _mark_recursion(tree: exp.Expr) -> None:
    """Mark a WITH as recursive if a CTE reads itself or a later one. Snowflake needs no keyword for that."""
    for clause in tree.find_all(exp.With):
        names = [cte.alias for cte in clause.expressions]
        for at, cte in enumerate(clause.expressions):
            read = {table.name for table in cte.find_all(exp.Table) if not table.db}
            # A CTE that is no union cannot recur, so by its own name it reads a real table.
            if read & {*names[at + (cte.find(exp.SetOperation) is None) :]}:
                clause.set("recursive", True)


def _number_repeated_names(tree: exp.Expr) -> bool:
    """Name a second `id`, as from `select *` over a join, `id_1` as DuckDB does. Returns whether there was one.

    Other engines refuse to store such a column, or to read it by its name.
    """
    has_repeats = False
    for query in list(tree.find_all(exp.Select)):
        names = [item.alias_or_name for item in query.selects]
        taken: set[str] = set()
        for item, name in (
            () if query.is_star or UNLISTED in names else zip(query.selects, names, strict=True)
        ):
            numbered = chain([name], (f"{name}_{number}" for number in count(1)))
            taken.add(free := next(each for each in numbered if each not in taken))
            if free != name:
                item.replace(exp.alias_(item, free, quoted=True))
                has_repeats = True
    return has_repeats


def _guess_columns(tree: exp.Expr) -> Iterator[str]:
    """The names that a query reads, less those that stand for a whole row or for an earlier alias."""
    aliases = list(tree.find_all(exp.TableAlias))
    for alias in aliases:
        renamed = alias.parent.this if isinstance(alias.parent, exp.CTE | exp.Subquery) else alias.parent
        if alias.columns and renamed and (isinstance(renamed, exp.Table) or renamed.is_star):
            raise ValueError("Columns that are not known cannot be renamed by position.")
    for star in tree.find_all(exp.Star):
        yield from (replaced.alias for replaced in star.args.get("replace") or ())
    rows = {alias.name for alias in aliases}
    for column in tree.find_all(exp.Column):
        if not column.is_star and (column.table or column.name not in {*rows, *_earlier_aliases(column)}):
            yield column.name


def _earlier_aliases(column: exp.Column) -> Iterator[str]:
    query = column.parent_select
    for item in query.selects if query else ():
        if any(found is column for found in item.find_all(exp.Column)):
            return
        yield item.alias


def _restore_chained_columns(tree: exp.Expr, engine: str) -> None:
    """Turn `email` in `email.upper()` back into a column.

    DuckDB reads that as `upper(email)`, but sqlglot takes all that is before the dot for mere names.
    """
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
    """Turn `payload -> 'key'` back into a use of a column, where sqlglot took it for a lambda."""
    for arrow in reversed(list(tree.find_all(exp.Lambda))):
        name, *others = arrow.expressions
        is_used = any(found.name == name.name for found in arrow.this.find_all(exp.Identifier))
        if engine == "postgres" or not (others or is_used or arrow.args.get("colon")):
            arrow.replace(exp.JSONExtract(this=exp.column(name.copy()), expression=arrow.this))
