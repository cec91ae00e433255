"""A column's statistics on each side."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dq_dagster.diffing.columns.top_k import ValueCounts
from dq_dagster.diffing.compare.sides import SideColumn
from dq_dagster.diffing.measures import Both, Cell, ColumnProfile, ProfileDiff, as_cell, is_noise
from dq_dagster.warehouse.types import NUMBERS, TIMES, Kind

_COUNTS = ("rows", "nulls", "distinct", "non_finite")
_MEASURES = ("min", "max", "avg", "median")


def profile_diff(
    columns: Both[SideColumn | None],
    *,
    private: bool,
    shows_values: bool,
    tolerance: float | None,
    approximate: bool,
    count_values: Callable[[], Both[ValueCounts]],
) -> ProfileDiff:
    """Compare one column's statistics on the two sides.

    `count_values` gives what top-k needs too. It holds all that a profile says of text that is not shown.
    """
    is_text = all(column and column.is_best_tallied and column.column.kind is Kind.TEXT for column in columns)
    profiles: Both[ColumnProfile | None]
    if is_text and not (private or shows_values):
        profiles = count_values().map(lambda side: ColumnProfile(side.rows, side.nulls, side.distinct))
    else:
        profiles = columns.map_at_once(
            lambda column: _profile(column, private, shows_values, approximate) if column else None
        )
    base, current = profiles
    if base is None or current is None:
        return ProfileDiff(base, current, ())
    # A mean near zero carries the noise of the largest values that went into it.
    size = max((abs(end) for end in (base.min, base.max) if isinstance(end, int | float)), default=0)
    changed = [name for name in _COUNTS if (getattr(base, name) or 0) != (getattr(current, name) or 0)]
    for name in _MEASURES:
        margin = max(tolerance or 0, size * 1e-12 if name == "avg" else 0)
        if not _is_close(getattr(base, name), getattr(current, name), margin):
            changed.append(name)
    if changed == ["median"] and "median" in current.approximate:
        # Its estimate depends on the order in which the rows were read.
        changed = []
    return ProfileDiff(base, current, tuple(changed))


class _RowAggregates:
    """A column's aggregates, taken over its rows."""

    def __init__(self, of: SideColumn) -> None:
        self.side, self._dialect, self._value = of.side, of.dialect, of.quoted
        self._count_rows = of.count_rows

    def rows(self) -> str:
        return "count(*)"

    def count(self, condition: str) -> str:
        return self._dialect.count_if(condition)

    def distinct(self) -> str:
        return f"count(distinct {self._value})"

    def mean(self, value: str) -> str:
        return f"avg({value})"

    def median(self, value: str) -> str:
        return self._dialect.median(self._dialect.as_double(value), self.side.source, self._count_rows)


class _TalliedAggregates(_RowAggregates):
    """The same, taken over its distinct values, so that no row has to be sorted."""

    def __init__(self, of: SideColumn) -> None:
        super().__init__(of)
        self.side = of.tally(of.quoted)
        if of.column.kind in NUMBERS:
            copies = f"sum(case when {of.dialect.for_moments(of.column)} is not null then dq_copies end)"
            ranks = f"{copies} over (order by {of.quoted}) as dq_reach, {copies} over () as dq_total"
            self.side = replace(self.side, source=f"(select *, {ranks} from {self.side.source} as dq_side)")

    def rows(self) -> str:
        return self.count("true")

    def count(self, condition: str) -> str:
        return f"cast(coalesce(sum(case when {condition} then dq_copies end), 0) as bigint)"

    def distinct(self) -> str:
        return f"count({self._value})"

    def mean(self, value: str) -> str:
        return f"sum({value} * dq_copies) / nullif({self.count(f'{value} is not null')}, 0)"

    def median(self, value: str) -> str:
        is_middle = "2 * dq_reach >= dq_total and 2 * (dq_reach - dq_copies) <= dq_total"
        return f"avg(case when {is_middle} then {self._dialect.as_double(value)} end)"


def _profile(of: SideColumn, private: bool, shows_values: bool, approximate: bool) -> ColumnProfile:
    dialect, column, value = of.dialect, of.column, of.quoted
    over = _TalliedAggregates(of) if of.is_best_tallied else _RowAggregates(of)
    items = {"rows": over.rows(), "nulls": over.count(f"{value} is null")}
    if column.kind is not Kind.COMPLEX:
        items["distinct"] = over.distinct()
    if column.kind in NUMBERS and (is_finite := dialect.is_finite(column)):
        items["non_finite"] = over.count(f"not {is_finite}")
    if column.kind is Kind.BOOLEAN and not private:
        items["avg"] = over.mean(dialect.as_double(f"case when {value} then 1 when not {value} then 0 end"))
    if column.kind in NUMBERS and not private:
        finite, moments = dialect.finite(column), dialect.for_moments(column)
        items |= {"min": f"min({finite})", "max": f"max({finite})"}
        items |= {"avg": over.mean(moments), "median": over.median(moments)}
    if (column.kind in TIMES or (column.kind is Kind.TEXT and shows_values)) and not private:
        items |= {
            end: f"substring({dialect.text_of(f'{end}({value})', column.kind)}, 1, 200)"
            for end in ("min", "max")
        }
    estimates = {}
    if approximate and "distinct" in items and dialect.estimates_distinct:
        estimates["distinct"] = f"least({dialect.estimated_distinct(value)}, count({value}))"
    if approximate and "median" in items and (median := dialect.estimated_median(dialect.as_double(moments))):
        estimates["median"] = median
    items |= estimates
    [row] = over.side.rows(", ".join(items.values()))
    found: dict[str, Any] = {
        name: as_cell(cell if cell is None or isinstance(cell, int | str) else float(cell))
        for name, cell in zip(items, row, strict=True)
    }
    return ColumnProfile(**found, approximate=tuple(estimates))


def _is_close(one: Cell, other: Cell, margin: float) -> bool:
    if not isinstance(one, int | float) or not isinstance(other, int | float):
        return one == other
    if isinstance(one, int) and isinstance(other, int):
        return abs(one - other) <= margin
    return abs(one - other) <= margin or is_noise(one, other)
