"""Which of a table's windows the report shows, and what became of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from dq_dagster.history.periods import Extent
from dq_dagster.model.moments import UTC, Moment, parse_moment
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.state import is_explicit
from dq_dagster.monitoring.windows.calendar import Calendar
from dq_dagster.monitoring.windows.schedule import calendar_of
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.wording.windows import window_label

DEFAULT_DAYS = 90
#: By default a table shows at least this many windows, so that one of quarters has more than a point to draw.
_FEWEST_WINDOWS = 12
#: A window that was due and has no verdict; one from before monitoring began; one of which nothing is expected.
UNCHECKED, LOOK_BACK, NOT_DUE = "unchecked", "look_back", "not_due"


@dataclass(frozen=True)
class ReportRange:
    """The report's range. A time without an offset is read in each table's own zone."""

    start: Moment | None
    end: Moment
    now: datetime

    def in_zone(self, zone: tzinfo = UTC) -> Window:
        end = parse_moment(self.end, zone, "--end")
        start = self.start or end.astimezone(zone).date() - timedelta(days=DEFAULT_DAYS)
        return Window(parse_moment(start, zone, "--start"), min(end, self.now))

    def for_windows(self, calendar: Calendar) -> Window:
        start, end = self.in_zone(calendar.zone)
        return Window(start if self.start else min(start, calendar.shift(end, -_FEWEST_WINDOWS)), end)


@dataclass(frozen=True)
class WindowAxis:
    """Windows of one grain and zone. Most tables share theirs with others."""

    grain: str
    time_zone: str
    windows: tuple[Window, ...]

    def page_data(self) -> dict[str, Any]:
        zone = ZoneInfo(self.time_zone)
        local = [(start.astimezone(zone), end.astimezone(zone)) for start, end in self.windows]
        return {
            "grain": self.grain,
            "zone": self.time_zone,
            "starts": [start.isoformat() for start, _ in local],
            "ends": [int(end.timestamp()) for _, end in self.windows],
            "labels": [window_label(start, end) + " (repeated)" * start.fold for start, end in local],
        }


def timeline_of(
    settings: TableSettings,
    extent: Extent | None,
    span: Window,
    due: Window,
    tried: Sequence[Window],
    records: Sequence[WindowRecord],
) -> WindowAxis:
    """The windows to show: from the table's first to the last that is due, or that a run has tried to measure."""
    if extent and is_explicit(extent):
        return WindowAxis(extent.grain, extent.time_zone, tuple(record.window for record in records))
    start = max(span.start, min([extent.first if extent else due.start, *(window.start for window in tried)]))
    end = min(span.end, max(window.end for window in (due, *tried)))
    return _calendar_timeline(calendar_of(settings), start, end)


@lru_cache(maxsize=32)
def _calendar_timeline(calendar: Calendar, start: datetime, end: datetime) -> WindowAxis:
    return WindowAxis(calendar.grain, calendar.zone.key, tuple(calendar.starting_in(start, end)))
