"""`history_retention_days` removes what is old, and changes no verdict and no alert."""

from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select

import dq_dagster
from dq_dagster.history import schema, windows
from dq_dagster.history.store import Store
from dq_dagster.model import incident as records
from tests.support.alerts import Z_SCORE, failed_test, incidents, notify, ruled, run
from tests.support.site import H, day

TEN_DAYS = {"dq:history_retention_days": 10, "dq:anomaly_detection_look_back_days": 8, "dq:watch_periods": 7}


@pytest.fixture
def on_day(duck, monkeypatch, store_url):
    """Runs on a day as if it had come: incidents and windows are stamped with the real time."""
    monkeypatch.setenv("DQ_STORE", store_url)

    def run_on(offset, **options):
        moment = datetime.combine(day(offset), datetime.min.time(), timezone.utc) + timedelta(hours=1)
        monkeypatch.setattr(records, "datetime", SimpleNamespace(now=lambda zone: moment))
        monkeypatch.setattr(windows, "now", lambda: int(moment.timestamp() * 1e6))
        return duck.run(**{"as_of": moment, "vars": TEN_DAYS, **options})

    return run_on


def days(site, table="t", **options):
    rows = (item for item in site.metrics(**options) if item.table == table and item.metric == "row_count")
    return [(item.window_start.date() - day(0)).days for item in rows]


def count(store_url, *tables):
    with Store(store_url) as store, store.reading() as connection:
        return [connection.scalar(select(func.count()).select_from(table)) for table in tables]


def test_nothing_is_pruned_by_default_by_a_dry_run_or_in_another_target(duck, on_day):
    ruled(duck, "t", H * 3)
    for target in ("dev", "prod"):
        run(duck, 0, days=80, target=target)
    on_day(81, vars=None)
    on_day(81, dry_run=True)
    assert days(duck) == list(range(81))

    on_day(81, vars={**TEN_DAYS, "dq:history_retention_days": 30})
    assert (days(duck), days(duck, target="prod")) == (list(range(51, 81)), list(range(80)))


def test_a_clock_that_is_set_forward_does_not_age_the_history(duck):
    ruled(duck, "t", H)
    run(duck, 0, days=28)
    duck.run(as_of="2200-01-01", vars={"dq:history_retention_days": 36_500})

    assert days(duck)[:28] == list(range(28))


def test_the_look_back_and_a_change_rule_outlast_the_limit(duck, on_day):
    ruled(duck, "t", H * 3, anomaly_detector=Z_SCORE)
    ruled(duck, "u", H * 3, rules=[{"metric": "row_count", "max_change_percent": 50, "periods_ago": 40}])
    run(duck, 0, days=80)
    on_day(81)
    # A week of windows may be measured again, each against its own look-back.
    assert (days(duck)[0], days(duck, "u")[0]) == (80 - 7 - 8, 80 - 7 - 40)

    duck.sql(f"""delete from t where "at" < '{day(81)}'; delete from u where "at" < '{day(81)}'""")
    unwatched = on_day(82, vars={**TEN_DAYS, "dq:watch_periods": 0})
    assert [table.status for table in unwatched.tables] == ["pass", "pass"]


def test_a_backfill_beyond_the_limit_is_judged_and_stays_until_an_ordinary_run(duck, on_day):
    ruled(duck, "t", [*H[:10], 500, *H * 3], anomaly_detector=Z_SCORE)
    on_day(90)
    [table] = on_day(90, start=day(10), end=day(30)).tables
    assert [window.status for window in table.windows[:2]] == ["warn", "pass"]
    assert days(duck) == [*range(2, 30), *range(81, 90)]

    on_day(90)
    assert days(duck) == list(range(81, 90))


def test_an_incident_keeps_its_windows_until_it_is_over_and_told(duck, on_day, pager, web, store_url):
    ruled(duck, "t", [*H * 2, 1, *H * 4])
    on_day(57, start=day(0), vars=None)
    web.errors["pager"] = [(503, "", {})] * 2
    assert notify(duck).failures
    on_day(130)
    assert notify(duck).failures
    on_day(150)
    assert days(duck)[0] == 56 - 43

    assert [event for message in pager() for _, event in message] == ["opened", "resolved"]
    on_day(151)
    assert days(duck)[0] > 130


def test_old_incidents_go_and_new_ones_are_still_announced(duck, on_day, pager, store_url):
    ruled(duck, "t", [1, 9, 1, 9, 1, 9, *[9] * 54, 1])
    for offset in range(1, 7):
        on_day(offset)
        assert len(pager()) == 1
    alerts = (schema.incidents, schema.notices, schema.messages, schema.audiences)
    assert count(store_url, *alerts) == [3, 6, 6, 3]

    # The first of these catches up, and keeps what it measured.
    on_day(59)
    on_day(60)
    assert count(store_url, *alerts) == [1, 2, 2, 1]
    on_day(61)
    assert (pager(), [incident.id for incident in incidents(duck)]) == ([[("t", "opened")]], [4])


def test_a_recovery_that_no_drain_has_seen_and_a_mute_outlast_the_limit(duck, on_day, pager):
    for name in "tu":
        ruled(duck, name, [1, *[9] * 59, 1])
    ruled(duck, "v", [9, 1, *[9] * 59])
    on_day(1)
    pager()
    dq_dagster.mute_incidents("u", until="2999-01-01", **duck.options())
    on_day(2, select="u")
    assert pager() == [[("u", "resolved")]]
    for offset in (2, 3, 60, 61):
        on_day(offset)

    assert pager() == [[("t", "resolved")], [("t", "opened")]]


def test_a_window_that_is_measured_again_is_not_announced_again(duck, on_day, pager):
    for name in "tu":
        ruled(duck, name, [1], time_gradient="month")
        on_day(28, select=name)
        dq_dagster.resolve_incidents(name, **duck.options())
    pager()
    on_day(50)
    on_day(51)

    assert (pager(), incidents(duck)) == ([], [])


def test_what_no_run_uses_any_more_goes_too(duck, on_day, store_url):
    for name in ("t", "gone", "paused"):
        duck.daily(name, H * 2)
        duck.monitor(name, time_filter="at")
    duck.sql("alter table gone add column own int")
    samples = {**TEN_DAYS, "dq:store_table_samples": True, "dq:save_test_history": True}
    on_day(1, vars=samples, run_results=failed_test(duck, "paused", day(0)))
    duck.sql("alter table t drop column country")
    on_day(2, vars=samples, run_results=failed_test(duck, "paused", day(1)))
    others = (schema.layouts, schema.schema_changes, schema.samples, schema.test_results)
    assert count(store_url, *others) == [3, 1, 3, 2]

    del duck.nodes["model.shop.gone"]
    duck.monitor("t", time_filter="at", where="id >= 0")
    for offset in (49, 50):
        on_day(offset, select="t")
    assert (days(duck)[0], days(duck, "gone"), days(duck, "paused")) == (49 - 7 - 8, [], [0, 1])
    assert count(store_url, *others) == [2, 0, 0, 1]
