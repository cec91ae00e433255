"""dbt's tests, as real dbt runs them: from run_results.json, and from Dagster's events."""

import json
import shutil
import subprocess

import dagster as dg
import pytest
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

import dq_dagster
from dq_dagster import DqResource, ProjectError, build_dq_definitions
from tests.support.alerts import failed_test, notify, ruled, run
from tests.support.site import PROGRAMS, Site, day

HISTORY = {"dq:save_test_history": True, "dq:test_history_failures_limit": 2}
ROWS = [
    (1, None, "ann@x.io", "a\\b"),
    (1, None, "ann@x.io", None),
    (2, None, None, "c"),
    (3, 5, "bo@x.io", "d"),
]
MENDED = [(3, 5, "7", "d")]
COLUMNS = "id int, amount int, email text, note text"
FAILING = {
    "unique_orders_id": "fail",
    "not_null_orders_amount": "fail",
    "unique_orders_email": "warn",
    "orders_add_up": "fail",
    "whole_rows": "fail",
    "emails_are_numbers": "error",
    "source_not_null_raw_events_amount": "fail",
}


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    """Built and tested twice: `failed.json` and, on mended rows, `passed.json`."""
    site = Site(tmp_path_factory.mktemp("shop"))
    site.configure(vars=HISTORY)
    site.write("models/orders.sql", "{{ config(alias='sales') }} select * from {{ source('raw', 'events') }}")
    site.write("models/report.sql", "select count(*) as n from {{ ref('orders') }}")
    site.write(
        "tests/orders_add_up.sql", "select n from {{ ref('report') }}, {{ ref('orders') }} where n > 1"
    )
    site.write("tests/whole_rows.sql", "select id, o as everything from {{ ref('orders') }} o where id = 1")
    site.write(
        "tests/emails_are_numbers.sql", "select * from {{ ref('orders') }} where cast(email as int) < 0"
    )
    columns = [
        {"name": "id", "data_tests": ["unique", "not_null"]},
        {"name": "amount", "data_tests": [{"not_null": {"config": {"store_failures": True}}}]},
        {"name": "email", "data_tests": [{"unique": {"config": {"severity": "warn"}}}]},
    ]
    meta = {"dq_private_columns": ["email"], "dq_owners": ["a@x.io"]}
    events = {"name": "events", "meta": meta, "columns": [{"name": "amount", "data_tests": ["not_null"]}]}
    site.write(
        "models/schema.yml",
        {
            "sources": [{"name": "raw", "schema": "main", "tables": [events]}],
            "models": [
                {"name": "orders", "columns": columns, "config": {"meta": {**meta, "dq_monitored": True}}}
            ],
        },
    )
    site.table("events", COLUMNS, MENDED)
    site.dbt("build")
    passed = json.loads((site.folder / "target/run_results.json").read_text())
    passed["metadata"]["generated_at"] = "2999-01-01T00:00:00.000000Z"
    site.write("passed.json", json.dumps(passed))
    site.table("events", COLUMNS, ROWS)
    subprocess.run([PROGRAMS / "dbt", "test"], cwd=site.folder, capture_output=True, check=False)
    shutil.copy(site.folder / "target/run_results.json", site.folder / "failed.json")
    site.options = lambda: {"project_dir": site.folder, "manifest": site.folder / "target/manifest.json"}
    return site


@pytest.fixture
def shop(tested, web, send_to, tmp_path):
    send_to(web.variables("pager"), DQ_STORE=f"sqlite:///{tmp_path}/history.db")
    notify(tested)
    return tested


def history(site):
    return {result.test_name: result for result in dq_dagster.read_test_history(**site.options())}


def test_the_last_builds_results_become_history_with_failing_rows(shop, store_url, send_to):
    send_to(DQ_STORE=store_url)
    first, again = shop.run(), shop.run()

    assert (first.exit_code(), again.exit_code()) == (1, 0)
    assert len(dq_dagster.read_test_history(**shop.options())) == 8
    found = history(shop)
    assert {name: result.status for name, result in found.items()} == {
        **FAILING,
        "not_null_orders_id": "pass",
    }
    assert [found[name].table_name for name in ("orders_add_up", "whole_rows")] == ["report", "orders"]
    assert found["unique_orders_id"].failing_rows == [{"unique_field": 1, "n_records": 2}]
    stored = found["not_null_orders_amount"]
    assert (stored.failures_count, "dbt_test__audit" in stored.failures_table) == (3, True)
    assert stored.failing_rows == [{"id": 1, "amount": None, "note": note} for note in ("a\\b", None)]


