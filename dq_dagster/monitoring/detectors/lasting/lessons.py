"""What a detector is taught in place of a series' measured past."""

from collections.abc import Sequence

import numpy as np

from dq_dagster.monitoring.detectors.auto.roles import Family, Scale, role_of
from dq_dagster.monitoring.detectors.lasting.change import Change, Step
from dq_dagster.monitoring.detectors.timeline import CYCLE_LENGTHS, Floats, Timeline
from dq_dagster.monitoring.detectors.tuning import Detector

#: A stand-in repeats the first known value that lies this many windows back, so that it keeps the series' rhythm.
#: Two cycles back is preferred to one, which would make the forecast look more exact than it is.
_LAGS = {"hour": (336, 168, 24, 48, 72), "day": (14, 7, 21, 28), "month": (12, 4, 3, 2)}
_OTHER_LAGS = (4, 3, 2)
#: A series is growing if, over this many cycles, at least this share of its values exceed those a cycle earlier.
_GROWTH_CYCLES, _GROWING = 4, 0.85


class Lessons:
    """A lesson is one series over all windows. Counts and sums that `auto` judges per row are per row here too."""

    def __init__(self, timeline: Timeline, detectors: Sequence[Detector]) -> None:
        self._timeline = timeline
        self.look_back = max(detector.look_back for detector in detectors)
        self._roles = [role_of(metric) for _, metric in timeline.series]
        self._is_per_row = [
            role.scale is Scale.PER_ROW and detector.name == "auto"
            for role, detector in zip(self._roles, detectors, strict=True)
        ]

    def divisor(self, series: int, window: int) -> float:
        """What a judged window's value is divided by to be in a lesson's units."""
        return float(self._timeline.values[window, 0]) if self._is_per_row[series] else 1.0

    def in_own_units(self, series: int, lesson: Floats) -> Floats:
        return lesson * self._timeline.history[:, 0] if self._is_per_row[series] else lesson

    def teach(
        self, series: int, changes: Sequence[Change], window: int, *, accepting: bool = False
    ) -> Floats:
        """The series as `window` is to learn it, given its changes up to then.

        Windows that must teach nothing have their stand-ins. Where a new level was accepted, the past before it
        is moved to that level. With `accepting`, the changes that still go on are treated as accepted too.
        """
        rows, lesson = self._timeline.history[:, 0], self._timeline.history[:, series].copy()
        if self._is_per_row[series]:
            lesson /= np.where(rows > 0, rows, np.nan)
        new_levels = [c for c in changes if c.is_accepted or (accepting and c.has_a_level)]
        for change in changes:
            if change in new_levels:
                # The history has a restated window's earlier value, which is at the old level.
                lesson[change.windows] = [departure.value for departure in change.departures]
            else:
                stand_ins = dict(zip(change.windows, change.departures, strict=True))
                replaced = change.windows if change.is_held else change.expected_windows
                lesson[replaced] = [stand_ins[at].stand_in for at in replaced]
        for change in new_levels:
            before = slice(max(window - self.look_back, 0), change.windows[0])
            moved = self.step_of(change, lesson[before], window).apply(lesson[before])
            lesson[before] = np.where(rows[before] > 0, moved, lesson[before])
        return lesson

    def step_of(self, change: Change, history: Floats, window: int) -> Step:
        role = self._roles[change.series]
        is_share = role.is_share and (role.scale is Scale.PERCENT or self._is_per_row[change.series])
        is_additive = is_share or role.family is Family.FRESHNESS
        return change.step(history, window - self.look_back, is_additive=is_additive)

    def stand_in(self, lesson: Floats, changes: Sequence[Change], window: int, number: int) -> float | None:
        """An ordinary value for the window, which is the `number`th of its change. None if the past has none."""
        timeline, oldest = self._timeline, max(window - self.look_back, 0)
        is_ordinary = (timeline.history[oldest:window, 0] > 0) & ~timeline.holidays[oldest:window]
        for change in changes:
            if not (change.is_held or change.is_accepted):
                is_ordinary[[at - oldest for at in change.windows if at >= oldest]] = False
        past = np.where(is_ordinary, lesson[oldest:window], np.nan)
        lags = (*_LAGS.get(timeline.grain or "", _OTHER_LAGS), *range(1, len(past) + 1))
        lag = next((lag for lag in lags if lag <= len(past) and not np.isnan(past[-lag])), None)
        if lag is None:
            return None
        # A whole table keeps growing. Any other growth may be a season's, and is trusted only for a while.
        cycle = CYCLE_LENGTHS.get(timeline.grain or "", 1)
        span = _GROWTH_CYCLES * max(cycle, 2)
        growth = _growth(past[-span:], cycle) if timeline.whole_table or number <= span else 0.0
        return float(past[-lag] + growth * lag)


def _growth(past: Floats, cycle: int) -> float:
    """The rise from one window to the next, or 0 unless it is steady."""
    rises = past[cycle:] - past[:-cycle]
    rises = rises[~np.isnan(rises)]
    is_steady = len(rises) >= cycle and (rises > 0).sum() >= _GROWING * len(rises)
    return float(np.median(rises)) / cycle if is_steady else 0.0
