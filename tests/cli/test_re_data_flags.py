"""re_data's flags, with its meanings."""

import json

import pytest

from dq_dagster import SettingsError
from tests.support.site import H, day


@pytest.fixture
def shop(duck):
    duck.daily("orders", H)
    duck.monitor("orders", time_filter="at")
    return duck


def edges(table):
    return [f"{window.start:%d %H} to {window.end:%d %H}" for window in table.windows]


@pytest.mark.parametrize(
    ("options", "windows"),
    [
        ({"start_date": day(8)}, ["13 00 to 14 00", "14 00 to 15 00"]),
        ({"end_date": day(10)}, ["14 00 to 15 00"]),
        ({"interval": "hours:12"}, ["14 00 to 14 12", "14 12 to 15 00"]),
        (
            {"start_date": day(0), "end_date": day(4), "interval": "days:3"},
            ["05 00 to 08 00", "08 00 to 11 00"],
        ),
    ],
)
def test_the_range_is_yesterday_by_default_and_the_last_window_may_pass_its_end(shop, options, windows):
    [table] = shop.run(as_of=f"{day(10)}T09:00", **options).tables

    assert edges(table) == windows


def test_a_one_day_interval_is_the_ordinary_daily_run(shop):
    shop.daily("orders", [20], first=len(H))
    arguments = ("--start-date", day(28), "--end-date", day(29), "--interval", "days:1", "--json")

    finished = shop.dq("run", *arguments, "--dbt-vars", "{'re_data:anomaly_detector': {name: z_score}}")

    assert "row_count" in {finding["metric"] for finding in json.loads(finished.stdout)["findings"]}
    listed = json.loads(shop.dq("metrics", "--start-date", day(27), "--end-date", day(28), "--json").stdout)
    assert [item["value"] for item in listed if item["metric"] == "row_count"] == [H[27]]


def test_windows_of_another_length_are_judged_against_each_other(shop):
    shop.daily("orders", [10, 10], first=len(H))
    detector = {"re_data:anomaly_detector": {"name": "z_score"}}
    shop.run(start_date=day(0), end_date=day(28), interval="days:2", vars=detector)

    result = shop.run(start_date=day(28), end_date=day(30), interval="days:2", vars=detector)

    assert [finding.value for finding in result.findings if finding.metric == "row_count"] == [20]


def test_days_stay_whole_when_the_clocks_change(shop):
    shop.monitor("orders", time_filter="at", time_zone="Europe/Berlin")

    [table] = shop.run(
        start_date="2026-03-27", end_date="2026-03-31", interval="days:2", as_of="2026-05-01"
    ).tables

    assert edges(table) == ["27 00 to 29 00", "29 00 to 31 00"]


def test_a_daily_script_measures_a_whole_table_but_a_backfill_does_not(shop):
    shop.monitor("orders")

    [daily] = shop.run(start_date=day(9), end_date=day(10), as_of=f"{day(10)}T09:00").tables
    [backfill] = shop.run(start_date=day(1), end_date=day(3), as_of=f"{day(10)}T09:00").tables

    assert (edges(daily), daily.status, backfill.status) == (["15 00 to 16 00"], "learning", "skipped")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interval": "weeks:1"}, "like days:1 or hours:6"),
        ({"interval": "days:0"}, "like days:1 or hours:6"),
        ({"start": day(0), "start_date": day(0)}, "one of each pair"),
    ],
)
def test_bad_flags_are_refused(shop, options, message):
    with pytest.raises(SettingsError, match=message):
        shop.run(**options)
