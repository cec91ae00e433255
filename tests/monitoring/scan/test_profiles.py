"""What a window's profile counts, on every engine."""

import math

import pytest

from dq_dagster.model.profile import POOLED, TRAITS, code_of
from dq_dagster.warehouse.engines.duckdb import DuckDBDialect
from tests.support.site import day

NOON = f"{day(0)} 12:00"
COLUMNS = "ts timestamp, id bigint, status text, price float8, paid boolean, shipped date"
STATUSES = ["Paid"] * 20 + ["a|b~1"] * 10 + ["VOID"] * 5 + ["7up", "", "ann@example.com", None, None]
SHIPPED = ["1970-01-01", "9999-12-31", day(-3), day(5), day(5), None, *[day(0)] * 34]
ROWS = [
    (f"{day(0)} {9 + n % 2}:30", 2**60 + min(n, 37), STATUSES[n], n / 4, n < 12, SHIPPED[n])
    for n in range(40)
]


def profiles(site, days=1, **settings):
    site.monitor("t", **{"time_filter": "ts", **settings})
    result = site.run_day(0, days)
    assert result.status != "error", result.reason
    return [window.record.profile for window in result.windows]


def traits(profile, column):
    counts = profile.counts[profile.columns.index(column)].tolist()
    return {trait: count for trait, count in zip(TRAITS, counts, strict=True) if not math.isnan(count)}


def rows_by_code(profile, column):
    return {code: rows for at, code, rows in profile.values.T.tolist() if profile.columns[at] == column}


def test_each_column_is_counted_by_what_it_holds(site):
    site.table("t", COLUMNS, ROWS)

    filled, empty = profiles(site, days=2)

    assert (filled.rows, filled.columns) == (40, ("id", "status", "price", "paid", "shipped"))
    assert traits(filled, "id") == {"filled": 40, "distinct": 38, "commonest": 3}
    assert traits(filled, "price") == {"filled": 40, "distinct": 40, "commonest": 1, "whole": 10}
    assert traits(filled, "shipped") == {"filled": 39, "placeholder": 2, "before": 1, "after": 2}
    assert traits(filled, "status") == {
        **{"filled": 38, "distinct": 6, "commonest": 20, "has_upper": 25, "has_lower": 32},
        **{"starts_upper": 25, "starts_lower": 11, "starts_digit": 1},
    }
    counted = {"Paid": 20, "a|b~1": 10, "VOID": 5, "7up": 1, "": 1}
    assert rows_by_code(filled, "status") == {POOLED: 1} | {code_of(k): rows for k, rows in counted.items()}
    named = {column: set(names.values()) for column, names in filled.names.items()}
    assert named == {"status": {"Paid", "a|b~1"}, "paid": {"true", "false"}}
    assert not rows_by_code(filled, "id")
    assert filled.hours.tolist() == [0] * 9 + [20, 20] + [0] * 13
    assert (empty.rows, empty.hours.sum(), traits(empty, "id")["filled"]) == (0, 0, 0)


@pytest.mark.parametrize("join_top_sql", [DuckDBDialect.join_top_sql, None])
def test_every_form_of_the_query_gives_the_same_profile(duck, monkeypatch, join_top_sql):
    duck.table("t", COLUMNS, ROWS)
    [usual] = profiles(duck)
    monkeypatch.setattr(DuckDBDialect, "join_top_sql", join_top_sql)

    for most_stacked_rows in (None, 0):
        monkeypatch.setattr(DuckDBDialect, "most_stacked_rows", most_stacked_rows)
        [other] = profiles(duck)
        assert other.counts_the_same_as(usual)
        assert other.names == usual.names


def test_hours_are_those_of_the_table_s_zone_on_both_sides_of_a_clock_change(site):
    site.table("t", "ts timestamp", [("2026-03-08 06:59",), ("2026-03-08 07:00",), ("2026-03-09 03:30",)])
    site.monitor("t", time_filter="ts", time_zone="America/New_York")

    [table] = site.run(start="2026-03-08", end="2026-03-09").tables

    assert table.windows[0].record.profile.hours.nonzero()[0].tolist() == [1, 3, 23]
