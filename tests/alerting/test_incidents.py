"""When an incident opens, what is announced, and when it ends."""

import json
from datetime import datetime, timedelta, timezone

import pytest

import dq_dagster
from dq_dagster import SettingsError
from dq_dagster.errors import StoreError
from dq_dagster.history.incidents import Notices
from dq_dagster.model import incident as records
from tests.support.alerts import AT_LEAST_FIVE, Z_SCORE, incidents, notify, ruled, run
from tests.support.site import H, day

OPENED, WORSENED, RESOLVED, PAST, ONGOING = (
    [[("t", event)]] for event in ("opened", "worsened", "resolved", "past", "ongoing")
)
TOMORROW = datetime.now(timezone.utc) + timedelta(days=1)


def steady(site, later, **settings):
    site.daily("t", [*H, *later])
    site.monitor(
        "t", time_filter="at", anomaly_detector=Z_SCORE, metrics_groups=["table_metrics"], **settings
    )


def test_repeats_are_silent_and_a_newer_window_ends_the_incident(duck, pager, store_url):
    ruled(duck, "t", [1, 2, 9, 9])
    told = [pager(store=store_url)]
    for offset in (0, 0, 1, 2, 3):
        run(duck, offset, store=store_url)
        told.append(pager(store=store_url))

    assert told == [[], OPENED, [], [], RESOLVED, []]


def test_a_repair_resolves_and_breaking_again_is_news(duck, pager):
    ruled(duck, "t", [1])
    run(duck, 0)
    duck.daily("t", [9])
    run(duck, 0)
    duck.sql("delete from t")
    run(duck, 0)

    assert pager() == OPENED + RESOLVED + OPENED
    assert [i.resolution for i in incidents(duck, resolved=True)] == ["it passed when measured again", None]


def test_an_old_window_that_is_checked_again_does_not_reopen_its_incident(duck, pager):
    steady(duck, [10, 100, 100, 100])
    for offset in range(29, 33):
        result = duck.run(as_of=day(offset))

    assert result.findings[0].window_start.date() == day(28)
    assert pager() == OPENED + RESOLVED


def test_late_rows_that_mend_yesterday_while_today_is_short_are_one_incident(duck, pager):
    ruled(duck, "t", [1])
    duck.run(as_of=day(1))
    duck.daily("t", [9, 1])

    assert [w.status for w in duck.run(as_of=day(2)).tables[0].windows] == ["learning", "fail"]
    assert pager() == OPENED


def test_a_rise_in_severity_and_a_new_kind_of_problem_are_announced(duck, pager, web):
    rules = [{**AT_LEAST_FIVE, "severity": "warn"}, {"metric": "row_count", "min": 2}]
    ruled(duck, "t", [4, 1, 3, 1, 1], rules=[*rules, {"metric": "min", "column": "amount", "min": 0}])
    duck.sql(f"""update t set amount = -1 where "at" >= '{day(4)}'""")
    told = []
    for offset in range(5):
        run(duck, offset)
        told.append(pager())

    assert told == [OPENED, WORSENED, [], [], WORSENED]
    assert [page["incidents"][0]["severity"] for page in web.pages] == ["warn", "error", "error"]
    assert [f["column"] for f in web.pages[-1]["incidents"][0]["findings"]] == ["amount"]


def test_metrics_that_moved_together_are_one_item(duck, pager, web):
    duck.daily("t", [*H, 100])
    duck.sql(f"""update t set amount = amount * 100 where "at" >= '{day(28)}'""")
    duck.monitor("t", time_filter="at", anomaly_detector=Z_SCORE)

    assert len(run(duck, 28).findings) > 3
    assert pager() == OPENED
    assert len(web.pages[0]["incidents"][0]["findings"]) == 1
    assert "amount averages 1,200" in web.pages[0]["text"]


def test_what_was_not_checked_resolves_nothing(duck, pager):
    steady(duck, [10, 100])
    run(duck, 28)
    assert pager() == OPENED

    assert run(duck, 29, as_of=f"{day(29)}T18:00").tables[0].status == "skipped"
    assert run(duck, 40, as_of=day(30)).tables[0].status == "skipped"
    duck.monitor("t", time_filter="at", where=f""""at" >= '{day(29)}'""")
    assert run(duck, 29).tables[0].status == "learning"
    duck.sql("drop table t")
    assert run(duck, 29).tables[0].status == "error"
    assert pager() == WORSENED
    assert [problem.finding.kind for problem in incidents(duck)[0].problems] == ["anomaly", "error"]


