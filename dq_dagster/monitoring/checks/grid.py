"""A table's stored and fresh windows, laid out as arrays over today's series."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, tzinfo
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from dq_dagster.model.level import Expectation
from dq_dagster.model.series import Segment, Series, SeriesLayout
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.detectors.timeline import Flags, Floats, Timeline
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.windows.holidays import holiday_dates
from dq_dagster.monitoring.windows.schedule import Schedule

#: A longer window nearly always holds a holiday, which then says nothing.
_DAYS_WITH_HOLIDAYS = {"hour": 1, "day": 1, "week": 7}
#: An empty table counts as new until this many of its windows have been reported.
_WINDOWS_TO_FILL = 7
_OF_NULLS = ("nulls_count", "nulls_percent", "missing_count", "missing_percent")
#: Which of these a column has tells whether it is a number, a text, a boolean or something else.
_TELLING_TYPES = {"avg", "avg_length", "count_true"}


class Grid:
    """One table's windows and series, as arrays.

    Windows are given by their place in `windows`, and series by theirs in the plan.
    """

    def __init__(
        self,
        plan: MetricPlan,
        schedule: Schedule,
        windows: Sequence[Window],
        records: Mapping[Window, WindowRecord],
        to_judge: Collection[Window],
    ) -> None:
        self.plan = plan
        self.schedule = schedule
        self.windows = windows
        self.records = [records.get(window) for window in windows]
        self.starts: list[datetime] = [window.start for window in windows]
        self.to_judge = [at for at, window in enumerate(windows) if window in to_judge and window in records]
        #: Whether the window gets a verdict now, or got one from an earlier run.
        self.is_reported: Flags = np.array([bool(record and record.status) for record in self.records])
        self.is_reported[self.to_judge] = True
        self._local_starts, self._seconds = _times_of(tuple(windows), schedule.calendar.zone)
        self.place_of = {series: at for at, series in enumerate(plan.layout.series)}
        self.is_history: Flags = np.array([bool(record and record.is_history) for record in self.records])
        #: Where clocks repeat an hour and the column has no zone, the second window holds the rows of both.
        self.is_doubled = np.zeros(len(windows), bool)
        if schedule.grain == "hour":
            self.is_doubled[1:] = list(map(plan.axis.cannot_hold, windows[:-1]))
        self.is_history &= ~self.is_doubled
        self._columns: dict[int, NDArray[np.intp] | None] = {}
        self._rows: dict[Segment | None, dict[int, int]] = {
            None: {at: 0 for at, record in enumerate(self.records) if record}
        }
        for at, record in enumerate(self.records):
            if record and record.layout.dimensions == plan.layout.dimensions:
                for row, segment in enumerate(record.segments, start=1):
                    self._rows.setdefault(segment, {})[at] = row

    def record_of(self, window: int) -> WindowRecord:
        """The record of a window that is known to have been measured."""
        record = self.records[window]
        assert record is not None
        return record

    def places(self, segment: Segment | None) -> Mapping[int, int]:
        """Each window in which the total or a segment was measured, with its row in that window's values."""
        return self._rows[segment]

    def earlier(self, window: int, periods: int) -> int | None:
        """The place of the window that many periods back. Explicit windows may overlap, or leave gaps."""
        if self.schedule.span is None:
            return window - periods if periods <= window else None
        start = self.windows[window].start - periods * self.schedule.span
        return next((at for at, other in enumerate(self.windows) if other.start == start), None)

    def values(self, segment: Segment | None) -> Floats:
        """[window, series] As last measured."""
        values = np.full((len(self.windows), len(self.plan.measures)), np.nan)
        for at, row in self.places(segment).items():
            record = self.record_of(at)
            values[at] = self._as_planned(record.layout, record.values[row])
        return values

    def timeline(
        self, segment: Segment | None, values: Floats, expectations: Sequence[Expectation]
    ) -> Timeline:
        """The segment's `values` as detectors take them."""
        taught, kind = values.copy(), "missing_window" if segment is None else "anomaly"
        for at, row in self.places(segment).items():
            record = self.record_of(at)
            if record.earlier_values is not None:
                taught[at] = self._as_planned(record.layout, record.values_to_learn_from[row])
            # An empty window that was called expected must not teach that the table may be empty.
            if (
                expectations
                and not values[at, 0]
                and any(each.covers_series(kind, None, "row_count", self.starts[at]) for each in expectations)
            ):
                taught[at] = np.nan
        judged, taught = (
            np.where(self.is_history[:, None] & np.isfinite(v), v, np.nan) for v in (values, taught)
        )
        return Timeline(
            grain=None if self.schedule.span else self.schedule.grain,
            starts=self._local_starts,
            seconds=self._seconds,
            holidays=self.holidays,
            segment_counts=np.ones(len(values), np.int64) if segment is None else self._segment_counts,
            series=self._series,
            values=judged,
            taught=taught,
            whole_table=self.plan.axis.is_whole,
        )

    def may_await_rows(self, window: int) -> bool:
        """Whether a table in which no row has ever been seen may simply be new. A filter is the likelier cause."""
        return not self.plan.table.settings.where and self.is_reported[:window].sum() < _WINDOWS_TO_FILL

    def why_no_rows(self) -> str:
        """Why nothing can be judged, for a table in which no row has ever been seen."""
        settings = self.plan.table.settings
        if settings.where:
            return "No row matches the table's filter (dq_where), so there is nothing to judge."
        if self.plan.axis.is_whole:
            return "The table is empty, so there is nothing to judge."
        return "The table has no rows up to the end of this window, so there is nothing to judge."

    def _as_planned(self, layout: SeriesLayout, values: Floats) -> Floats:
        """One row of a stored window, in the order of today's series. NaN where it lacks one."""
        if id(layout) not in self._columns:
            is_same = layout.series == self.plan.layout.series
            self._columns[id(layout)] = (
                None if is_same else _find_series(self.plan.layout.series, layout.series)
            )
        columns = self._columns[id(layout)]
        return values if columns is None else np.append(values, np.nan)[columns]

    @cached_property
    def _series(self) -> tuple[tuple[str | None, str], ...]:
        return tuple((m.series.column, m.metric.name if m.metric else "custom") for m in self.plan.measures)

    @cached_property
    def _segment_counts(self) -> NDArray[np.int64]:
        return np.array([max(len(record.segments), 1) if record else 1 for record in self.records], np.int64)

    @cached_property
    def holidays(self) -> Flags:
        """[window] Whether the window holds a holiday."""
        days = self._local_starts.astype("datetime64[D]")
        years = range(self.windows[0].start.year - 1, self.windows[-1].end.year + 2)
        dates = np.array(sorted(holiday_dates(self.plan.table.settings.holidays, years)), "datetime64[D]")
        flags = np.zeros(len(days), bool)
        for later in range(_DAYS_WITH_HOLIDAYS.get(self.schedule.grain, 0) if len(dates) else 0):
            flags |= np.isin(days + np.timedelta64(later, "D"), dates)
        return flags


