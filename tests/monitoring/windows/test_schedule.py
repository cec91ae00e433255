"""From a request and a table's settings to the windows of a run."""

from datetime import datetime, timedelta, timezone

import pytest

from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.schedule import FollowUp, WindowRequest, schedule_for
from dq_dagster.project.config.settings import ProjectSettings, TableSettings


def january(day, hour=0):
    return datetime(2026, 1, day, hour, tzinfo=timezone.utc)


def schedule(request=None, project=None, **settings):
    """On 10 January at 05:00."""
    table = TableSettings(**{"time_filter": "at", **settings})
    return schedule_for(table, ProjectSettings(**project or {}), request or WindowRequest(), january(10, 5))


def days(windows):
    return [window.start.day for window in windows]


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
        ({"blocking": True, "rules": [{"metric": "row_count", "max": 5}]}, False, [9, 10]),
        ({"blocking": True, "rules": [{"metric": "row_count", "min": 5}]}, False, [9]),
        ({"time_filter": None, "time_window_periods": 3}, False, [10]),
    ],
)
def test_the_periods_settings(settings, incremental, expected):
    assert days(schedule(WindowRequest(incremental=incremental), **settings).windows) == expected


@pytest.mark.parametrize(
    ("request_", "measured", "skipped", "follow_up"),
    [
        (WindowRequest(), [9], [], FollowUp.ALWAYS),
        (WindowRequest(start="2026-01-07"), [7, 8, 9], [], FollowUp.NEVER),
        (WindowRequest(start="2026-01-08T12:00", end="2026-01-12"), [9, 10], [11], FollowUp.NEVER),
        (WindowRequest(partitions=[january(8), january(3)]), [3, 8], [], FollowUp.IF_NEWEST),
        (WindowRequest(overlapping=Window(january(3, 23), january(4, 1))), [3, 4], [], FollowUp.IF_NEWEST),
        (WindowRequest(data_interval=Window(january(3, 6), january(4, 6))), [3], [], FollowUp.IF_NEWEST),
        (WindowRequest(data_interval=Window(january(4, 6), january(4, 6))), [3], [], FollowUp.ALWAYS),
    ],
)
def test_each_kind_of_request(request_, measured, skipped, follow_up):
    found = schedule(request_)

    assert (days(found.windows), days(found.skipped), found.follow_up) == (measured, skipped, follow_up)


@pytest.mark.parametrize(
    ("request_", "measured", "skipped"),
    [
        (WindowRequest(partitions=[january(9), january(10)]), [10], [9]),
        (WindowRequest(start="2026-01-08", end="2026-01-10"), [], [8, 9]),
        (WindowRequest(start="2026-01-09", end="2026-01-10", includes_whole_tables=True), [10], []),
        (WindowRequest(data_interval=Window(january(9), january(10))), [10], []),
        (WindowRequest(data_interval=Window(january(3), january(4))), [], [3]),
    ],
)
def test_a_whole_table_is_measured_for_the_present_only(request_, measured, skipped):
    found = schedule(request_, time_filter=None)

    assert (days(found.windows), days(found.skipped), found.follow_up) == (measured, skipped, FollowUp.NEVER)


def test_windows_of_another_length_have_a_grain_of_their_own():
    cut = schedule(WindowRequest(start="2026-01-08", end="2026-01-09", interval=timedelta(hours=6)))
    explicit = schedule(project={"time_window_start": "2026-01-08", "time_window_end": "2026-01-08 01:30"})

    assert [(found.grain, len(found.windows)) for found in (cut, explicit)] == [("21600s", 4), ("5400s", 1)]