def test_a_rule_that_was_skipped_has_not_passed(duck, pager):
    ruled(duck, "t", [9, 0, 9], rules=[{"metric": "avg", "column": "amount", "max": 100}])
    duck.sql(f"""update t set amount = 500 where "at" < '{day(1)}'""")
    run(duck, 0)
    run(duck, 1)
    assert pager() == OPENED

    run(duck, 2)
    assert pager() == RESOLVED


def test_a_missing_window_is_announced(duck, pager, web):
    steady(duck, [0])
    run(duck, 28)

    assert pager() == OPENED
    assert web.pages[0]["incidents"][0]["findings"][0]["kind"] == "missing_window"


def test_a_backfill_is_one_digest_with_dates_values_and_ranges(duck, pager, web):
    steady(duck, [10, *H, 12, *H[:16]])
    run(duck, 28, days=46)

    assert pager() == [[("t", "past"), ("t", "past")]]
    assert "Mon 2 Feb 2026: 10 rows; 97 to 103 are usual" in web.pages[0]["text"]
    assert incidents(duck) == []
    run(duck, 28, days=46)
    assert pager() == []


def test_a_backfill_neither_resolves_nor_disappears_in_todays_incident(duck, pager):
    steady(duck, [10, *H, *H[:7], 12])
    run(duck, 64)
    assert pager() == OPENED

    run(duck, 20, days=20)
    assert pager() == PAST
    assert len(incidents(duck)) == 1


def test_another_target_has_its_own_incidents(duck, pager):
    ruled(duck, "t", [1, 9])
    run(duck, 0, target="prod")
    run(duck, 1)

    assert (pager(), pager(target="prod")) == ([], ONGOING)
    assert (len(incidents(duck)), len(incidents(duck, target="prod"))) == (0, 1)


def test_switching_alerts_on_tells_only_what_is_open_in_one_digest(duck, web, send_to):
    ruled(duck, "old", [1, 9] * 10 + [9])
    for name in ("new", "newer"):
        ruled(duck, name, [9] * 20 + [1])
    for offset in range(20):
        run(duck, offset, select="old")
    run(duck, 20, select="new")
    run(duck, 20, select="newer")
    assert len(incidents(duck, resolved=True, select="old")) == 10

    send_to(web.variables("pager"))
    notify(duck)
    [page] = web.pages
    assert [incident["table"] for incident in page["incidents"]] == ["new", "newer"]


def test_a_destination_that_is_added_later_hears_of_what_is_open_and_of_its_end(duck, pager, web, send_to):
    ruled(duck, "t", [1, 9])
    run(duck, 0)
    assert pager() == OPENED

    send_to(web.variables("hook"))
    assert pager() == []
    run(duck, 1)
    assert pager() == RESOLVED
    assert [message["blocks"][0]["text"]["text"] for message in web.hook] == [
        "[dev] t needs attention",
        "[dev] new loads of t are fine, but earlier ones are not",
    ]


def test_what_ended_during_a_long_pause_is_not_replayed(duck, pager, monkeypatch):
    ruled(duck, "t", [1, 9, 1])
    with monkeypatch.context() as long_ago:
        long_ago.setattr("dq_dagster.model.notice.now", lambda: TOMORROW - timedelta(days=30))
        for offset in range(3):
            run(duck, offset)

    assert pager() == OPENED


def test_a_schema_change_is_told_once_and_needs_no_recovery(duck, pager, web):
    ruled(duck, "t", [9, 9])
    run(duck, 0)
    duck.sql("alter table t drop column country")
    run(duck, 0)
    run(duck, 0)
    assert (pager(), len(incidents(duck))) == (OPENED, 1)
    assert "column country was removed" in web.pages[0]["text"]

    run(duck, 1)
    assert (pager(), incidents(duck)) == ([], [])


@pytest.mark.parametrize("fault", ["setting", "table", "connection"])
def test_a_table_that_cannot_be_measured_is_announced_and_recovers(duck, pager, web, fault):
    ruled(duck, "t", [9])
    faults = {"setting": {"time_zone": "Mars"}, "table": {"node": {"relation_name": "gone"}}}
    duck.monitor("t", time_filter="at", **faults.get(fault, {}))
    options = {"warehouse": f"duckdb:///{duck.folder}/none.duckdb"} if fault == "connection" else {}
    run(duck, 0, **options)
    run(duck, 0, **options)
    duck.monitor("t", time_filter="at")
    run(duck, 0)

    assert pager() == OPENED + RESOLVED
    assert "could not be measured" in web.pages[0]["text"]


