"""What looks odd, but only follows the calendar: a column of months, a holiday, or a change of the clocks."""

import re
from collections.abc import Sequence
from datetime import timedelta

from dq_dagster.model.profile import TRAITS, Profile
from dq_dagster.model.share import HOURS, NEW_VALUES, REPEATS
from dq_dagster.model.window import Window
from dq_dagster.monitoring.detectors.shares.look_back import OddShare

#: The name of a column that may follow the calendar or the load, and such a column's value, such as 2026-Q1.
NAME_OF_A_PERIOD = re.compile(
    r"(^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(year|yr|ym|quarter|qtr|month|mon|week|wk|day|weekday|date|dt|period|season|holiday|batch|run|load)"
    r"(_?(id|key|name|no|num|number|of\w+))?$",
    re.IGNORECASE,
)
_PERIOD = re.compile(r"(19|20)\d\d([-/_ ]?[QWM]?\d\d?){0,2}")
#: A column that follows the calendar has at most this many values in one window.
_MOST_PERIODS = 3
#: Clocks are changed in these months.
_DAYLIGHT_SAVING = (3, 4, 9, 10, 11)


def follows_calendar(
    odd: OddShare, names: Sequence[str], profile: Profile, window: Window, *, is_holiday: bool
) -> bool:
    """Whether the date explains the share. `names` are those of its values, as far as they are known."""
    column, metric, _ = odd.share
    if is_holiday and metric not in (NEW_VALUES, REPEATS):
        return True
    if metric == HOURS:
        # On the day of the change an hour is missing. After it, people's day has moved against a table in UTC.
        has_lost_an_hour = bool((window.end - window.start) % timedelta(days=1))
        return has_lost_an_hour or (abs(odd.clock_shift) == 1 and window.start.month in _DAYLIGHT_SAVING)
    is_of_periods = bool(NAME_OF_A_PERIOD.search(column)) or any(map(_PERIOD.fullmatch, names))
    values = profile.counts[profile.columns.index(column), TRAITS.index("distinct")]
    return is_of_periods and bool(values <= _MOST_PERIODS)
