"""SQL for the rows that differ, beside the rows of the whole tables. Of many rows it takes a fair sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dq_dagster.diffing.compare.sides import Compared
from dq_dagster.diffing.compare.values import RowMatcher
from dq_dagster.diffing.measures import ValueDiff

Difference = Literal["changed", "removed", "added"]
#: The rows that differ in one way, or all of one side's.
RowSet = Literal["changed", "removed", "added", "base", "current"]

#: The side that holds each kind of differing row. A changed row is taken as the base has it.
SIDE_OF: dict[Difference, Literal["base", "current"]] = {
    "changed": "base",
    "removed": "base",
    "added": "current",
}
#: About so many rows of each set are looked at.
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class DifferingRows:
    matcher: RowMatcher
    found: ValueDiff

    def count(self, rows: RowSet) -> int:
        if rows in ("base", "current"):
            return int(getattr(self.matcher.census, rows).rows)
        return int(getattr(self.found, rows))

    def thinning(self, rows: RowSet) -> int:
        """A set's sample has one in this many of its rows."""
        return max(math.ceil(self.count(rows) / _SAMPLE_ROWS), 1)

    def samples(self, sets: Sequence[RowSet], columns: Sequence[Compared]) -> str:
        """A query for a sample of each set. It gives the set's position as `dq_set`, and `dq_rows` copies of a row."""
        return " union all ".join(
            f"select {at} as dq_set, taken.* from ({self.select(rows, columns, self.thinning(rows))}) as taken"
            for at, rows in enumerate(sets)
        )

    def select(self, rows: RowSet, columns: Sequence[Compared], thinning: int = 1) -> str:
        """A query for these columns of a set's rows, with the number of each row's copies as `dq_rows`."""
        matcher = self.matcher.thinned(thinning)
        items = ", ".join(f"b.{column.alias}" for column in columns)
        if rows == "base" or rows == "current":
            return f"select {items}, 1 as dq_rows from {getattr(matcher.tables, rows)} as b"
        if rows == "changed":
            mismatched = self.found.mismatched_columns
            tests = [each.differs() for each in matcher.others if each.name in mismatched]
            return f"select {items}, 1 as dq_rows from {matcher.joined} where {' or '.join(tests)}"
        return " union all ".join(
            f"select {items}, {copies} as dq_rows from {source}"
            for source, copies, _ in matcher.one_sided(rows)
        )
