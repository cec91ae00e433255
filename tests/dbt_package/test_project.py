"""A project written for re_data, in which only packages.yml has changed."""

import json
import shutil
import subprocess
from contextlib import closing
from functools import partial

import pytest

import dq_dagster
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.engines import connect
from tests.support.macro_cases import PACKAGE
from tests.support.old_tables import add_old_metrics, backdate
from tests.support.site import PROGRAMS, H, day

VARS = {
    "re_data:save_test_history": True,
    "re_data:store_table_samples": True,
    "re_data:anomaly_detector": {"name": "modified_z_score", "threshold": 3},
    "re_data:max_columns_in_query": 10,
    "re_data:default_metrics": ["table_metrics", "mine"],
    "re_data:metrics_groups": {
        "table_metrics": {"table": ["row_count", "freshness"]},
        "mine": {"column": {"numeric": ["max", "spread"], "text": ["nulls_percent"]}},
    },
    "re_data:owners_config": {"data": [{"type": "email", "identifier": "data@example.com", "name": "Data"}]},
}
MACROS = """
{% macro re_data_metric_spread(context) %}max({{ context.column_name }}) - min({{ context.column_name }}){% endmacro %}
{% macro re_data_metric_good_emails(context) %}
    sum(case when {{ re_data.valid_email(context.column_name) }} then 1 else 0 end)
{% endmacro %}"""
ORDERS = """
{{ config(
    alias='Sales', re_data_monitored=true, re_data_time_filter='"at"', re_data_owners=['data'],
    re_data_metrics={'column': {'email': ['good_emails']}}
) }}
select "at", amount, {{ re_data.clean_blacklist("'a b@c.com'", [' '], '+') }} as email
from {{ re_data.filter_remove_duplicates(source('main', 'raw'), ['at'], ['id']) }} once"""
OLD = f"time_window_start < cast('{day(28)}' as timestamp)"
#: {name: (test, arguments)}; the name says what it does once the metrics are published. The newest day has 40 rows.
ON_THE_TABLE = {
    "pass_in_range": ("assert_in_range", {"metric": "row_count", "min_value": 40, "max_value": 40}),
    "fail_in_range": ("assert_in_range", {"metric": "row_count", "min_value": 41, "max_value": 200}),
    "pass_equal": ("assert_equal", {"metric": "row_count", "value": 40}),
    "fail_greater": ("assert_greater", {"metric": "row_count", "value": 40}),
    "pass_greater_equal": ("assert_greater_equal", {"metric": "row_count", "value": 40}),
    "fail_less": ("assert_less", {"metric": "row_count", "value": 40}),
    "pass_less_equal": ("assert_less_equal", {"metric": "row_count", "value": 40}),
    "pass_false": ("assert_false", {"metric": "freshness", "expression": "value is null -- a comment"}),
    "pass_on_older_windows": ("assert_greater", {"metric": "row_count", "value": 97, "condition": OLD}),
    "fail_on_an_older_window": ("assert_greater", {"metric": "row_count", "value": 98, "condition": OLD}),
    "fail_on_no_window": ("assert_true", {"metric": "row_count", "expression": "true", "condition": "false"}),
    "fail_on_an_unknown_metric": ("assert_true", {"metric": "it's unknown", "expression": "true"}),
}
ON_AMOUNT = {
    "pass_custom_metric": ("assert_equal", {"metric": "spread", "value": 4}),
    "fail_on_another_columns_metric": ("assert_equal", {"metric": "good_emails", "value": 40}),
}
ON_EMAIL = {"pass_metric_that_calls_the_package": ("assert_equal", {"metric": "good_emails", "value": 40})}
ON_THE_SOURCE = {
    "pass_global": ("assert_greater", {"metric": "global__row_count", "value": 2000}),
    "fail_on_null": ("assert_less", {"metric": "max", "column_name": "unset", "value": 1}),
}
OF_ORDERS = {"table": "ref('orders')", "metric": "row_count"}
LEGACY = {
    "pass_legacy_equal": ("metric_equal_to", {**OF_ORDERS, "value": 40}),
    "fail_legacy_range": ("metric_in_range", {**OF_ORDERS, "min_value": 0, "max_value": 0}),
    "pass_legacy_condition": (
        "metric_expression_is_true",
        {**OF_ORDERS, "expression": "value > 90", "condition": OLD},
    ),
}
ANY_COUNT = {"metric": "global__row_count", "expression": "true"}
#: It was last measured five days ago.
ON_THE_FORGOTTEN = {
    "fail_when_stale": ("assert_true", ANY_COUNT),
    "fail_when_stale_under_a_condition": ("assert_true", {**ANY_COUNT, "condition": "value > 0"}),
    "pass_within_its_own_age": ("assert_true", {**ANY_COUNT, "max_age_days": 30}),
}
ON_THE_UNMONITORED = {"fail_unless_deferred": ("assert_true", ANY_COUNT)}
ASSERTS = ON_THE_TABLE | ON_AMOUNT | ON_EMAIL | ON_THE_SOURCE | LEGACY | ON_THE_FORGOTTEN | ON_THE_UNMONITORED
PUBLISHED = sorted(model.stem for model in PACKAGE.glob("models/*.sql"))


