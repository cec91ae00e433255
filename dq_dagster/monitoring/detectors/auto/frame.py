"""What all the series of a table have in common: its calendar and its row counts."""

from collections.abc import Sequence

import numpy as np

from dq_dagster.monitoring.detectors.auto.memory import memory_for, same_day_of_month, same_phase
from dq_dagster.monitoring.detectors.auto.parameters import Parameters
from dq_dagster.monitoring.detectors.rolling import Array, Indices, Ranked, total
from dq_dagster.monitoring.detectors.timeline import Flags, Timeline

#: The arithmetic is single precision, which sorts four times faster. A larger value than this is ignored.
_LARGEST = 1e36
_FEWEST_WINDOWS = 7


class Frame:
    """The timelines of some segments of a table, which have the same windows. Only `series` are read."""

    def __init__(
        self,
        timelines: Sequence[Timeline],
        series: Indices,
        look_back: int,
        first: int,
        parameters: Parameters,
    ) -> None:
        self.timeline = timeline = timelines[0]
        grain, starts = timeline.grain, timeline.starts
        self.look_back, self.parameters = look_back, parameters
        self.memory = memory = memory_for(grain, look_back)
        #: The first window to judge.
        self.first = first
        #: [segment, series, window] What is learnt from, and [segment, series, judged window] what is judged.
        self.history = np.stack([each.history.T[series] for each in timelines])
        self.values = np.stack([each.values[first:].T[series] for each in timelines])
        self.rows, self.judged_rows = self.history[:, :1], self.values[:, :1]
        #: [window] Whether the window is a holiday. Longer windows nearly all hold one, and are never marked.
        self.holidays = timeline.holidays & (grain in ("hour", "day") and not timeline.whole_table)
        #: [window] Each window's length over the average length, so that a short February is no anomaly.
        average = None if timeline.whole_table else memory.seconds
        self.lengths = timeline.seconds / average if average else np.ones(len(starts))
        #: [segment, 1, window] The median row count of the windows before.
        self.usual_rows = Ranked.of_earlier(self.teaching(self.rows), memory.level).median()
        #: For each of the memory's seasons, the [window, cycle] earlier windows at the same point of it.
        self.phases = [same_phase(grain, starts, s.period, s.cycles, memory.slack) for s in memory.seasons]
        #: [way, window, month] Days back to the same day of earlier months; None unless windows are days.
        self.month_lags = same_day_of_month(starts) if grain == "day" else None
        #: [judged window] How many times a day one metric can raise a false alert: once per segment and window.
        self.chances = (24.0 if grain == "hour" else 1.0) * np.maximum(timeline.segment_counts[first:], 1)
        #: A short look-back needs fewer, so that one gap does not send the table back to learning.
        self.windows_needed = min(memory.ready, max(look_back * 3 // 4, _FEWEST_WINDOWS))

    def teaching(self, values: Array) -> Array:
        """The values that a band may be learnt from, those of ordinary windows with rows, and NaN for the others."""
        teaches = (self.rows > 0) & ~self.holidays & (np.abs(values) < _LARGEST)
        return np.where(teaches, values, np.nan).astype(np.float32, order="C")

    def find_ready(self) -> Flags:
        """[segment, 1, judged window] Whether there is enough history to judge the window at all."""
        first, look_back, is_measured = self.first, self.look_back, ~np.isnan(self.rows)
        ready = total(is_measured, look_back, first) >= self.windows_needed
        if self.timeline.grain != "hour" or self.timeline.whole_table:
            return ready
        # An hour also needs two days of its kind, working or weekend, or one if all hours are about as busy.
        working = np.is_busday(self.timeline.starts.astype("datetime64[D]"))
        by_kind = (total(is_measured & kind, look_back, first) for kind in (working, ~working))
        quietest, busiest = Ranked.of_earlier(self.rows, min(24, look_back), first).ends()
        # A day that loses an hour to daylight saving still counts.
        needed = np.minimum(np.where(busiest < 2 * quietest, 24, 47), look_back // 4)
        return np.asarray(ready & (np.where(working[first:], *by_kind) >= needed))
