"""Which changes of a window are ordinary for its table: small ones, those of growing up, and those that keep coming."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from dq_dagster.model.watch import Drift
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.detectors.timeline import CYCLE_LENGTHS
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.watching.changes import SeriesChange, per_row

#: Late rows and updates are taken to be over after this time, or after two windows if that is longer.
_SETTLING_TIME = timedelta(days=14)

# Changes up to these shares are ordinary for any table.
_LATE_ROWS, _LATE_ROWS_ONCE_SETTLED, _LOST_ROWS = 0.10, 0.05, 0.03
_REWRITTEN_VALUES, _UPDATES_ONCE_SETTLED, _REPEATED_ROWS = 0.04, 0.10, 0.20
_LATE_ROWS_AT_FIRST_LOOK = 0.5
# So are this many rows, however small the window is.
_FEW_LATE_ROWS, _FEW_LOST_ROWS = 4, 1

#: A change is a habit once it has been seen after this many of the last `_HABIT_MEMORY` windows.
_OCCASIONS, _HABIT_MEMORY = 3, 30
#: A habit makes changes of up to this many times its size ordinary.
_HABIT_MARGIN = 2
_SMALLEST_DRIFT = 0.01
#: With fewer windows than this, nothing is known yet of how late a table's rows come.
_FEWEST_WINDOWS = 7


@dataclass(frozen=True)
class Habits:
    plan: MetricPlan
    grain: str
    window_length: timedelta
    #: The end of the table's newest window. A window's age is counted from here.
    present: datetime
    stored: Mapping[Window, WindowRecord]
    drifts: Sequence[Drift]
    #: No run has compared the stored windows with the table yet, as after an upgrade or an import.
    is_first_look: bool

    def is_settled(self, window: Window) -> bool:
        return self.present - window.end >= max(_SETTLING_TIME, 2 * self.window_length)

    def is_ordinary(self, change: SeriesChange, record: WindowRecord) -> bool:
        """Whether a change to a past window is usual for the table. `record` is the window as it was stored."""
        return (
            is_slight(change, record)
            or self._has_piled_up(change)
            or self.is_habit(change, record.window)
            or self.has_grown_up(change, record)
        )

    def is_habit(self, change: SeriesChange, window: Window) -> bool:
        """Whether several earlier runs saw a change like this one. Loading rows twice is never a habit."""
        if change.series.metric == "repeated_rows_percent":
            return False
        if change.is_loss_of_most_rows and not self._follows_thinned_windows(window):
            return False
        sizes = {
            drift.seen_at: abs(drift.size)
            for drift in self._drifts_like(change)
            if not change.is_of_rows or self._is_of_like_age(drift, window)
        }
        largest = sorted(sizes.values(), reverse=True)
        return len(largest) >= _OCCASIONS and abs(change.size) <= _HABIT_MARGIN * largest[_OCCASIONS - 1]

    def is_constant_habit(self, change: SeriesChange) -> bool:
        """Whether nearly every run of late saw this series change in this direction."""
        since = self.present - 2 * _OCCASIONS * self.window_length
        return (
            len({drift.seen_at for drift in self._drifts_like(change) if drift.seen_at >= since})
            >= _OCCASIONS
        )

    def has_grown_up(self, change: SeriesChange, record: WindowRecord) -> bool:
        """Whether a window that was measured early has only come to look like the table's other windows."""
        if change.is_of_rows:
            return change.size > 0 and self._has_filled_up(change, record.window)
        measure, series = self.plan.measures[change.at], change.series
        levels = [
            per_row(measure, other.values[0, other.layout.series.index(series)], other.rows)
            for other in self.stored.values()
            if other.is_settled and other.rows and not other.is_troubled and series in other.layout.series
        ]
        if record.is_settled or np.isfinite(levels).sum() < _OCCASIONS:
            return False
        low, middle, high = np.nanquantile(levels, [0.1, 0.5, 0.9])
        before, after = (
            per_row(measure, change.before, change.rows[0]),
            per_row(measure, change.after, change.rows[1]),
        )
        return not low <= before <= high and bool(0 < (after - before) / (middle - before) < 1.5)

    def learn(
        self, seen: Iterable[tuple[Window, SeriesChange]], mended: Iterable[Window]
    ) -> tuple[Drift, ...]:
        """The drifts to store after this run. What was put right again was a fault, and is forgotten."""
        forgotten = {window.end for window in mended}
        oldest = self.present - _HABIT_MEMORY * self.window_length
        drifts = [
            *(drift for drift in self.drifts if drift.seen_at > oldest and drift.window_end not in forgotten),
            *(
                Drift(self.present, window.end, change.series.column, change.series.metric, change.size)
                for window, change in seen
                if abs(change.size) >= _SMALLEST_DRIFT
            ),
        ]
        drifts.sort(key=lambda drift: abs(drift.size))
        return tuple({(d.seen_at, d.column, d.metric, d.size > 0): d for d in drifts}.values())

    def _has_piled_up(self, change: SeriesChange) -> bool:
        """Whether it may be weeks of late rows and updates, which a first look meets all at once."""
        is_growth = change.is_of_rows and 0 < change.size <= _LATE_ROWS_AT_FIRST_LOOK
        return self.is_first_look and (is_growth or change.is_update)

    def _drifts_like(self, change: SeriesChange) -> Iterator[Drift]:
        """What earlier runs saw of the same series in the same direction."""
        for drift in self.drifts:
            is_alike = (drift.column, drift.metric) == change.series[:2] and drift.size * change.size > 0
            if is_alike and drift.seen_at < self.present:
                yield drift

    def _follows_thinned_windows(self, window: Window) -> bool:
        """A purge that spares some rows works its way through the windows in order, and accidents do not.

        Few purges take young rows, so there it needs more windows to tell one from a broken load.
        """
        filled = [record for other, record in sorted(self.stored.items()) if other < window and record.rows]
        earlier = filled[-_FEWEST_WINDOWS:]
        thinned = [record for record in earlier if record.restated_at or record.rows_after_purge is not None]
        return len(thinned) >= (_OCCASIONS if self.is_settled(window) else _FEWEST_WINDOWS)

    def _is_of_like_age(self, drift: Drift, window: Window) -> bool:
        """Rows that are a day late say nothing of those that come after a month."""
        ages = (drift.seen_at - drift.window_end, self.present - window.end)
        return max(ages) - min(ages) <= 3 * self.window_length + min(ages) / 4

    def _has_filled_up(self, change: SeriesChange, window: Window) -> bool:
        others = {
            other: record.rows for other, record in self.stored.items() if other != window and record.rows
        }
        if not others or (len(others) < _FEWEST_WINDOWS and change.size < 0.9):
            return True
        cycle = CYCLE_LENGTHS.get(self.grain, 1)
        alike = [
            rows
            for other, rows in others.items()
            if round((other.start - window.start) / self.window_length) % cycle == 0
        ]
        usual = float(np.median(alike if len(alike) > 1 else list(others.values())))
        return change.before < 0.9 * usual and change.after <= 1.15 * usual


def is_slight(change: SeriesChange, record: WindowRecord) -> bool:
    """Whether a change is ordinary for any table. `record` is the window as it was stored."""
    if change.is_of_rows:
        if change.size < 0:
            return change.after > 0 and (
                -change.size <= _LOST_ROWS or change.before - change.after <= _FEW_LOST_ROWS
            )
        late_rows = change.after - change.before
        if record.is_settled:
            return change.size <= _LATE_ROWS_ONCE_SETTLED or late_rows <= _FEW_LATE_ROWS
        # In a small window, chance alone makes the late rows a large share.
        return change.size <= _LATE_ROWS or late_rows <= max(_FEW_LATE_ROWS, 1.5 * change.before**0.5)
    if change.is_update and not record.is_settled:
        return True
    if change.series.metric == "repeated_rows_percent":
        return change.size <= _REPEATED_ROWS
    # In a small window, a correction of one row moves everything.
    one_row = min(1 / change.rows[0], 0.1)
    return abs(change.size) <= one_row + (_UPDATES_ONCE_SETTLED if change.is_update else _REWRITTEN_VALUES)
