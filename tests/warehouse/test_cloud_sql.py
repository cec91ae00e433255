"""The SQL for the cloud warehouses, without their drivers. `make test-stand-ins` runs it."""

from datetime import datetime, timezone
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import sqlglot

from dq_dagster.diffing.compare.multisets import surplus_rows
from dq_dagster.diffing.compare.sides import ColumnPair, Compared
from dq_dagster.diffing.compare.values import Census, RowMatcher
from dq_dagster.diffing.measures import Both
from dq_dagster.monitoring.metrics.builtin import METRICS
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.engines import connect, credentials_from_url
from dq_dagster.warehouse.engines.bigquery import BigQueryWarehouse
from dq_dagster.warehouse.engines.databricks import DatabricksWarehouse
from dq_dagster.warehouse.engines.redshift import RedshiftWarehouse
from dq_dagster.warehouse.engines.snowflake import SnowflakeWarehouse
from dq_dagster.warehouse.remote import RemoteWarehouse
from dq_dagster.warehouse.types import Column, Kind
from tests.support.site import day

ENGINES = {
    warehouse.dialect.name: warehouse
    for warehouse in (SnowflakeWarehouse, BigQueryWarehouse, DatabricksWarehouse, RedshiftWarehouse)
}
COLUMNS = {
    "at": Kind.TIMESTAMP,
    "instant": Kind.TIMESTAMP_TZ,
    "day": Kind.DATE,
    "n": Kind.INTEGER,
    "price": Kind.DECIMAL,
    "x": Kind.FLOAT,
    "note": Kind.TEXT,
    "flag": Kind.BOOLEAN,
    "extra": Kind.COMPLEX,
}
TYPES = {
    "snowflake": "TIMESTAMP_NTZ TIMESTAMP_LTZ DATE NUMBER(38,0) NUMBER(9,2) FLOAT VARCHAR BOOLEAN VARIANT",
    "bigquery": "DATETIME TIMESTAMP DATE INT64 NUMERIC FLOAT64 STRING BOOL ARRAY<INT64>",
    "databricks": "timestamp_ntz timestamp date bigint decimal(9,2) double string boolean array<int>",
    "redshift": "timestamp timestamptz date bigint numeric(9,2) real character boolean super",
}
NOON = datetime(2026, 1, 5, 12)


@pytest.fixture(params=ENGINES)
def engine(request, monkeypatch):
    """It opens no connection, and every table has the columns above."""
    described = list(zip(COLUMNS, TYPES[request.param].split(), strict=True))
    monkeypatch.setattr(RemoteWarehouse, "_connect", lambda _: Mock())
    monkeypatch.setattr(ENGINES[request.param], "_describe", lambda *_: described)
    return request.param


def test_types_are_sorted_into_kinds(engine):
    columns = connect(Credentials(engine, {})).columns("main.t")

    assert {column.name: column.kind for column in columns.all} == COLUMNS


@pytest.mark.parametrize("time_filter", ["at", "instant", "day"])
def test_every_metric_parses_and_the_time_column_is_compared_bare(duck, engine, time_filter):
    def named(kind):
        fitting = (name for name, metric in METRICS.items() if kind in (metric.kinds or [None]))
        return [{name: {"regex": r"^\d'"}} if METRICS[name].takes_regex else name for name in fitting]

    metrics = {
        "table": named(None),
        "column": {name: named(COLUMNS[name]) for name in ("x", "note", "extra")},
    }
    duck.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": {"type": engine}}}})
    settings = {"time_filter": time_filter, "time_gradient": "week", "dimensions": ["flag"]}
    duck.monitor("t", node={"relation_name": "main.t"}, metrics=metrics, **settings)
    [table] = duck.run(start=day(0), end=day(14), dry_run=True).tables

    assert table.sql, table.reason
    for sql in table.sql:
        # Python works out the weeks, as the engines begin them on different days.
        assert "trunc" not in sql
        tree = sqlglot.parse_one(sql, engine)
        # The count of the rows without a time has no range, and asks for NULL instead.
        bound = tree.find(sqlglot.exp.GTE) or tree.find(sqlglot.exp.Where).find(sqlglot.exp.Is)
        assert (type(bound.left), bound.left.name) == (sqlglot.exp.Column, time_filter)


def constants_in_partitions(sql):
    """Redshift refuses one, also when it comes from a subquery under a name."""
    tree, exp = sqlglot.parse_one(sql, "redshift"), sqlglot.exp
    aliases = (alias for alias in tree.find_all(exp.Alias) if not alias.find_ancestor(exp.Union))
    constants = {alias.alias for alias in aliases if isinstance(alias.this, exp.Literal)}
    items = [item for window in tree.find_all(exp.Window) for item in window.args.get("partition_by") or ()]
    assert items
    return [item.sql() for item in items if isinstance(item, exp.Literal) or item.name in constants]


@pytest.mark.parametrize("engine", ["redshift"], indirect=True)
def test_no_query_partitions_by_a_constant(duck, engine):
    duck.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": {"type": engine}}}})
    duck.monitor("t", node={"relation_name": "main.t"}, dimensions=["flag"])
    [table] = duck.run(dry_run=True).tables
    warehouse = connect(Credentials(engine, {}))
    floats = warehouse.columns("main.t").find("x")
    compared = Compared.of(ColumnPair("x", Both(floats, floats)), "v0", warehouse.dialect, None)
    only_floats = surplus_rows(Both("prod.t", "main.t"), [], [compared], warehouse.dialect)

    for sql in (*(sql for sql in table.sql if "partition by" in sql), only_floats):
        assert constants_in_partitions(sql) == []
    assert "partition by" in "".join(table.sql)


