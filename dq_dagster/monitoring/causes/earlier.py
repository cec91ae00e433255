"""Choosing the earlier windows that show what to expect of a window."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import count, islice

from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.calendar import Calendar

#: How many windows a group has: of the same time of the week, and of any other kind.
_WEEKS, _OTHERS = 6, 7
#: From this many rows on, fewer windows show the mix well enough.
_MANY_ROWS, _WEEKS_IF_LARGE, _OTHERS_IF_LARGE = 200_000, 3, 5
#: How many more windows are tried, in place of those that are of no use.
_SPARES = 7


def find_earlier(
    window: Window,
    calendar: Calendar,
    rows_in: Callable[[Window], int | None],
    before: datetime | None = None,
) -> tuple[tuple[Window, ...], ...]:
    """Groups of earlier windows, the most alike first: the same weekday, the same hour, and simply the newest.

    Args:
        window: The window to explain.
        calendar: The table's.
        rows_in: How many rows a window has, or None if that is not known. It is 0 for one that is of no use.
        before: Only windows that end by then are taken, if the trouble began before the window.

    Returns:
        The groups, each newest first. A large window gets fewer and smaller ones.
    """

    def take(steps: Iterator[Window], most: int) -> tuple[Window, ...]:
        in_time = (each for each in steps if each.end <= (before or window.start))
        return tuple(islice((each for each in islice(in_time, most + _SPARES) if rows_in(each) != 0), most))

    def days_back(days: int) -> Iterator[Window]:
        local = window.start.astimezone(calendar.zone)
        return (calendar.window_at(local - timedelta(days=days * step)) for step in count(1))

    if window != calendar.window_at(window.start):
        length = window.end - window.start
        return (take((Window(*(edge - step * length for edge in window)) for step in count(1)), _OTHERS),)
    is_large = (rows_in(window) or 0) >= _MANY_ROWS
    weeks, others = (_WEEKS_IF_LARGE, _OTHERS_IF_LARGE) if is_large else (_WEEKS, _OTHERS)
    weekly = take(days_back(7), weeks) if calendar.grain in ("hour", "day") else ()
    if is_large and len(weekly) == weeks and all(map(rows_in, weekly)):
        return (weekly,)
    daily = take(days_back(1), others) if calendar.grain == "hour" else ()
    newest = take((calendar.window_at(calendar.shift(window.start, -step)) for step in count(1)), others)
    return tuple(filter(None, (weekly, daily, newest)))
