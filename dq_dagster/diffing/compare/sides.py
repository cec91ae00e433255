"""A table on one side, and two columns put in forms that can be compared."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from dq_dagster.diffing.measures import LARGEST_NOISE, NOISE_SHARE, ROUNDING_SHARE, SIZE_WITHOUT_CENTS, Both
from dq_dagster.warehouse.connection import Row, Warehouse
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import NUMBERS, TIMES, Column, Columns, Kind


@dataclass(frozen=True)
class Side:
    warehouse: Warehouse
    #: A relation, or a query in brackets.
    source: str
    columns: Columns

    def rows(self, select: str, rest: str = "") -> list[Row]:
        return self.warehouse.query(f"select {select} from {self.source} as dq_side {rest}").rows

    def where(self, condition: str) -> "Side":
        return replace(self, source=f"(select * from {self.source} as dq_side where (\n{condition}\n))")

    def count(self) -> int:
        return int(self.rows("count(*)")[0][0])


@dataclass(frozen=True)
class ColumnPair:
    """A column that both sides have, under its current name."""

    name: str
    columns: Both[Column]
    private: bool = False


@dataclass(frozen=True)
class SideColumn:
    side: Side
    column: Column
    #: The rows of the larger side, so that both sides are measured in the same way.
    count_rows: Callable[[], int]

    @property
    def dialect(self) -> Dialect:
        return self.side.warehouse.dialect

    @property
    def quoted(self) -> str:
        return self.dialect.quote(self.column.name)

    @property
    def is_best_tallied(self) -> bool:
        return self.column.kind in self.dialect.kinds_to_tally

    def tally(self, value: str) -> Side:
        """An expression's distinct values under the column's name, each with its number of rows as `dq_copies`."""
        select = f"{value} as {self.quoted}, count(*) as dq_copies"
        return replace(self.side, source=f"(select {select} from {self.side.source} as dq_side group by 1)")


@dataclass(frozen=True)
class Compared:
    """A pair as it enters the SQL. Users' names never become aliases, so none can clash with ours."""

    dialect: Dialect
    name: str
    alias: str
    forms: Both[str]
    kind: Kind
    private: bool
    #: Absolute, for numbers. Without it floating-point values match within their noise.
    tolerance: float | None

    @classmethod
    def of(cls, pair: ColumnPair, alias: str, dialect: Dialect, tolerance: float | None) -> "Compared":
        kind, forms = _common_form(pair.columns, dialect)
        if kind is Kind.DECIMAL and not tolerance:
            base, current = pair.columns
            forms = Both(
                dialect.for_decimal_equality(base, current), dialect.for_decimal_equality(current, base)
            )
        return cls(
            dialect, pair.name, alias, forms, kind, pair.private, tolerance if kind in NUMBERS else None
        )

    @property
    def is_exact(self) -> bool:
        if self.tolerance is None:
            return self.kind is not Kind.FLOAT
        return self.tolerance < 1 if self.kind is Kind.INTEGER else self.tolerance == 0

    def distinct(self) -> str:
        """A quick test, on the tables b and c, that every differing pair passes."""
        return self.dialect.is_distinct(f"b.{self.alias}", f"c.{self.alias}")

    def equals(self) -> str:
        """The condition that joins the tables b and c on a part of the key."""
        return " = ".join(self.dialect.as_join_key(f"{table}.{self.alias}", self.kind) for table in "bc")

    def differs(self, one: str | None = None, other: str | None = None) -> str:
        """SQL for whether the column's two values differ.

        It is never NULL: NULL equals NULL, and NaN equals NaN.
        """
        one, other = one or f"b.{self.alias}", other or f"c.{self.alias}"
        is_distinct = self.dialect.is_distinct(one, other)
        if self.is_exact:
            return is_distinct
        if self.tolerance is None:
            # Dividing, and only within one sign, can neither overflow nor underflow.
            share = f"abs({one} - {other}) / greatest(abs({one}), abs({other}))"
            size = self.dialect.float_literal(SIZE_WITHOUT_CENTS)
            may_be_cents = f"abs({one} - {other}) > {LARGEST_NOISE} and abs({one}) < {size}"
            is_noise = f"{share} <= case when {may_be_cents} then {ROUNDING_SHARE} else {NOISE_SHARE} end"
            # Some engines take NaN to be larger than any number, and others fail every comparison with it.
            near = f"when ({one} < 0) = ({other} < 0) then not ({is_noise})"
        else:
            margin = f"{self.tolerance:.18f}".rstrip("0") if self.tolerance < 1e-4 else repr(self.tolerance)
            near = f"when {self.dialect.is_within(one, other, margin, self.kind)} then false"
        return f"(case when not {is_distinct} then false {near} else true end)"


def _common_form(columns: Both[Column], dialect: Dialect) -> tuple[Kind, Both[str]]:
    kinds = {column.kind for column in columns}
    quoted = columns.map(lambda column: dialect.quote(column.name))
    if Kind.FLOAT in kinds and kinds <= NUMBERS:
        if columns.map(dialect.is_single_precision).differ:
            # A 4-byte 0.1 is 0.10000000149, so the two are compared at the precision that both have.
            quoted = quoted.map(dialect.as_single)
        return Kind.FLOAT, quoted.map(dialect.as_double)
    if kinds <= NUMBERS or kinds <= TIMES or kinds == {Kind.BOOLEAN}:
        return Kind.DECIMAL if Kind.DECIMAL in kinds else columns.current.kind, Both(
            dialect.in_common_type(columns.base, columns.current),
            dialect.in_common_type(columns.current, columns.base),
        )
    if all(column.is_json for column in columns):
        return Kind.COMPLEX, columns.map(dialect.as_canonical_json)
    if columns.base.type == columns.current.type:
        return columns.current.kind, columns.map(dialect.for_exact_equality)
    if kinds == {Kind.COMPLEX}:
        return Kind.COMPLEX, columns.map(dialect.to_json).map(dialect.canonical_json)
    return Kind.TEXT, columns.map(lambda column: dialect.text_of(dialect.groupable(column), column.kind))
