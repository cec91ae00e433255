"""A table's stored and fresh windows, laid out as arrays over today's series."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dq_dagster.model.series import Segment, SeriesLayout
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.detectors.timeline import Flags, Floats, Timeline
from dq_dagster.monitoring.metrics.plan import Plan
from dq_dagster.monitoring.windows.holidays import holiday_dates
from dq_dagster.monitoring.windows.schedule import Schedule

#: A longer window nearly always holds a holiday, which then says nothing.
_DAYS_WITH_HOLIDAYS = {"hour": 1, "day": 1, "week": 7}


class Grid:
    """Windows are given by their place in `windows`, and series by theirs in the plan."""

    def __init__(
        self,
        plan: Plan,
        schedule: Schedule,
        windows: Sequence[Window],
        records: Mapping[Window, WindowRecord],
    ) -> None:
        self.plan = plan
        self.schedule = schedule
        self.windows = windows
        self.records = [records.get(window) for window in windows]
        self.is_history: Flags = np.array([bool(record and record.is_history) for record in self.records])
        #: Where clocks repeat an hour and the column has no zone, the second window holds the rows of both.
        self.is_doubled = np.zeros(len(windows), bool)
        if schedule.grain == "hour":
            self.is_doubled[1:] = list(map(plan.axis.cannot_hold, windows[:-1]))
        self.is_history &= ~self.is_doubled
        self._columns: dict[int, NDArray[np.intp] | None] = {}
        self._segments: dict[Segment, list[tuple[int, int]]] = {}
        for at, record in enumerate(self.records):
            if record and record.layout.dimensions == plan.layout.dimensions:
                for row, segment in enumerate(record.segments, start=1):
                    self._segments.setdefault(segment, []).append((at, row))

    def record_of(self, window: int) -> WindowRecord:
        """The record of a window that is known to have been measured."""
        record = self.records[window]
        assert record is not None
        return record

    def places(self, segment: Segment | None) -> list[tuple[int, int]]:
        """Each window in which the total or a segment was measured, with its row in that window's values."""
        if segment is None:
            return [(at, 0) for at, record in enumerate(self.records) if record]
        return self._segments[segment]

    def earlier(self, window: int, periods: int) -> int | None:
        """The place of the window that many periods back. Explicit windows may overlap, or leave gaps."""
        if self.schedule.span is None:
            return window - periods if periods <= window else None
        start = self.windows[window].start - periods * self.schedule.span
        return next((at for at, other in enumerate(self.windows) if other.start == start), None)

    def values(self, segment: Segment | None) -> Floats:
        """[window, series]"""
        values = np.full((len(self.windows), len(self.plan.measures)), np.nan)
        for at, row in self.places(segment):
            record = self.record_of(at)
            columns = self._columns_in(record.layout)
            values[at] = (
                record.values[row] if columns is None else np.append(record.values[row], np.nan)[columns]
            )
        return values

    def timeline(self, values: Floats, *, of_segment: bool) -> Timeline:
        return Timeline(
            grain=None if self.schedule.span else self.schedule.calendar.gradient,
            starts=self._starts,
            seconds=self._seconds,
            holidays=self._holidays,
            segment_counts=self._segment_counts if of_segment else np.ones(len(values), np.int64),
            series=self._series,
            values=np.where(self.is_history[:, None], values, np.nan),
            whole_table=self.plan.axis.is_whole,
        )

    def _columns_in(self, layout: SeriesLayout) -> NDArray[np.intp] | None:
        """Where each of today's series is in a stored layout, -1 if absent; None if the layouts are equal."""
        if id(layout) not in self._columns:
            wanted, known = self.plan.layout.series, {series: at for at, series in enumerate(layout.series)}
            same = layout.series == wanted
            self._columns[id(layout)] = (
                None if same else np.array([known.get(series, -1) for series in wanted])
            )
        return self._columns[id(layout)]

    @cached_property
    def _series(self) -> tuple[tuple[str | None, str], ...]:
        return tuple((m.series.column, m.metric.name if m.metric else "custom") for m in self.plan.measures)

    @cached_property
    def _starts(self) -> NDArray[np.datetime64]:
        local = (window.start.astimezone(self.schedule.calendar.zone) for window in self.windows)
        seconds = [
            start.timestamp() + offset.total_seconds()
            for start in local
            if (offset := start.utcoffset()) is not None
        ]
        return np.array(seconds, dtype=np.int64).astype("datetime64[s]")

    @cached_property
    def _seconds(self) -> Floats:
        return np.array([(window.end - window.start).total_seconds() for window in self.windows])

    @cached_property
    def _segment_counts(self) -> NDArray[np.int64]:
        return np.array([max(len(record.segments), 1) if record else 1 for record in self.records], np.int64)

    @cached_property
    def _holidays(self) -> Flags:
        days = self._starts.astype("datetime64[D]")
        years = range(self.windows[0].start.year - 1, self.windows[-1].end.year + 2)
        dates = np.array(sorted(holiday_dates(self.plan.table.settings.holidays, years)), "datetime64[D]")
        flags = np.zeros(len(days), bool)
        for later in range(_DAYS_WITH_HOLIDAYS.get(self.schedule.grain, 0) if len(dates) else 0):
            flags |= np.isin(days + np.timedelta64(later, "D"), dates)
        return flags
