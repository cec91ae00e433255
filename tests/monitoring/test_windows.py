"""Which rows are in a window, and which windows are in a run."""

import re
from datetime import datetime

import pytest

from tests.support.site import H, day

Z_SCORE = {"name": "z_score"}


def starts(table):
    return [window.start.isoformat() for window in table.windows]


def dates(table):
    return [str(window.start.date()) for window in table.windows]


def stored(site, metric="row_count", **options):
    return [item.value for item in site.metrics(**options) if item.metric == metric and item.column is None]


@pytest.mark.parametrize("type_", ["timestamp", "timestamptz"])
def test_days_of_23_and_25_hours(site, type_):
    site.sql(f"""create table t as select (timestamp '2026-03-01' + n * interval '1 hour')::{type_} as ts
                 from generate_series(0, 24 * 280) hours(n)""")
    site.monitor("t", time_filter="ts", time_zone="America/New_York")
    [table] = site.run(start="2026-03-07", end="2026-11-03").tables
    counts = dict(zip(dates(table), stored(site, start="2026-03-07"), strict=True))

    assert {date: count for date, count in counts.items() if count != 24} == {
        "2026-03-08": 23,
        "2026-11-01": 25,
    }
    assert starts(table)[1:3] == ["2026-03-08T00:00:00-05:00", "2026-03-09T00:00:00-04:00"]
    assert set(stored(site, "freshness")) == {3600}


def test_a_timestamp_without_a_zone_is_read_in_the_column_time_zone(site):
    site.table("t", "ts timestamp", [("2026-01-05 08:59:59.999999",), ("2026-01-05 09:00",)])
    site.monitor("t", time_filter="ts", column_time_zone="Asia/Tokyo")
    site.run(start="2026-01-04", end="2026-01-06")

    assert stored(site) == [1, 1]
    assert stored(site, "freshness") == pytest.approx([0, 86400], abs=0.001)


def test_the_hour_that_clocks_repeat_is_skipped_where_the_column_cannot_tell(site):
    site.table("t", "ts timestamp", [(f"2026-11-01 0{hour}:30",) for hour in (0, 1, 1, 2)])
    site.monitor("t", time_filter="ts", time_gradient="hour", column_time_zone="America/New_York")
    [table] = site.run(start="2026-11-01T04:00", end="2026-11-01T08:00").tables

    assert [window.status for window in table.windows] == ["learning", "skipped", "skipped", "learning"]
    assert stored(site, "freshness") == [1800] * 3
    assert stored(site) == [1, 2, 1]


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland", "America/Santiago"])
def test_a_date_is_that_day_in_any_zone(site, zone):
    site.table("t", "d date", [("2026-09-05",), ("2026-09-06",), ("2026-09-06",), ("2026-09-08",)])
    site.monitor("t", time_filter="d", time_zone=zone)
    site.run(start="2026-09-05", end="2026-09-09")

    assert stored(site) == [1, 2, 0, 1]
    assert stored(site, "freshness")[::3] == [86400, 86400]


@pytest.mark.parametrize(
    ("gradient", "expected"),
    [("week", [7] * 52), ("month", [31, 28, 31, 30]), ("quarter", [90, 91]), ("year", [365])],
)
def test_long_gradients(site, gradient, expected):
    site.sql("create table t as select date '2025-06-01' + n::int as d from generate_series(0, 600) days(n)")
    site.monitor("t", time_filter="d", time_gradient=gradient)
    site.run(start="2026-01-01", end="2027-01-01", as_of="2027-02-01")

    assert stored(site, start="2026-01-01")[: len(expected)] == expected


