"""A column's most frequent values. Each side is asked by itself, so the two need not share a connection."""

from collections.abc import Collection
from dataclasses import dataclass

from dq_dagster.diffing.compare.sides import SideColumn
from dq_dagster.diffing.measures import Both, FrequentValue, TopKDiff
from dq_dagster.diffing.results import NotCompared
from dq_dagster.warehouse.types import Kind

DEFAULT_K = 10
#: A rarer value could identify a row, so it is named only when samples are asked for.
LEAST_NAMED_COUNT = 5


@dataclass(frozen=True)
class _Counts:
    by_value: dict[str, int]
    nulls: int = 0
    rows: int = 0


def top_k_diff(
    columns: Both[SideColumn | None], k: int = DEFAULT_K, *, shows_values: bool = False
) -> TopKDiff:
    for column in columns:
        if column and column.column.kind is Kind.COMPLEX:
            raise NotCompared(f"values of the type {column.column.type} are not ranked")
    base = _count(columns.base, k, ())
    current = _count(columns.current, k, base.by_value)
    if len(base.by_value) >= k and current.by_value.keys() - base.by_value.keys():
        base = _count(columns.base, k, current.by_value)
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
        others=Both(base, current).map(
            lambda side: side.rows - side.nulls - sum(side.by_value.get(value, 0) for value in ranked)
        ),
    )


def _count(of: SideColumn | None, k: int, also: Collection[str]) -> _Counts:
    """The k most frequent values and the given ones."""
    if of is None:
        return _Counts({})
    is_wanted = "label is null" + (
        f" or label in ({', '.join(map(of.dialect.string, also))})" if also else ""
    )
    rows = of.side.warehouse.query(f"""
        select label, copies, total
        from (
            select label, copies, sum(copies) over () as total,
                row_number() over (order by case when label is null then 1 else 0 end, copies desc, label) as place
            from (
                select {of.dialect.label(of.column)} as label, count(*) as copies
                from {of.side.source} as dq_side group by 1
            ) as grouped
        ) as ranked
        where place <= {k} or {is_wanted}""").rows
    by_value = {label: copies for label, copies, _ in rows}
    return _Counts(by_value, by_value.pop(None, 0), int(rows[0][2]) if rows else 0)
