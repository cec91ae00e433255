"""dq import."""

import json
from datetime import datetime
from itertools import pairwise

import pytest

import dq_dagster
from dq_dagster import SettingsError, WarehouseError
from tests.support.old_tables import add_old_metrics
from tests.support.site import H, Site, day


def daily(metric, values, column=""):
    return [(column, metric, value, day(at), day(at + 1)) for at, value in enumerate(values)]


def bring(site, **options):
    [table] = dq_dagster.import_history(**site.options(), **options).tables
    return table


def keeps_one_day(site, **settings):
    """Its past is gone from the table, so only re_data knows what is usual."""
    site.daily("orders", [40], first=28)
    site.monitor("orders", time_filter="at", **settings)


def test_imported_windows_are_the_baseline_of_the_next_run(site):
    keeps_one_day(site)
    add_old_metrics(site, "orders", [*daily("row_count", H), *daily("avg", [12] * 28, "AMOUNT")])

    finished = site.dq("import", "--json")

    [table] = json.loads(finished.stdout)["tables"]
    assert (finished.returncode, table["windows"], table["values"]) == (0, 28, 56)
    assert [finding.metric for finding in site.run_day(28).findings] == ["row_count"]
    assert [site.values(1)[key] for key in ((None, "row_count"), ("amount", "avg"))] == [101, 12]


def test_it_can_follow_a_run_and_be_repeated_and_replaces_nothing_that_was_measured(duck):
    keeps_one_day(duck)
    add_old_metrics(duck, "orders", daily("row_count", [*H, 777]))
    assert duck.run_day(28).status == "learning"

    assert (bring(duck, dry_run=True).windows, duck.values(0)) == (28, {})
    assert bring(duck).windows == 28
    assert bring(duck).left_out == {"the history already has the window": 29}

    assert duck.values(28)[None, "row_count"] == 40
    assert duck.run_day(28).status == "warn"


def test_a_private_columns_values_stay_behind(duck):
    keeps_one_day(duck, private_columns=["amount"])
    rows = [*daily("row_count", [9]), *daily("max", [987654], "amount"), *daily("nulls_count", [2], "amount")]
    add_old_metrics(duck, "orders", rows)

    assert bring(duck).left_out == {"the metric is private, or no longer measured": 1}
    assert duck.values(0) == {(None, "row_count"): 9, ("amount", "nulls_count"): 2}


def test_whole_tables_and_custom_metrics_find_their_series(duck):
    duck.daily("orders", [100])
    duck.macro("{% macro re_data_metric_top(context) %}max({{ context.column_name }}){% endmacro %}")
    duck.monitor("orders", metrics={"column": {"id": ["top"]}}, anomaly_detector="z_score")
    add_old_metrics(duck, "orders", [*daily("global__row_count", H), *daily("global__top", [5] * 28, "id")])

    bring(duck)

    assert [finding.metric for finding in duck.run(as_of=day(28)).findings] == ["top"]


def test_what_would_mislead_is_left_out_and_counted(site):
    keeps_one_day(site, metrics={"column": {"country": ["distinct_values"]}})
    rows = [
        *daily("row_count", [0, 5, 6]),
        *daily("distinct_values", [0, 3, 4], "country"),
        *daily("nulls_count", [0, 0, 1], "country"),
        *daily("max", [None, "NaN", "Infinity", 8], "amount"),
    ]
    add_old_metrics(site, "orders", rows)
    add_old_metrics(site, "orders", [("", "row_count", 7, day(2), day(3))], computed_on=day(50))
    add_old_metrics(site, "orders", [("", "row_count", 1, day(5), day(6))], computed_on=f"{day(5)} 09:00")
    add_old_metrics(site, "gone", daily("row_count", [1]))

    result = dq_dagster.import_history(**site.options())

    assert result.unmatched == (site.old_name("gone"),)
    assert result.tables[0].left_out == {
        "the table had no rows yet": 4,
        "re_data may have counted NULL as a distinct value": 1,
        "the window has no row_count": 1,
        "the window had not ended": 1,
    }
    assert site.values(2) == {(None, "row_count"): 7, ("country", "nulls_count"): 1, ("amount", "max"): None}


