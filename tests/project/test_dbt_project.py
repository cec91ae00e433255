"""Reading a project through dbt itself."""

import pytest

from dq_dagster import ProjectError, SettingsError
from tests.support.site import Site, day

ROW = f"select 1 as id, timestamp '{day(0)} 12:00:00' as ts"
WATCH = {"dq_monitored": True, "dq_time_filter": "ts"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("shop"))
    site.sql(f'create schema raw; create table raw."Raw Events" as {ROW}')
    site.write("seeds/countries.csv", "code\nNZ\n")
    site.write(
        "models/marts/orders.sql",
        """{{ config(alias='fact_orders', schema='mart', tags=['daily'], re_data_monitored=true,
                     meta={'dq_time_filter': 'ts', 'dq_where': env_var('ORDERS_WHERE', 'true')}) }}
        select * from {{ source('raw', 'events') }}""",
    )
    for version in (1, 2):
        site.write(f"models/users_v{version}.sql", "select * from {{ ref('orders') }}")
    site.write(
        "models/marts/glue.sql", "{{ config(materialized='ephemeral', meta={'dq_monitored': true}) }}" + ROW
    )
    site.write(
        "snapshots/history.sql",
        """{% snapshot history %}
        {{ config(unique_key='id', strategy='timestamp', updated_at='ts', meta={'re_data_monitored': true}) }}
        select * from {{ ref('orders') }} {% endsnapshot %}""",
    )
    events = {"name": "events", "identifier": "Raw Events"}
    users = {"name": "users", "config": {"meta": WATCH}, "versions": [{"v": 1}, {"v": 2}]}
    site.write(
        "models/schema.yml",
        {"sources": [{"name": "raw", "meta": WATCH, "tables": [events]}], "models": [users]},
    )
    site.write(
        "macros/metrics.sql",
        """{% macro dq_metric_age(context) %}
        max(cast({{ dbt.datediff('ts', "timestamp '2026-01-08'", 'day') }} as {{ dbt.type_float() }})) * {{ factor() }}
        {% endmacro %}
        {% macro factor() %} {{ return(adapter.dispatch('factor')()) }} {% endmacro %}
        {% macro default__factor() %} 1 {% endmacro %}
        {% macro duckdb__factor() %} {{ var('factor', 10) }} {% endmacro %}""",
    )
    site.configure(
        seeds={"+dq_monitored": True}, models={"shop": {"marts": {"+dq_metrics": {"table": ["age"]}}}}
    )
    site.dbt("build")
    return site


def names(site, **options):
    return [table.name for table in site.run(dry_run=True, **options).tables]


def test_every_kind_of_table_is_found_and_measured(shop):
    built = (shop.folder / "target" / "manifest.json").read_bytes()
    result = shop.run(as_of=day(1))

    assert {table.id: table.status for table in result.tables} == {
        **dict.fromkeys(
            ["seed.shop.countries", "source.shop.raw.events", "snapshot.shop.history"], "learning"
        ),
        **dict.fromkeys(["model.shop.orders", "model.shop.users.v1", "model.shop.users.v2"], "learning"),
        "model.shop.glue": "skipped",
    }
    assert shop.values(0, select="orders")[None, "age"] == 30
    assert (shop.folder / "target" / "manifest.json").read_bytes() == built


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"select": "events orders"}, ["events", "orders"]),
        ({"select": "users", "exclude": "users.v1"}, ["users_v2"]),
        ({"select": "marts,tag:daily"}, ["orders"]),
        ({"select": "events+1"}, ["events", "orders"]),
        ({"vars": {"re_data:select": ["fact_orders", "countries"]}}, ["countries", "orders"]),
        ({"vars": {"re_data:select": ["tag:daily"]}}, ["orders"]),
        ({"vars": {"re_data:select": []}}, []),
    ],
)
def test_selection(shop, options, expected):
    assert names(shop, **options) == expected


def test_a_selector_that_finds_nothing_does_not_pass(shop):
    with pytest.raises(SettingsError, match="Did you mean 'orders'"):
        shop.run(select="ordres")
    with pytest.raises(SettingsError, match="leaves no table"):
        shop.run(select="tag:hourly")


def test_the_project_is_parsed_again_only_when_something_changed(shop, monkeypatch):
    def manifest_after_a_run(**options):
        sql = "\n".join(shop.run(select="orders", dry_run=True, **options).tables[0].sql)
        [manifest] = (shop.folder / ".dq" / "dbt" / "shop-dev").glob("manifest-*.json")
        return manifest.stat().st_mtime_ns, sql

    first, _ = manifest_after_a_run()
    monkeypatch.setenv("UNRELATED", "1")
    assert manifest_after_a_run(vars={"dq:time_gradient": "week"})[0] == first

    monkeypatch.setenv("ORDERS_WHERE", "id > 7")
    assert "(id > 7)" in manifest_after_a_run()[1]

    model = shop.folder / "models" / "marts" / "orders.sql"
    model.write_text(model.read_text().replace("'dq_time_filter': 'ts'", "'dq_time_filter': 'ts::date'"))
    assert "(ts::date) >= date" in manifest_after_a_run()[1]


def test_each_target_has_its_own_tables_and_history(shop):
    shop.run(select="orders", as_of=day(1))
    [table] = shop.run(select="orders", as_of=day(1), target="prod").tables

    assert '"prod_mart"."fact_orders" does not exist' in table.reason
    assert shop.metrics()
    assert not shop.metrics(target="prod")


def test_dbts_own_complaint_is_passed_on(duck):
    duck.write("models/broken.sql", "select * from {{ ref('nowhere') }}")

    with pytest.raises(ProjectError, match=r"(?s)dbt parse failed.*nowhere"):
        duck.run()


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("profiles.yml", "shop:\n  outputs: {dev: {password: hunter2\n", "line 3 is not valid YAML"),
        ("profiles.yml", "shop: {target: prd, outputs: {prod: {}}}", "Did you mean 'prod'?"),
        ("profiles.yml", "shopp: {}", "unknown profile 'shop'"),
        ("dbt_project.yml", "", "must hold keys and values"),
    ],
)
def test_a_faulty_file_is_named(duck, file, content, complaint):
    duck.monitor("t")
    duck.write(file, content)

    with pytest.raises(ProjectError) as raised:
        duck.run()
    assert complaint in str(raised.value)
    assert "hunter2" not in str(raised.value)
