from datetime import date

import pytest

from dq_dagster.model.trace import Point
from dq_dagster.rendering.charts import _ticks
from dq_dagster.wording.numbers import Unit, number
from tests.support.site import day


def judged(site, type_, values, rule, **settings):
    site.table("t", f"ts timestamp, born {type_}", [(f"{day(0)} 12:00", value) for value in values])
    site.monitor("t", time_filter="ts", rules=[{"column": "born", **rule}], **settings)
    return site.run_day(0)


@pytest.mark.parametrize("type_", ["date", "timestamp", "timestamptz"])
def test_dates_and_timestamps_take_bounds_and_are_worded_as_dates(site, type_):
    site.table("t", f"ts timestamp, born {type_}", [(day(0), "1950-02-03"), (day(0), "2025-01-01")])
    rules = [
        {"metric": "max", "column": "born", "max": "2024-12-31"},
        {"metric": "min", "column": "born", "min": "1950-02-03"},
    ]
    site.monitor("t", time_filter="ts", rules=rules)

    assert [finding.message.lower() for finding in site.run_day(0).findings] == [
        "the latest born is 2025-01-01; the rule is 2024-12-31 or earlier"
    ]


@pytest.mark.parametrize(
    ("type_", "value", "bound", "zones", "holds"),
    [
        ("timestamp", "2024-12-31 23:59:59.999999", "2024-12-31", {}, True),
        ("timestamp", "2024-12-31 18:00:01", "2024-12-31 18:00", {}, False),
        ("timestamp", "2024-12-31 18:00", "2024-12-31T19:00:00+01:00", {}, True),
        ("timestamp", "2024-12-31 18:01", "2024-12-31 18:00:00 UTC", {}, False),
        ("timestamptz", "2025-01-01 02:00+00", "2024-12-31", {"time_zone": "America/New_York"}, True),
        ("timestamp", "2025-01-01 02:00", "2024-12-31", {"column_time_zone": "Asia/Tokyo"}, True),
        ("date", "2025-01-01", "2024-12-31", {"time_zone": "America/New_York"}, False),
        ("date", "9999-12-31", "9999-12-31", {}, True),
    ],
)
def test_a_date_includes_its_whole_day_in_the_tables_zone(duck, type_, value, bound, zones, holds):
    table = judged(duck, type_, [value], {"metric": "max", "max": bound}, **zones)

    assert table.windows[0].rules.status == ("pass" if holds else "fail")


def test_a_bound_may_be_a_date_that_yaml_has_read_and_covers_every_date_column(duck):
    duck.table("t", "ts timestamp, born date, n int", [(day(0), "1899-01-01", 1)])
    duck.monitor("t", time_filter="ts")
    [finding] = duck.run_day(0, vars={"dq:rules": [{"metric": "min", "min": date(1900, 1, 1)}]}).findings

    assert finding.message == "the earliest born is 1899-01-01; the rule is 1900-01-01 or later"
    assert "min 1899-01-01" in duck.dq("metrics").stdout


def test_a_date_in_json_takes_a_bound(duck):
    rule = {"metric": "max", "column": "born.on", "max": "2024-12-31"}
    [finding] = judged(duck, "json", ['{"on": "2025-01-01T09:30:00+01:00"}'], rule).findings

    assert finding.message.startswith("the latest born.on is 2025-01-01 08:30;")


@pytest.mark.parametrize(
    ("type_", "rule", "error"),
    [
        ("date", {"metric": "max", "max": 2024}, "max of born is a time, so write its bounds like"),
        ("int", {"metric": "max", "max": "2024-12-31"}, "max of born is a number, not a time"),
        ("date", {"metric": "avg", "max": "2024-12-31"}, "only min and max take a date"),
        ("date", {"metric": "max", "max": "31/12/2024"}, "a date like 2024-12-31"),
        ("date", {"metric": "max", "max": "2024-02-30"}, "a date like 2024-12-31"),
        ("date", {"metric": "max", "min": 1, "max": "2024-12-31"}, "must both be numbers"),
        ("date", {"metric": "max", "min": "2025-01-01", "max": "2024-12-31"}, "is above max (2024-12-31)"),
        ("date", {"metric": "max", "max_change_percent": 5}, "has no percentages"),
        ("text", {"metric": "max", "max": "2024-12-31"}, "but born is VARCHAR"),
    ],
)
def test_a_bound_that_does_not_fit_is_refused(duck, type_, rule, error):
    assert error in judged(duck, type_, [], rule).reason


def test_a_chart_of_dates_has_whole_days_on_its_axis():
    points = [Point(None, 86400 * 20000.5, -float("inf"), 86400 * 20001.2, flagged=False)]

    assert [number(tick, Unit.TIME) for tick in _ticks(points, Unit.TIME)] == [
        "2024-10-04",
        "2024-10-05",
        "2024-10-06",
    ]


def test_several_columns_are_counted_as_combinations_or_else_one_by_one(site):
    lines = [(1, 1), (1, 2), (1, 2), (2, 1), (2, None)]
    site.table("t", "ts timestamp, order_id int, line int", [(day(0), *line) for line in lines])
    metrics = ("duplicate_rows", "duplicate_values", "unique_rows", "distinct_values", "nulls_count")
    rules = [{"metric": metric, "column": ["order_id", "LINE"], "max": 0} for metric in metrics]
    site.monitor("t", time_filter="ts", rules=rules)

    assert {(f.column.lower(), f.metric): f.value for f in site.run_day(0).findings} == {
        ("order_id, line", "duplicate_rows"): 2,
        ("order_id, line", "duplicate_values"): 1,
        ("order_id, line", "unique_rows"): 3,
        ("order_id, line", "distinct_values"): 4,
        ("line", "nulls_count"): 1,
    }
