"""Applying a user's SQL filter to both sides."""

from collections.abc import Mapping
from dataclasses import replace

from dq_dagster.diffing.compare.sides import Side
from dq_dagster.diffing.measures import Both
from dq_dagster.errors import SettingsError, WarehouseError
from dq_dagster.wording import listed


def filter_sides(sides: Both[Side], where: str, setting: str, renamed: Mapping[str, str]) -> Both[Side]:
    """Apply a user's filter to both sides.

    The filter is written for the branch, so the base's `renamed` columns answer to their new names too. `setting`
    is the name under which the user wrote the filter.
    """
    for warehouse in {side.warehouse for side in sides}:
        warehouse.confine(f"select 1 where (\n{where}\n)")
    quote = sides.base.warehouse.dialect.quote
    items = ", ".join(["*", *(f"{quote(old)} as {quote(new)}" for new, old in renamed.items())])
    base = replace(sides.base, source=f"(select {items} from {sides.base.source} as dq_side)")
    filtered = Both(base, sides.current).map(lambda side: side.where(where))
    for side, whose in ((filtered.current, "the branch's"), (filtered.base, "the base's")):
        try:
            if side.columns.all:
                side.warehouse.columns_of_query(f"select * from {side.source} as dq_side")
        except WarehouseError as error:
            missing = [name for name in _missing_columns(where, side) if name not in renamed]
            cause = f"{whose} table has no column {listed(missing)}." if missing else error
            raise SettingsError(f"{setting} cannot be applied: {cause} {_fix(setting)}") from None
    return filtered


def _missing_columns(where: str, side: Side) -> list[str]:
    import sqlglot

    try:
        condition = sqlglot.parse_one(where, dialect=side.warehouse.dialect.name)
    except sqlglot.errors.SqlglotError:
        return []
    own = (column for column in condition.find_all(sqlglot.exp.Column) if not column.parent_select)
    return sorted({column.name for column in own if not side.columns.find(column.name)})


def _fix(setting: str) -> str:
    if setting == "where":
        return "Correct the check's filter, or select only the models that it suits."
    return (
        "Set the filter only on the models that it suits, or give this model its own, "
        "such as `dq_diff_where: 1 = 1` to compare all its rows."
    )
