"""Which windows a scheduler's data interval stands for."""

from datetime import datetime, timedelta, timezone
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dq_dagster import SettingsError
from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.schedule import WindowRequest, schedule_for
from dq_dagster.project.config.settings import ProjectSettings, TableSettings
from tests.support.site import H, day

MARCH = datetime(2026, 3, 1, tzinfo=timezone.utc)


@given(
    st.sampled_from(["hour", "day", "week", "month"]),
    st.sampled_from(["UTC", "America/New_York", "Asia/Kathmandu"]),
    st.lists(st.sampled_from([15, 60, 360, 1440, 10080]), min_size=1, max_size=12),
)
def test_adjoining_intervals_take_each_window_once_and_only_when_it_is_over(gradient, zone, minutes):
    settings = TableSettings(time_filter="at", time_gradient=gradient, time_zone=zone)
    edges = [MARCH + timedelta(minutes=total) for total in accumulate(minutes, initial=0)]
    taken = []
    for start, end in pairwise(edges):
        schedule = schedule_for(
            settings, ProjectSettings(), WindowRequest(data_interval=Window(start, end)), end
        )
        assert all(window.end <= end for window in schedule.windows)
        taken += schedule.windows

    reached = [schedule.calendar.floor(edges[0]), *(window.end for window in taken)]
    assert [window.start for window in taken] == reached[:-1]
    assert reached[-1] == schedule.calendar.floor(edges[-1])


def test_what_each_kind_of_table_gets(duck):
    duck.daily("t", H)
    duck.monitor("t", time_filter="at")
    duck.monitor("weekly", node={"relation_name": "main.t"}, time_filter="at", time_gradient="week")
    duck.monitor("whole", node={"relation_name": "main.t"})

    def measured(first, last):
        result = duck.run(data_interval=(day(first), day(last)), as_of=f"{day(28)}T02:00")
        return {
            table.name: [w.start.date() for w in table.windows if w.record] or table.reason
            for table in result.tables
        }

    assert measured(27, 28) == {"t": [day(27)], "weekly": [day(21)], "whole": [day(28)]}
    past = measured(22, 23)
    assert (past["t"], past["weekly"]) == ([day(22)], "No week ends in the data interval.")
    assert "only the current period" in past["whole"]
    assert measured(23, 23) == {**past, "weekly": [day(14)]}
    assert measured(28, 28) == measured(27, 28)


def test_a_bad_interval_is_refused(duck):
    with pytest.raises(SettingsError, match="before it starts"):
        duck.run(data_interval=(day(1), day(0)))
    with pytest.raises(SettingsError, match="not both"):
        duck.run(data_interval=(day(0), day(1)), start=day(0))
