"""What all the series of a table have in common: its calendar and its row counts."""

from dataclasses import dataclass, field

import numpy as np

from dq_dagster.monitoring.detectors.auto.memory import Memory, same_day_of_month, same_phase
from dq_dagster.monitoring.detectors.rolling import Array, Indices, Ranked, distinct
from dq_dagster.monitoring.detectors.timeline import Flags, Floats, Rhythm, Timeline

_MONTHS = 4
_REPEATS = (None, "repeated_rows_percent")
#: The arithmetic is single precision, which sorts four times faster. A larger value than this is ignored.
_LARGEST = 1e36


@dataclass
class Frame:
    timeline: Timeline
    memory: Memory
    look_back: int
    #: The first window to judge.
    first: int
    #: [window] The row counts that are learnt from.
    rows: Floats
    #: [judged window] The rows that each judged window has now.
    judged_rows: Floats
    #: [window] Whether the window is a holiday. Longer windows nearly all hold one, and are never marked.
    holidays: Flags
    #: [window] The median row count of the windows before.
    usual_rows: Array = field(init=False)
    #: [window] How many times noisier a window's metrics are because it has fewer rows than usual; at least 1.
    noise_factor: Array = field(init=False)
    #: [judged window] The same for the rows that it has now.
    judged_noise_factor: Array = field(init=False)
    #: Each rhythm, with the [window, cycle] earlier windows at the same point of it.
    phases: tuple[tuple[Rhythm, Indices], ...]
    #: [way, window, month] Days back to the same day of earlier months; None unless windows are days.
    month_lags: Indices | None

    def __post_init__(self) -> None:
        self.usual_rows = self._usual(self.rows)
        self.noise_factor = _noise_factor(self.rows, self.usual_rows)
        self.judged_noise_factor = _noise_factor(self.judged_rows, self.usual_rows[self.first :])

    @classmethod
    def of(cls, timeline: Timeline, memory: Memory, look_back: int, first: int) -> "Frame":
        grain, starts = timeline.grain, timeline.starts
        return cls(
            timeline=timeline,
            memory=memory,
            look_back=look_back,
            first=first,
            rows=timeline.history[:, 0],
            judged_rows=timeline.values[first:, 0],
            holidays=timeline.holidays & (grain in ("hour", "day") and not timeline.whole_table),
            phases=tuple(
                (season.rhythm, same_phase(grain, starts, season.period, season.cycles, memory.slack))
                for season in memory.seasons
            ),
            month_lags=same_day_of_month(starts, _MONTHS) if grain == "day" else None,
        )

    @property
    def chances(self) -> Floats:
        """[judged window] How many times a day one metric can raise a false alert: once per segment and window."""
        hours = 24.0 if self.timeline.grain == "hour" else 1.0
        return hours * np.maximum(self.timeline.segment_counts[self.first :], 1)

    @property
    def original_rows(self) -> Floats:
        """[judged window] The rows that are no copy of another, since a copy adds nothing to a sample."""
        series, rows = self.timeline.series, self.judged_rows
        if _REPEATS not in series:
            return rows
        return rows * (1 - np.fmax(self.timeline.values[self.first :, series.index(_REPEATS)], 0) / 100)

    def teaches(self, values: Array) -> Flags:
        """Which values a band may be learnt from: those of ordinary windows that hold rows."""
        return (self.rows > 0) & ~self.holidays & (np.abs(values) < _LARGEST)

    def teaching(self, values: Array) -> Array:
        """The values that a band may be learnt from, with NaN for the others."""
        return np.where(self.teaches(values), values, np.nan).astype(np.float32, order="C")

    def noise_factors_of(self, sample_sizes: Array, judged_sizes: Array) -> tuple[Array, Array]:
        """`noise_factor` and `judged_noise_factor`, each with an axis for series that see only some of the rows."""
        originals, copies = distinct(sample_sizes)
        usual = self._usual(sample_sizes[originals])[copies]
        return _noise_factor(sample_sizes, usual), _noise_factor(judged_sizes, usual[:, self.first :])

    def _usual(self, sizes: Array) -> Array:
        return Ranked.of_earlier(self.teaching(sizes), self.memory.level).median()


def _noise_factor(sizes: Array, usual: Array) -> Array:
    noise_factor: Array = np.sqrt(np.fmax(usual / np.maximum(sizes, 1), 1)).astype(np.float32)
    return noise_factor
