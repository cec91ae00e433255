"""The `dq_alerts` sensor, tick by tick. `test_example` has it under a real daemon."""

from datetime import datetime, timedelta, timezone

import dagster as dg
import pytest
from dagster_dbt import DbtProject

from dq_dagster import DqResource, SettingsError, build_dq_definitions, dq_selection
from dq_dagster.integrations.dagster import alert_tick, asset_step
from tests.support.alerts import incidents, ruled, run
from tests.support.dagster import QUIET, execute, launch, outcomes, requests_of, stand_in_definitions
from tests.support.report import Report
from tests.support.services import words
from tests.support.site import FIRST_DAY, day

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


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_the_tables_that_a_failed_dbt_step_built_are_still_checked(duck, instance, is_partitioned):
    for name in ("built", "unbuilt"):
        ruled(duck, name, [1], blocking=not is_partitioned)
    days = dg.DailyPartitionsDefinition(str(day(0))) if is_partitioned else None
    defs = stand_in_definitions(duck, unbuilt=["unbuilt"], partitions_def=days)
    failed = execute(defs, instance, dg.AssetSelection.all() - dq_selection(), days and day(0))
    assert (failed.success, outcomes(failed, "data_quality")) == (False, {})

    [request], _ = requests_of(defs, instance, "dq_alerts")
    checked = launch(defs, instance, request)
    assert outcomes(checked, "data_quality") == {("built", None): False}
    check = dg.AssetCheckKey(dg.AssetKey("built"), "data_quality")
    shown = instance.get_latest_asset_check_evaluation_record(check)
    assert (checked.success, shown.status.value) == (True, "FAILED")
    assert shown.evaluation.target_materialization_data.run_id == failed.run_id
    judged = {finding["window_start"][:10] for finding in incidents(duck)[0].to_dict()["findings"]}
    assert judged == {str(day(0) if is_partitioned else YESTERDAY)}
    assert requests_of(defs, instance, "dq_alerts")[0] == []


def test_the_job_for_missed_checks_refuses_a_run_that_does_not_exist(duck, instance):
    ruled(duck, "t", [1])
    job = stand_in_definitions(duck).resolve_job_def("dq_missed_checks")
    ops = {"ops": {"dq_missed_checks_op": {"config": {"failed_run_id": "1a2b"}}}}

    with pytest.raises(dg.Failure, match="There is no run 1a2b"):
        job.execute_in_process({**QUIET, **ops}, instance=instance)


def test_a_job_calls_an_incident_expected_and_takes_that_back(duck, instance):
    ruled(duck, "t", [1])
    run(duck, 0)
    job = stand_in_definitions(duck).resolve_job_def("dq_expected")

    def launched(**config):
        ops = {"ops": {"dq_expected_op": {"config": config}}}
        return job.execute_in_process(
            {**QUIET, **ops}, instance=instance, tags={"user": "ann"}, raise_on_error=False
        )

    assert launched(incident="t", note="A holiday").success
    [incident] = incidents(duck, resolved=True)
    assert (incident.ended_as, incident.ended_by, incident.note) == ("expected", "ann", "A holiday")

    assert launched(incident=str(incident.id), undo=True).success
    assert [incident.status for incident in incidents(duck)] == ["open"]
    [failure] = launched(incident="tt").get_step_failure_events()
    assert "Did you mean 't'?" in failure.event_specific_data.error.message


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
    assert (reasons, len(web.hook)) == (["No run was needed. Sent 1 message.", "No message is waiting."], 1)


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


def test_a_backfill_is_announced_before_dagster_has_recorded_it(duck, pager, web, instance, monkeypatch):
    for name in "ab":
        ruled(duck, name, [1, 1, 1])
    defs, pages_before_events = stand_in_definitions(duck), []

    def tick_and_record(*arguments, record=asset_step._materializations):
        tick(defs, instance)
        pages_before_events.append(len(web.pages))
        return record(*arguments)

    monkeypatch.setattr(asset_step, "_materializations", tick_and_record)
    assert execute(defs, instance, dq_selection(), day(0), day(2)).success
    tick(defs, instance)

    assert pages_before_events == [0, 1]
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
