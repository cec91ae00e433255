"""A column's most frequent values. The two sides need not share a connection."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dq_dagster.diffing.compare.sides import SideColumn
from dq_dagster.diffing.measures import Both, FrequentValue, TopKDiff
from dq_dagster.diffing.results import NotCompared
from dq_dagster.warehouse.types import Kind

DEFAULT_K = 10
#: A rarer value could identify a row, so it is named only when samples are asked for.
LEAST_NAMED_COUNT = 5


@dataclass(frozen=True)
class ValueCounts:
    """One side's counts of the values that are frequent on either side."""

    by_value: dict[str, int]
    nulls: int = 0
    rows: int = 0
    distinct: int = 0


def count_values(columns: Both[SideColumn | None], k: int) -> Both[ValueCounts]:
    for column in columns:
        if column and column.column.kind is Kind.COMPLEX:
            raise NotCompared(f"values of the type {column.column.type} are not ranked")
    if columns.base and columns.current and columns.base.side.warehouse is columns.current.side.warehouse:
        return Both(*_count([columns.base, columns.current], k))
    return _count_apart(columns, k)


def top_k_diff(sides: Both[ValueCounts], k: int, *, shows_values: bool) -> TopKDiff:
    base, current = sides
    counts = {
        value: (base.by_value.get(value, 0), current.by_value.get(value, 0))
        for value in base.by_value | current.by_value
    }
    ranked = sorted(counts, key=lambda value: (-max(counts[value]), -counts[value][1], value))[:k]
    return TopKDiff(
        values=tuple(
            FrequentValue(
                value if shows_values or max(counts[value]) >= LEAST_NAMED_COUNT else None, *counts[value]
            )
            for value in ranked
        ),
        nulls=Both(base.nulls, current.nulls),
        others=sides.map(
            lambda side: side.rows - side.nulls - sum(side.by_value.get(value, 0) for value in ranked)
        ),
    )


def _count_apart(columns: Both[SideColumn | None], k: int) -> Both[ValueCounts]:
    """Count over two connections. Each side is also asked for the values that are frequent on the other."""

    def count(column: SideColumn | None, also: Collection[str]) -> ValueCounts:
        return _count([column], k, also)[0] if column else ValueCounts({})

    base = count(columns.base, ())
    current = count(columns.current, base.by_value)
    if len(base.by_value) >= k and current.by_value.keys() - base.by_value.keys():
        base = count(columns.base, current.by_value)
    return Both(base, current)


def _count(columns: Sequence[SideColumn], k: int, also: Collection[str] = ()) -> list[ValueCounts]:
    """The k values that are most frequent in one or two tables of one warehouse, and the given ones."""
    warehouse = columns[0].side.warehouse
    dialect, names = warehouse.dialect, [f"copies_{at}" for at in range(len(columns))]
    grouped = " union all ".join(
        f"select {dialect.label(of.column)} as label, {at} as side, count(*) as copies "
        f"from {of.side.source} as dq_side group by 1"
        for at, of in enumerate(columns)
    )
    sums = (f"sum(case when side = {at} then copies else 0 end) as {name}" for at, name in enumerate(names))
    totals = (
        f"sum({name}) over () as total_{name}, sum(case when {name} > 0 then 1 else 0 end) over () as kinds_{name}"
        for name in names
    )
    is_wanted = "label is null" + (f" or label in ({', '.join(map(dialect.string, also))})" if also else "")
    order = f"case when label is null then 1 else 0 end, most desc, {names[-1]} desc, label"
    rows = warehouse.query(f"""
        select label, {", ".join(f"{name}, total_{name}, kinds_{name}" for name in names)}
        from (
            select label, {", ".join([*names, *totals])}, row_number() over (order by {order}) as place
            from (
                select label, max(copies) as most, {", ".join(sums)} from ({grouped}) as grouped group by label
            ) as merged
        ) as ranked
        where place <= {k} or {is_wanted}""").rows

    def of_table(at: int) -> ValueCounts:
        by_value = {row[0]: int(row[1 + 3 * at]) for row in rows}
        nulls = by_value.pop(None, 0)
        total, kinds = map(int, rows[0][2 + 3 * at : 4 + 3 * at]) if rows else (0, 0)
        return ValueCounts(by_value, nulls, total, kinds - bool(nulls))

    return [of_table(at) for at in range(len(columns))]
