"""Which of a table's windows the report shows, and what became of each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from dq_dagster.history.periods import Extent
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.windows.calendar import UTC, Calendar, Moment, parse_moment
from dq_dagster.monitoring.windows.schedule import calendar_of, periods_windows
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.wording.windows import window_label

DEFAULT_DAYS = 90
#: By default a table shows at least this many windows, so that one of quarters has more than a point to draw.
_FEWEST_WINDOWS = 12
#: A window that was due and has no verdict; one from before monitoring began; one of which nothing is expected.
UNCHECKED, LOOK_BACK, NOT_DUE = "unchecked", "look_back", "not_due"


@dataclass(frozen=True)
class Period:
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

    def to_dict(self) -> dict[str, Any]:
        zone = ZoneInfo(self.time_zone)
        local = [(start.astimezone(zone), end.astimezone(zone)) for start, end in self.windows]
        return {
            "grain": self.grain,
            "zone": self.time_zone,
            "starts": [start.isoformat() for start, _ in local],
            "ends": [int(end.timestamp()) for _, end in self.windows],
            "labels": [window_label(start, end) + " (repeated)" * start.fold for start, end in local],
        }


def chosen_extent(settings: TableSettings, extents: Sequence[Extent]) -> Extent | None:
    """Today's gradient and zone, unless the table is only ever measured in explicit windows."""
    own = (e for e in extents if (e.grain, e.time_zone) == (settings.time_gradient, settings.time_zone))
    return next(own, None) or next((extent for extent in extents if _is_explicit(extent)), None)


def due_window(settings: TableSettings, clock: datetime) -> Window:
    """The newest window that should have a verdict by now."""
    calendar, patient = calendar_of(settings), clock - settings.max_delay
    if settings.measures_open_period:
        # A daily run may come at any time of the day.
        return calendar.window_at(patient - min(calendar.typical_length, timedelta(days=1)))
    return periods_windows(settings, patient)[-1]


def timeline_of(
    settings: TableSettings,
    extent: Extent | None,
    span: Window,
    due: Window,
    tried: Sequence[Window],
    records: Sequence[WindowRecord],
) -> WindowAxis:
    """From the table's first window to the last that is due, or that a run has measured or tried to."""
    if extent and _is_explicit(extent):
        return WindowAxis(extent.grain, extent.time_zone, tuple(record.window for record in records))
    start = max(span.start, min([extent.first if extent else due.start, *(window.start for window in tried)]))
    end = min(span.end, max(window.end for window in (due, *tried)))
    return _calendar_timeline(calendar_of(settings), start, end)


def statuses_of(
    timeline: WindowAxis,
    records: Mapping[Window, WindowRecord],
    failed: Collection[Window],
    began: datetime,
    due: Window,
) -> list[str]:
    """`failed` are stretches that could not be measured, and `began` is the start of the table's first verdict."""

    def status(window: Window) -> str:
        record = records.get(window)
        if record and record.status:
            return record.status
        if any(start <= window.start and window.end <= end for start, end in failed):
            return "error"
        if began <= window.start <= due.start:
            return UNCHECKED
        return LOOK_BACK if record else NOT_DUE

    return list(map(status, timeline.windows))


def _is_explicit(extent: Extent) -> bool:
    return extent.grain[0].isdigit()


@lru_cache(maxsize=32)
def _calendar_timeline(calendar: Calendar, start: datetime, end: datetime) -> WindowAxis:
    return WindowAxis(calendar.gradient, calendar.zone.key, tuple(calendar.starting_in(start, end)))
