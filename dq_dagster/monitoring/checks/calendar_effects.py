"""What looks odd, but only follows the calendar: a column of months, a holiday, or a change of the clocks."""

import re
from collections.abc import Sequence
from datetime import timedelta

from dq_dagster.model.finding import Finding
from dq_dagster.model.profile import TRAITS, Profile
from dq_dagster.model.series import Series
from dq_dagster.model.share import HOURS, NEW_VALUES, REPEATS
from dq_dagster.model.window import Window, WindowRecord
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
#: The numbers of months, quarters and weeks, in whichever month a company's year begins.
_NUMBERS_OF_PERIODS = range(1, 54)
_STATISTICS = ("min", "max", "avg", "sum", "stddev", "variance")
_LENGTHS = ("min_length", "max_length", "avg_length")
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


def is_turn_of_a_period(finding: Finding, record: WindowRecord) -> bool:
    """Whether an anomaly is about a column that holds the window's own month, year or the like."""
    if finding.metric not in (*_STATISTICS, *_LENGTHS) or not _NAME_OF_A_PERIOD.search(finding.column or ""):
        return False
    values = dict(zip(record.layout.series, record.values[0].tolist(), strict=True))
    # The column's time zone may not be the table's, so the days next to the window count too.
    days = [edge + timedelta(days=shift) for edge in record.window for shift in (-1, 0, 1)]
    if finding.metric in _LENGTHS:
        lengths = {values.get(Series(finding.column, metric)) for metric in ("min_length", "max_length")}
        return lengths <= {len(day.strftime(each)) for day in days for each in ("%B", "%B %Y")}
    low, high = (values.get(Series(finding.column, metric)) for metric in ("min", "max"))
    if low == high and low in _NUMBERS_OF_PERIODS:
        return True
    formats = ("%Y", "%Y%m", "%Y%m%d", "%G%V", "%m", "%V", "%d", "%j")
    numbers = {int(day.strftime(each)) for day in days for each in formats}
    return {low, high} <= numbers | {(day.month + 2) // 3 for day in days}
