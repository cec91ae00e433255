"""The rows behind a value diff's counts. A private column's values are never selected."""

from collections.abc import Iterator, Sequence, Set
from typing import Literal

from dq_dagster.diffing.compare.sides import Compared, Side
from dq_dagster.diffing.compare.values import RowMatcher
from dq_dagster.diffing.measures import PRIVATE, Cell, SampleRow, ValueDiff, as_cell
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import Kind

_LONGEST_TEXT, _MOST_COLUMNS = 1000, 200


def sample_rows(matcher: RowMatcher, found: ValueDiff, limit: int) -> tuple[SampleRow, ...]:
    """Up to `limit` rows of each kind, in the key's order."""
    rows = changed_rows(matcher, list(found.mismatched_columns)[:_MOST_COLUMNS], limit)
    if found.removed:
        rows += _one_sided(matcher, "removed", limit)
    if found.added:
        rows += _one_sided(matcher, "added", limit)
    return tuple(rows)


def changed_rows(matcher: RowMatcher, names: Sequence[str], limit: int) -> list[SampleRow]:
    """Rows that differ in any of these columns."""
    columns = [column for column in matcher.others if column.name in names]
    if not columns or not matcher.key:
        return []
    items = [_shown(matcher, column, "b") for column in matcher.key]
    for column in columns:
        items += [column.differs(), _shown(matcher, column, "b"), _shown(matcher, column, "c")]
    result = matcher.warehouse.query_whole_tables(f"""
        select {_select_list(items)}
        from {matcher.joined}
        where {" or ".join(column.differs() for column in columns)}
        order by {_order(matcher.key)} limit {limit}""")
    samples = []
    for row in result.rows:
        cells = map(as_cell, row)
        key = _take(cells, matcher.key)
        triples = {column.name: (next(cells), next(cells), next(cells)) for column in columns}
        base, current = ({name: cell[at] for name, cell in triples.items() if cell[0]} for at in (1, 2))
        samples.append(SampleRow("changed", key, base, current))
    return samples


def first_rows(
    side: Side, private: Set[str], kind: Literal["added", "removed"], limit: int
) -> tuple[SampleRow, ...]:
    """One side's first rows, in the order in which it gives them. `private` is in lower case."""
    dialect = side.warehouse.dialect
    items = [
        _displayed(dialect, dialect.groupable(column), column.kind, column.name.lower() in private)
        for column in side.columns.all
    ]
    rows = (
        dict(zip(side.columns.names, map(as_cell, row), strict=True))
        for row in side.rows(_select_list(items), f"limit {limit}")
    )
    return tuple(SampleRow(kind, {}, *((row, None) if kind == "removed" else (None, row))) for row in rows)


def _one_sided(matcher: RowMatcher, kind: Literal["added", "removed"], limit: int) -> list[SampleRow]:
    columns = [*matcher.key, *matcher.others]
    items = _select_list([_shown(matcher, column, "b") for column in columns])
    samples: list[SampleRow] = []
    for source, copies, identity in matcher.one_sided(kind):
        query = f"select {items}, {copies} from {source} order by {_order(identity)}"
        for row in matcher.warehouse.query_whole_tables(f"{query} limit {limit - len(samples)}").rows:
            cells = map(as_cell, row)
            key, values = _take(cells, matcher.key), _take(cells, matcher.others)
            base, current = (values, None) if kind == "removed" else (None, values)
            samples.append(SampleRow(kind, key, base, current, copies=row[-1]))
    return samples


def _shown(matcher: RowMatcher, column: Compared, table: str) -> str:
    return _displayed(matcher.warehouse.dialect, f"{table}.{column.alias}", column.kind, column.private)


def _displayed(dialect: Dialect, value: str, kind: Kind, is_private: bool) -> str:
    if is_private:
        return dialect.string(PRIVATE)
    if kind in (Kind.INTEGER, Kind.FLOAT, Kind.BOOLEAN):
        return value
    return f"substring({dialect.text_of(value, kind)}, 1, {_LONGEST_TEXT})"


def _select_list(items: Sequence[str]) -> str:
    """A select list with numbered aliases, since not every engine lets two columns of a result share a name."""
    return ", ".join(f"{item} as s{at}" for at, item in enumerate(items))


def _order(columns: Sequence[Compared]) -> str:
    return ", ".join(f"b.{column.alias} nulls last" for column in columns)


def _take(cells: Iterator[Cell], columns: Sequence[Compared]) -> dict[str, Cell]:
    return {column.name: next(cells) for column in columns}
