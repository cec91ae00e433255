"""Trino, opened from a dbt-trino target or a trino:// URL."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import OtherDatabase
from dq_dagster.warehouse.dialect import (
    TRAILING_ZEROS,
    WHOLE_NUMBER_IN_JSON,
    Dialect,
    median_by_ranks,
)
from dq_dagster.warehouse.remote import NotFound, RemoteWarehouse
from dq_dagster.warehouse.types import Column, Kind, fit_one_decimal

_MOST_ARGUMENTS, _LONGEST_SEQUENCE = 100, 10_000
#: Types that have no cast to JSON.
_NOT_IN_JSON = re.compile(
    r"\b(timestamp\(\d+\) with time zone|time\(\d+\)( with time zone)?|char\(\d+\)|uuid(?=[,)]))"
)


class TrinoDialect(Dialect):
    name = "trino"
    averages_in_whole_units = True
    double = "double"
    max_select_items = 500
    # A query may have 150 stages, and each subquery takes a few.
    max_unions = 5
    groups_sets_of_expressions = False
    dbt_types: Mapping[str, str] = {"STRING": "VARCHAR", "FLOAT": "DOUBLE"}

    def same_name(self, one: str, other: str) -> bool:
        return one.replace('"', "").lower() == other.replace('"', "").lower()

    def time_literal(self, moment: datetime, kind: Kind) -> str:
        # An offset in the text is what makes it an instant.
        return super().time_literal(moment, Kind.DATE if kind is Kind.DATE else Kind.TIMESTAMP)

    def text_of(self, value: str, kind: Kind) -> str:
        if kind is Kind.FLOAT:
            # A cast spells 0.5 as 5.0E-1.
            return f"nullif(format('%s', {value}), 'null')"
        if kind in (Kind.TIMESTAMP, Kind.TIMESTAMP_TZ):
            text = rf"regexp_replace(cast(cast({_in_utc(value)} as timestamp(12)) as varchar), '\.?0+$')"
            return f"({text} || '+00')" if kind is Kind.TIMESTAMP_TZ else text
        return super().text_of(value, kind)

    def as_text(self, column: Column) -> str:
        is_complex = column.kind is Kind.COMPLEX
        return f"json_format({self.to_json(column)})" if is_complex else super().as_text(column)

    def fetchable(self, column: Column) -> str:
        return self.as_text(column) if column.kind is Kind.COMPLEX else super().fetchable(column)

    def label(self, column: Column) -> str:
        text = super().label(column)
        if column.kind is Kind.FLOAT:
            number = self.as_double(f"cast({self.quote(column.name)} as varchar)")
            text = f"case when {number} is not null then format('%.15g', {number} + 0e0) end"
        is_fraction = column.kind in (Kind.FLOAT, Kind.DECIMAL)
        return f"regexp_replace({text}, '{TRAILING_ZEROS}', '$1')" if is_fraction else text

    def joinable(self, value: str, kind: Kind) -> str:
        return f"cast({value} + 0e0 as varchar)" if kind is Kind.FLOAT else value

    def subquery(self, sql: str, names: Sequence[str]) -> str:
        # A column without a name is listed as _col0, but does not answer to that.
        return f"(select * from (\n{sql}\n) as dq_query({', '.join(map(self.quote, names))}))"

    def months(self, value: str) -> str:
        return super().months(_in_utc(value))

    def identical(self, column: Column, other: Column) -> str:
        # A cast to a common type could overflow.
        return super().identical(column, other) if fit_one_decimal(column, other) else self.label(column)

    def is_finite_time(self, value: str) -> str:
        return f"{value} is not null"

    def median(self, value: str, table: str) -> str:
        return median_by_ranks(value, table)

    def count_to(self, last: str) -> str:
        step = _LONGEST_SEQUENCE
        return (
            f"unnest(sequence(0, {last} - 1, {step})) as blocks(copies_before), "
            f"unnest(sequence(1, least({step}, {last} - copies_before))) as copies(copy_number)"
        )

    def is_finite(self, column: Column) -> str | None:
        return f"is_finite({self.quote(column.name)})" if column.kind is Kind.FLOAT else None

    def total(self, column: Column) -> str:
        # A sum of BIGINTs is a BIGINT, which overflows.
        is_big = column.type == "bigint"
        return f"sum(cast({self.quote(column.name)} as decimal(20, 0)))" if is_big else super().total(column)

    def approx_distinct(self, value: str) -> str:
        return f"approx_distinct({value})"

    def estimated_median(self, value: str) -> str:
        return f"approx_percentile({value}, 0.5)"

    def json_value(self, value: str) -> str:
        # Parsing puts the keys in order.
        return (
            rf"regexp_replace(json_format(json_parse(json_format({value}))), '{WHOLE_NUMBER_IN_JSON}', '$1')"
        )

    def to_json(self, column: Column) -> str:
        value = self.quote(column.name)
        if column.type == "varbinary":
            value = f"to_hex({value})"
        elif _NOT_IN_JSON.search(column.type):
            as_text = _NOT_IN_JSON.sub("varchar", column.type)
            with_quoted_fields = re.sub(r"(?:(?<=\()|(?<=, ))(\w+) (?=\w)", r'"\1" ', as_text)
            value = f"cast({value} as {with_quoted_fields})"
        # A cast would make JSON's null of SQL's.
        return f"case when {self.quote(column.name)} is not null then cast({value} as json) end"

    def epoch(self, value: str) -> str:
        # A double would round a day's last nanoseconds into the next.
        return f"to_unixtime(date_trunc('millisecond', {_in_utc(value)}))"

    def regex_match(self, value: str, pattern: str) -> str:
        return f"regexp_like({value}, {self.string(pattern)})"

    def fingerprint(self, values: Sequence[str]) -> str:
        texts = [f"cast({value} as varchar)" for value in values]
        parts = (", ".join(texts[at : at + _MOST_ARGUMENTS]) for at in range(0, len(texts), _MOST_ARGUMENTS))
        row = f"array[{', '.join(f'array[{part}]' for part in parts)}]"
        return f"from_big_endian_64(xxhash64(to_utf8(json_format(cast({row} as json)))))"


def _in_utc(value: str) -> str:
    """Each instant has a zone of its own here, in which its parts would be taken."""
    return f"at_timezone(cast({value} as timestamp(12) with time zone), 'UTC')"


class TrinoWarehouse(RemoteWarehouse):
    dialect = TrinoDialect()
    kinds: Mapping[Kind, str] = {
        Kind.INTEGER: r"(tiny|small|big)int|integer",
        Kind.DECIMAL: r"decimal\(.*\)",
        Kind.FLOAT: r"real|double",
        Kind.TEXT: r"(var)?char(\(\d+\))?",
        Kind.BOOLEAN: r"boolean",
        Kind.DATE: r"date",
        Kind.TIMESTAMP: r"timestamp(\(\d+\))?",
        Kind.TIMESTAMP_TZ: r"timestamp(\(\d+\))? with time zone",
        Kind.SCALAR: r"unknown|uuid|ipaddress|interval .*|time(\(\d+\))?( with time zone)?",
    }

    def _describe(self, sql: str) -> Sequence[tuple[str, str]]:
        def describe(cursor: Any, tagged: str) -> list[tuple[str, str]]:
            self._fetch(cursor, tagged)
            return [(item.name, item.type_code) for item in cursor.description]

        return self._send(f"select * from (\n{sql}\n) as described limit 0", describe)

    def _session(self) -> Sequence[str]:
        return ["set time zone 'UTC'"]

    def _unwrap(self, handle: Any) -> Any:
        return handle.handle

    def _refusal(self, error: Exception) -> WarehouseError | None:
        failure: Any = error
        if not hasattr(failure, "error_name"):
            return None
        name, message = failure.error_name, re.sub(r"^line \d+:\d+: ", "", failure.message)
        if missing := re.fullmatch(r"(?:Table|Schema) '(.*)' does not exist", message):
            return NotFound(missing[1])
        if name == "CATALOG_NOT_FOUND":
            return OtherDatabase(f"{message}.")
        if (
            failure.error_location
            or name == "PERMISSION_DENIED"
            or failure.error_type == "INSUFFICIENT_RESOURCES"
        ):
            return self._error(message)
        # Any other message may quote a row's value.
        return WarehouseError(f"Trino failed with {name}. Its query {failure.query_id} has the details.")
