"""Which windows of a table a run is about."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise
from zoneinfo import ZoneInfo

from dq_dagster.errors import SettingsError
from dq_dagster.model.moments import UTC, Moment, parse_moment
from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.calendar import MAX_WINDOWS, Calendar
from dq_dagster.project.config.rules import BoundsRule
from dq_dagster.project.config.settings import ProjectSettings, TableSettings


class FollowUp(Enum):
    """Whether a run also judges the windows that earlier runs missed, and watches the table's past.

    A scheduler's run for an older window is a backfill, and follows nothing up.
    """

    NEVER = auto()
    IF_NEWEST = auto()
    ALWAYS = auto()


@dataclass(frozen=True)
class WindowRequest:
    """The first that is given decides: partitions, an interval, a range, the window vars, the periods settings."""

    #: The starts of an orchestrator's partitions, which need not be consecutive.
    partitions: Sequence[datetime] | None = None
    #: The span of a partition of the table itself, which may be cut otherwise than its windows.
    overlapping: Window | None = None
    #: A scheduler's. It stands for the windows that end in it, so that adjoining intervals take each window once.
    data_interval: Window | None = None
    start: Moment | None = None
    end: Moment | None = None
    incremental: bool = False
    #: Cuts the range into windows of this length, whatever the tables' grains.
    interval: timedelta | None = None
    #: A range that reaches today stands for the current period of a table that is measured whole, as in re_data.
    includes_whole_tables: bool = False


@dataclass(frozen=True)
class Schedule:
    calendar: Calendar
    #: To measure and report, oldest first.
    windows: Sequence[Window]
    #: Asked for, but not to be measured; with the reason.
    skipped: Mapping[Window, str] = field(default_factory=dict)
    #: The length of an explicit window that is not one of the calendar's.
    span: timedelta | None = None
    follow_up: FollowUp = FollowUp.NEVER
    #: Set if missed windows were taken up: before this time, every window is either judged or among `windows`.
    judged_before: datetime | None = None

    @cached_property
    def asked(self) -> frozenset[Window]:
        return frozenset(self.windows)

    @property
    def grain(self) -> str:
        return self.calendar.grain if self.span is None else f"{self.span.total_seconds():.0f}s"

    @property
    def typical_length(self) -> timedelta:
        return self.span or self.calendar.typical_length

    def skipping(self, windows: Iterable[Window], reason: str) -> "Schedule":
        skipped = {**self.skipped, **dict.fromkeys(windows, reason)}
        return replace(
            self, windows=[window for window in self.windows if window not in skipped], skipped=skipped
        )


def calendar_of(settings: TableSettings) -> Calendar:
    return Calendar(settings.time_gradient, ZoneInfo(settings.time_zone))


def schedule_for(
    settings: TableSettings, project: ProjectSettings, request: WindowRequest, clock: datetime
) -> Schedule:
    calendar = calendar_of(settings)
    schedule_request = _schedule_whole_table if settings.whole_table else _schedule_dated_rows
    if schedule := schedule_request(settings, request, clock):
        return schedule
    if project.time_window_start and project.time_window_end:
        names = ("time_window_start", "time_window_end")
        window = Window(*read_range(project.time_window_start, project.time_window_end, calendar.zone, names))
        span = None if window == calendar.window_at(window.start) else window.end - window.start
        return Schedule(calendar, [window], span=span)
    return by_periods(settings, request, clock)


def _schedule_dated_rows(settings: TableSettings, request: WindowRequest, clock: datetime) -> Schedule | None:
    """The windows that a request names, for a table that is measured by window. None if it names none."""
    calendar = calendar_of(settings)
    if request.partitions is not None:
        asked = sorted(set(map(calendar.window_at, request.partitions)))
    elif request.overlapping:
        asked = calendar.starting_in(calendar.floor(request.overlapping.start), request.overlapping.end)
    elif request.data_interval:
        start, end = request.data_interval
        if start == end:
            return by_periods(settings, request, min(end, clock))
        asked = calendar.starting_in(calendar.floor(start), calendar.floor(end))
    elif request.start is None:
        return None
    elif request.interval and request.end is not None:
        asked = _cut(*read_range(request.start, request.end, calendar.zone), request.interval, calendar.zone)
        return _skip_future(schedule_of(settings, asked), clock)
    else:
        asked = calendar.starting_in(*_read_request_range(settings, request.start, request.end, clock))
    is_scheduled = request.partitions or request.overlapping or request.data_interval
    follow_up = FollowUp.IF_NEWEST if is_scheduled else FollowUp.NEVER
    return _skip_future(Schedule(calendar, asked, follow_up=follow_up), clock)


def _schedule_whole_table(
    settings: TableSettings, request: WindowRequest, clock: datetime
) -> Schedule | None:
    """The windows that a request names, for a table that is measured whole. None if it names none."""
    calendar = calendar_of(settings)
    if request.partitions is not None:
        is_present, asked = False, sorted(set(map(calendar.window_at, request.partitions)))
    elif request.data_interval:
        start, end = request.data_interval
        # The table has no past to measure, so it is left to the scheduler's newest run.
        is_present = clock < end + (end - start) or calendar.floor(clock) <= end
        ending = calendar.starting_in(calendar.floor(start), calendar.floor(end))
        asked = ending if start < end else [calendar.window_at(end)]
    elif request.start is None:
        return None
    else:
        start, end = _read_request_range(settings, request.start, request.end, clock)
        is_present = request.includes_whole_tables and start <= clock < end + timedelta(days=1)
        asked = calendar.starting_in(start, end)
    schedule = _skip_future(Schedule(calendar, [calendar.window_at(clock)] if is_present else asked), clock)
    reason = "The table is measured whole (current_time), so only the current period can be measured."
    return schedule.skipping((window for window in schedule.windows if window.end <= clock), reason)


def _skip_future(schedule: Schedule, clock: datetime) -> Schedule:
    return schedule.skipping((w for w in schedule.windows if w.start > clock), "The window has not begun.")


def _read_request_range(
    settings: TableSettings, start: Moment, end: Moment | None, clock: datetime
) -> tuple[datetime, datetime]:
    zone = ZoneInfo(settings.time_zone)
    if end is None:
        return parse_moment(start, zone, "--start"), periods_windows(settings, clock)[-1].end
    return read_range(start, end, zone)


def schedule_of(settings: TableSettings, windows: Sequence[Window]) -> Schedule:
    """Windows of one length, on whichever calendar has them all, and otherwise as explicit ones."""
    own = calendar_of(settings)
    for calendar in (own, *(Calendar(grain, own.zone) for grain in ("hour", "day", "week"))):
        if all(window == calendar.window_at(window.start) for window in windows):
            return Schedule(calendar, windows)
    start, end = (edge.astimezone(own.zone) for edge in windows[0])
    # Times of one zone subtract as on the wall, which keeps whole days whole when the clocks change.
    return Schedule(
        own, windows, span=end - start if start.time() == end.time() else windows[0].end - windows[0].start
    )


def parse_interval(text: str) -> timedelta:
    if not (match := re.fullmatch(r"(days|hours):([1-9]\d{0,4})", text.strip())):
        raise SettingsError(f"--interval '{text}' is not a length of time. Write it like days:1 or hours:6.")
    return timedelta(**{match[1]: int(match[2])})


def periods_windows(settings: TableSettings, clock: datetime, *, incremental: bool = False) -> list[Window]:
    """The windows that the periods settings give, counted back from the clock."""
    calendar = calendar_of(settings)
    if settings.whole_table:
        return [calendar.window_at(clock)]
    choices = (
        settings.incremental_time_window_periods if incremental else None,
        settings.time_window_periods,
        settings.excluded_recent_periods,
    )
    periods = next(choice for choice in choices if choice is not None)
    return calendar.starting_in(
        calendar.shift(clock, -periods), calendar.shift(clock, 1 - settings.excluded_recent_periods)
    )


def read_range(
    start: Moment, end: Moment, zone: tzinfo, names: tuple[str, str] = ("--start", "--end")
) -> tuple[datetime, datetime]:
    first, last = parse_moment(start, zone, names[0]), parse_moment(end, zone, names[1])
    if first >= last:
        raise SettingsError(f"{names[1]} ({end}) must be after {names[0]} ({start}); the end is exclusive.")
    return first, last


def check_moments(start: Moment | None, end: Moment | None) -> None:
    """Refuse a bad range once, rather than once for each table's time zone."""
    if start and end:
        read_range(start, end, UTC)
    elif only := start or end:
        parse_moment(only, UTC, "--start" if start else "--end")


def _cut(start: datetime, end: datetime, interval: timedelta, zone: ZoneInfo) -> list[Window]:
    """Every window that starts in the range. The last may pass its end."""
    if (end - start) / interval > MAX_WINDOWS:
        raise SettingsError(
            f"--interval cuts the range into more than {MAX_WINDOWS:,} windows, the most that one run covers."
        )
    first, edges = start if interval.seconds else start.astimezone(zone), [start]
    while edges[-1] < end:
        edges.append((first + len(edges) * interval).astimezone(UTC))
    return list(map(Window._make, pairwise(edges)))


def by_periods(settings: TableSettings, request: WindowRequest, clock: datetime) -> Schedule:
    calendar = calendar_of(settings)
    windows = periods_windows(settings, clock, incremental=request.incremental)
    if settings.whole_table:
        return Schedule(calendar, windows)
    if settings.blocking and any(
        isinstance(rule, BoundsRule) and rule.max is not None for rule in settings.rules
    ):
        # Rows that were built just now can already break a ceiling, and should not travel on.
        windows = sorted({*windows, calendar.window_at(clock)})
    return Schedule(calendar, windows, follow_up=FollowUp.ALWAYS)
