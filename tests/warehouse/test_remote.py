"""What the engines behind a dbt adapter share. Postgres stands in for them, through its own adapter."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from dq_dagster import WarehouseError
from dq_dagster.project.lineage.names import with_ids
from dq_dagster.project.lineage.shapes import ALIAS, shape_of
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.engines import connect, credentials_from_url
from dq_dagster.warehouse.engines.postgres import PostgresDialect, PostgresWarehouse, read_postgres_error
from dq_dagster.warehouse.guard import only_query
from dq_dagster.warehouse.remote import RemoteWarehouse
from tests.support.postgres import PASSWORD

ENGINES = ["spark", "trino", "snowflake", "bigquery", "databricks", "redshift"]


class ThroughAdapter(RemoteWarehouse):
    dialect = PostgresDialect()
    not_found_pattern = PostgresWarehouse.not_found_pattern

    def _read_failure(self, error, sql):
        return read_postgres_error(error)


@pytest.fixture(params=["profile", "url"])
def credentials(request, postgres):
    if request.param == "url":
        return credentials_from_url(postgres.url("postgres").replace("postgresql", "postgresql+psycopg2"))
    return Credentials("postgres", {**postgres.target("postgres"), "threads": 4}, secrets=(PASSWORD,))


def test_threads_share_a_pool_of_prepared_connections(credentials):
    sql = "select current_setting('timezone'), 0.1::float8, '100%s', pg_backend_pid()"
    with closing(ThroughAdapter(credentials)) as warehouse, ThreadPoolExecutor(3) as threads:
        rows = [found.rows[0] for found in threads.map(warehouse.query, [sql] * 30)]

    assert {row[:3] for row in rows} == {("UTC", 0.1, "100%s")}
    assert len({row[3] for row in rows}) <= 3


def test_a_lost_connection_costs_one_query(credentials, postgres):
    with closing(ThroughAdapter(credentials)) as warehouse:
        [(process,)] = warehouse.query("select pg_backend_pid()").rows
        postgres.execute("postgres", f"select pg_terminate_backend({process}, 60000)")
        with pytest.raises(WarehouseError):
            warehouse.query("select 1")

        assert warehouse.query("select 1").rows == [(1,)]


def test_an_export_keeps_null_apart_from_empty_text(credentials, tmp_path):
    with closing(ThroughAdapter(credentials)) as warehouse:
        warehouse.export("""select null, '', 'a,"b"', 0.0000000001""", tmp_path / "rows.csv")

    assert (tmp_path / "rows.csv").read_text() == ',"","a,""b""","0.0000000001"\n'


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"dbname": PASSWORD}, "Could not connect to postgres"), ({"host": None}, "does not accept the target")],
)
def test_a_failure_to_connect_names_no_secret(postgres, change, complaint):
    target = {**postgres.target("postgres"), "retries": 0, **change}
    with pytest.raises(WarehouseError, match=complaint) as raised:
        ThroughAdapter(Credentials("postgres", target, secrets=(PASSWORD,)))

    assert PASSWORD not in str(raised.value)


def test_a_missing_driver_is_named():
    credentials = replace(credentials_from_url("trino://dq@127.0.0.1/shop"), url="trino+none://")
    with pytest.raises(WarehouseError, match=r"for trino\+none:// is not installed.*'trino' extra"):
        connect(credentials)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "sql",
    [
        "select ';', 'insert into' -- ; drop table t",
        "/* first */ (select 1) union all (select 2)",
        "with a(x) as (select 1), b as (with c as (select 2) select * from c) select * from a, b",
        "with recursive a as (select 1) (select * from a)",
    ],
)
def test_a_query_is_let_through(engine, sql):
    assert only_query(f"{sql}\n;;", engine).strip() == sql


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "sql",
    [
        "",
        "drop table t",
        "select 1; drop table t",
        "select 1 ->> drop table t",
        "select * into copy from t",
        "from t insert overwrite table u select *",
        "with a as (select 1) insert overwrite table t select * from a",
        "with a as (select 1), b(x) as (select 2) delete from t where x in (select * from b)",
        "with a as (select 1) from a insert overwrite table t select *",
        "select 'never closed",
    ],
)
def test_anything_else_is_refused(engine, sql):
    with pytest.raises(WarehouseError):
        only_query(sql, engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_columns_are_traced_whatever_double_quotes_mean(engine):
    shape = shape_of(
        'select Id, n + 1 as m from "model.shop.t"', engine, {"model.shop.t": {"id": "id", "n": "n"}}
    )

    assert {
        name: {item for item in formula.carried if item[0] != ALIAS}
        for name, formula in shape.columns.items()
    } == {
        "id": {("model.shop.t", "id")},
        "m": {("model.shop.t", "n")},
    }


def test_an_unquoted_relation_is_not_found_inside_a_longer_name():
    nodes = [{"unique_id": "model.shop.t", "relation_name": "main.t"}]

    assert (
        with_ids("main.t, domain.t, lake.main.t, main.t2", nodes)
        == '"model.shop.t", domain.t, lake.main.t, main.t2'
    )
