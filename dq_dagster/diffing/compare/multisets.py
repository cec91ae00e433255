"""Comparing rows that no key tells apart: each is unchanged, added or removed."""

from collections.abc import Sequence

from dq_dagster.diffing.compare.sides import Compared
from dq_dagster.diffing.measures import Both
from dq_dagster.warehouse.dialect import Dialect

_SO_FAR = "rows between unbounded preceding and current row"
#: SIGN gives a float on some engines.
_SIGN = "case when surplus < 0 then -1 else 1 end"


def surplus_rows(
    tables: Both[str], exact: Sequence[Compared], approximate: Sequence[Compared], dialect: Dialect
) -> str:
    """A query for the rows that one side has more of. `surplus` is how many more; it is negative for the base."""
    names = ", ".join(column.alias for column in (*exact, *approximate))
    unequal = f"""
        select {names}, sum(weight) as surplus
        from (
            select {names}, -1 as weight from {tables.base} as b
            union all
            select {names}, 1 as weight from {tables.current} as c
        ) as stacked
        group by {names} having sum(weight) <> 0"""
    return _without_near_matches(unequal, exact, approximate, dialect) if approximate else unequal


def _without_near_matches(
    unequal: str, exact: Sequence[Compared], approximate: Sequence[Compared], dialect: Dialect
) -> str:
    """Cancel the added and removed rows that are equal within the tolerance.

    Rounding would part neighbours at each boundary, so the rows that are left over are paired instead. Rows that
    agree in every exact column are a family. In it, each approximate column's values are cut into clusters at the
    gaps wider than the tolerance. Rows in the same clusters are paired in sorted order, and a pair cancels if it
    really is within the tolerance.
    """
    fixed = ", ".join(column.alias for column in exact)
    loose = ", ".join(column.alias for column in approximate)
    alike = ", ".join(dialect.as_join_key(column.alias, column.kind) for column in exact)
    family = f"partition by {alike}" if exact else ""
    # Without exact columns the family is a constant, by which Redshift refuses to partition.
    by_family, families = ("partition by family", ["family"]) if exact else ("", [])
    steps = ", ".join(
        f"lag({column.alias}) over ({by_family} order by {column.alias}, row_id) as before_{column.alias}"
        for column in approximate
    )
    clusters = ", ".join(
        f"""sum(case when {column.differs(column.alias, f"before_{column.alias}")} then 1 else 0 end)
            over ({by_family} order by {column.alias}, row_id {_SO_FAR}) as cluster_{column.alias}"""
        for column in approximate
    )
    cell = ", ".join([*families, *(f"cluster_{column.alias}" for column in approximate)])
    apart = " or ".join(
        column.differs(f"min({column.alias})", f"max({column.alias})") for column in approximate
    )
    return f"""
        with numbered as (
            select *, row_number() over (order by {f"{fixed}, " if exact else ""}{loose}) as row_id,
                {f"dense_rank() over (order by {fixed})" if exact else "1"} as family,
                min(surplus) over ({family}) < 0 and max(surplus) over ({family}) > 0 as is_on_both_sides
            from ({unequal}) as unequal
        ), stepped as (
            select row_id, family, surplus, {loose}, {steps} from numbered where is_on_both_sides
        ), clustered as (
            select row_id, family, surplus, {loose}, {clusters} from stepped
        ), ranked as (
            select *, row_number() over (partition by {cell}, {_SIGN} order by {loose}) as place
            from {dialect.repeated("clustered", "abs(surplus)")}
        ), pairs as (
            select min(row_id) as one, max(row_id) as other from ranked
            group by {cell}, place having count(*) = 2 and not ({apart})
        ), cancelled as (
            select row_id, count(*) as times
            from (select one as row_id from pairs union all select other from pairs) as members group by row_id
        )
        select {f"{fixed}, " if exact else ""}{loose}, surplus - {_SIGN} * coalesce(times, 0) as surplus
        from numbered left join cancelled using (row_id)
        where abs(surplus) > coalesce(times, 0)"""
