"""Laying stored windows out over today's series."""

from dataclasses import replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import dq_dagster
from dq_dagster.model.series import Series, SeriesLayout
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.windows.calendar import Calendar
from dq_dagster.monitoring.windows.schedule import Schedule
from dq_dagster.warehouse.types import Column, Kind
from tests.support.measured import MONDAY, plan_of
from tests.support.orders import Orders

NAN = np.nan
ROWS = (None, "row_count")
DAYS = Calendar("day", ZoneInfo("UTC"))
WINDOWS = DAYS.starting_in(MONDAY, MONDAY + timedelta(days=4))


def record(at, series, *rows, dimensions=(), **fields):
    layout = SeriesLayout(tuple(Series(*each) for each in series), dimensions)
    return WindowRecord(WINDOWS[at], layout, np.array(rows, float), **fields)


def grid_of(plan, *records, calendar=DAYS, windows=WINDOWS, span=None):
    schedule = Schedule(calendar, windows[-1:], span=span)
    return Grid(plan, schedule, windows, {each.window: each for each in records}, windows[-1:])


def timeline_of(grid):
    return grid.timeline(None, grid.values(None), ())


def test_series_are_found_by_name_and_definition_in_any_order():
    grid = grid_of(
        plan_of([ROWS, ("a", "avg"), ("a", "own")]),
        record(0, [ROWS, ("a", "own"), ("a", "avg")], [1, 2, 3]),
        record(2, [ROWS, ("a", "avg"), ("a", "own", "other SQL")], [4, 5, 6]),
        record(3, [ROWS, ("a", "avg"), ("a", "own")], [7, 8, 9]),
    )

    np.testing.assert_array_equal(grid.values(None), [[1, 3, 2], [NAN] * 3, [4, 5, NAN], [7, 8, 9]])


def test_a_segment_is_found_in_any_row_but_only_under_the_same_dimensions():
    plan = replace(plan_of([ROWS]), dimensions=(Column("site", "text", Kind.TEXT, True),))
    grid = grid_of(
        plan,
        record(0, [ROWS], [9], [9], dimensions=("app",), segments=(("a",),)),
        record(1, [ROWS], [3], [1], [2], dimensions=("site",), segments=(("a",), (None,))),
        record(3, [ROWS], [9], [5], [4], dimensions=("site",), segments=((None,), ("a",))),
    )

    assert grid.places(("a",)) == {1: 1, 3: 2}
    np.testing.assert_array_equal(grid.values((None,))[:, 0], [NAN, 2, NAN, 5])


def test_detectors_learn_from_first_measurements_of_ended_windows_since_the_first_row():
    timeline = timeline_of(
        grid_of(
            plan_of([ROWS]),
            record(0, [ROWS], [0], begun=False),
            record(1, [ROWS], [12], earlier_values=np.array([[10.0]])),
            record(2, [ROWS], [np.inf]),
            record(3, [ROWS], [3], complete=False),
        )
    )

    np.testing.assert_array_equal(timeline.values[:, 0], [NAN, 12, NAN, NAN])
    np.testing.assert_array_equal(timeline.history[:, 0], [NAN, 10, NAN, NAN])


@pytest.mark.parametrize(("kind", "nulls"), [("avg", 2), ("avg_length", NAN)])
def test_a_new_column_takes_over_the_nulls_of_one_of_its_type_that_has_gone(kind, nulls):
    grid = grid_of(
        plan_of([ROWS, ("new", kind), ("new", "nulls_percent")]),
        record(0, [ROWS, ("old", "avg"), ("old", "nulls_percent")], [100, 50, 2]),
    )

    np.testing.assert_array_equal(grid.values(None)[0], [100, NAN, nulls])


def test_among_explicit_windows_an_earlier_one_is_found_by_its_start():
    span = timedelta(days=2)
    windows = [Window(start := MONDAY + timedelta(days=at), start + span) for at in (0, 1, 2, 7)]
    grid = grid_of(plan_of([ROWS]), windows=windows, span=span)

    assert [grid.earlier(2, 1), grid.earlier(2, 2), grid.earlier(3, 1)] == [0, None, None]
    assert timeline_of(grid).grain is None


@pytest.mark.parametrize(
    ("grain", "holidays"), [("day", [0, 0, 1, 0]), ("week", [1, 0, 0, 0]), ("month", [0, 0, 0, 0])]
)
def test_starts_and_holidays_follow_the_tables_own_clock(grain, holidays):
    calendar = Calendar(grain, ZoneInfo("Pacific/Auckland"))
    first = calendar.window_at(MONDAY).start
    windows = calendar.starting_in(first, calendar.shift(first, 4))
    timeline = timeline_of(
        grid_of(plan_of([ROWS], holidays=["2026-01-07"]), calendar=calendar, windows=windows)
    )

    assert (timeline.starts == timeline.starts.astype("datetime64[D]")).all()
    assert timeline.holidays.tolist() == holidays


@pytest.mark.parametrize(("amount", "status"), [("null", "warn"), ("50", "pass")])
def test_a_renamed_column_that_is_no_longer_filled_is_found(duck, amount, status):
    orders = Orders(duck)
    orders.run()
    orders.sql("alter table orders rename amount to total")
    for days in (1, 3, 20):
        orders.load(days, amount=amount)
        newest = orders.run().windows[-1]

        assert newest.status == status
        assert [(f.column, f.metric) for f in newest.findings] == [("total", "nulls_percent")] * (
            status == "warn"
        )


def test_a_column_that_is_renamed_and_renamed_back_is_one_incident(duck):
    orders = Orders(duck)
    orders.run()
    for old, new in (("amount", "total"), ("total", "amount")):
        orders.sql(f"alter table orders rename {old} to {new}")
        orders.next_day()
        last = orders.next_day()

    assert last.status == "pass"
    assert [each.ended_as for each in dq_dagster.read_incidents(**duck.options(), resolved=True)] == [
        "mended"
    ]