def test_private_values_go_nowhere_and_rows_into_no_message(shop, web, tmp_path):
    assert "@x.io" in (shop.folder / "failed.json").read_text()
    shop.run()
    notify(shop)

    found = history(shop)
    assert (found["unique_orders_email"].failing_rows, found["whole_rows"].failing_rows) == (
        None,
        [{"id": 1}] * 2,
    )
    assert b"ann@" not in (tmp_path / "history.db").read_bytes()
    assert "ann@" not in json.dumps(web.pages)
    assert "n_records" not in json.dumps(web.pages)


def test_failed_tests_are_announced_once_and_recover_without_history_too(shop, web):
    for name in ("failed", "failed", "passed", "failed"):
        shop.run(run_results=shop.folder / f"{name}.json", vars={"dq:save_test_history": False})
        notify(shop)

    alert, recovery = web.pages
    assert [incident["table"] for incident in alert["incidents"]] == ["events", "orders", "report"]
    assert alert["incidents"][1]["owners"] == ["a@x.io"]
    assert "dbt test not_null_orders_amount failed on 3 rows" in alert["text"]
    assert [incident["event"] for incident in recovery["incidents"]] == ["resolved"] * 3
    assert history(shop) == {}


def test_an_earlier_result_that_arrives_late_is_only_history(shop):
    for name in ("passed", "failed"):
        shop.run(run_results=shop.folder / f"{name}.json", vars={"dq:query_test_failures": False})

    results = dq_dagster.read_test_history(**shop.options())
    assert (len(results), {result.failing_rows for result in results}) == (16, {None})
    assert dq_dagster.read_incidents(**shop.options()) == []


def test_another_targets_results_and_other_files_are_refused(shop, tmp_path):
    elsewhere = tmp_path / "run_results.json"
    elsewhere.write_text((shop.folder / "failed.json").read_text().replace('\\"main\\"', '\\"ci\\"'))

    with pytest.raises(ProjectError, match="tested other tables than those of the target 'dev'"):
        shop.run(run_results=elsewhere)
    with pytest.raises(ProjectError, match=r"is not the run_results\.json"):
        shop.run(run_results=shop.folder / "target/manifest.json")
    assert shop.run(target="prod").findings == ()


def test_dagsters_events_give_alerts_history_and_failing_rows(shop, web, instance, send_to, tmp_path):
    project = DbtProject(shop.folder)

    @dbt_assets(manifest=project.manifest_path, project=project)
    def only_tests(context: dg.AssetExecutionContext, dbt: DbtCliResource):
        yield from dbt.cli(["test"], context=context).stream()

    resource = DqResource(manifest=str(project.manifest_path), dagster_url="https://dagster.example.com")
    defs = build_dq_definitions(
        project=project, dbt_assets=only_tests, start_date="2026-01-01", resource=resource
    )
    dbt = DbtCliResource(project, dbt_executable=str(PROGRAMS / "dbt"))
    assert not dg.materialize(
        [only_tests], instance=instance, resources={"dbt": dbt}, raise_on_error=False
    ).success
    sensor = next(sensor for sensor in defs.sensors if sensor.name == "dq_alerts")
    job = next(job for job in sensor.jobs if job.name == "dq_test_history")
    [request], later = (sensor(dg.build_sensor_context(instance)).run_requests for _ in range(2))

    [alert] = web.pages
    assert (later, [incident["table"] for incident in alert["incidents"]]) == (
        [],
        ["events", "orders", "report"],
    )
    assert alert["incidents"][1]["url"].startswith("https://dagster.example.com/assets/orders?view=checks")
    assert {
        name: result.status for name, result in history(shop).items() if result.status != "pass"
    } == FAILING

    shown = job.execute_in_process(request.run_config, instance=instance)
    observed = shown.asset_observations_for_node("dq_test_history_op")
    metadata = {each.description: each.metadata for each in observed if each.asset_key.path == ["orders"]}
    rows = metadata["Rows that fail the dbt test unique_orders_id."]["failing rows (JSON)"]
    assert rows.value == [{"unique_field": 1, "n_records": 2}]
    assert len(metadata["The history of this table's dbt tests."]["dbt test history"].value.records) == 6
    assert "ann@" not in repr(metadata)

    # Where dbt ran on another machine, only the failures that it stored can be read.
    for folder in (shop.folder / "target").glob("only_tests-*"):
        shutil.rmtree(folder)
    send_to(DQ_STORE=f"sqlite:///{tmp_path}/elsewhere.db")
    [request] = sensor(dg.build_sensor_context(instance)).run_requests
    job.execute_in_process(request.run_config, instance=instance)
    found = history(shop)
    assert len(found["not_null_orders_amount"].failing_rows) == 2
    assert "store_failures" in found["unique_orders_id"].note


