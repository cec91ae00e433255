"""Which earlier windows a verdict needs, and which of them the history lacks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache

import numpy as np

from dq_dagster.model.profile import NO_PROFILE
from dq_dagster.model.series import SeriesLayout
from dq_dagster.model.window import RequiredHistory, Window, WindowRecord
from dq_dagster.monitoring.traces import WINDOWS_SHOWN
from dq_dagster.monitoring.windows.calendar import Calendar
from dq_dagster.monitoring.windows.follow_up import start_of_interest
from dq_dagster.monitoring.windows.schedule import FollowUp, Schedule, WindowRequest, by_periods
from dq_dagster.project.config.settings import TableSettings

#: How many windows back an empty one is measured again, in case its rows were late.
_GAPS_RETRIED = 14


def earliest_needed(schedule: Schedule, first: datetime, depth: int) -> datetime:
    """The start of the oldest window that the verdicts from `first` on may rest on."""
    return first - depth * schedule.span if schedule.span else schedule.calendar.shift(first, -depth)


def required_history(
    settings: TableSettings, schedule: Schedule, depth: int, clock: datetime
) -> RequiredHistory:
    """The stored windows that pruning must keep: enough for this run's windows, and for an ordinary next run."""
    ordinary = replace(by_periods(settings, WindowRequest(), clock), calendar=schedule.calendar)
    watched = settings.watch_periods if ordinary.follow_up is FollowUp.ALWAYS and not schedule.span else None
    first = min(schedule.windows[0].start, start_of_interest(ordinary, watched))
    before_a_finding = (max(depth, WINDOWS_SHOWN) + 1) * schedule.typical_length
    return RequiredHistory(earliest_needed(schedule, first, depth), before_a_finding)


def lay_out(
    schedule: Schedule, to_judge: Sequence[Window], depth: int, stored: Iterable[Window]
) -> Sequence[Window]:
    """The windows to judge, and those before and between them, oldest first."""
    if schedule.span:
        return [*(window for window in stored if window < to_judge[0]), *to_judge]
    calendar = schedule.calendar
    return _windows_between(calendar, calendar.shift(to_judge[0].start, -depth), to_judge[-1].end)


@lru_cache(maxsize=32)
def _windows_between(calendar: Calendar, start: datetime, end: datetime) -> Sequence[Window]:
    """The windows that start in a range. It is cached, as most tables of a run ask for the same ones."""
    return tuple(calendar.starting_in(start, end))


def find_lacking(
    timeline: Sequence[Window],
    reported: Sequence[Window],
    depth: int,
    stored: Mapping[Window, WindowRecord],
    layout: SeriesLayout,
    *,
    is_profiled: bool = False,
) -> list[Window]:
    """The windows, up to `depth` before a reported one, that must be measured to serve as history."""
    # While a table has no rows at all, its past may yet be loaded.
    has_begun = any(record.begun for record in stored.values())
    outdated = {
        key: _lacks_series(old, layout)
        for key, old in {id(r.layout): r.layout for r in stored.values()}.items()
    }
    is_reported, found, reach = set(reported), [], 0
    for window in reversed(timeline):
        if window in is_reported:
            reach = depth
        elif reach:
            reach -= 1
            record = stored.get(window)
            if (
                record is None
                or not (record.complete and has_begun)
                or (record.begun and outdated[id(record.layout)])
                or (record.begun and is_profiled and not record.profile)
                or (depth - reach <= _GAPS_RETRIED and _is_unjudged_gap(record))
            ):
                found.append(window)
    return found[::-1]


def last_filled(stored: Mapping[Window, WindowRecord], before: datetime) -> datetime | None:
    """The start of the newest stored window that had rows and ended by then."""
    return max(
        (w.start for w, record in stored.items() if w.end <= before and record.rows_left), default=None
    )


def mark_begun(stored: Mapping[Window, WindowRecord], fresh: WindowRecord) -> WindowRecord:
    """Carry over from the history that the table has had rows.

    A table that has been emptied looks as if it had never begun, but the history knows better.
    """
    if fresh.begun or not any(record.begun and window <= fresh.window for window, record in stored.items()):
        return fresh
    return replace(fresh, begun=True)


def add_missing_series(stored: WindowRecord | None, fresh: WindowRecord) -> WindowRecord:
    """A look-back window with the series that it lacked. What was stored stays: the table may have moved on."""
    if stored is None:
        return fresh
    if not stored.is_history or _is_unjudged_gap(stored):
        return replace(fresh, begun=fresh.begun or stored.begun)
    same_dimensions = stored.layout.dimensions == fresh.layout.dimensions
    series = tuple(dict.fromkeys((*stored.layout.series, *fresh.layout.series)))
    segments = stored.segments if same_dimensions or not fresh.layout.dimensions else fresh.segments
    dimensions = fresh.layout.dimensions or stored.layout.dimensions
    values = np.full((1 + len(segments), len(series)), np.nan)
    # Rows that have been deleted since would make the new series look like an outage.
    has_its_rows = stored.rows_after_purge is None and (fresh.rows or not stored.rows)
    if has_its_rows:
        columns = {key: at for at, key in enumerate(series)}
        rows = {segment: at for at, segment in enumerate((None, *fresh.segments))}
        for at, segment in enumerate((None, *segments)):
            if segment in rows:
                values[at, [columns[key] for key in fresh.layout.series]] = fresh.values[rows[segment]]
    kept = len(values) if dimensions == stored.layout.dimensions else 1
    values[:kept, : len(stored.layout.series)] = stored.values[:kept]
    bands = np.full((2, *values.shape), np.nan)
    if stored.bands is not None:
        bands[:, :kept, : len(stored.layout.series)] = stored.bands[:, :kept]
    earlier = values.copy()
    if stored.earlier_values is not None:
        earlier[:kept, : len(stored.layout.series)] = stored.earlier_values[:kept]
    return replace(
        stored,
        earlier_values=None if stored.earlier_values is None else earlier,
        layout=SeriesLayout(series, dimensions),
        segments=segments,
        left_out=stored.left_out if dimensions == stored.layout.dimensions else fresh.left_out,
        values=values,
        bands=None if stored.bands is None else bands,
        profile=stored.profile or (fresh.profile and (fresh.profile if has_its_rows else NO_PROFILE)),
    )


def _is_unjudged_gap(record: WindowRecord) -> bool:
    """Whether a stored window is empty and was never judged.

    An empty window that was only looked back on has no finding that would get it measured again.
    """
    return record.begun and record.status is None and not record.rows


def _lacks_series(stored: SeriesLayout, wanted: SeriesLayout) -> bool:
    """Whether a stored window lacks a planned series. A new column does not count, as it was NULL in the past."""
    if wanted.dimensions and stored.dimensions != wanted.dimensions:
        return True
    columns = {series.column for series in stored.series}
    return any(series.column in columns for series in set(wanted.series).difference(stored.series))
