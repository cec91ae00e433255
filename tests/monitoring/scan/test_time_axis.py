"""Which rows are in a window, on each of the two time axes."""

import re
from datetime import datetime

import pytest

from tests.support.site import H, Site, day
from tests.support.windows import dates, starts, stored

Z_SCORE = {"name": "z_score"}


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


def with_plain_literals(sql):
    """Snowflake's are casts of text."""
    return re.sub(r"cast\(('[^']*') as (\w+)\)", r"\2 \1", sql)


def test_only_the_windows_rows_are_read_once_the_history_is_there(site):
    site.daily("t", [*H, 10, 100])
    site.monitor("t", time_filter="at", anomaly_detector=Z_SCORE | {"name": "modified_z_score"})
    assert site.run_day(28).status == "warn"

    _, sql = site.run_day(29, dry_run=True).sql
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
    _, metrics, profile = site.run_day(0, dry_run=True).sql

    for sql in (metrics, profile):
        assert re.search(rf"where .ts. >= [a-z_ ]+'[^']+' and .ts. < {literal}\n", with_plain_literals(sql))
    assert not (site.folder / ".dq").exists()


def test_each_table_costs_one_scan_and_one_count_of_rows_without_a_time(postgres, tmp_path):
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
