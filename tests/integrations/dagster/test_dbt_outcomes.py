"""Builds that fail and sources that are stale, when real dbt runs in Dagster."""

import shutil
from datetime import datetime, timezone

import dagster as dg
import pytest
from dagster_dbt import DbtCliResource, DbtProject

from tests.support.alerts import incidents
from tests.support.dagster import execute, real_dbt_assets, real_definitions, requests_of
from tests.support.site import Site


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("shop"))
    site.write("models/orders.sql", "select amount::int as amount from {{ source('raw', 'events') }}")
    site.write("models/report.sql", "select count(*) as n from {{ ref('orders') }}")
    site.write("models/sound.sql", "select 1 as n")
    freshness = {"loaded_at_field": "ts", "freshness": {"error_after": {"count": 1, "period": "day"}}}
    tables = [{"name": "events", "config": freshness}]
    site.write("models/schema.yml", {"sources": [{"name": "raw", "schema": "main", "tables": tables}]})
    site.configure(models={"+materialized": "table"})
    site.dbt("parse")
    return site


@pytest.fixture
def run_and_tick(shop, instance):
    """Runs some assets and then the sensor. Gives the kind of each table's incident, and how it ended."""
    shutil.rmtree(shop.folder / ".dq", ignore_errors=True)
    project = DbtProject(shop.folder)

    @dg.asset
    def freshness(dbt: DbtCliResource):
        dbt.cli(["source", "freshness"], raise_on_error=False).wait()

    defs = real_definitions(project, [real_dbt_assets(project)])
    defs = dg.Definitions.merge(defs, dg.Definitions(assets=[freshness]))

    def run(*assets, shares_a_disk=True):
        execute(defs, instance, dg.AssetSelection.assets(*assets))
        for file in () if shares_a_disk else shop.folder.glob("target/*/run_results.json"):
            file.unlink()
        requests_of(defs, instance, "dq_alerts")
        found = incidents(shop, resolved=True, manifest=project.manifest_path)
        return {item.subject.name: (item.findings[0].kind, item.ended_as) for item in found}

    return run


def test_a_failed_build_opens_an_incident_that_the_next_success_mends(shop, run_and_tick):
    shop.table("events", "ts timestamp, amount text", [(datetime(2026, 1, 1), "five")])
    assert run_and_tick("orders", "report", "sound", shares_a_disk=False) == {"orders": ("build", None)}

    shop.sql("update events set amount = '5'")
    assert run_and_tick("orders", shares_a_disk=False) == {"orders": ("build", "mended")}


def test_a_failed_build_is_read_from_dbts_file_where_the_sensor_has_it(shop, run_and_tick, monkeypatch):
    monkeypatch.setattr("dagster_dbt.DbtCliInvocation._format_error_messages", lambda _: "")
    shop.table("events", "ts timestamp, amount text", [(datetime(2026, 1, 1), "five")])
    assert run_and_tick("orders", "report") == {"orders": ("build", None)}


def test_a_stale_source_opens_an_incident_that_fresh_rows_mend(shop, run_and_tick):
    shop.table("events", "ts timestamp, amount text", [(datetime(2020, 1, 1), "5")])
    assert run_and_tick("freshness") == {"events": ("stale_source", None)}

    shop.insert("events", [(datetime.now(timezone.utc).replace(tzinfo=None), "5")])
    assert run_and_tick("freshness") == {"events": ("stale_source", "mended")}
