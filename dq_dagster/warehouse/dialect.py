"""The SQL fragments whose spelling or meaning differs between engines."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime

from dq_dagster.warehouse.types import Column, Kind

#: Engines raise when a variance overflows, so values of this size or more are kept out of it.
LARGEST_SQUARABLE = 1e140
#: Replaced by their first group, these drop the zeros that end a fraction, and each ".0" outside JSON's strings.
TRAILING_ZEROS = r"\.0*(?=e|$)|(\.\d*?)0+(?=e|$)"
WHOLE_NUMBER_IN_JSON = r'("(?:[^"\\]|\\.)*")|\.0\b'


class Dialect(ABC):
    """Standard SQL by default. Arguments called `value` are SQL; names and text are quoted here."""

    #: The name that dbt and sqlglot both use for the engine.
    name: str
    double = "double precision"
    text = "varchar"
    #: A wider table is measured in several queries.
    max_select_items = 1500
    #: How many windows share a statement, for a macro that needs a query for each.
    max_unions = 50
    #: Whether grouping sets may hold expressions, and not only columns.
    groups_sets_of_expressions = True
    #: For a decimal of a declared size. As floats, 0.1, 0.2 and 0.3 would not average 0.2.
    averages_in_whole_units = False
    #: The dbt adapters whose macros this engine's adapter inherits, nearest first.
    dbt_parents: tuple[str, ...] = ()
    #: What the adapter's `api.Column.translate_type` makes of a type's name.
    dbt_types: Mapping[str, str] = {"STRING": "TEXT"}

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def name_as_dbt(self, name: str) -> str:
        """A name from dbt's settings, in the case in which the engine's adapter would have created it."""
        return name

    def quote_as_dbt(self, name: str) -> str:
        return self.quote(self.name_as_dbt(name))

    def source(self, relation: str) -> str:
        """A relation as it follows FROM."""
        return relation

    def same_name(self, one: str, other: str) -> bool:
        """Whether two quoted names mean the same thing."""
        return one == other

    def string(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def time_literal(self, moment: datetime, kind: Kind) -> str:
        """A literal of the time column's own type, so that comparing them needs no cast on the column."""
        if kind is Kind.DATE:
            return f"date '{moment.date().isoformat()}'"
        keyword = "timestamp with time zone" if kind is Kind.TIMESTAMP_TZ else "timestamp"
        return f"{keyword} '{moment.isoformat(sep=' ')}'"

    def as_double(self, value: str) -> str:
        return f"cast({value} as {self.double})"

    def float_literal(self, number: float) -> str:
        """For a finite number that may have more digits than a decimal holds."""
        return repr(number)

    def floor(self, value: str) -> str:
        return f"floor({value})"

    def is_single_precision(self, column: Column) -> bool:
        return column.type.lower() in ("real", "float")

    def as_single(self, value: str) -> str:
        """Rounded to a 4-byte float, unless it is beyond their range."""
        fits = f"abs({value}) between {self.float_literal(1e-37)} and {self.float_literal(1e38)}"
        return f"case when {fits} then cast({value} as real) else {self.as_double(value)} end"

    def text_of(self, value: str, kind: Kind) -> str:
        """A value as people read it, and an instant in UTC. A complex one has been through `comparable` or the like."""
        return f"cast({value} as {self.text})"

    def as_text(self, column: Column) -> str:
        quoted = self.quote(column.name)
        return quoted if column.kind is Kind.TEXT else self.text_of(quoted, column.kind)

    def fetchable(self, column: Column) -> str:
        """The column in a form that the driver can hand over."""
        return self.quote(column.name)

    def comparable(self, column: Column) -> str:
        """The column in a form that can be grouped by."""
        return self.as_text(column) if column.kind is Kind.COMPLEX else self.quote(column.name)

    def exact(self, column: Column) -> str:
        """The column in a form that equals another of its type only where their values are the same."""
        return self.comparable(column)

    def label(self, column: Column) -> str:
        """The column as text that equal values share, whatever their scale or floating-point noise."""
        return self.text_of(self.quote(column.name), column.kind)

    def alike(self, column: Column, other: Column) -> str:
        """A number or a time, in a form that can be compared with another of its family."""
        return self.quote(column.name)

    def identical(self, column: Column, other: Column) -> str:
        """As `alike`, for a decimal or an integer that is only tested for equality."""
        return self.alike(column, other)

    def is_within(self, one: str, other: str, margin: str, kind: Kind) -> str:
        return f"{one} between {other} - {margin} and {other} + {margin}"

    def joinable(self, value: str, kind: Kind) -> str:
        """A key in a form for which = holds between equal values, NaN among them."""
        return value

    def is_distinct(self, one: str, other: str) -> str:
        """Never NULL. NULL equals NULL, and NaN equals NaN."""
        return f"({one} is distinct from {other})"

    def subquery(self, sql: str, names: Sequence[str]) -> str:
        """A query in brackets, whose columns answer to the names that `columns_of_query` gave."""
        return f"(\n{sql}\n)"

    def months(self, value: str) -> str:
        """Whole months since the year 0, in UTC."""
        return f"extract(year from {value}) * 12 + extract(month from {value}) - 1"

    def is_finite_time(self, value: str) -> str:
        return f"isfinite({value})"

    def median(self, value: str, table: str) -> str:
        """The exact median, among other aggregates of the table. See `median_by_ranks` for where there is none."""
        return f"percentile_cont(0.5) within group (order by {value})"

    def distinctness(self, value: str, kind: Kind, table: str) -> str:
        """A query for a table's rows, those that have a value, and the distinct values."""
        return f"select count(*), count({value}), count(distinct {value}) from {table} as counted"

    def count_to(self, last: str) -> str:
        """A table to join to, which repeats each row `last` times."""
        return f"generate_series(1, cast({last} as bigint)) as copies(copy_number)"

    def repeated(self, table: str, times: str) -> str:
        """What follows FROM, to give each of a table's rows that many times."""
        return f"{table}, {self.count_to(times)}"

    def count_if(self, condition: str) -> str:
        return f"count(case when {condition} then 1 end)"

    def is_finite(self, column: Column) -> str | None:
        """A test that rejects NaN and infinities, or None if the type cannot hold them."""
        return f"isfinite({self.quote(column.name)})" if column.kind is Kind.FLOAT else None

    def finite(self, column: Column) -> str:
        """The column with NULL in place of NaN and infinities."""
        quoted, test = self.quote(column.name), self.is_finite(column)
        return f"case when {test} then {quoted} end" if test else quoted

    def for_moments(self, column: Column) -> str:
        """The column in the form that avg and variance take without overflow or integer division."""
        quoted = self.quote(column.name)
        if column.kind is Kind.FLOAT:
            largest = self.float_literal(LARGEST_SQUARABLE)
            return f"case when abs({quoted}) < {largest} then {self.as_double(quoted)} end"
        return self.as_double(self.finite(column))

    def extreme(self, function: str, column: Column) -> str:
        """The min or max, as the number that the engine would print."""
        return f"{function}({self.finite(column)})"

    def average(self, column: Column) -> str:
        size = re.search(r", ?(\d)\)", column.type)
        if not (self.averages_in_whole_units and column.kind is Kind.DECIMAL and size):
            return f"avg({self.for_moments(column)})"
        quoted, unit = self.quote(column.name), 10 ** int(size[1])
        # Rounding undoes the error of the cast, and a float cannot overflow as a decimal would.
        total = f"round({self.as_double(f'sum({quoted})')} * {unit})"
        return f"({total} / nullif({self.as_double(f'count({quoted})')} * {unit}, 0))"

    def total(self, column: Column) -> str:
        return f"sum({self.for_moments(column) if column.kind is Kind.FLOAT else self.finite(column)})"

    def length(self, value: str) -> str:
        """In characters, and of a type whose average keeps its fraction."""
        return f"length({value})"

    def approx_distinct(self, value: str) -> str:
        return f"count(distinct {value})"

    def estimated_distinct(self, value: str) -> str:
        """For the setting `approximate`: the cheapest count that the engine has, however rough."""
        return self.approx_distinct(value)

    @property
    def estimates_distinct(self) -> bool:
        return self.estimated_distinct("x") != Dialect.approx_distinct(self, "x")

    def estimated_median(self, value: str) -> str | None:
        """For the setting `approximate`. None if the engine has only the exact one."""
        return None

    @abstractmethod
    def json_value(self, value: str) -> str:
        """JSON in a form in which key order, spacing and the spelling of numbers do not count."""

    def document(self, column: Column) -> str:
        """A JSON column as `json_value` gives it."""
        return self.json_value(self.quote(column.name))

    def to_json(self, column: Column) -> str:
        """An array or a record as JSON, which is spelt alike on every engine."""
        return f"to_json({self.quote(column.name)})"

    @abstractmethod
    def epoch(self, value: str) -> str:
        """Seconds since 1970, with their fraction. A value with no zone is read as if it were UTC."""

    @abstractmethod
    def regex_match(self, value: str, pattern: str) -> str:
        """Whether the pattern is found anywhere in the text, case-sensitively."""

    @abstractmethod
    def fingerprint(self, values: Sequence[str]) -> str:
        """A 64-bit hash of the values, some of which may be NULL."""


def without_trailing_zeros(decimal: str) -> str:
    """For the text of a decimal, where regexes cannot look ahead."""
    return f"case when {decimal} like '%.%' then rtrim(rtrim({decimal}, '0'), '.') else {decimal} end"


def median_by_ranks(value: str, table: str) -> str:
    """A subquery for the exact median, which sorts only the distinct values."""
    return f"""(
        select avg(dq_value)
        from (
            select dq_value, copies, sum(copies) over () as total,
                sum(copies) over (order by dq_value rows between unbounded preceding and current row) as reach
            from (select {value} as dq_value, count(*) as copies from {table} as dq_side group by 1) as grouped
            where dq_value is not null
        ) as ranked
        where 2 * reach >= total and 2 * (reach - copies) <= total
    )"""
