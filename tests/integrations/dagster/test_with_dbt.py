"""Beside real dbt assets."""

import subprocess
import sys
import warnings
from datetime import datetime, timedelta, timezone

import dagster as dg
import pytest
from dagster_dbt import DagsterDbtTranslator, DbtProject
from dagster_dbt.dbt_manifest import validate_manifest

from dq_dagster import DqResource, dq_selection
from dq_dagster.integrations.dagster.lookup import Setup
from tests.support.dagster import execute, outcomes, real_dbt_assets, real_definitions
from tests.support.site import PROGRAMS, Site

YESTERDAY = datetime.now(timezone.utc).date() - timedelta(days=1)
THEIRS = dg.AssetSelection.all() - dq_selection()


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("shop"))
    site.write("models/orders.sql", "select * from {{ source('raw', 'events') }}")
    site.write("models/report.sql", "select count(*) as n from {{ ref('orders') }}")
    rules = [{"metric": "min", "column": "amount", "min": 0}]
    orders = {"dq_monitored": True, "dq_time_filter": "ts", "dq_blocking": True, "dq_rules": rules}
    report = {"dq_monitored": True, "dq_rules": [{"metric": "max", "column": "n", "max": 0}]}
    events = {"name": "events", "meta": {"dq_monitored": True, "dq_time_filter": "ts"}}
    site.write(
        "models/schema.yml",
        {
            "sources": [{"name": "raw", "schema": "main", "tables": [events]}],
            "models": [
                {"name": "orders", "config": {"meta": orders}},
                {"name": "report", "config": {"meta": report}},
            ],
        },
    )
    site.configure(models={"+materialized": "table"})
    site.dbt("parse")
    return site


@pytest.fixture
def shop(parsed):
    parsed.table("events", "ts timestamp, amount int", [(YESTERDAY, 5)])
    parsed.sql("drop table if exists report")
    return parsed


