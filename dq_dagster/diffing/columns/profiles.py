"""A column's statistics on each side."""

from typing import Any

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
) -> ProfileDiff:
    base, current = columns.map_at_once(
        lambda column: _profile(column, private, shows_values, approximate) if column else None
    )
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


def _profile(of: SideColumn, private: bool, shows_values: bool, approximate: bool) -> ColumnProfile:
    dialect, column, value = of.dialect, of.column, of.quoted
    items = {"rows": "count(*)", "nulls": f"count(*) - count({value})"}
    if column.kind is not Kind.COMPLEX:
        items["distinct"] = f"count(distinct {value})"
    if column.kind in NUMBERS and (is_finite := dialect.is_finite(column)):
        items["non_finite"] = dialect.count_if(f"not {is_finite}")
    if column.kind is Kind.BOOLEAN and not private:
        items["avg"] = f"avg({dialect.as_double(f'case when {value} then 1 when not {value} then 0 end')})"
    if column.kind in NUMBERS and not private:
        finite, moments = dialect.finite(column), dialect.for_moments(column)
        items |= {"min": f"min({finite})", "max": f"max({finite})", "avg": f"avg({moments})"}
        items["median"] = dialect.median(dialect.as_double(moments), of.side.source)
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
    [row] = of.side.rows(", ".join(items.values()))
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