@lru_cache(maxsize=32)
def _times_of(windows: tuple[Window, ...], zone: tzinfo) -> tuple[NDArray[np.datetime64], Floats]:
    """[window] The starts on the zone's clocks, and the lengths in seconds. Most tables of a run share them."""
    local = (window.start.astimezone(zone) for window in windows)
    seconds = [
        start.timestamp() + offset.total_seconds()
        for start in local
        if (offset := start.utcoffset()) is not None
    ]
    lengths = np.array([(window.end - window.start).total_seconds() for window in windows])
    return np.array(seconds, dtype=np.int64).astype("datetime64[s]"), lengths


def _find_series(wanted: Sequence[Series], stored: Sequence[Series]) -> NDArray[np.intp]:
    """Where each wanted series is among the stored ones, or -1.

    A column that has appeared while another of its type has gone may be that one, renamed. It takes over
    the other's history of nulls, so that a rename after which it is no longer filled is found.
    """
    places = {series: at for at, series in enumerate(stored)}
    now, before = _types_by_column(wanted), _types_by_column(stored)
    gone = [column for column in before if column not in now]
    for column in (column for column in now if column not in before):
        if old := next((old for old in gone if before[old] == now[column]), None):
            gone.remove(old)
            inherited = (Series(old, metric) for metric in _OF_NULLS if Series(old, metric) in places)
            places |= {series._replace(column=column): places[series] for series in inherited}
    return np.array([places.get(series, -1) for series in wanted])


def _types_by_column(layout: Sequence[Series]) -> dict[str, set[str]]:
    """For each column, those of its metrics that tell its type."""
    metrics: dict[str, set[str]] = {}
    for column, metric, _ in layout:
        if column:
            metrics.setdefault(column, set()).update({metric} & _TELLING_TYPES)
    return metrics
