"""Following a timeline's series window by window: which leave their bands, and for how long."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from dq_dagster.model.level import Departure, Expectation
from dq_dagster.model.series import Segment, Series
from dq_dagster.monitoring.detectors.auto.roles import Scale, role_of
from dq_dagster.monitoring.detectors.lasting.batches import Learner
from dq_dagster.monitoring.detectors.lasting.change import LASTING, Change
from dq_dagster.monitoring.detectors.lasting.lessons import Lessons
from dq_dagster.monitoring.detectors.timeline import Flags, Floats, Timeline
from dq_dagster.monitoring.detectors.tuning import Detector, WindowBands

#: A change is over once its series has been back for this many windows. Quiet hours may hide one for a night.
_WINDOWS_BACK = {"hour": 24}
#: With a classic detector, a change is held only if it is this share of the larger level, or of the rows.
_LARGE, _LARGE_FOR_A_SHARE = 1 / 3, 0.1
#: A single row can move these a long way, so nearness to a level says little about them.
_EXTREMES = ("min", "max", "min_length", "max_length", "stddev", "variance")


@dataclass(frozen=True)
class Labels:
    """What a timeline's windows and series stand for."""

    starts: Sequence[datetime]
    series: Sequence[Series]
    segment: Segment | None
    #: [window] Whether this run or an earlier one reports the window.
    is_reported: Flags


@dataclass(frozen=True)
class Outlier:
    """A value that is to be reported."""

    series: int
    #: The bands that it broke.
    bands: WindowBands
    lasting_since: datetime | None = None
    #: Set if those are the bands of a lasting change's own level, which began then.
    level_since: datetime | None = None
    #: Its change was already lasting in the window before.
    is_repeat: bool = False


@dataclass(frozen=True)
class Reading:
    """What the detectors make of one window."""

    bands: WindowBands
    outliers: Sequence[Outlier] = ()
    departures: Sequence[Departure] = ()


