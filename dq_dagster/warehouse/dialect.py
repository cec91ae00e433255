"""The SQL fragments whose spelling or meaning differs between engines."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from dq_dagster.warehouse.types import Column, Kind, find_by_type, fit_one_decimal

#: Templates by kind of column, or by a pattern for the type's name. The first that fits a column is used.
ByType = Mapping[Kind | str, str]

#: Engines raise when a variance overflows, so values of this size or more are kept out of it.
LARGEST_SQUARABLE = 1e140
#: Replaced by their first group, these drop the zeros that end a fraction, and each ".0" outside JSON's strings.
TRAILING_ZEROS = r"\.0*(?=e|$)|(\.\d*?)0+(?=e|$)"
WHOLE_NUMBER_IN_JSON = r'("(?:[^"\\]|\\.)*")|\.0\b'
#: A label for decimals, on engines whose regexes cannot look ahead.
TRIMMED_DECIMAL = "case when {text} like '%.%' then rtrim(rtrim({text}, '0'), '.') else {text} end"
_NUMBER = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9][0-9]?)?$"


class Dialect:
    """Standard SQL by default. Arguments called `value` are SQL; names and text are quoted here.

    An engine states its differences as attributes. One that ends in `_sql` is the template of the method of that
    name, whose docstring gives the meaning to keep. In it {0} is the value or the quoted column.
    """

    #: The name that dbt and sqlglot both use for the engine.
    name: str
    #: The dbt adapters whose macros this engine's adapter inherits, nearest first.
    dbt_parents: tuple[str, ...] = ()
    #: What the adapter's `api.Column.translate_type` makes of a type's name.
    dbt_types: Mapping[str, str] = {"STRING": "TEXT"}

    # Names and text
    name_quote = '"'
    name_escapes: Mapping[str, str] = {'"': '""'}
    string_escapes: Mapping[str, str] = {"'": "''"}
    #: Whether names that differ only in case are one name, even in quotes.
    ignores_case = False

    # Types
    #: Patterns for the engine's names of types. Any other type is complex.
    kinds: Mapping[Kind, str]
    double = "double"
    text = "varchar"
    time_types: Mapping[Kind, str] = {
        Kind.DATE: "date",
        Kind.TIMESTAMP: "timestamp",
        Kind.TIMESTAMP_TZ: "timestamp with time zone",
    }
    single_precision_types: tuple[str, ...] = ("real", "float")
    #: The kinds and types that the driver cannot hand over as they are.
    fetched_as_text: tuple[Kind | str, ...] = (Kind.COMPLEX,)

    # Limits and abilities
    #: A wider table is measured in several queries.
    max_select_items = 1500
    #: A profile of more rows counts each column by itself, from one WITH that the engine works out once.
    #: None where the engine would read the table again for each, so that all are always counted at once.
    most_stacked_rows: int | None = None
    #: How many windows share a statement, for a macro that needs a query for each.
    max_unions = 50
    #: Whether grouping sets may hold expressions, and not only columns.
    groups_sets_of_expressions = True
    #: Whether PERCENTILE_CONT is an aggregate that may stand beside any other.
    has_exact_median = True
    #: Where that function keeps every value in memory, the most rows that it is given.
    most_rows_in_a_median: int | None = None
    #: The kinds that are so slow to sort, or to turn into a double, that it pays to group equal values first.
    kinds_to_tally: tuple[Kind, ...] = ()
    #: For a decimal of a declared size. As floats, 0.1, 0.2 and 0.3 would not average 0.2.
    averages_in_whole_units = False

    # Literals and conversions
    source_sql = "{0}"
    time_literal_sql = "{type} '{0}'"
    float_literal_sql = "{0}"
    text_of_sql: Mapping[Kind, str] = {}
    #: {json} is the column as `to_json` gives it.
    as_text_sql: ByType = {}
    to_json_sql: ByType = {".*": "to_json({0})"}
    #: {text} is the column as `text_of` gives it.
    label_sql: ByType = {}

    # Fields
    #: What selects all the fields of a struct.
    struct_members_sql: ByType = {}
    #: {1} is the quoted name of the field.
    struct_field_sql = "{0}.{1}"
    #: {path} is the JSON path as a literal, {keys} are its keys as arguments, and {subscripts} as ['a']['b'].
    json_field_sql: ByType = {}
    json_path_step = '."{0}"'

    # Comparing
    groupable_sql: ByType = {}
    for_exact_equality_sql: ByType = {}
    for_counting_sql: ByType = {}
    #: For two decimals that no one type holds; {0} is the column's label. None if the engine compares them exactly.
    for_decimal_equality_sql: str | None = None
    as_join_key_sql: Mapping[Kind, str] = {}
    is_distinct_sql = "({0} is distinct from {1})"
    canonical_json_sql = "{0}"
    #: {json} is the column as `to_json` gives it. The result goes through `canonical_json`.
    as_canonical_json_sql: ByType = {}
    regex_match_sql: str
    #: {0} is the list of values, each of them as `fingerprint_item_sql` has it.
    fingerprint_sql = "hash({0})"
    fingerprint_item_sql = "{0}"

    # Times
    epoch_sql: str
    #: An instant in a form whose year and month are taken in UTC.
    in_utc_sql = "{0}"
    is_finite_time_sql = "{0} is not null"

    # Numbers and aggregates
    floor_sql = "floor({0})"
    length_sql = "length({0})"
    #: The code point of a text's first character.
    first_code_sql = "ascii({0})"
    #: An aggregate that joins texts with bars, in any order, and skips NULL.
    join_texts_sql = "string_agg({0}, '|')"
    #: The same for the {3} values {1} with the most rows {2}, in bounded memory. {0} is the text of one
    #: `dq_pair` of rows and value. None if the engine has no such aggregate.
    join_top_sql: str | None = None
    is_finite_sql: ByType
    for_moments_sql: ByType = {}
    average_sql: ByType = {}
    total_sql: ByType = {}
    #: None where the engine's estimate is missing, or too rough for a metric.
    approx_distinct_sql: str | None = "approx_count_distinct({0})"
    estimated_distinct_sql: str | None = None
    estimated_median_sql: str | None = None
    #: {0} is the list of numbers. {rows} has each of them in brackets, and {selects} in a query of its own.
    numbers_sql = "(values {rows}) as dq_numbers({name})"
    #: {0} is the table, and {1} the number of times.
    repeated_sql = "{0}, generate_series(1, cast({1} as bigint)) as copies(copy_number)"

    def quote(self, name: str) -> str:
        return self.name_quote + _escape(name, self.name_escapes) + self.name_quote

    def sql_of(self, column: Column) -> str:
        """A column's quoted name, or the SQL of a field or an expression."""
        return column.sql or self.quote(column.name)

    def struct_members(self, column: Column) -> str | None:
        """None if the column is no struct."""
        return self._fill(self.struct_members_sql, column)

    def struct_field(self, struct: Column, name: str) -> str:
        return self.struct_field_sql.format(self.sql_of(struct), self.quote(name))

    def json_field(self, column: Column, keys: Sequence[str]) -> str | None:
        """A field of JSON as text, which is NULL for JSON's null too. None if the column cannot hold JSON."""
        literals = list(map(self.string, keys))
        return self._fill(
            self.json_field_sql,
            column,
            path=self.string("$" + "".join(map(self.json_path_step.format, keys))),
            keys=", ".join(literals),
            subscripts="".join(f"[{literal}]" for literal in literals),
        )

    def convert(self, field: Column, kind: Kind) -> Column:
        """A field of JSON as a float, a boolean or a timestamp. What should be a number and is none becomes NaN."""
        text = self.sql_of(field)
        if kind is Kind.FLOAT:
            number = f"when {self.regex_match(text, _NUMBER)} then {self.as_double(text)}"
            sql = f"case {number} when {text} is not null then {self.as_double(self.string('NaN'))} end"
            return Column(field.name, self.double, kind, sql=f"({sql})")
        if kind is Kind.BOOLEAN:
            sql = f"(case {text} when 'true' then true when 'false' then false end)"
            return Column(field.name, "boolean", kind, sql=sql)
        return Column(field.name, self.time_types[kind], kind, sql=f"cast({text} as {self.time_types[kind]})")

    def string(self, text: str) -> str:
        return f"'{_escape(text, self.string_escapes)}'"

    def name_as_dbt(self, name: str) -> str:
        """A name from dbt's settings, in the case in which the engine's adapter would have created it."""
        return name

    def quote_as_dbt(self, name: str) -> str:
        return self.quote(self.name_as_dbt(name))

    def fold_case(self, name: str) -> str:
        """A name in the form that all its spellings share."""
        return name.lower() if self.ignores_case else name

    def same_name(self, one: str, other: str) -> bool:
        """Whether two names, as they are written in SQL, mean the same thing."""
        if not self.ignores_case:
            return one == other
        return one.replace(self.name_quote, "").lower() == other.replace(self.name_quote, "").lower()

    def kind_of_type(self, type_: str) -> Kind:
        found = (kind for kind, pattern in self.kinds.items() if re.fullmatch(pattern, type_, re.IGNORECASE))
        return next(found, Kind.COMPLEX)

    def source(self, relation: str) -> str:
        """A relation as it follows FROM."""
        return self.source_sql.format(relation)

    def subquery(self, sql: str, names: Sequence[str]) -> str:
        """A query in brackets, whose columns answer to the names that `columns_of_query` gave."""
        return f"(\n{sql}\n)"

    def time_literal(self, moment: datetime, kind: Kind) -> str:
        """A literal of the time column's own type, so that comparing them needs no cast on the column."""
        text = moment.date().isoformat() if kind is Kind.DATE else moment.isoformat(sep=" ")
        return self.time_literal_sql.format(text, type=self.time_types[kind])

    def float_literal(self, number: float) -> str:
        """A literal for a finite number, which may have more digits than a decimal holds."""
        return self.float_literal_sql.format(number)

    def as_double(self, value: str) -> str:
        return f"cast({value} as {self.double})"

    def is_single_precision(self, column: Column) -> bool:
        return column.type.lower() in self.single_precision_types

    def as_single(self, value: str) -> str:
        """The value rounded to a 4-byte float, unless it is too large for one."""
        fits = f"abs({value}) between {self.float_literal(1e-37)} and {self.float_literal(1e38)}"
        return f"case when {fits} then cast({value} as real) else {self.as_double(value)} end"

    def text_of(self, value: str, kind: Kind) -> str:
        """A value as people read it, and an instant in UTC. A complex value must have been through `groupable`."""
        return self.text_of_sql.get(kind, f"cast({{0}} as {self.text})").format(value)

    def as_text(self, column: Column) -> str:
        """Any column as text."""
        quoted = self.sql_of(column)
        usual = quoted if column.kind is Kind.TEXT else self.text_of(quoted, column.kind)
        return self._fill(self.as_text_sql, column, json=self.to_json(column)) or usual

    def to_json(self, column: Column) -> str:
        """An array or a record as JSON, which is spelt alike on every engine."""
        return self._fill(self.to_json_sql, column) or self.sql_of(column)

    def fetchable(self, column: Column) -> str:
        """The column in a form that the driver can hand over."""
        needs_text = column.kind in self.fetched_as_text or column.type in self.fetched_as_text
        return self.as_text(column) if needs_text else self.sql_of(column)

    def label(self, column: Column) -> str:
        """The column as text that equal values share, whatever their scale or floating-point noise."""
        text = self.text_of(self.sql_of(column), column.kind)
        return self._fill(self.label_sql, column, text=text) or text

    def groupable(self, column: Column) -> str:
        """The column in a form that GROUP BY and DISTINCT take."""
        usual = self.as_text(column) if column.kind is Kind.COMPLEX else self.sql_of(column)
        return self._fill(self.groupable_sql, column) or usual

    def for_exact_equality(self, column: Column) -> str:
        """The column in a form that equals another of its type only where their values are the same."""
        return self._fill(self.for_exact_equality_sql, column) or self.groupable(column)

    def for_counting(self, column: Column) -> str:
        """Text, a decimal or a float, in a form that groups equal values and goes in a UNION with its like."""
        is_text = column.kind is Kind.TEXT
        usual = self.for_exact_equality(column) if is_text else self.as_double(self.sql_of(column))
        return self._fill(self.for_counting_sql, column) or usual

    def in_common_type(self, column: Column, other: Column) -> str:
        """A number or a time, in a type in which it can be compared with the other column."""
        return self.sql_of(column)

    def for_decimal_equality(self, column: Column, other: Column) -> str:
        """As `in_common_type`, for a decimal or an integer that is only tested for equality. Nothing is rounded."""
        if self.for_decimal_equality_sql is None or fit_one_decimal(column, other):
            return self.in_common_type(column, other)
        return self.for_decimal_equality_sql.format(self.label(column))

    def as_join_key(self, value: str, kind: Kind) -> str:
        """A key in a form for which = holds between equal values, NaN among them."""
        return self.as_join_key_sql.get(kind, "{0}").format(value)

    def is_distinct(self, one: str, other: str) -> str:
        """Whether two values differ. The result is never NULL: NULL equals NULL, and NaN equals NaN."""
        return self.is_distinct_sql.format(one, other)

    def is_within(self, one: str, other: str, margin: str, kind: Kind) -> str:
        return f"{one} between {other} - {margin} and {other} + {margin}"

    def canonical_json(self, value: str) -> str:
        """JSON in a form in which key order, spacing and the spelling of numbers do not count."""
        return self.canonical_json_sql.format(value)

    def as_canonical_json(self, column: Column) -> str:
        """A JSON column as `canonical_json` gives it."""
        prepared = self._fill(self.as_canonical_json_sql, column, json=self.to_json(column))
        return self.canonical_json(prepared or self.sql_of(column))

    def regex_match(self, value: str, pattern: str) -> str:
        """Whether the pattern is found anywhere in the text, case-sensitively."""
        return self.regex_match_sql.format(value, self.string(pattern))

    def fingerprint(self, values: Sequence[str]) -> str:
        """A 64-bit hash of the values, some of which may be NULL."""
        return self.fingerprint_sql.format(", ".join(map(self.fingerprint_item_sql.format, values)))

    def epoch(self, value: str) -> str:
        """Seconds since 1970, with their fraction. A value with no zone is read as if it were UTC."""
        return self.epoch_sql.format(value)

    def months(self, value: str) -> str:
        """Whole months since the year 0, in UTC."""
        in_utc = self.in_utc_sql.format(value)
        return f"extract(year from {in_utc}) * 12 + extract(month from {in_utc}) - 1"

    def is_finite_time(self, value: str) -> str:
        return self.is_finite_time_sql.format(value)

    def floor(self, value: str) -> str:
        """The value rounded down, in a type that PARTITION BY accepts."""
        return self.floor_sql.format(value)

    def length(self, value: str) -> str:
        """A text's length in characters, in a type whose average keeps its fraction."""
        return self.length_sql.format(value)

    def count_if(self, condition: str) -> str:
        return f"count(case when {condition} then 1 end)"

    def is_finite(self, column: Column) -> str | None:
        """A test that rejects NaN and infinities, or None if the type cannot hold them."""
        return self._fill(self.is_finite_sql, column)

    def finite(self, column: Column) -> str:
        """The column with NULL in place of NaN and infinities."""
        quoted, test = self.sql_of(column), self.is_finite(column)
        return f"case when {test} then {quoted} end" if test else quoted

    def for_moments(self, column: Column) -> str:
        """The column in the form that avg and variance take without overflow or integer division."""
        if column.kind is not Kind.FLOAT:
            return self._fill(self.for_moments_sql, column) or self.as_double(self.finite(column))
        quoted, largest = self.sql_of(column), self.float_literal(LARGEST_SQUARABLE)
        return f"case when abs({quoted}) < {largest} then {self.as_double(quoted)} end"

    def extreme(self, function: str, column: Column) -> str:
        """The min or max, as the number that the engine would print."""
        return f"{function}({self.finite(column)})"

    def average(self, column: Column) -> str:
        size = re.search(r", ?(\d)\)", column.type)
        if not (self.averages_in_whole_units and column.kind is Kind.DECIMAL and size):
            return self._fill(self.average_sql, column) or f"avg({self.for_moments(column)})"
        quoted, unit = self.sql_of(column), 10 ** int(size[1])
        # Rounding undoes the error of the cast, and a float cannot overflow as a decimal would.
        total = f"round({self.as_double(f'sum({quoted})')} * {unit})"
        return f"({total} / nullif({self.as_double(f'count({quoted})')} * {unit}, 0))"

    def total(self, column: Column) -> str:
        """The sum of the finite values, in a type that does not overflow."""
        summand = self.for_moments(column) if column.kind is Kind.FLOAT else self.finite(column)
        return self._fill(self.total_sql, column) or f"sum({summand})"

    def median(self, value: str, table: str, count_rows: Callable[[], int]) -> str:
        """The exact median, among other aggregates of the table."""
        most = self.most_rows_in_a_median
        if self.has_exact_median and (most is None or count_rows() <= most):
            return f"percentile_cont(0.5) within group (order by {value})"
        # Only the distinct values are sorted.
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

    def distinctness(self, value: str, kind: Kind, table: str) -> str:
        """A query that counts a table's rows, those that have a value, and the distinct values."""
        return f"select count(*), count({value}), count(distinct {value}) from {table} as counted"

    def approx_distinct(self, value: str) -> str:
        """A count that is within a few percent."""
        return (self.approx_distinct_sql or "count(distinct {0})").format(value)

    @property
    def estimates_distinct(self) -> bool:
        return bool(self.estimated_distinct_sql or self.approx_distinct_sql)

    def estimated_distinct(self, value: str) -> str:
        """For the setting `approximate`: the cheapest count that the engine has, however rough."""
        template = self.estimated_distinct_sql
        return template.format(value) if template else self.approx_distinct(value)

    def estimated_median(self, value: str) -> str | None:
        """A rough median, for the setting `approximate`. None if the engine has only the exact one."""
        return self.estimated_median_sql and self.estimated_median_sql.format(value)

    def numbers(self, numbers: Sequence[int], name: str) -> str:
        """What follows FROM or JOIN, to give a row for each number."""
        return self.numbers_sql.format(
            ", ".join(map(str, numbers)),
            name=name,
            rows=", ".join(f"({number})" for number in numbers),
            selects=" union all ".join(f"select {number} as {name}" for number in numbers),
        )

    def repeated(self, table: str, times: str) -> str:
        """What follows FROM, to give each of a table's rows that many times."""
        return self.repeated_sql.format(table, times)

    def _fill(self, templates: ByType, column: Column, **fields: str) -> str | None:
        template = find_by_type(templates, column)
        return template and template.format(self.sql_of(column), **fields)


def _escape(text: str, escapes: Mapping[str, str]) -> str:
    """Apply the replacements in order. An engine must therefore list the backslash first."""
    for plain, escaped in escapes.items():
        text = text.replace(plain, escaped)
    return text