def in_two_steps(site, **options):
    project = DbtProject(site.folder)
    assets = [
        real_dbt_assets(project, "first", select="+orders"),
        real_dbt_assets(project, "then", exclude="+orders"),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return real_definitions(project, assets, **options)


def unparsed(site):
    """Saves each of our steps a `dbt parse`. The test of a sound table goes without."""
    return DqResource(manifest=str(site.folder / "target" / "manifest.json"))


def built(result):
    return {event.asset_key.path[-1] for event in result.get_asset_materialization_events()}


def test_a_blocking_check_stops_what_is_downstream(shop, instance):
    shop.insert("events", [(YESTERDAY, -1)])
    result = execute(in_two_steps(shop, resource=unparsed(shop)), instance, THEIRS)

    assert (result.success, built(result)) == (False, {"orders"})
    assert outcomes(result, "data_quality")["orders", None] is False


def test_a_sound_table_goes_on_and_a_check_that_does_not_block_fails_no_run(shop, instance):
    result = execute(in_two_steps(shop), instance, THEIRS)

    assert (result.success, built(result)) == (True, {"orders", "report"})
    assert outcomes(result, "data_quality") == {("orders", None): True, ("report", None): False}


def test_on_duckdb_a_check_that_does_not_block_waits_for_the_other_dbt_steps(shop):
    graph = in_two_steps(shop).resolve_asset_graph()
    specs = (graph.get_check_spec(key) for key in graph.asset_check_keys if key.name == "data_quality")

    assert {s.asset_key.path[-1]: {dep.asset_key.path[-1] for dep in s.additional_deps} for s in specs} == {
        "events": {"orders", "report"},
        "orders": set(),
        "report": {"orders"},
    }


def test_loading_keeps_no_second_copy_of_the_manifest(shop):
    project = DbtProject(shop.folder)

    assert Setup(project, real_dbt_assets(project)).loaded.manifest.raw is validate_manifest(
        project.manifest_path
    )


def test_loading_says_where_blocking_cannot_work(shop):
    project = DbtProject(shop.folder)

    with pytest.warns(
        UserWarning, match=r'orders is blocking, but that cannot stop report.*select="\+orders"'
    ) as caught:
        real_definitions(project, [real_dbt_assets(project)])
    assert not [warning for warning in caught if isinstance(warning.message, dg.PreviewWarning)]


@pytest.mark.filterwarnings("ignore:orders is blocking")
def test_a_custom_translator_and_partitioned_dbt_assets(shop, instance):
    class Translator(DagsterDbtTranslator):
        def get_asset_spec(self, manifest, unique_id, project):
            spec = super().get_asset_spec(manifest, unique_id, project)
            return spec.replace_attributes(key=dg.AssetKey(["lake", spec.key.path[-1]]), owners=["team:data"])

    project, days = DbtProject(shop.folder), dg.DailyPartitionsDefinition("2026-01-01")
    defs = real_definitions(
        project,
        [real_dbt_assets(project, dagster_dbt_translator=Translator(), partitions_def=days)],
        resource=unparsed(shop),
    )
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()

    for name in ("events", "orders", "report"):
        ours = graph.get(dg.AssetKey(["dq", "lake", name]))
        assert (ours.parent_keys, ours.owners) == ({dg.AssetKey(["lake", name])}, ["team:data"])
    assert len(graph.get_all_asset_keys()) == 6
    assert outcomes(execute(defs, instance, THEIRS, YESTERDAY), "data_quality")["orders", None] is True
    measured = execute(
        defs, instance, [dg.AssetKey(["dq", "lake", name]) for name in ("events", "orders")], YESTERDAY
    )
    assert outcomes(measured, "metrics") == {
        ("events", str(YESTERDAY)): True,
        ("orders", str(YESTERDAY)): True,
    }


def test_the_component_beside_a_dbt_project_component(shop, tmp_path, monkeypatch):
    files = {
        "pyproject.toml": '[project]\nname = "app"\n[tool.dg]\ndirectory_type = "project"\n'
        '[tool.dg.project]\nroot_module = "app"\n',
        "app/__init__.py": "",
        "app/defs/__init__.py": "",
        "app/defs/transform/defs.yaml": "type: dagster_dbt.DbtProjectComponent\nattributes:\n"
        f"  project: {shop.folder}\n"
        "  translation:\n    key: 'lake/{{ node.name }}'\n",
        "app/defs/quality/defs.yaml": "type: dq_dagster.DataQualityComponent\nattributes:\n  dbt: transform\n"
        "  start_date: 2026-01-05\n  publish: true\n  publish_schema: reports\n",
        "main.py": f"""
import pathlib, dagster as dg
from dq_dagster import DqResource, dq_selection
defs = dg.load_from_defs_folder(path_within_project=pathlib.Path(__file__).parent)
keys = [["lake", "orders"], ["dq", "lake", "orders"], "dq_published"]
job = dg.define_asset_job("everything", dg.AssetSelection.assets(*keys))
job = dg.Definitions.merge(defs, dg.Definitions(jobs=[job])).resolve_job_def("everything")
result = job.execute_in_process(partition_key="{YESTERDAY}")
print(sorted((e.check_name, e.passed) for e in result.get_asset_check_evaluations()))
""",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (shop.folder / ".dq" / "history.db").unlink(missing_ok=True)
    monkeypatch.setenv("PATH", str(PROGRAMS), prepend=":")
    monkeypatch.setenv("DAGSTER_IS_DEV_CLI", "1")
    finished = subprocess.run(
        [sys.executable, "main.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )

    assert finished.stdout.endswith("[('data_quality', True), ('metrics', True)]\n"), finished.stderr[-3000:]
    assert {item.table for item in shop.metrics()} == {"orders"}
    assert shop.sql("select count(*) from reports.re_data_metrics") == [(len(shop.metrics()),)]