@pytest.mark.parametrize(
    ("settings", "incremental", "expected"),
    [
        ({}, False, [9]),
        ({"excluded_recent_periods": 0}, False, [10]),
        ({"excluded_recent_periods": 2}, False, [8]),
        ({"time_window_periods": 3}, False, [7, 8, 9]),
        ({"time_window_periods": 3}, True, [7, 8, 9]),
        ({"time_window_periods": 5, "incremental_time_window_periods": 2}, True, [8, 9]),
        ({"time_window_periods": 2, "excluded_recent_periods": 0}, False, [8, 9, 10]),
    ],
)
def test_the_periods_settings(duck, settings, incremental, expected):
    duck.daily("t", [5])
    duck.monitor("t", time_filter="at", **settings)
    [table] = duck.run(as_of="2026-01-10T05:00", incremental=incremental).tables

    assert [window.start.day for window in table.windows] == expected


def test_a_range_takes_the_windows_that_start_in_it_and_skips_the_future(duck):
    duck.daily("t", [5])
    duck.monitor("t", time_filter="at")
    [table] = duck.run(start="2026-01-04T12:00", end="2026-01-07T00:00:01", as_of="2026-01-06T12:00").tables

    assert dates(table) == ["2026-01-05", "2026-01-06", "2026-01-07"]
    assert [window.status for window in table.windows] == ["learning", "skipped", "skipped"]
    assert stored(duck) == [5, 0]


def test_the_first_run_already_judges_and_stores_its_look_back(site):
    site.daily("t", [*H, 41])
    site.monitor("t", time_filter="at")
    table = site.run_day(28)

    assert (dates(table), table.status) == ([str(day(28))], "warn")
    assert stored(site) == [*H, 41]


def test_a_branch_deployment_has_its_own_history_and_no_look_back(duck, monkeypatch, tmp_path):
    duck.daily("t", [*H, 41])
    duck.monitor("t", time_filter="at")
    store = f"sqlite:///{tmp_path / 'shared.db'}"
    with monkeypatch.context() as branch:
        branch.setenv("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT", "1")
        branch.setenv("DAGSTER_CLOUD_DEPLOYMENT_NAME", "pr-7")
        assert duck.run_day(28, store=store).status == "learning"
        assert stored(duck, store=store) == [41]

    assert stored(duck, store=store) == []


def with_plain_literals(sql):
    """Snowflake's are casts of text."""
    return re.sub(r"cast\(('[^']*') as (\w+)\)", r"\2 \1", sql)


def test_only_the_windows_rows_are_read_once_the_history_is_there(site):
    site.daily("t", [*H, 10, 100])
    site.monitor("t", time_filter="at", anomaly_detector=Z_SCORE | {"name": "modified_z_score"})
    assert site.run_day(28).status == "warn"

    sql, _ = site.run_day(29, dry_run=True).sql
    start, end = (rf"(timestamp\w*|datetime) '{day(offset)} 00:00:00'" for offset in (29, 30))
    assert re.search(rf"where .at. >= {start} and .at. < {end}$", with_plain_literals(sql))
    assert site.run_day(29).status == "pass"
    assert stored(site)[-2:] == [10, 100]


@pytest.mark.parametrize(
    ("type_", "literal"),
    [
        ("date", "date '2026-01-06'"),
        ("timestamptz", r"timestamp( with time zone|_tz)? '2026-01-06 00:00:00\+00:00'"),
    ],
)
def test_the_bare_column_is_compared_with_literals_of_its_own_type(site, type_, literal):
    site.table("t", f"ts {type_}")
    site.monitor("t", time_filter="ts")
    sql, _ = site.run_day(0, dry_run=True).sql

    assert re.search(rf"where .ts. >= [a-z_ ]+'[^']+' and .ts. < {literal}\n", with_plain_literals(sql))
    assert not (site.folder / ".dq").exists()


def test_each_table_costs_one_scan_and_one_count_of_rows_without_a_time(postgres, tmp_path):
    from tests.support.site import Site

    site = Site(tmp_path / "shop", postgres)
    for at in range(40):
        site.daily(f"t{at}", [3] * 40)
        site.monitor(f"t{at}", time_filter="at", anomaly_detector=Z_SCORE)

    assert {table.status for table in site.run(start=day(30), end=day(40)).tables} == {"pass"}
    # A session's statistics are written when it ends, so wait for them.
    while site.sql(
        f"select 1 from pg_stat_activity where application_name = 'dq' and datname = '{site.database}'"
    ):
        pass
    assert site.sql("select distinct seq_scan from pg_stat_user_tables") == [(2,)]