class ChangeFollower:
    """Tracks each series' changes from window to window.

    Give it every window in order: to `judge` if this run reports the window, and otherwise to `recall`.
    `as_measured` has the bands of the windows to judge, learnt as if no series had changed.
    """

    def __init__(
        self,
        timeline: Timeline,
        labels: Labels,
        detectors: Sequence[Detector],
        expectations: Sequence[Expectation],
        as_measured: Mapping[int, WindowBands],
    ) -> None:
        self._timeline, self._labels, self._detectors = timeline, labels, detectors
        self._expectations = expectations
        self._normal, self._at_new_level = (Learner(timeline, detectors, as_measured) for _ in range(2))
        self._watches_rises = np.array([detector.direction != "down" for detector in detectors])
        self._watches_falls = np.array([detector.direction != "up" for detector in detectors])
        self._look_back = max(detector.look_back for detector in detectors)
        #: By series, the changes that have a window in the look-back, oldest first.
        self._changes: dict[int, list[Change]] = {}

    def recall(self, window: int, departures: Iterable[Departure]) -> None:
        """Take in a window's departures. Those of other segments and of series that are gone are ignored."""
        for departure in departures:
            if departure.segment == self._labels.segment and departure.series in self._places:
                self._add(window, self._places[departure.series], departure)
        for series, changes in list(self._changes.items()):
            for change in changes:
                if not change.is_over and change.windows[-1] < window and self._has_value(window, series):
                    change.windows_back += 1
                    patience = _WINDOWS_BACK.get(self._timeline.grain or "", LASTING)
                    # One window that was called expected and did not go on was a one-off.
                    change.is_over = change.windows_back >= patience or change.is_on_trial
            changes[:] = [change for change in changes if change.windows[-1] > window - self._look_back]
            if not changes:
                del self._changes[series]

    def judge(self, window: int) -> Reading:
        bands = self._narrow(window, self._learn(window, accepting=False))
        if not (bands.is_ready and self._timeline.values[window, 0] > 0):
            self.recall(window, ())
            return Reading(bands)
        outliers, departures = [], []
        for series in self._outside(window, bands):
            is_rise = bool(self._timeline.values[window, series] > bands.high[series])
            change = next((each for each in self._going_on(series) if each.latest.is_rise == is_rise), None)
            faults = self._further_faults(window, series)
            if faults and any(each.is_on_trial for each in self._going_on(series)):
                # This is not the level that was called expected.
                change, faults = None, []
            outlier = Outlier(series, bands)
            if self._may_last(window, series, bands, goes_on=change is not None):
                departures.append(departure := self._depart(window, series, bands, change, is_rise))
                if departure.number >= LASTING:
                    outlier = Outlier(series, bands, departure.since, is_repeat=departure.number > LASTING)
            if not (change and change.is_called_new_level):
                outliers += [outlier, *faults]
        self.recall(window, departures)
        return Reading(bands, outliers, departures)

    def _depart(
        self, window: int, series: int, bands: WindowBands, change: Change | None, is_rise: bool
    ) -> Departure:
        lessons, changes = self._lessons, self._changes.get(series, [])
        number, divisor = change.latest.number + 1 if change else 1, lessons.divisor(series, window)
        expected = float(bands.expected[series]) / divisor
        stand_in = lessons.stand_in(lessons.teach(series, changes, window), changes, window, number)
        return Departure(
            series=self._labels.series[series],
            segment=self._labels.segment,
            since=change.latest.since if change else self._labels.starts[window],
            number=number,
            is_rise=is_rise,
            value=float(self._timeline.values[window, series]) / divisor,
            expected=expected,
            stand_in=expected if stand_in is None else stand_in,
        )

    def _may_last(self, window: int, series: int, bands: WindowBands, *, goes_on: bool) -> bool:
        """Whether a value outside its band is far enough out to be held as a change.

        Every band of `auto` allows for changes that are not worth reporting. A classic band does not, and is
        often broken by a hair. Holding those would turn each small drift into a change that never ends.
        """
        if self._detectors[series].name == "auto":
            return True
        values, expected = self._timeline.values[window], bands.expected[series]
        distance, metric = abs(values[series] - expected), self._timeline.series[series][1]
        role = role_of(metric)
        if role.is_share:
            is_large = distance >= _LARGE_FOR_A_SHARE * (100 if role.scale is Scale.PERCENT else values[0])
        else:
            is_large = distance >= _LARGE * max(abs(values[series]), abs(expected))
        return bool(is_large and (goes_on or distance >= bands.high[series] - bands.low[series]))

    def _further_faults(self, window: int, series: int) -> list[Outlier]:
        """The value, if a lasting change of its series goes on and it is odd for that change's level too."""
        levels = [change for change in self._going_on(series) if change.has_a_level]
        if not levels or self._keeps_ageing(series):
            return []
        bands = self._learn(window, accepting=True)
        is_odd = series in self._outside(window, bands)
        return [Outlier(series, bands, level_since=levels[-1].latest.since)] if is_odd else []

    def _learn(self, window: int, *, accepting: bool) -> WindowBands:
        lessons = {
            series: self._lessons.teach(series, changes, window, accepting=accepting)
            for series, changes in self._changes.items()
            if any(change.is_held or change.is_accepted or change.expected_windows for change in changes)
        }

        def guess(series: int, later: int) -> Floats:
            """A series' likely values at a later window, on the assumption that a change which is held goes on."""
            lesson = lessons[series].copy()
            held = [c for c in self._going_on(series) if c.is_held and not (accepting and c.has_a_level)]
            if number := max((c.latest.number for c in held if not c.windows_back), default=0):
                for at in range(window, later):
                    if self._has_value(at, series):
                        number += 1
                        lesson[at] = self._lessons.stand_in(lesson, self._changes[series], at, number)
            return self._lessons.in_own_units(series, lesson)

        taught = {series: self._lessons.in_own_units(series, lesson) for series, lesson in lessons.items()}
        return (self._at_new_level if accepting else self._normal).at(window, taught, guess)

    def _narrow(self, window: int, bands: WindowBands) -> WindowBands:
        """During a lasting change, a value is back only if it is nearer to the old level than to the new one.

        Otherwise a change that barely leaves the band would seem to end whenever noise took it inside.
        """
        for series, changes in self._changes.items():
            for change in self._going_on(series):
                is_judged = self._has_value(window, series) and not np.isnan(bands.expected[series])
                is_extreme = self._timeline.series[series][1] in _EXTREMES
                if change.is_lasting and is_judged and not is_extreme:
                    past = self._lessons.teach(series, changes, window)[
                        max(window - self._look_back, 0) : window
                    ]
                    divisor = self._lessons.divisor(series, window)
                    step = self._lessons.step_of(change, past, window)
                    halfway = step.halfway_from(bands.expected[series] / divisor) * divisor
                    bands = bands.narrowed(series, halfway, is_upper=change.latest.is_rise)
        return bands

    def _add(self, window: int, series: int, departure: Departure) -> None:
        changes = self._changes.setdefault(series, [])
        change = next((each for each in changes if each.latest.since == departure.since), None)
        if change is None:
            change = Change(series, may_be_older=not (window and self._labels.is_reported[window - 1]))
            changes.append(change)
        change.windows.append(window)
        change.departures.append(departure)
        change.windows_back, change.is_over = 0, False
        column, metric, _ = departure.series
        start = self._labels.starts[window]
        for expectation in self._expectations:
            if expectation.covers_series("anomaly", column, metric, start):
                change.expected_windows.append(window)
            if expectation.is_new_level and expectation.covers_series(
                "anomaly", column, metric, departure.since, start
            ):
                change.is_called_new_level = True
        if change.is_called_new_level and departure.number > 1 and not self._keeps_ageing(series):
            change.is_accepted = change.is_over = True

    def _outside(self, window: int, bands: WindowBands) -> list[int]:
        values = self._timeline.values[window]
        is_outside = (values < bands.low) & self._watches_falls | (values > bands.high) & self._watches_rises
        return [int(series) for series in np.flatnonzero(is_outside & ~bands.excused)]

    def _going_on(self, series: int) -> list[Change]:
        return [change for change in self._changes.get(series, ()) if not change.is_over]

    def _has_value(self, window: int, series: int) -> bool:
        values = self._timeline.values[window]
        return bool(values[0] > 0 and not np.isnan(values[series]))

    def _keeps_ageing(self, series: int) -> bool:
        """A whole table that is no longer loaded gets older with each window, so its freshness has no new level."""
        return self._timeline.whole_table and self._timeline.series[series] == (None, "freshness")

    @cached_property
    def _lessons(self) -> Lessons:
        return Lessons(self._timeline, self._detectors)

    @cached_property
    def _places(self) -> dict[Series, int]:
        return {series: at for at, series in enumerate(self._labels.series)}