def declared(tests, *, nested):
    """re_data's projects do not nest the arguments, of which today's dbt warns."""
    # A `where` makes dbt hand the test a subquery.
    return [
        {
            f"re_data.{test}": {
                "name": name,
                **({"arguments": arguments} if nested else arguments),
                "config": {"where": "1 = 1"} if at % 2 else {},
            }
        }
        for at, (name, (test, arguments)) in enumerate(tests.items())
    ]


def expected_statuses(site):
    return {name: name[:4] for name in ASSERTS} | ({"fail_unless_deferred": "warn"} if site.postgres else {})


def statuses(site, *arguments):
    """Of dbt's nodes, by name."""
    results = site.folder / "target/run_results.json"
    results.unlink(missing_ok=True)
    site.catch_up()
    command = [PROGRAMS / "dbt", *arguments, "--profiles-dir", "."]
    finished = subprocess.run(command, cwd=site.folder, capture_output=True, text=True, check=False)
    assert results.exists(), finished.stdout
    site.output = finished.stdout
    return {r["unique_id"].split(".")[2]: r["status"] for r in json.loads(results.read_text())["results"]}


def columns_of(site, schema):
    with closing(connect(RunContext.of(project_dir=site.folder).credentials)) as warehouse:
        return [
            (name, column.name, column.type)
            for name in PUBLISHED
            for column in warehouse.columns(site.relation(name, schema)).all
        ]


@pytest.fixture(scope="module")
def moved(module_site):
    """Built, measured, published and built again. On Postgres, re_data's own tables are there to begin with."""
    site, postgres = module_site, module_site.postgres
    site.daily("raw", [*H, 40])
    site.sql("alter table raw add column unset int")
    grants = {"+grants": {"select": ["pg_monitor"]}} if postgres else {}
    site.configure(
        vars=VARS,
        models={"re_data": {"+schema": "re", "internal": {"+schema": "re_internal"}, **grants}},
        **{"on-run-end": ["{{ re_data.save_test_history(results) }}"]},
    )
    declare = partial(declared, nested=not postgres)
    site.write("macros/metrics.sql", MACROS)
    quote = site.mirror.quote("at") if site.mirror else '"at"'
    site.write("models/orders.sql", ORDERS.replace('"at"', quote))
    site.write(
        "models/dashboard.sql", "select value from {{ ref('re_data_metrics') }} where metric = 'row_count'"
    )
    columns = [
        {"name": "amount", "tests": declare(ON_AMOUNT)},
        {"name": "email", "tests": declare(ON_EMAIL)},
    ]
    raw = {"name": "raw", "config": {"re_data_monitored": True}, "tests": declare(ON_THE_SOURCE)}
    site.sql("create table forgotten as select 1 as id; create table unmonitored as select 1 as id")
    sources = [
        raw,
        {"name": "forgotten", "config": {"re_data_monitored": True}, "tests": declare(ON_THE_FORGOTTEN)},
        {"name": "unmonitored", "tests": declare(ON_THE_UNMONITORED)},
    ]
    models = [
        {"name": "orders", "tests": declare(ON_THE_TABLE), "columns": columns},
        {"name": "re_data_metrics", "tests": declare(LEGACY)},
    ]
    site.write("models/schema.yml", {"models": models, "sources": [{"name": "main", "tables": sources}]})
    site.write("packages.yml", {"packages": [{"local": str(PACKAGE)}]})
    if site.engine == "duckdb":
        site.dbt("deps")
        site.dbt("parse", "--warn-error")
    else:
        shutil.copytree(PACKAGE, site.folder / "dbt_packages/re_data")
    if postgres:
        add_old_metrics(site, "Sales", [("", "row_count", 99, day(-90), day(-89))])

    site.first_build = statuses(site, "build")
    site.first_output = site.output
    site.made_by_dbt = columns_of(site, "main_re")
    shutil.copy(site.folder / "target/manifest.json", site.folder / "manifest.json")
    site.given = {"project_dir": site.folder, "manifest": site.folder / "manifest.json"}
    if postgres:
        dq_dagster.import_history(**site.given)
    site.result = dq_dagster.monitor(**site.given, as_of=day(29))
    backdate(site, days=5, table="forgotten")
    site.published = dq_dagster.publish(**site.given, take_over=bool(postgres))
    site.seen_by_dashboard = site.ask("select count(*) from main.dashboard")
    if postgres:
        # As a build that defers to production sees them.
        site.sql("update main_re.re_data_metrics set dq_target = 'prod'")
    site.second_build = statuses(site, "build", "--full-refresh", "--exclude", "dashboard")
    return site