def test_a_profile_that_cannot_be_read_is_announced_too(duck, pager):
    ruled(duck, "t", [9])
    target = {**duck.target, "password": "{{ env_var('NOT_SET') }}"}
    duck.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": target}}})

    with pytest.raises(dq_dagster.DqError, match="NOT_SET"):
        run(duck, 0)
    assert pager() == OPENED


def test_dry_runs_and_backtests_open_nothing(duck, pager):
    ruled(duck, "t", [1])
    duck.monitor("broken", time_zone="Mars")
    run(duck, 0, dry_run=True)

    assert dq_dagster.backtest(**duck.options(), start=day(0), end=day(1)).findings
    assert (pager(), incidents(duck, resolved=True)) == ([], [])


def test_findings_and_their_incident_are_stored_together_or_not_at_all(duck, pager, monkeypatch):
    def refuse(*arguments):
        raise StoreError("the disk is full")

    ruled(duck, "t", [1])
    with monkeypatch.context() as broken:
        broken.setattr(Notices, "write", refuse)
        assert run(duck, 0).exit_code() == 2
    assert (duck.metrics(), incidents(duck)) == ((), [])

    run(duck, 0)
    assert pager() == OPENED


def test_a_muted_table_is_judged_and_stored_but_told_of_only_once_unmuted(duck, pager):
    ruled(duck, "t", [1, 9, 1], muted=True)
    assert [run(duck, offset).tables[0].status for offset in range(3)] == ["fail", "learning", "fail"]
    assert (pager(), duck.values(0)[None, "row_count"]) == ([], 1)
    duck.monitor("t", muted=True, time_zone="Mars")
    run(duck, 2)
    assert (pager(), incidents(duck)[0].status) == ([], "muted")

    duck.monitor("t", time_filter="at", rules=[AT_LEAST_FIVE])
    run(duck, 2)
    assert pager() == ONGOING


def test_a_mute_covers_the_tables_next_incident_and_ends_on_time(duck, pager, monkeypatch):
    ruled(duck, "t", [1, 9, 1])
    run(duck, 0)
    dq_dagster.mute_incidents("t", until=TOMORROW, **duck.options())
    run(duck, 1)
    run(duck, 2)
    assert pager() == []

    monkeypatch.setattr(records, "now", lambda: TOMORROW + timedelta(seconds=1))
    assert (pager(), pager()) == (ONGOING, [])


def test_a_mute_takes_its_table_out_of_a_message_that_is_being_retried(duck, pager, web):
    for name in "tu":
        ruled(duck, name, [1])
    run(duck, 0)
    web.errors["pager"] = [(503, "", {})]
    assert notify(duck).failures
    dq_dagster.mute_incidents("t", until=TOMORROW, **duck.options())

    [preview] = notify(duck, dry_run=True).deliveries
    assert [notice.subject.name for notice in preview.message.notices] == ["u"]
    assert (pager(), pager()) == ([[("u", "opened")]], [])
    dq_dagster.mute_incidents("t", until=None, **duck.options())
    assert (pager(), pager()) == (ONGOING, [])


@pytest.mark.parametrize("was_told", [False, True])
def test_after_a_mute_took_news_back_only_those_who_were_told_get_the_recovery(duck, pager, web, was_told):
    ruled(duck, "t", [1, 9], rules=[{**AT_LEAST_FIVE, "severity": "warn"}])
    if was_told:
        run(duck, 0)
        assert pager() == OPENED
    duck.monitor("t", time_filter="at", rules=[AT_LEAST_FIVE])
    run(duck, 0)
    web.errors["pager"] = [(503, "", {})]
    assert notify(duck).failures
    dq_dagster.mute_incidents("t", until=TOMORROW, **duck.options())
    run(duck, 1)

    assert pager() == (RESOLVED if was_told else [])
    assert notify(duck).deliveries == ()


def test_an_acknowledged_incident_is_silent_until_it_gets_worse(duck, pager):
    ruled(duck, "t", [1])
    run(duck, 0)
    dq_dagster.acknowledge_incidents(1, by="on call", **duck.options())
    assert (pager(), incidents(duck)[0].status) == ([], "acknowledged")

    duck.sql("drop table t")
    run(duck, 0)
    assert (pager(), incidents(duck)[0].status) == (WORSENED, "open")


def test_resolving_by_hand_lasts_until_another_window_fails(duck, pager, web):
    ruled(duck, "t", [1, 1])
    run(duck, 0)
    dq_dagster.resolve_incidents("t", by="on call", **duck.options())
    run(duck, 0)
    assert pager() == OPENED + RESOLVED
    assert "on call marked it resolved" in web.pages[1]["text"]

    run(duck, 1)
    assert pager() == OPENED


