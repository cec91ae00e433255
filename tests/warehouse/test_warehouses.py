"""Connecting, and what happens when that or a query fails."""

from unittest.mock import Mock

import pytest

from dq_dagster import WarehouseError
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.remote import RemoteWarehouse
from tests.support.postgres import PASSWORD
from tests.support.site import H, Site, day


def test_a_dropped_table_and_an_sql_error_fail_alone(site):
    for name in ("fine", "faulty"):
        site.daily(name, H)
    site.monitor("dropped", time_filter="at")
    site.monitor("faulty", time_filter="at", where="no_such_column > 1")
    site.monitor("fine", time_filter="at")
    result = site.run(start=day(27), end=day(28), threads=1)
    dropped, faulty, fine = result.tables

    assert "does not exist. Build it with dbt" in dropped.reason
    assert "no_such_column" in faulty.reason.lower()
    assert [window.status for window in (*dropped.windows, *fine.windows)] == ["error", "pass"]
    assert [(finding.table, finding.kind) for finding in result.findings] == [
        ("dropped", "error"),
        ("faulty", "error"),
    ]
    assert {item.table for item in site.metrics()} == {"fine"}


def test_nothing_can_be_written(site):
    site.daily("t", [1])
    warehouse = connect(RunContext.of(**site.options()).credentials)
    with pytest.raises(WarehouseError):
        warehouse.query("select 1; delete from main.t")
    warehouse.close()

    assert site.ask("select count(*) from main.t") == [(1,)]


def test_a_url_takes_the_place_of_the_profile(site):
    site.daily("t", [5])
    site.monitor("t")
    (site.folder / "profiles.yml").unlink()

    assert site.run(warehouse=site.url()).tables[0].status == "learning"


def test_a_profile_is_rendered_and_only_its_chosen_target(postgres, tmp_path, monkeypatch):
    site = Site(tmp_path / "shop", postgres)
    site.daily("t", [5])
    site.monitor("t")
    templates = {
        "port": "{{ env_var('PORT') | as_number }}",
        "password": "{{ env_var('DBT_ENV_SECRET_PW') }}",
    }
    outputs = {"dev": {**site.target, **templates}, "prod": {"host": "{{ env_var('NOT_SET') }}"}}
    site.write("profiles.yml", {"shop": {"target": "{{ env_var('WHICH', 'dev') }}", "outputs": outputs}})
    monkeypatch.setenv("PORT", str(postgres.port))
    monkeypatch.setenv("DBT_ENV_SECRET_PW", PASSWORD)
    assert site.run().tables[0].status == "learning"

    monkeypatch.setenv("DBT_ENV_SECRET_PW", "wrong-horse-battery")
    [table] = site.run().tables
    assert "password authentication failed" in table.reason
    assert "wrong-horse" not in table.reason


@pytest.mark.parametrize(
    ("engine", "option"),
    [("bigquery", "keyfile"), ("snowflake", "private_key_path"), ("postgres", "sslcert")],
)
def test_a_relative_key_file_is_sought_in_the_project(duck, monkeypatch, engine, option):
    monkeypatch.setattr(RemoteWarehouse, "_connect", lambda _: Mock())
    duck.write("keys/mine", "")
    duck.write(
        "profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": {"type": engine, option: "keys/mine"}}}}
    )

    assert connect(RunContext.of(project_dir=duck.folder).credentials).credentials.options[option] == str(
        duck.folder / "keys/mine"
    )


@pytest.mark.parametrize(("given", "used"), [({}, True), ({"cert": None}, True), ({"cert": False}, False)])
def test_trinos_certificate_is_checked_unless_the_target_says_not_to(monkeypatch, given, used):
    monkeypatch.setattr(RemoteWarehouse, "_connect", lambda _: Mock())

    assert connect(Credentials("trino", given)).credentials.options["cert"] is used