def test_results_that_name_no_target_count_for_the_tables_that_they_tested(duck):
    ruled(duck, "t", [9])
    file = failed_test(duck, "t", day(1))
    duck.write(
        "target/run_results.json", json.dumps({**json.loads(file.read_text()), "args": {"command": "test"}})
    )

    found = duck.run(target="prod", vars=HISTORY, as_of=day(1)).findings
    assert [finding.kind for finding in found] == ["test"]


@pytest.mark.parametrize(
    ("fail_calc", "kept"),
    [
        ("count(*)", 2),
        ("sum(coalesce(diff_count, 0))", 2),
        ("max(salary)", None),
        ("count(*) + max(id)", None),
    ],
)
def test_what_a_test_calculates_is_kept_only_if_it_is_a_count(duck, fail_calc, kept):
    ruled(duck, "t", [9])
    file = failed_test(duck, "t", day(1))
    duck.nodes["test.shop.small_t"]["config"]["fail_calc"] = fail_calc

    [finding] = duck.run(run_results=file, vars=HISTORY, as_of=day(1)).findings
    assert (finding.value, [result.failures_count for result in history(duck).values()]) == (kept, [kept])


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"args": {"which": "generate"}}, "neither builds nor tests"),
        (
            {"results": [{"unique_id": "model.other.t", "status": "error"}]},
            "names nothing that this project has",
        ),
    ],
)
def test_a_given_file_that_says_nothing_of_the_project_is_refused(duck, changes, complaint):
    ruled(duck, "t", [9])
    file = failed_test(duck, "t", day(1))
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    with pytest.raises(ProjectError, match=complaint):
        duck.run(run_results=file)


def test_a_tests_own_owner_is_told_too_with_its_description(duck, web, mailbox, send_to):
    teams = {
        "billing": [{"type": "slack", "identifier": "#billing"}, {"type": "email", "identifier": "b@x.io"}]
    }
    duck.configure(vars={"dq:owners_config": teams})
    ruled(duck, "t", [9, 1], owners=["core@x.io"])
    file = failed_test(duck, "t", day(1))
    duck.nodes["test.shop.small_t"] |= {"description": "Invoices rest on this.", "meta": {"owner": "billing"}}
    send_to(web.variables("bot"), mailbox.variables())
    run(duck, 0, run_results=file)
    notify(duck)

    assert mailbox.recipients == ["b@x.io", "core@x.io"]
    assert [post["channel"] for post in web.posts] == ["#data", "#billing"]
    assert (
        "small_t failed on 2 rows. Invoices rest on this." in mailbox.mails[0].get_body("plain").get_content()
    )
    run(duck, 1)
    notify(duck)
    assert mailbox.recipients == ["b@x.io", "core@x.io", "core@x.io"]


def test_a_failed_build_and_a_stale_source_are_findings_until_dbt_says_otherwise(duck, pager, web):
    freshness = {"loaded_at_field": "loaded", "freshness": {"error_after": {"count": 1, "period": "day"}}}
    source = {"name": "raw", "schema": "main", "tables": [{"name": "events", "config": freshness}]}
    duck.write("models/sources.yml", {"sources": [source]})
    duck.configure(models={"+materialized": "table"})
    duck.write("models/orders.sql", "select cast(code as int) as id from {{ source('raw', 'events') }}")
    for name, row in {"bad": ("secret", "2020-01-01"), "good": ("1", "2999-01-01")}.items():
        duck.table("events", "code text, loaded timestamp", [row])
        for command, file in {("source", "freshness"): "sources", ("run",): "run_results"}.items():
            subprocess.run([PROGRAMS / "dbt", *command], cwd=duck.folder, capture_output=True, check=False)
            shutil.copy(duck.folder / f"target/{file}.json", duck.folder / f"{name}_{file}.json")
    duck.options = lambda: {"project_dir": duck.folder, "manifest": duck.folder / "target/manifest.json"}

    def take_in(name):
        files = [f"--run-results={duck.folder}/{name}_{file}.json" for file in ("sources", "run_results")]
        finished = duck.dq("run", "--json", *files)
        return finished.returncode, [finding["kind"] for finding in json.loads(finished.stdout)["findings"]]

    assert take_in("bad") == (1, ["stale_source", "build"])
    assert pager() == [[("events", "opened"), ("orders", "opened")]]
    assert "dbt failed to build it" in web.pages[0]["text"]
    assert "secret" not in web.pages[0]["text"]
    assert take_in("good") == (0, [])
    take_in("bad")
    assert pager() == [[("events", "resolved"), ("orders", "resolved")]]
    assert web.pages[1]["title"] == "[dev] events and orders recovered"
