"""The `dq_alerts` sensor, tick by tick and under a real daemon."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

import dagster as dg
import pytest
from dagster_dbt import DbtProject

from dq_dagster import DqResource, SettingsError, build_dq_definitions, dq_selection
from dq_dagster.integrations.dagster import alert_tick
from tests.support.alerts import incidents, ruled
from tests.support.dagster import execute, outcomes, stand_in_definitions
from tests.support.report import Report
from tests.support.services import words
from tests.support.site import FIRST_DAY, PROGRAMS, day

ROOT = Path(__file__).parents[3]
YESTERDAY = datetime.now(timezone.utc).date() - timedelta(days=1)


def tick(defs, instance):
    return defs.resolve_sensor_def("dq_alerts")(dg.build_sensor_context(instance))


def test_a_check_that_fails_in_three_runs_is_one_message_that_names_it(duck, web, mailbox, send_to, instance):
    ruled(duck, "t", [1], owners="a@x.io")
    send_to(web.variables("hook"), mailbox.variables(), DQ_DAGSTER_URL="https://dagster.example.com/prod/")
    for _ in range(3):
        defs = stand_in_definitions(duck)
        assert execute(defs, instance, dq_selection(), day(0)).success
        tick(defs, instance)

    [message], [mail] = web.hook, mailbox.mails
    link = "https://dagster.example.com/prod/assets/dq/t?view=checks&amp;checkDetail=metrics"
    for text in (words(message), mail.get_body("html").get_content()):
        assert link in text
        assert "Mon 5 Jan 2026: 1 row" in text


def test_the_check_and_the_partition_of_one_window_are_one_incident(duck, pager, web, instance):
    ruled(duck, "t", [0] * (YESTERDAY - FIRST_DAY).days + [1])
    defs = stand_in_definitions(duck)
    checked = execute(defs, instance, dg.AssetSelection.assets("t"))
    measured = execute(defs, instance, dq_selection(), YESTERDAY)
    tick(defs, instance)

    assert [*outcomes(checked, "data_quality").values(), *outcomes(measured, "metrics").values()] == [
        False
    ] * 2
    [page] = web.pages
    assert ("check data_quality on t" in page["text"], len(incidents(duck, resolved=True))) == (True, 1)


def test_a_muted_table_is_red_and_silent(duck, pager, web, instance):
    ruled(duck, "t", [1], muted=True)
    defs = stand_in_definitions(duck)
    result = execute(defs, instance, dq_selection(), day(0))
    tick(defs, instance)

    assert (outcomes(result, "metrics"), web.pages) == ({("t", str(day(0))): False}, [])
    assert duck.values(0)[None, "row_count"] == 1


def test_a_failed_delivery_fails_the_tick_and_the_next_one_delivers(duck, web, instance, monkeypatch):
    ruled(duck, "t", [1])
    monkeypatch.setenv("HOOK", web.variables("hook")["DQ_SLACK_WEBHOOK_URL"])
    resource = DqResource(manifest=str(duck.options()["manifest"]), slack_webhook_url=dg.EnvVar("HOOK"))
    defs = stand_in_definitions(duck, resource=resource)
    execute(defs, instance, dq_selection(), day(0))
    web.errors["hook"] = [(500, "rollup_error", {})]

    with pytest.raises(dg.Failure, match="slack_webhook: HTTP 500"):
        tick(defs, instance)
    reasons = [tick(defs, instance).skip_reason.skip_message for _ in range(2)]
    assert (reasons, len(web.hook)) == (["Sent 1 message.", "No message is waiting."], 1)


@pytest.mark.parametrize("run_ends", [True, False])
def test_the_steps_of_one_run_are_one_message(duck, pager, web, instance, monkeypatch, run_ends):
    for name in "ab":
        duck.table(name, "id int")
        duck.monitor(name, rules=[{"metric": "row_count", "min": 1, "severity": "warn"}], blocking=True)
    defs, during = stand_in_definitions(duck), []

    @dg.asset(deps=["a", "b"])
    def last_step():
        if not run_ends:
            monkeypatch.setattr(alert_tick, "_LONGEST_WAIT", timedelta(0))
        tick(defs, instance)
        during.extend(web.pages)

    everything = dg.Definitions.merge(defs, dg.Definitions(assets=[last_step]))
    assert execute(everything, instance, dg.AssetSelection.all() - dq_selection()).success
    tick(defs, instance)

    assert len(during) == (0 if run_ends else 1)
    assert [[incident["table"] for incident in page["incidents"]] for page in web.pages] == [["a", "b"]]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("manifest.json", "{", "not valid JSON"),
        ("dbt_project.yml", "{profile: shop, vars: {'dq:mutd': 1}}", "dq:mutd"),
    ],
)
def test_a_project_that_can_no_longer_be_read_is_announced(duck, pager, web, instance, file, content, cause):
    ruled(duck, "t", [9])
    defs = stand_in_definitions(duck)
    duck.write(file, content)
    assert execute(defs, instance, dg.AssetSelection.assets("t")).success
    tick(defs, instance)

    [page] = web.pages
    assert cause in page["text"]


def test_dagsters_owners_are_told_and_an_unknown_owner_stops_the_load(duck, instance):
    ruled(duck, "t", [1])
    defs = stand_in_definitions(duck)
    build = next(assets for assets in defs.assets if assets.keys == {dg.AssetKey("t")})
    owned = build.map_asset_specs(lambda spec: spec.replace_attributes(owners=["a@x.io", "team:bi"]))
    duck.configure(vars={"dq:owners_config": {"data": [{"type": "slack", "identifier": "S1"}]}})
    resource = DqResource(manifest=str(duck.options()["manifest"]))
    with pytest.warns(UserWarning, match="cannot reach team:bi"):
        ours = build_dq_definitions(
            project=DbtProject(duck.folder), dbt_assets=owned, start_date=day(0), resource=resource
        )
    execute(ours, instance, dq_selection(), day(0))
    assert [member.identifier for member in incidents(duck)[0].subject.owners] == ["a@x.io", "team:bi"]
    assert Report(duck).tables["t"]["owners"] == ["a@x.io", "team:bi"]

    duck.monitor("t", owners=["ghost"])
    with pytest.raises(SettingsError, match="t: owners: unknown owner 'ghost'"):
        stand_in_definitions(duck)


def test_a_sample_is_shown_on_the_asset(duck, instance):
    duck.configure(vars={"dq:store_table_samples": True})
    duck.table("t", "id int, tags int[], email text", [(None, "[1]", "a@x.io"), (2, None, None)])
    duck.monitor("t", private_columns="email")
    execute(stand_in_definitions(duck), instance, dg.AssetSelection.assets("t"))

    [record] = instance.fetch_observations(dg.AssetKey("t"), 9).records
    assert record.asset_observation.metadata["sample (JSON)"].value == [
        {"id": None, "tags": [1]},
        {"id": 2, "tags": None},
    ]


def test_the_example_under_a_real_daemon(web, mailbox, tmp_path):
    built = shutil.ignore_patterns(".dq", "target", "logs", "dbt_packages", "*.duckdb")
    shutil.copytree(ROOT / "dbt_example", tmp_path / "dbt_example", ignore=built)
    shutil.copytree(ROOT / "dbt_package", tmp_path / "dbt_package")
    # Only the wait between ticks differs from the example.
    source = "from definitions import defs\nnext(s for s in defs.sensors if s.name == 'dq_alerts')._min_interval = 1"
    (tmp_path / "hurried.py").write_text(source)
    shutil.copy(ROOT / "definitions.py", tmp_path)
    home, project_file = tmp_path / "home", tmp_path / "dbt_example/dbt_project.yml"
    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    variables = {**os.environ, **web.variables("hook"), **mailbox.variables(), "DAGSTER_HOME": str(home)}
    options = {"cwd": tmp_path, "env": {**variables, "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}}

    def build():
        script = (
            "from definitions import defs; defs.resolve_job_def('build_shop').execute_in_process(instance={})"
        )
        script = script.format("__import__('dagster').DagsterInstance.get()")
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, **options)

    @contextmanager
    def daemon():
        command = [PROGRAMS / "dagster-daemon", "run", "-f", "hurried.py"]
        with (tmp_path / "daemon.log").open("a") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        try:
            yield
        finally:
            process.terminate()
            process.wait()

    def after_a_tick(instance):
        began, deadline = time.time(), time.monotonic() + 300
        while time.monotonic() < deadline:
            for state in instance.all_instigator_state():
                ticks = instance.get_ticks(state.instigator_origin_id, state.selector_id, after=began)
                if ended := [each for each in ticks if each.status.value != "STARTED"]:
                    assert [each.error for each in ended if each.error] == []
                    texts = [
                        page.get_body("plain").get_content()
                        for page in mailbox.mails
                        if page["To"] == finance
                    ]
                    return [about_payments(words(m)) for m in web.hook], list(map(about_payments, texts))
            time.sleep(0.2)
        pytest.fail((tmp_path / "daemon.log").read_text())

    def about_payments(text):
        return re.search(r"payments\W+(warning|recovered)\W+(still open\W+)?incident", text)[1]

    alert, recovery, finance = "warning", "recovered", "finance@example.com"
    build()
    with dg.DagsterInstance.from_config(str(home)) as instance:
        with daemon():
            assert after_a_tick(instance) == ([alert], [alert])
        with daemon():
            assert after_a_tick(instance) == ([alert], [alert])
            project_file.write_text(project_file.read_text().replace("incidents: true", "incidents: false"))
            build()
            assert after_a_tick(instance) == ([alert, recovery], [alert, recovery])
    assert "<!subteam^S0EXAMPLE>" in words(web.hook[0])
