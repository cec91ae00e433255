"""BigQuery's SQL. Its DATETIME is our timestamp, and its TIMESTAMP is our instant."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from dq_dagster.warehouse.dialect import WHOLE_NUMBER_IN_JSON, Dialect, median_by_ranks
from dq_dagster.warehouse.types import Column, Kind

_TIME_TYPES = {Kind.DATE: "date", Kind.TIMESTAMP: "datetime", Kind.TIMESTAMP_TZ: "timestamp"}
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r"})
#: GENERATE_ARRAY gives about a million elements at most.
_LONGEST_ARRAY = 10_000


class BigQueryDialect(Dialect):
    name = "bigquery"
    double = "float64"
    text = "string"
    # A statement may have about a million characters.
    max_select_items = 1000
    max_unions = 20
    groups_sets_of_expressions = False
    dbt_types: Mapping[str, str] = {"TEXT": "STRING", "FLOAT": "FLOAT64", "INTEGER": "INT64"}

    def quote(self, name: str) -> str:
        return "`" + name.translate(_ESCAPES).replace("`", "\\`") + "`"

    def string(self, text: str) -> str:
        return "'" + text.translate(_ESCAPES).replace("'", "\\'") + "'"

    def source(self, relation: str) -> str:
        # Otherwise a column that is named like its table would stand for the whole row.
        return f"{relation} as dq_table"

    def time_literal(self, moment: datetime, kind: Kind) -> str:
        text = moment.date().isoformat() if kind is Kind.DATE else moment.isoformat(sep=" ")
        return f"{_TIME_TYPES[kind]} '{text}'"

    def floor(self, value: str) -> str:
        # FLOOR gives a float, by which no window may be partitioned.
        return f"cast(floor({value}) as int64)"

    def text_of(self, value: str, kind: Kind) -> str:
        text = super().text_of(value, kind)
        if kind in (Kind.TIMESTAMP, Kind.TIMESTAMP_TZ):
            return rf"regexp_replace({text}, r'(\.\d*?)0+(\+00)?$', r'\1\2')"
        return text

    def as_text(self, column: Column) -> str:
        return self.to_json(column) if column.kind is Kind.COMPLEX else super().as_text(column)

    def fetchable(self, column: Column) -> str:
        is_plain = column.kind is not Kind.COMPLEX and column.type != "INTERVAL"
        return super().fetchable(column) if is_plain else self.as_text(column)

    def exact(self, column: Column) -> str:
        # A column's own collation may ignore case.
        return f"collate({super().exact(column)}, '')" if column.kind is Kind.TEXT else super().exact(column)

    def label(self, column: Column) -> str:
        is_float = column.kind is Kind.FLOAT
        return f"format('%.15g', {self.quote(column.name)} + 0)" if is_float else super().label(column)

    def alike(self, column: Column, other: Column) -> str:
        value = self.quote(column.name)
        if column.type == other.type:
            return value
        # Neither = nor UNION takes a TIMESTAMP with a DATE or a DATETIME.
        types = {column.type, other.type}
        common = next((type_ for type_ in ("TIMESTAMP", "DATETIME", "BIGNUMERIC") if type_ in types), None)
        return f"cast({value} as {common})" if common else value

    def joinable(self, value: str, kind: Kind) -> str:
        return f"cast({value} + 0 as string)" if kind is Kind.FLOAT else value

    def subquery(self, sql: str, names: Sequence[str]) -> str:
        if not any(re.fullmatch(r"f\d+_", name) for name in names):
            return super().subquery(sql, names)
        # Only a whole result names a bare expression, and a union takes the names of its first part.
        blanks = ", ".join(f"null as {self.quote(name)}" for name in names)
        return f"(select {blanks} from unnest([1]) where false union all {super().subquery(sql, names)})"

    def is_finite_time(self, value: str) -> str:
        return f"{value} is not null"

    def median(self, value: str, table: str) -> str:
        # PERCENTILE_CONT is only a window function here.
        return median_by_ranks(value, table)

    def count_to(self, last: str) -> str:
        return (
            f"unnest(generate_array(0, {last} - 1, {_LONGEST_ARRAY})) as copies_before, "
            f"unnest(generate_array(1, least({_LONGEST_ARRAY}, {last} - copies_before))) as copy_number"
        )

    def is_finite(self, column: Column) -> str | None:
        value = self.quote(column.name)
        return f"(not (is_nan({value}) or is_inf({value})))" if column.kind is Kind.FLOAT else None

    def average(self, column: Column) -> str:
        # As floats, 0.1, 0.2 and 0.3 would not average 0.2, and a NUMERIC keeps only nine decimals.
        exact = self.as_double(f"avg(cast({self.quote(column.name)} as bignumeric))")
        return exact if column.kind is Kind.DECIMAL else super().average(column)

    def total(self, column: Column) -> str:
        # A sum of INT64s is an INT64, which overflows.
        is_integer = column.kind is Kind.INTEGER
        return f"sum(cast({self.quote(column.name)} as numeric))" if is_integer else super().total(column)

    def approx_distinct(self, value: str) -> str:
        return f"approx_count_distinct({value})"

    def estimated_median(self, value: str) -> str:
        return f"approx_quantiles({value}, 1000)[safe_offset(500)]"

    def document(self, column: Column) -> str:
        return self.json_value(self.to_json(column))

    def json_value(self, value: str) -> str:
        # JSON is stored with its keys in order.
        return rf"regexp_replace({value}, {self.string(WHOLE_NUMBER_IN_JSON)}, r'\1')"

    def to_json(self, column: Column) -> str:
        value = self.quote(column.name)
        plain = {"GEOGRAPHY": f"st_astext({value})", "BYTES": f"to_hex({value})"}.get(column.type, value)
        # It would make JSON's null of SQL's.
        return f"case when {value} is not null then to_json_string({plain}) end"

    def epoch(self, value: str) -> str:
        return f"(unix_micros(cast({value} as timestamp)) / 1000000)"

    def regex_match(self, value: str, pattern: str) -> str:
        return f"regexp_contains({value}, {self.string(pattern)})"

    def fingerprint(self, values: Sequence[str]) -> str:
        return f"farm_fingerprint(to_json_string(struct({', '.join(values)})))"
