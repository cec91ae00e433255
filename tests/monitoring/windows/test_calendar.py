from datetime import datetime, timedelta, timezone
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dq_dagster import SettingsError
from dq_dagster.model.moments import parse_moment
from dq_dagster.monitoring.windows.calendar import Calendar
from dq_dagster.wording.windows import window_label

UTC = timezone.utc
GRADIENTS = ["hour", "day", "week", "month", "quarter", "year"]
ZONES = [
    "UTC",
    "America/New_York",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
    "America/Santiago",
    "America/Havana",
]
CHANGES = [
    datetime(2026, *when, tzinfo=UTC) for when in ((3, 8), (4, 4), (4, 5), (9, 6), (10, 3), (11, 1), (12, 31))
]


@given(st.sampled_from(GRADIENTS), st.sampled_from(ZONES), st.sampled_from(CHANGES), st.integers(0, 2000))
def test_windows_tile_time_without_gap_or_overlap(gradient, zone, near, minutes):
    calendar, moment = Calendar(gradient, ZoneInfo(zone)), near + timedelta(minutes=minutes)
    windows = calendar.starting_in(calendar.shift(moment, -30), calendar.shift(moment, 30))

    assert all(earlier.end == later.start for earlier, later in pairwise(windows))
    assert [window for window in windows if window.start <= moment < window.end] == [
        calendar.window_at(moment)
    ]
    assert all(calendar.window_at(window.end - timedelta(seconds=1)) == window for window in windows)


@pytest.mark.parametrize(
    ("gradient", "start", "end", "label"),
    [
        ("hour", "2026-05-14T15:00", "2026-05-14T16:00", "Thu 14 May 2026 15:00"),
        ("day", "2026-05-14", "2026-05-15", "Thu 14 May 2026"),
        ("week", "2026-05-11", "2026-05-18", "week of 11 May 2026"),
        ("month", "2026-05-01", "2026-06-01", "May 2026"),
        ("quarter", "2026-04-01", "2026-07-01", "Q2 2026"),
        ("year", "2026-01-01", "2027-01-01", "2026"),
    ],
)
def test_each_gradient_cuts_at_its_calendar_edges(gradient, start, end, label):
    zone = ZoneInfo("Asia/Kolkata")
    window = Calendar(gradient, zone).window_at(datetime(2026, 5, 14, 15, 20, tzinfo=zone))

    assert window == (parse_moment(start, zone, ""), parse_moment(end, zone, ""))
    assert window_label(*(edge.astimezone(zone) for edge in window)) == label


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-05T08:00:00Z",
        "2026-01-05 09:00+01:00",
        "2026-01-05T09:00:00.25+0100",
        " 2026-01-05 08:00 UTC",
    ],
)
def test_timestamps_are_read_as_people_write_them(text):
    assert parse_moment(text, ZoneInfo("Asia/Tokyo"), "--start") == datetime(2026, 1, 5, 8, tzinfo=UTC)


@pytest.mark.parametrize("text", ["05/01/2026", "yesterday", "2026-02-30", "0001-01-01"])
def test_an_unclear_date_is_refused(text):
    with pytest.raises(SettingsError, match="--start"):
        parse_moment(text, UTC, "--start")


def test_too_many_windows_are_refused():
    with pytest.raises(SettingsError, match="more than 50,000 hours"):
        Calendar("hour", ZoneInfo("UTC")).starting_in(
            datetime(1990, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, tzinfo=UTC)
        )