def test_the_hardest_query_of_a_diff_parses(engine):
    warehouse = connect(Credentials(engine, {}))
    key, *others = (ColumnPair(item.name, Both(item, item)) for item in warehouse.columns("main.t").all)
    census = Both(Census(9, 1, 1), Census(9, 1, 1))
    sql = RowMatcher(warehouse, Both("prod.t", "main.t"), [key], others, None, census).surplus()

    assert sqlglot.parse_one(sql, engine).named_selects[-1] == "surplus"
    assert "generate_series" not in sql


@pytest.mark.parametrize("text", ["it's", "\\", "\\'; drop table t; --", "a\nb", '"`%s?'])
def test_text_stays_text(engine, text):
    dialect = ENGINES[engine].dialect
    [item] = sqlglot.parse_one(f"select {dialect.string(text)}", engine).selects

    assert (item.is_string, item.name) == (True, text)


@pytest.mark.parametrize(
    ("name", "fragment", "expected"),
    [
        # A plain TIMESTAMP is whatever the account maps it to.
        (
            "snowflake",
            lambda d: d.time_literal(NOON, Kind.TIMESTAMP),
            "cast('2026-01-05 12:00:00' as timestamp_ntz)",
        ),
        # REGEXP_LIKE is anchored at both ends.
        (
            "snowflake",
            lambda d: d.regex_match("v", r"a|\d"),
            "regexp_like(collate(v, ''), '(.|\n)*(a|\\\\d)(.|\n)*')",
        ),
        ("snowflake", lambda d: (d.quote_as_dbt("main_re"), d.quote_as_dbt("a b")), ('"MAIN_RE"', '"a b"')),
        ("snowflake", lambda d: d.same_name("shop.main.t", '"SHOP"."MAIN"."T"'), True),
        ("snowflake", lambda d: d.same_name("shop.main.t", '"shop"."main"."t"'), False),
        # None of the three types of time is compared with a literal of another.
        ("bigquery", lambda d: d.time_literal(NOON, Kind.TIMESTAMP), "datetime '2026-01-05 12:00:00'"),
        (
            "bigquery",
            lambda d: d.time_literal(NOON.replace(tzinfo=timezone.utc), Kind.TIMESTAMP_TZ),
            "timestamp '2026-01-05 12:00:00+00:00'",
        ),
        ("bigquery", lambda d: d.quote("a`b"), r"`a\`b`"),
        ("databricks", lambda d: d.string("${env:HOME}"), r"'\u0024{env:HOME}'"),
        # An average of integers would be an integer.
        (
            "redshift",
            lambda d: d.average(Column("n", "integer", Kind.INTEGER)),
            'avg(cast("n" as double precision))',
        ),
        ("redshift", lambda d: d.length("v"), "cast(length(v) as double precision)"),
        ("redshift", lambda d: "distinct from" in d.is_distinct("a", "b"), False),
        ("redshift", lambda d: d.estimated_distinct("v"), "approximate count(distinct v)"),
    ],
)
def test_a_fragment_is_as_the_vendor_documents_it(name, fragment, expected):
    assert fragment(ENGINES[name].dialect) == expected


@pytest.mark.parametrize(
    ("url", "target", "location"),
    [
        ("postgresql://a:b@127.0.0.1/Shop", {"host": "localhost", "dbname": "Shop"}, "localhost:5432/Shop"),
        ("redshift://a:b@Lake:5439/shop", {"host": "lake", "dbname": "shop"}, "lake:5439/shop"),
        ("trino://a@lake:443/shop/main", {"host": "lake", "port": 443, "catalog": "shop"}, "lake:443/shop"),
        ("hive://lake/main", {"host": "lake", "port": 10000, "schema": "other"}, "lake:10000"),
        ("databricks://token:b@lake?catalog=shop", {"host": "lake", "catalog": "shop"}, "lake/shop"),
        ("snowflake://a:b@acme/shop/main", {"account": "ACME", "database": "SHOP"}, "acme/SHOP"),
        ("bigquery://acme/main", {"project": "acme", "dataset": "other"}, "acme"),
    ],
)
def test_a_url_and_a_target_have_the_same_location(monkeypatch, url, target, location):
    monkeypatch.setattr(RemoteWarehouse, "_connect", lambda _: Mock())
    from_url = credentials_from_url(url)
    found = {
        connect(credentials).location for credentials in (from_url, Credentials(from_url.engine, target))
    }

    assert found == {f"{from_url.engine}://{location}"}


def _failure(*arguments, **fields):
    error = Exception(*arguments)
    vars(error).update(fields)
    return error


@pytest.mark.parametrize(
    ("name", "error", "said"),
    [
        (
            "snowflake",
            _failure(
                raw_msg="Numeric value 'ann' is not recognized", sqlstate="22018", errno=100038, sfqid="01ab"
            ),
            "(error 100038). The warehouse has the details under the id 01ab",
        ),
        (
            "bigquery",
            _failure(
                errors=[{"reason": "invalidQuery", "message": "Bad int64 value: ann"}],
                query_job=SimpleNamespace(job_id="job1"),
            ),
            "converted to int64 (invalidQuery). The warehouse has the details under the id job1",
        ),
        (
            "redshift",
            _failure({"C": "22P02", "M": 'invalid input syntax for integer: "ann"'}),
            "could not be converted to integer",
        ),
    ],
)
def test_a_failure_on_a_row_does_not_show_its_value(monkeypatch, name, error, said):
    monkeypatch.setattr(RemoteWarehouse, "_connect", lambda _: Mock())
    message = str(connect(Credentials(name, {}))._translate(error, "select n from t"))

    assert said in message
    assert "ann" not in message