def test_windows_keep_their_length_and_their_wall_clock(duck):
    keeps_one_day(duck, time_zone="Asia/Tokyo", column_time_zone="Asia/Tokyo", anomaly_detector="z_score")
    add_old_metrics(
        duck, "orders", [("", "row_count", 200 + at % 3, day(at), day(at + 2)) for at in range(0, 28, 2)]
    )

    bring(duck)

    [finding] = duck.run(start_date=day(28), end_date=day(30), interval="days:2").findings
    assert (finding.value, duck.metrics()[0].window_start.isoformat()) == (40, "2026-01-05T00:00:00+09:00")


def test_nothing_is_lost_by_publishing_first(site):
    keeps_one_day(site)
    add_old_metrics(site, "orders", daily("row_count", H))
    site.run_day(28)

    with pytest.raises(WarehouseError, match="--take-over"):
        dq_dagster.publish(**site.options())
    dq_dagster.publish(**site.options(), take_over=True)
    assert bring(site).windows == 28
    dq_dagster.publish(**site.options())

    assert site.ask("select count(*) from main_re.re_data_metrics where metric = 'row_count'") == [(29,)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nowhere.metrics", "There is no table at"),
        ("main.orders", "it has no table_name"),
        (None, "has nothing on the monitored tables"),
    ],
)
def test_a_wrong_source_is_refused(duck, source, message):
    keeps_one_day(duck)
    add_old_metrics(duck, "other", daily("row_count", [1]))

    with pytest.raises(SettingsError, match=message):
        bring(duck, source=source)


def test_an_hour_that_the_clocks_skipped_is_no_window(duck):
    keeps_one_day(duck, time_zone="Europe/Berlin", column_time_zone="Europe/Berlin", time_gradient="hour")
    hours = [datetime(2026, 3, 29, hour) for hour in range(1, 5)]
    add_old_metrics(duck, "orders", [("", "row_count", 5, *edges) for edges in pairwise(hours)])

    table = bring(duck)

    assert (table.windows, table.left_out) == (2, {"the clocks skipped the window": 1})


def test_rows_with_odd_times_are_counted_and_stop_nothing(postgres, tmp_path):
    site = Site(tmp_path / "shop", postgres)
    keeps_one_day(site)
    add_old_metrics(site, "orders", daily("row_count", [5]))
    start, end = day(1), day(2)
    edges = [
        (None, end),
        (start, None),
        (end, start),
        (start, start),
        (start, "infinity"),
        ("-infinity", end),
    ]
    edges += [("0001-01-01", end), (start, "9999-12-31"), ("2900-01-01", "2900-01-02")]
    times = [*((*pair, None) for pair in edges), (start, end, "1970-01-01"), (day(3), day(4), None)]
    name = f'"{site.database}"."main"."orders"'
    rows = [("id", name, None, "row_count", 7, first, last, 86400, at) for first, last, at in times]
    site.insert("main_re.re_data_base_metrics", [*rows, (None,) * 9])

    table = bring(site)

    assert (table.windows, sorted(table.left_out.values())) == (2, [1, len(edges)])
    assert site.values(3) == {(None, "row_count"): 7}


def test_a_whole_table_that_a_backfill_stamped_with_past_dates_is_no_baseline(duck):
    duck.daily("orders", [100])
    duck.monitor("orders")
    add_old_metrics(duck, "orders", daily("global__row_count", [100] * 9), computed_on=f"{day(9)} 06:00")

    table = bring(duck)

    assert table.left_out == {"a backfill measured the whole table long after the window": 7}


def test_a_renamed_database_is_followed_but_a_namesake_in_another_gets_nothing(duck):
    keeps_one_day(duck)
    add_old_metrics(duck, "orders", daily("row_count", [5]))
    duck.sql("update main_re.re_data_base_metrics set table_name = replace(table_name, 'shop', 'lake')")
    assert bring(duck, dry_run=True).windows == 1

    duck.monitor("raw", monitored=False, node={"relation_name": '"lake"."main"."orders"'})

    with pytest.raises(SettingsError, match="has nothing on the monitored tables"):
        bring(duck)
