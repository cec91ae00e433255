"""Connecting, and what happens when that or a query fails."""

import subprocess
import sys

import duckdb
import pytest

from dq_dagster import WarehouseError
from dq_dagster.project.project import Project
from dq_dagster.warehouse.engines import connect
from tests.support.postgres import PASSWORD
from tests.support.site import H, Site, day


def hold_lock(site, seconds):
    script = (
        f"import duckdb, sys, time; c = duckdb.connect(sys.argv[1]); print(flush=True); time.sleep({seconds})"
    )
    holder = subprocess.Popen([sys.executable, "-c", script, site.target["path"]], stdout=subprocess.PIPE)
    holder.stdout.readline()
    return holder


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
    warehouse = connect(Project(**site.options()).credentials)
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


def test_a_locked_duckdb_file_is_waited_for(duck):
    duck.daily("t", [5])
    duck.monitor("t")
    with hold_lock(duck, 1.5):
        assert duck.run().tables[0].status == "learning"


def test_a_lock_that_stays_is_explained(duck, monkeypatch):
    monkeypatch.setattr("dq_dagster.warehouse.engines.duckdb.LOCK_WAIT_SECONDS", 0.2)
    duck.monitor("t")
    with hold_lock(duck, 60) as holder:
        [table] = duck.run().tables
        holder.kill()

    assert "still locked by another process" in table.reason


@pytest.mark.parametrize("config", [{}, {"access_mode": "READ_ONLY"}])
def test_a_duckdb_file_that_this_process_has_open_is_shared(duck, config):
    duck.daily("t", [5])
    duck.monitor("t")
    with duckdb.connect(duck.target["path"], config=config):
        assert duck.run().tables[0].status == "learning"


def test_a_missing_duckdb_file_is_not_created(duck):
    duck.monitor("t")
    (duck.folder / "shop.duckdb").unlink()

    assert "There is no DuckDB file" in duck.run().tables[0].reason
    assert not (duck.folder / "shop.duckdb").exists()


def test_duckdb_paths_attachments_and_views_over_files_are_relative_to_the_project(duck, monkeypatch):
    with duckdb.connect(duck.folder / "lake.duckdb") as lake:
        lake.execute("create table t as select 1 as n")
    duck.write("rows.csv", "n\n1\n2\n")
    with monkeypatch.context() as in_project:
        in_project.chdir(duck.folder)
        duck.sql("create view v as select * from 'rows.csv'")
    target = {
        "type": "duckdb",
        "path": "shop.duckdb",
        "attach": [{"path": "lake.duckdb"}],
        "settings": {"threads": 1},
    }
    duck.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": target}}})
    duck.monitor("t", node={"relation_name": '"lake"."main"."t"'})
    duck.monitor("v")

    assert [table.status for table in duck.run().tables] == ["learning", "learning"]