def test_late_rows_replace_the_stored_value_and_resolve_the_finding(site):
    site.daily("t", [*H, 40])
    site.monitor("t", time_filter="at", anomaly_detector=Z_SCORE, columns=[])
    assert site.run(as_of=day(29)).tables[0].status == "warn"

    site.sql(f"""insert into t select * from t where "at"::date = '{day(28)}' and id < 30""")
    site.sql(f"""insert into t select * from t where "at"::date = '{day(28)}' and id < 15""")
    site.daily("t", [100, 100], first=29)
    [table] = site.run(as_of=day(31)).tables

    assert [(str(w.start.date()), w.status, w.rechecked) for w in table.windows] == [
        (str(day(28)), "pass", True),
        (str(day(29)), "pass", False),
        (str(day(30)), "pass", False),
    ]
    assert stored(site, start=day(28)) == [100, 100, 100]
    assert dates(site.run(as_of=day(31)).tables[0]) == [str(day(30))]


def test_gradients_keep_separate_histories(duck):
    duck.daily("t", H)
    for gradient in ("hour", "month"):
        duck.monitor("t", time_filter="at", time_gradient=gradient, anomaly_detector=Z_SCORE)
        duck.run(start="2026-02-01", end="2026-02-01T01:00")

    assert stored(duck, start="2026-02-01") == [0, 100]


def test_an_open_window_meets_ceilings_only_and_is_judged_once_it_has_ended(duck):
    duck.daily("t", [*H, 30])
    rules = [{"metric": "row_count", "min": 50, "severity": "warn"}, {"metric": "freshness", "max": 7200}]
    duck.monitor("t", time_filter="at", excluded_recent_periods=0, rules=rules)

    assert duck.run(as_of=f"{day(28)}T13:00").tables[0].status == "skipped"
    [late] = duck.run(as_of=f"{day(28)}T15:00").findings
    assert late.message == "the newest row is 3 hours old; the rule is at most 2 hours"

    [table] = duck.run(as_of=f"{day(29)}T01:00").tables
    assert {f.kind for f in table.windows[0].findings if f.metric == "row_count"} == {"rule", "anomaly"}


def test_the_window_vars_give_one_window_compared_with_its_own_length(site):
    site.daily("t", [*H, 500, 500])
    site.monitor("t", time_filter="at", anomaly_detector=Z_SCORE, columns=[])

    def two_days_from(offset):
        window = {
            "dq:time_window_start": f"{day(offset)} 06:00",
            "dq:time_window_end": f"{day(offset + 2)} 06:00",
        }
        return site.run(vars=window).tables[0]

    site.run_day(27)
    assert [two_days_from(offset).status for offset in range(19, 27)] == ["learning"] * 7 + ["pass"]
    [finding] = two_days_from(28).findings
    assert (finding.value, finding.window_end.isoformat()) == (1000, f"{day(30)}T06:00:00+00:00")


def test_a_current_time_table_is_measured_whole_for_the_period_of_the_clock(site):
    site.daily("t", [100])
    site.monitor("t", time_filter="at", time_series_mode="current_time", anomaly_detector=Z_SCORE)
    statuses = [site.run(as_of=f"{day(offset)}T15:00").tables[0].status for offset in range(8)]
    assert statuses == ["learning"] * 7 + ["pass"]
    assert stored(site, "freshness")[:2] == [12 * 3600, 36 * 3600]

    site.sql("delete from t where id > 9")
    table = site.run_day(6, days=3, as_of=f"{day(8)}T15:00")
    assert [window.status for window in table.windows] == ["skipped", "skipped", "warn"]
    assert "current_time" in table.windows[0].outcome.reason
    assert stored(site) == [100] * 8 + [20]


