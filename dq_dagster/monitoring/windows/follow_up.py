"""Which earlier windows a run looks at besides those that it was asked for."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.windows.schedule import Schedule

#: The most missed windows that one run takes up.
MOST_MISSED = 10_000
#: A window with a finding is measured on every run for this long, or for two windows if that is longer.
_RECHECK_TIME = timedelta(days=7)


def start_of_missed(schedule: Schedule, judged_until: datetime) -> datetime:
    """Where a run begins to look for windows that have no verdict."""
    calendar = schedule.calendar
    return max(calendar.floor(judged_until), calendar.shift(schedule.windows[0].start, -MOST_MISSED))


def find_missed(schedule: Schedule, start: datetime, stored: Iterable[WindowRecord]) -> list[Window]:
    """The windows from `start` up to the schedule's own that were not judged after they had ended."""
    judged = {record.window for record in stored if record.is_judged}
    return [w for w in schedule.calendar.starting_in(start, schedule.windows[0].start) if w not in judged]


def advance(judged_until: datetime, done: Iterable[Window]) -> datetime:
    """Move the time up to which every window has a verdict over those that follow it without a gap."""
    for window in sorted(done):
        if window.start <= judged_until < window.end:
            judged_until = window.end
    return judged_until


def start_of_interest(schedule: Schedule, watched_periods: int | None) -> datetime:
    """The start of the oldest window that a run may judge. `watched_periods` is None if it follows nothing up."""
    if watched_periods is None:
        return schedule.windows[0].start
    return min(_start_of_rechecks(schedule), _start_of_watch(schedule, watched_periods))


def _start_of_rechecks(schedule: Schedule) -> datetime:
    newest = schedule.windows[-1].start
    return min(newest - _RECHECK_TIME, schedule.calendar.shift(newest, -2))


def find_rechecks(
    schedule: Schedule, stored: Mapping[Window, WindowRecord], clock: datetime, still_wrong: Iterable[Window]
) -> list[Window]:
    """Windows that are measured in full again: those with a recent finding, and those that were still open.

    However old it is, so is the last window of each stretch that keeps an incident open. Its repair leads to the rest.
    """
    since, awaited_ends = _start_of_rechecks(schedule), {stretch.end for stretch in still_wrong}

    def is_due(record: WindowRecord) -> bool:
        if record.restated_at and record.restated_at >= clock - _RECHECK_TIME:
            return True
        was_open = bool(record.status) and not record.complete
        has_finding = record.is_troubled and record.rows_after_purge is None
        is_wanted = record.window.start >= since or record.window.end in awaited_ends
        return is_wanted and (has_finding or was_open)

    return [w for w, r in stored.items() if w.end <= clock and w not in schedule.asked and is_due(r)]


def _start_of_watch(schedule: Schedule, periods: int) -> datetime:
    return schedule.calendar.shift(schedule.windows[0].start, -periods)


def find_watched(
    schedule: Schedule, periods: int, stored: Mapping[Window, WindowRecord], measured: Iterable[Window]
) -> list[Window]:
    """The stored windows whose rows are counted again. Those that are `measured` anyway are left out."""
    since, measured = _start_of_watch(schedule, periods), set(measured)
    return [
        window
        for window, record in stored.items()
        if periods and window.start >= since and window not in measured
        # An empty window that nobody judged is the look-back's to fill.
        if record.complete and (record.rows or record.status)
    ]
