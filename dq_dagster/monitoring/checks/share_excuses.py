"""Odd shares that are not worth a finding: the calendar explains them, or another finding has told of them."""

import re
from collections.abc import Sequence
from datetime import timedelta

from dq_dagster.model.finding import Finding
from dq_dagster.model.profile import TRAITS, Profile
from dq_dagster.model.share import COMMONEST, HOURS, NEW_VALUES, OF_VALUES, RARE_VALUES, REPEATS, VALUE
from dq_dagster.model.window import Window
from dq_dagster.monitoring.checks.share_changes import distorts_shares
from dq_dagster.monitoring.detectors.shares.look_back import OddShare

#: The name of a column that may follow the calendar or the load, and such a column's value, such as 2026-Q1.
_NAME_OF_A_PERIOD = re.compile(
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
    is_of_periods = bool(_NAME_OF_A_PERIOD.search(column)) or any(map(_PERIOD.fullmatch, names))
    values = profile.counts[profile.columns.index(column), TRAITS.index("distinct")]
    return is_of_periods and bool(values <= _MOST_PERIODS)


def is_told_by(other: Finding, odd: OddShare) -> bool:
    """Whether another detector's finding already says all that this share would."""
    metric = odd.share.metric
    # A change that has come to stay hides no further fault, unless the column's very values are wrong.
    if not distorts_shares(other) or (other.is_repeat and other.metric != "avg"):
        return False
    if other.column:
        # A category's name says more than its length does.
        return other.column == odd.share.column and not (other.metric == "avg_length" and metric in OF_VALUES)
    if other.metric == "repeated_rows_percent":
        return metric in (REPEATS, COMMONEST)
    if metric not in (VALUE, RARE_VALUES, HOURS) or odd.clock_shift:
        return False
    if odd.rows or other.dimension:
        return True
    if other.metric == "freshness":
        return metric == HOURS
    # An absence is the plainer finding if its rows are the ones that the table lacks.
    return odd.total < (other.expected_low or 0) * (1 - odd.expected)
