"""Dagster as teams deploy it: its storage and our history on Postgres, and the daemon running the sensors."""

import time
from datetime import datetime, timedelta, timezone

import dagster as dg
import pytest

from tests.support.alerts import incidents
from tests.support.dagster import running_daemon
from tests.support.site import Site

DEFINITIONS = """
from dagster_dbt import DbtProject
from dq_dagster import DqResource, build_dq_definitions

defs = build_dq_definitions(
    project=DbtProject({folder!r}),
    dbt_assets=[],
    start_date="{first_day}",
    auto_start=True,
    model_checks=False,
    resource=DqResource(manifest={manifest!r}),
)
"""


def test_the_daemon_measures_a_table_and_announces_its_finding_once(postgres, tmp_path, web, send_to):
    site, today = Site(tmp_path / "shop", postgres), datetime.now(timezone.utc).date()
    # Today's row is bad too, so that midnight may pass during the test.
    site.table("orders", '"at" date, amount int', [(today - timedelta(ago), -1) for ago in range(3)])
    rules = [{"metric": "min", "column": "amount", "min": 0}]
    site.monitor("orders", time_filter="at", rules=rules, max_delay="1s", time_window_periods=3)
    manifest = site.options()["manifest"]
    site.write("target/manifest.json", manifest.read_text())
    places = {"folder": str(site.folder), "manifest": str(manifest)}
    site.write("definitions.py", DEFINITIONS.format(**places, first_day=today - timedelta(5)))
    storage = postgres.dagster_storage(postgres.new_database())
    site.write("home/dagster.yaml", {"storage": storage, "telemetry": {"enabled": False}})
    history = postgres.url(postgres.new_database())
    send_to(web.variables("pager"), DAGSTER_HOME=str(site.folder / "home"), DQ_STORE=history)

    def wait_until(is_done):
        deadline = time.monotonic() + 300
        while not is_done():
            if time.monotonic() > deadline:
                pytest.fail((site.folder / "daemon.log").read_text())
            time.sleep(0.5)

    with dg.DagsterInstance.get() as instance, running_daemon(site.folder):
        wait_until(lambda: web.pages and instance.get_runs()[-1].is_finished)
        key = dg.AssetKey(["dq", "orders"])
        events = instance.all_logs(instance.get_runs()[-1].run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        checks = [event.asset_check_evaluation for event in events]

        assert instance.get_runs()[-1].is_success
        assert len(instance.get_materialized_partitions(key)) >= 2
        assert [check.passed for check in checks if check.check_name == "metrics"].count(False) >= 2
    assert [[incident["table"] for incident in page["incidents"]] for page in web.pages] == [["orders"]]
    assert [incident.subject.name for incident in incidents(site, store=history)] == ["orders"]