def test_it_builds_before_anything_is_published_and_the_asserts_only_warn(moved):
    built = {name: status for name, status in moved.first_build.items() if status != "success"}

    assert built == dict.fromkeys(ASSERTS, "warn")
    assert "pass_equal: no metrics are published yet" in moved.first_output


def test_it_is_monitored(moved):
    windows = {table.name: window.status for table in moved.result.tables for window in table.windows}

    assert windows == {"orders": "warn", "raw": "learning", "forgotten": "learning"}
    assert ("orders", "row_count") in {(finding.table, finding.metric) for finding in moved.result.findings}
    [(owners,)] = moved.ask("select owners from main_re.re_data_monitored where name = 'Sales'")
    assert json.loads(owners) == {
        "data@example.com": {"notify_channel": "email", "owner": "data", "name": "Data"}
    }


def test_its_incidents_go_to_the_owner(moved):
    incidents = dq_dagster.read_incidents(**moved.given)

    owners = {owner.identifier for i in incidents if i.subject.name == "orders" for owner in i.subject.owners}
    assert owners == {"data@example.com"}


def test_refs_lead_to_the_published_rows_which_a_full_refresh_leaves_alone(moved):
    # 29 days, the sources, and on Postgres the imported day.
    assert moved.seen_by_dashboard == [(31 + bool(moved.postgres),)]
    counts = {name: moved.ask(f"select count(*) from main_re.{name}")[0][0] for name in moved.published.rows}
    assert counts == moved.published.rows
    assert {moved.second_build[name] for name in counts} == {"success"}
    if moved.postgres:
        assert moved.ask("select has_table_privilege('pg_monitor', 'main_re.re_data_alerts', 'select')") == [
            (True,)
        ]


def test_the_asserts_judge_the_published_metrics(moved):
    assert {name: moved.second_build[name] for name in ASSERTS} == expected_statuses(moved)


def test_dbt_and_publish_make_the_same_tables(moved):
    dq_dagster.publish(**moved.given, schema="fresh")

    # On Postgres, those two were re_data's.
    old = ("re_data_base_metrics", "re_data_metrics") if moved.postgres else ()
    assert [c for c in columns_of(moved, "fresh") if c[0] not in old] == [
        c for c in moved.made_by_dbt if c[0] not in old
    ]


def test_the_results_of_tests_are_published(moved):
    dq_dagster.monitor(**moved.given, as_of=day(29))

    dq_dagster.publish(**moved.given, schema="later")

    failed, passed = map(list(expected_statuses(moved).values()).count, ("fail", "pass"))
    # In the first build they all warned, and read no table.
    runs = moved.ask("select failed, passed from later.re_data_test_runs order by run_at")
    assert runs == [(0, 0), (failed, passed)]
    assert moved.ask("""
        select table_name, failures_count from later.re_data_test_history
        where test_name = 'fail_on_an_older_window' and status = 'Fail'""") == [
        (".".join(moved.parts("sales")), 4)
    ]
    assert moved.ask("select count(*) from later.re_data_alerts where type = 'test'") == [(failed,)]


def test_old_scripts_and_a_projects_own_materialization_do_no_harm(moved):
    moved.configure(
        vars=VARS, models={"+materialized": "table", "re_data": {"re_data_alerts": {"+materialized": "view"}}}
    )

    ran = statuses(moved, "run", "--models", "package:re_data")

    refused = set(PUBLISHED) if moved.engine in ("spark", "databricks") else {"re_data_alerts"}
    assert {name for name, status in ran.items() if status != "success"} == refused
    assert "measures nothing" in moved.output
    counts = {name: moved.ask(f"select count(*) from main_re.{name}")[0][0] for name in moved.published.rows}
    assert counts == moved.published.rows


def test_the_export_macros_write_json(moved):
    moved.configure(vars=VARS)
    calls = ("export_alerts", "export_tests_history", "export_table_samples", "generate_overview")
    body = "".join(f"{{% do re_data.{call}('{day(29)}', '{day(29)}') %}}" for call in calls)
    moved.write("macros/export.sql", f"{{% macro export_all() %}}{body}{{% endmacro %}}")

    moved.dbt("run-operation", "export_all")

    files = {path.stem: json.loads(path.read_text()) for path in (moved.folder / "target/re_data").iterdir()}
    assert set(files) == {"alerts", "monitored", "tests_history", "table_samples", "overview"}
    assert {alert["type"] for alert in files["alerts"]} == {"anomaly"}
    assert [row["value"] for row in files["overview"] if row["metric"] == "row_count"] == [40]