def test_wrong_incidents_and_times_are_refused(duck):
    ruled(duck, "orders", [1])
    run(duck, 0)

    with pytest.raises(SettingsError, match="Did you mean 'orders'"):
        dq_dagster.resolve_incidents("ordres", **duck.options())
    with pytest.raises(SettingsError, match="has passed"):
        dq_dagster.mute_incidents(1, until="2020-01-01", **duck.options())
    with pytest.raises(dq_dagster.SettingsError, match="--until: '2 moons' is not a duration"):
        dq_dagster.mute_incidents(1, until="2 moons", **duck.options())
    with pytest.raises(dq_dagster.ProjectError, match=r"no dbt_project\.yml"):
        dq_dagster.read_incidents(project_dir=duck.folder.parent)


def test_the_commands(duck, web, send_to):
    ruled(duck, "t", [1], owners=["data@example.com"])
    run(duck, 0)
    unset, preview = duck.dq("notify"), duck.dq("notify", "--dry-run")
    assert (unset.returncode, preview.returncode) == (2, 0)
    assert "DQ_SLACK_WEBHOOK_URL" in unset.stderr
    assert "Mon 5 Jan 2026: 1 row; the rule is at least 5" in preview.stdout

    send_to(web.variables("hook"))
    assert json.loads(duck.dq("notify", "--dry-run", "--json").stdout)["messages"][0]["state"] == "previewed"
    web.errors["hook"] = [(500, "rollup_error", {})]
    failed, sent = duck.dq("notify"), duck.dq("notify")
    assert (failed.returncode, failed.stderr) == (2, "Error: slack_webhook: HTTP 500 rollup_error.\n")
    assert (sent.returncode, len(web.hook)) == (0, 1)

    [muted] = dq_dagster.mute_incidents(1, until="2 days", **duck.options())
    assert round((muted.muted_until - datetime.now(timezone.utc)) / timedelta(days=1), 1) == 2
    assert "muted until 2999-01-01" in duck.dq("incidents", "mute", 1, "--until", "2999-01-01").stdout
    [listed] = json.loads(duck.dq("incidents", "unmute", "t", "--json").stdout)
    assert (listed["status"], listed["owners"]) == ("open", ["data@example.com"])
    assert duck.dq("incidents", "resolve").returncode == 2


def test_a_failure_in_a_range_that_reaches_into_the_future_ends_with_the_next_measurement(duck, pager):
    duck.monitor("t", time_filter="at")
    run(duck, 0, days=300, as_of=day(3))
    duck.daily("t", [9] * 4)
    duck.run(as_of=day(4))

    assert pager() == OPENED + RESOLVED


def test_an_old_window_is_not_swallowed_by_todays_incident(duck, pager, web):
    steady(duck, [10, *H, *H[:7], 12])
    run(duck, 64)
    assert pager() == OPENED

    run(duck, 28)
    assert pager() == PAST
    assert "Mon 2 Feb 2026: 10 rows" in web.pages[-1]["text"]
    assert len(incidents(duck)) == 1


def test_a_metric_without_a_value_has_not_recovered(duck, pager):
    duck.daily("t", [*H, 100, 100])
    duck.sql(
        f"""update t set amount = case when "at" < '{day(29)}' then 9999 end where "at" >= '{day(28)}'"""
    )
    duck.monitor(
        "t", time_filter="at", metrics_groups=["table_metrics"], metrics={"column": {"amount": ["avg"]}}
    )
    run(duck, 28)
    run(duck, 29)

    assert pager() == OPENED


def test_a_weekend_that_is_always_empty_does_not_end_fridays_outage(duck, pager):
    duck.daily("t", [*H[:5], 0, 0] * 6 + [*H[:4], 0, 0, 0, 100])
    duck.monitor("t", time_filter="at", metrics_groups=["table_metrics"])
    for offset in (46, 47, 48):
        run(duck, offset)
    assert pager() == OPENED

    run(duck, 49)
    assert pager() == RESOLVED


def test_breaking_a_ceiling_after_a_floor_is_news(duck, pager):
    ruled(duck, "t", [1, 500], rules=[AT_LEAST_FIVE, {"metric": "row_count", "max": 100}])
    run(duck, 0)
    run(duck, 1)

    assert pager() == OPENED + WORSENED


def test_a_run_of_bad_windows_shows_its_first_and_its_last(duck, pager, web):
    ruled(duck, "t", [1, 2, 3])
    run(duck, 0, days=3)

    assert pager() == OPENED
    assert (
        "2 more windows: 1 row; the rule is at least 5. Last, Wed 7 Jan 2026: 3 rows" in web.pages[0]["text"]
    )