@pytest.mark.parametrize(
    "past",
    [
        {"as_of": f"{day(0)}T15:00"},
        {"as_of": f"{day(1)}T15:00"},
        {"vars": {"dq:time_window_start": str(day(0)), "dq:time_window_end": str(day(1))}},
    ],
)
def test_todays_rows_do_not_enter_the_past_of_a_current_time_table(duck, past):
    duck.daily("t", [100])
    duck.monitor("t")
    for offset in (0, 2):
        duck.run(as_of=f"{day(offset)}T15:00")
    duck.sql("delete from t where id > 9")

    [table] = duck.run(**past).tables
    assert (table.status, stored(duck)) == ("skipped", [100, 100])
    assert "What was stored is kept" in table.reason


def test_the_newest_period_of_a_current_time_table_is_kept_if_it_was_measured_in_time(duck, monkeypatch):
    duck.daily("t", [100])
    duck.monitor("t")
    with monkeypatch.context() as patch:
        noon = datetime.fromisoformat(f"{day(0)}T12:00+00:00")
        patch.setattr("dq_dagster.history.windows.now", lambda: int(noon.timestamp() * 1e6))
        duck.run(as_of=noon)
    duck.sql("delete from t where id > 9")

    assert (duck.run(as_of=noon).tables[0].status, stored(duck)) == ("skipped", [100])


def test_freshness_reaches_back_past_an_empty_range(site):
    site.daily("t", [5])
    site.monitor("t", time_filter="at", anomaly_detector=Z_SCORE)
    site.run_day(100)

    assert site.values(100)[None, "freshness"] == 100.5 * 86400


@pytest.mark.parametrize("detector", ["auto", "z_score", "modified_z_score", "boxplot"])
def test_an_empty_window_gets_one_finding(duck, detector):
    duck.daily("t", [*H, 0, 0])
    duck.monitor("t", time_filter="at", anomaly_detector={"name": detector}, dimensions=["country"])
    table = duck.run_day(28, days=2)

    assert [[(f.kind, f.value) for f in window.findings] for window in table.windows] == [
        [("missing_window", 0)]
    ] * 2


def test_a_table_that_is_loaded_after_its_first_run_gets_its_past_measured(duck):
    duck.daily("t", [0])
    duck.monitor("t", time_filter="at")
    assert duck.run_day(27).status == "learning"

    duck.daily("t", [*H, 100])
    assert duck.run_day(28).status == "pass"


def test_a_table_that_was_emptied_is_missing_its_rows(site):
    site.daily("t", H)
    site.monitor("t", time_filter="at")
    site.run(as_of=day(28))
    site.sql("delete from t")

    for offset in (29, 30):
        [table] = site.run(as_of=day(offset)).tables
        assert [finding.kind for finding in table.windows[-1].findings] == ["missing_window"]


def test_rows_that_have_aged_out_do_not_erase_their_window(duck):
    duck.daily("t", [150, 100])
    duck.monitor("t", time_filter="at", rules=[{"metric": "row_count", "max": 120}])
    assert duck.run(as_of=day(1)).tables[0].status == "fail"
    duck.sql(f"""delete from t where "at" < '{day(1)}'""")

    assert dates(duck.run(as_of=day(2)).tables[0]) == [str(day(1))]
    assert stored(duck) == [150, 100]


def test_a_gap_in_the_look_back_is_filled_when_its_rows_arrive(duck):
    duck.daily("t", [*H[:24], 0, 0, 0, 100])
    duck.monitor("t", time_filter="at")
    duck.run_day(27)
    duck.daily("t", [97, 98, 99, 0, 100], first=24)
    duck.run_day(28)

    assert stored(duck, start=day(24)) == [97, 98, 99, 100, 100]


def test_a_table_that_died_before_it_was_monitored_is_reported(duck):
    duck.daily("t", H)
    duck.monitor("t", time_filter="at")

    assert [finding.kind for finding in duck.run_day(60).findings] == ["missing_window"]
