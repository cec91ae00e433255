"""Trino, opened from a dbt-trino target or a trino:// URL."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.dialect import TRAILING_ZEROS, WHOLE_NUMBER_IN_JSON, Dialect
from dq_dagster.warehouse.failures import EngineFailure
from dq_dagster.warehouse.remote import RemoteWarehouse
from dq_dagster.warehouse.staging import StagingWriter
from dq_dagster.warehouse.types import Column, Kind
from dq_dagster.warehouse.writer import Existing, TableColumns

_MOST_ARGUMENTS, _LONGEST_SEQUENCE = 100, 10_000
#: Types that have no cast to JSON.
_NOT_IN_JSON = re.compile(
    r"\b(timestamp\(\d+\) with time zone|time\(\d+\)( with time zone)?|char\(\d+\)|uuid(?=[,)]))"
)
#: Each instant has a zone of its own here, in which its parts would be taken.
_IN_UTC = "at_timezone(cast({0} as timestamp(12) with time zone), 'UTC')"
_TIME_AS_TEXT = rf"regexp_replace(cast(cast({_IN_UTC} as timestamp(12)) as varchar), '\.?0+$')"
_DOUBLE = "cast(cast({0} as varchar) as double)"
_ROUNDED = f"case when {_DOUBLE} is not null then format('%.15g', {_DOUBLE} + 0e0) end"
#: JSON_EXTRACT_SCALAR gives NULL for an object or an array.
_JSON_FIELD = (
    "coalesce(json_extract_scalar({0}, {path}), nullif(json_format(json_extract({0}, {path})), 'null'))"
)


class TrinoDialect(Dialect):
    name = "trino"
    dbt_types = {"STRING": "VARCHAR", "FLOAT": "DOUBLE"}
    ignores_case = True
    kinds = {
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
    # An offset in a literal's text is what makes it an instant.
    time_types = {**Dialect.time_types, Kind.TIMESTAMP_TZ: "timestamp"}

    max_select_items = 500
    # A query may have 150 stages, and each subquery takes a few.
    max_unions = 5
    groups_sets_of_expressions = False
    has_exact_median = False
    averages_in_whole_units = True

    text_of_sql = {
        # A cast spells 0.5 as 5.0E-1.
        Kind.FLOAT: "nullif(format('%s', {0}), 'null')",
        Kind.TIMESTAMP: _TIME_AS_TEXT,
        Kind.TIMESTAMP_TZ: f"({_TIME_AS_TEXT} || '+00')",
    }
    as_text_sql = {Kind.COMPLEX: "json_format({json})"}
    label_sql = {
        Kind.FLOAT: f"regexp_replace({_ROUNDED}, '{TRAILING_ZEROS}', '$1')",
        Kind.DECIMAL: f"regexp_replace({{text}}, '{TRAILING_ZEROS}', '$1')",
    }
    # Before `.*` a bare name would be taken for a table's.
    struct_members_sql = {r"row\(.*": "coalesce({0}, null).*"}
    json_field_sql = {
        **dict.fromkeys(("json", Kind.TEXT), _JSON_FIELD),
        r"map\(.*": _JSON_FIELD.replace("{0}", "cast({0} as json)"),
    }
    json_path_step = '["{0}"]'
    # A cast to a common type could overflow.
    for_decimal_equality_sql = "{0}"
    as_join_key_sql = {Kind.FLOAT: "cast({0} + 0e0 as varchar)"}
    # Parsing puts the keys in order.
    canonical_json_sql = (
        f"regexp_replace(json_format(json_parse(json_format({{0}}))), '{WHOLE_NUMBER_IN_JSON}', '$1')"
    )
    regex_match_sql = "regexp_like({0}, {1})"
    # A double would round a day's last nanoseconds into the next.
    epoch_sql = f"to_unixtime(date_trunc('millisecond', {_IN_UTC}))"
    in_utc_sql = _IN_UTC
    is_finite_sql = {Kind.FLOAT: "is_finite({0})"}
    # A sum of BIGINTs is a BIGINT, which overflows.
    total_sql = {"bigint": "sum(cast({0} as decimal(20, 0)))"}
    approx_distinct_sql = "approx_distinct({0})"
    first_code_sql = "codepoint(cast(substr(cast({0} as varchar) || ' ', 1, 1) as varchar(1)))"
    join_texts_sql = "array_join(array_agg({0}) filter (where {0} is not null), '|')"
    estimated_median_sql = "approx_percentile({0}, 0.5)"
    repeated_sql = (
        f"{{0}}, unnest(sequence(0, {{1}} - 1, {_LONGEST_SEQUENCE})) as blocks(copies_before), "
        f"unnest(sequence(1, least({_LONGEST_SEQUENCE}, {{1}} - copies_before))) as copies(copy_number)"
    )

    def subquery(self, sql: str, names: Sequence[str]) -> str:
        # A column without a name is listed as _col0, but does not answer to that.
        return f"(select * from (\n{sql}\n) as dq_query({', '.join(map(self.quote, names))}))"

    def to_json(self, column: Column) -> str:
        value = self.sql_of(column)
        if column.type == "varbinary":
            value = f"to_hex({value})"
        elif _NOT_IN_JSON.search(column.type):
            as_text = _NOT_IN_JSON.sub("varchar", column.type)
            with_quoted_fields = re.sub(r"(?:(?<=\()|(?<=, ))(\w+) (?=\w)", r'"\1" ', as_text)
            value = f"cast({value} as {with_quoted_fields})"
        # A cast would make JSON's null of SQL's.
        return f"case when {self.sql_of(column)} is not null then cast({value} as json) end"

    def fingerprint(self, values: Sequence[str]) -> str:
        texts = [f"cast({value} as varchar)" for value in values]
        parts = (", ".join(texts[at : at + _MOST_ARGUMENTS]) for at in range(0, len(texts), _MOST_ARGUMENTS))
        row = f"array[{', '.join(f'array[{part}]' for part in parts)}]"
        return f"from_big_endian_64(xxhash64(to_utf8(json_format(cast({row} as json)))))"


class TrinoWarehouse(RemoteWarehouse):
    dialect = TrinoDialect()
    default_port = 8080
    adapter_wraps_connection = True
    file_options = ("cert", "client_certificate", "client_private_key", "keytab", "krb5_config")
    not_found_pattern = r"^(?:Table|Schema) '(.*)' does not exist$"
    other_database_pattern = r"^Catalog '.*' (does not exist|not found)$"

    def __init__(self, credentials: Credentials) -> None:
        # Without `cert`, dbt-trino would send the password to a server whose certificate it has not checked.
        if credentials.options.get("cert") in (None, ""):
            credentials = replace(credentials, options={**credentials.options, "cert": True})
        super().__init__(credentials)

    def _read_failure(self, error: Any, sql: str) -> EngineFailure | None:
        if not hasattr(error, "error_name"):
            return None
        # Only the analyser points at a place in the SQL.
        message, has_place = re.subn(r"^line \d+:\d+: ", "", error.message)
        is_about_sql = bool(has_place and error.error_location)
        return EngineFailure(error.error_name, message, is_about_sql, error.query_id)


class TrinoWriter(StagingWriter):
    longest_statement = 900_000
    # Iceberg and Delta Lake keep microseconds, and a plain TIMESTAMP has milliseconds.
    column_types = {Kind.TIMESTAMP: "timestamp(6)"}

    def put_in_place(
        self, relation: str, staged: str, columns: TableColumns, existing: Existing | None
    ) -> None:
        """Swap the staging table in by renaming it, as dbt-trino does.

        Not every connector can delete, and none can delete and insert at once.
        """
        aside = f'{staged[:-1]}_old"'
        if existing:
            self.execute(f"alter table {relation} rename to {aside}")
        try:
            self.execute(f"alter table {staged} rename to {relation}")
        except WarehouseError:
            if existing:
                self.execute(f"alter table {aside} rename to {relation}")
            raise
        if existing:
            self.execute(f"drop table {aside}")
