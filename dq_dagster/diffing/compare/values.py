"""The value diff: the keys are checked, and then one join compares every column."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from dq_dagster.diffing.compare.multisets import surplus_rows
from dq_dagster.diffing.compare.sides import ColumnPair, Compared
from dq_dagster.diffing.measures import Both, ColumnMatch, ValueDiff
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.types import Kind


@dataclass(frozen=True)
class Census:
    rows: int
    null_keys: int = 0
    duplicate_keys: int = 0


class RowMatcher:
    """Two tables that one connection reads.

    A row is regular if its key has no NULL and occurs at most once on each side. Regular rows are joined, and
    the others are compared whole.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        sources: Both[str],
        key: Sequence[ColumnPair],
        others: Sequence[ColumnPair],
        tolerance: float | None,
        census: Both[Census] | None = None,
    ) -> None:
        self.warehouse = warehouse
        dialect = warehouse.dialect
        self.key = [Compared.of(pair, f"k{at}", dialect, 0) for at, pair in enumerate(key)]
        self.others = [Compared.of(pair, f"v{at}", dialect, tolerance) for at, pair in enumerate(others)]
        self._key_names = ", ".join(column.alias for column in self.key)
        self._has_null = " or ".join(f"{column.alias} is null" for column in self.key)
        self._sources = sources
        self.tables = self._aliased()
        self.census = census or self._narrowed(self.others[:1]).tables.map_at_once(self._take_census)

    @property
    def has_irregular_rows(self) -> bool:
        return not self.key or any(side.null_keys or side.duplicate_keys for side in self.census)

    @property
    def regular(self) -> Both[str]:
        if not self.has_irregular_rows:
            return self.tables
        return self._where(f"not ({self._has_null}) and not {self._is_duplicated}")

    @property
    def same_key(self) -> str:
        return " and ".join(column.equals() for column in self.key)

    @property
    def joined(self) -> str:
        """The regular rows that both sides have, as b and c."""
        return f"{self.regular.base} as b join {self.regular.current} as c on {self.same_key}"

    def surplus(self) -> str:
        """A query for the irregular rows that one side has more of."""
        columns = [*self.key, *self.others]
        exact = [column for column in columns if column.is_exact]
        approximate = [column for column in columns if not column.is_exact]
        return surplus_rows(self._irregular, exact, approximate, self.warehouse.dialect)

    def one_sided(self, kind: Literal["added", "removed"]) -> Iterator[tuple[str, str, Sequence[Compared]]]:
        """The rows that only one side has: the regular ones, and then the others.

        Each part is what follows FROM, in which the rows are called b, then SQL for the copies of a row, and then
        the columns that tell its rows apart.
        """
        if self.key:
            having, lacking = self.regular if kind == "removed" else reversed(tuple(self.regular))
            yield (
                f"{having} as b where not exists (select 1 from {lacking} as c where {self.same_key})",
                "1",
                self.key,
            )
        if self.has_irregular_rows:
            source = f"({self.surplus()}) as b where surplus {'<' if kind == 'removed' else '>'} 0"
            yield source, "cast(abs(surplus) as bigint)", [*self.key, *self.others]

    def thinned(self, factor: int) -> "RowMatcher":
        """The same comparison of one row in `factor`. A hash chooses them, so that both sides keep the same ones."""
        identity = self.key or [
            each for each in self.others if each.is_exact and each.kind is not Kind.COMPLEX
        ]
        if factor == 1 or not identity:
            return self
        fingerprint = self.warehouse.dialect.fingerprint([column.alias for column in identity])
        part = copy.copy(self)
        part.tables = self._where(f"mod({fingerprint}, {factor}) = 0")
        return part

    def diff(self) -> ValueDiff:
        irregular, unmatched = Both(0, 0), Both(0, 0)
        if self.has_irregular_rows:
            irregular = self._count_irregular()
            unmatched = self._count_surplus() if all(irregular) else irregular
        regular = Both(self.census.base.rows - irregular.base, self.census.current.rows - irregular.current)
        gone, changed, *mismatches = (
            self._join() if all(regular) else [regular.base, 0, *[0] * len(self.others)]
        )
        joined = regular.base - gone
        common = joined + irregular.base - unmatched.base
        worst_first = sorted(zip(self.others, mismatches, strict=True), key=lambda pair: -pair[1])
        return ValueDiff(
            key=tuple(column.name for column in self.key),
            added=regular.current - joined + unmatched.current,
            removed=gone + unmatched.base,
            changed=changed,
            unchanged=common - changed,
            null_keys=self.census.map(lambda side: side.null_keys),
            duplicate_keys=self.census.map(lambda side: side.duplicate_keys),
            columns={column.name: ColumnMatch(common - bad, bad) for column, bad in worst_first if self.key},
        )

    def numbers(self, sql: str) -> list[int]:
        return [int(number or 0) for number in self.warehouse.query_whole_tables(sql).rows[0]]

    def _aliased(self) -> Both[str]:
        def of_side(side: int, source: str) -> str:
            items = (f"{tuple(column.forms)[side]} as {column.alias}" for column in (*self.key, *self.others))
            return f"(select {', '.join(items)} from {source} as dq_side)"

        return Both(of_side(0, self._sources.base), of_side(1, self._sources.current))

    def _narrowed(self, others: Sequence[Compared]) -> "RowMatcher":
        """The same rows with fewer columns. An engine spends time on each that is named, used or not."""
        part = copy.copy(self)
        part.others = list(others)
        part.tables = part._aliased()
        return part

    def _take_census(self, table: str) -> Census:
        if not self.key:
            return Census(*self.numbers(f"select count(*) from {table} as t"))
        if len(self.key) == 1:
            # The usual case, and several times quicker than grouping.
            rows, filled, distinct = self.numbers(
                self.warehouse.dialect.distinctness("k0", self.key[0].kind, table)
            )
            if filled == distinct:
                return Census(rows, rows - filled)
        duplicated = self.warehouse.dialect.count_if(f"copies > 1 and not ({self._has_null})")
        return Census(
            *self.numbers(f"""
                select sum(copies), sum(case when {self._has_null} then copies end), {duplicated}
                from (
                    select {self._key_names}, count(*) as copies from {table} as t group by {self._key_names}
                ) as grouped""")
        )

    @property
    def _is_duplicated(self) -> str:
        repeated = [
            f"select {self._key_names} from {table} as t group by {self._key_names} having count(*) > 1"
            for table, census in zip(self.tables, self.census, strict=True)
            if census.duplicate_keys
        ]
        if not repeated:
            return "false"
        return f"exists (select 1 from ({' union all '.join(repeated)}) as c where {self.same_key})"

    def _where(self, condition: str) -> Both[str]:
        return self.tables.map(lambda table: f"(select * from {table} as b where {condition})")

    @property
    def _irregular(self) -> Both[str]:
        if not self.key:
            return self.tables
        # Under OR the subquery could not become a join, and would run for each row.
        nulls, repeats = self._where(self._has_null), self._where(self._is_duplicated)
        return Both(*(f"({one} union all {other})" for one, other in zip(nulls, repeats, strict=True)))

    def _count_irregular(self) -> Both[int]:
        if not self.key:
            return self.census.map(lambda side: side.rows)
        return self._irregular.map_at_once(
            lambda table: self.numbers(f"select count(*) from {table} as t")[0]
        )

    def _count_surplus(self) -> Both[int]:
        return Both(
            *self.numbers(f"""
                select sum(case when surplus < 0 then -surplus end), sum(case when surplus > 0 then surplus end)
                from ({self.surplus()}) as unmatched""")
        )

    def _join(self) -> list[int]:
        """Rows gone, rows changed, and each column's mismatches. A very wide table is joined in parts."""
        size = self.warehouse.dialect.max_select_items // 2
        if len(self.others) <= size:
            return self._join_at_once()
        parts = [self._narrowed(self.others[at : at + size]) for at in range(0, len(self.others), size)]
        found = [part._join_at_once() for part in parts]
        mismatches = [count for numbers in found for count in numbers[2:]]
        differing = [column for column, count in zip(self.others, mismatches, strict=True) if count]
        return [found[0][0], self._count_changed(differing, size) if differing else 0, *mismatches]

    def _count_changed(self, columns: Sequence[Compared], size: int) -> int:
        """The rows that differ in any of these columns, of which `size` are joined at once."""
        parts = [self._narrowed(columns[at : at + size]) for at in range(0, len(columns), size)]
        changed_keys = " union all ".join(
            f"select {', '.join(f'b.{column.alias}' for column in self.key)} from {part.joined} "
            f"where {' or '.join(column.differs() for column in part.others)}"
            for part in parts
        )
        [changed] = self.numbers(
            f"select count(*) from (select distinct * from ({changed_keys}) as found) as changed"
        )
        return changed

    def _join_at_once(self) -> list[int]:
        """Equal rows are dropped before any counting.

        A full join would give the added rows too, but not every engine runs one in parallel, and they follow
        from the census.
        """
        count_if = self.warehouse.dialect.count_if
        tests = [column.differs() for column in self.others]
        counts = [
            count_if(f"c.k0 is not null and ({test})") for test in (" or ".join(tests) or "false", *tests)
        ]
        return self.numbers(f"""
            select {count_if("c.k0 is null")}, {", ".join(counts)}
            from {self.regular.base} as b left join {self.regular.current} as c on {self.same_key}
            where {" or ".join(["c.k0 is null", *(column.distinct() for column in self.others)])}""")
