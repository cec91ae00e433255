"""Which earlier windows a verdict needs, and how what is measured for them joins what was stored."""

import numpy as np
import pytest

from dq_dagster.model.series import Series, SeriesLayout
from dq_dagster.monitoring.windows import look_back
from dq_dagster.project.config.settings import TableSettings
from tests.support.records import ROWS_AND_PRICE, by_window, daily_schedule, midnight, offsets, record

WITH_MAX = SeriesLayout((*ROWS_AND_PRICE.series, Series("price", "max")), ())
WITH_NEW_COLUMN = SeriesLayout((*ROWS_AND_PRICE.series, Series("tax", "avg")), ())
WHOLE_HISTORY = [record(7), record(8), record(9)]


@pytest.mark.parametrize(
    ("asked", "stored", "layout", "expected"),
    [
        ([10], [], ROWS_AND_PRICE, [7, 8, 9]),
        ([10], WHOLE_HISTORY, ROWS_AND_PRICE, []),
        ([10, 20], WHOLE_HISTORY, ROWS_AND_PRICE, [17, 18, 19]),
        ([10], [record(7), record(8, complete=False), record(9)], ROWS_AND_PRICE, [8]),
        ([10], [record(7), record(8, 0, 0), record(9, 0, 0, status="warn")], ROWS_AND_PRICE, [8]),
        ([10], [record(at, 0, 0, begun=False) for at in (7, 8, 9)], ROWS_AND_PRICE, [7, 8, 9]),
        ([10], WHOLE_HISTORY, WITH_MAX, [7, 8, 9]),
        ([10], WHOLE_HISTORY, WITH_NEW_COLUMN, []),
        ([10], WHOLE_HISTORY, ROWS_AND_PRICE._replace(dimensions=("country",)), [7, 8, 9]),
    ],
)
def test_only_what_the_history_lacks_is_measured(asked, stored, layout, expected):
    schedule, stored = daily_schedule(*asked), by_window(*stored)
    timeline = look_back.lay_out(schedule, schedule.windows, 3, stored)

    assert offsets(look_back.find_lacking(timeline, schedule.windows, 3, stored, layout)) == expected


def test_a_new_series_is_added_beside_the_stored_values():
    stored = record(0, 9, 1, status="pass", earlier_values=np.array([[8.0, 1]]))
    amended = look_back.add_missing_series(stored, record(0, 20, 2, 5, layout=WITH_MAX))

    assert (amended.values.tolist(), amended.earlier_values.tolist()) == ([[9, 1, 5]], [[8, 1, 5]])
    assert amended.status == "pass"


@pytest.mark.parametrize(("rows_left", "fields"), [(0, {}), (2, {"rows_after_purge": 2})])
def test_rows_that_are_gone_give_a_new_series_no_value(rows_left, fields):
    amended = look_back.add_missing_series(record(0, **fields), record(0, rows_left, 2, 5, layout=WITH_MAX))

    np.testing.assert_equal(amended.values, [[9, 1, np.nan]])


def test_a_table_that_was_emptied_has_still_begun():
    emptied = record(5, 0, 0, begun=False)

    assert look_back.mark_begun(by_window(record(4)), emptied).begun
    assert not look_back.mark_begun(by_window(record(6)), emptied).begun


@pytest.mark.parametrize(("watch_periods", "since"), [(30, 59), (0, 82)])
def test_pruning_leaves_the_watched_windows_their_history(watch_periods, since):
    settings = TableSettings(time_filter="at", watch_periods=watch_periods)

    assert look_back.required_history(settings, daily_schedule(99), 10, midnight(100)).since == midnight(
        since
    )
