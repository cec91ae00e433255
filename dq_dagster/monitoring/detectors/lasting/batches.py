"""Learning bands window by window at the cost of a few calls of the detector.

A window's verdict can change what later windows learn from, yet a call for one window costs nearly as much as a
call for a hundred. So each call guesses what the next windows will be taught, and its bands are used for as long
as that guess holds. A wrong guess costs time, and never changes a band.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dq_dagster.monitoring.detectors.timeline import Floats, Timeline
from dq_dagster.monitoring.detectors.tuning import Detector, WindowBands, learn_bands

#: By series, the values over all windows that are taught in place of the timeline's.
Taught = Mapping[int, Floats]
#: Gives a series' values as they will probably have been taught when a later window is reached.
Guess = Callable[[int, int], Floats]

#: Windows learnt at once after a wrong guess. Each right guess makes the next batch four times as long.
_FIRST_BATCH = 8


class BandBatches:
    """The bands of one timeline, asked for in the order of its windows."""

    def __init__(self, timeline: Timeline, detectors: Sequence[Detector]) -> None:
        self._timeline, self._detectors = timeline, detectors
        self._look_back = max(detector.look_back for detector in detectors)
        self._first = 0
        self._bands: list[WindowBands] = []
        self._guessed: Taught = {}

    def at(self, window: int, taught: Taught, guess: Guess) -> WindowBands:
        read = slice(max(window - self._look_back, 0), window)
        guessed_right = taught.keys() == self._guessed.keys() and all(
            np.array_equal(values[read], self._guessed[series][read], equal_nan=True)
            for series, values in taught.items()
        )
        if not guessed_right or window >= self._first + len(self._bands):
            end = len(self._timeline.values)
            size = 4 * len(self._bands) if guessed_right else _FIRST_BATCH
            self._learn(window, min(window + size, end) if taught else end, taught, guess)
        return self._bands[window - self._first]

    def _learn(self, first: int, stop: int, taught: Taught, guess: Guess) -> None:
        oldest = max(first - self._look_back, 0)
        timeline = self._timeline.between(oldest, stop)
        self._first, self._guessed = first, {series: guess(series, stop) for series in taught}
        history = timeline.history.copy()
        for series, values in self._guessed.items():
            history[:, series] = values[oldest:stop]
        self._bands = learn_bands(replace(timeline, taught=history), first - oldest, self._detectors)


class Learner:
    """Bands for a timeline in which some series are taught other values than were measured."""

    def __init__(self, timeline: Timeline, detectors: Sequence[Detector], as_measured: BandBatches) -> None:
        self._as_measured = as_measured
        # The other series need the true row counts, as their sample sizes. So the row count is learnt apart.
        rows = replace(
            timeline,
            series=timeline.series[:1],
            values=timeline.values[:, :1],
            taught=timeline.history[:, :1],
        )
        self._rows, self._others = BandBatches(rows, detectors[:1]), BandBatches(timeline, detectors)

    def at(self, window: int, taught: Taught, guess: Guess) -> WindowBands:
        others = {series: values for series, values in taught.items() if series}
        bands = (self._others if others else self._as_measured).at(window, others, guess)
        if 0 not in taught:
            return bands
        rows = self._rows.at(window, {0: taught[0]}, guess)
        return rows._replace(
            expected=np.concatenate([rows.expected, bands.expected[1:]]),
            low=np.concatenate([rows.low, bands.low[1:]]),
            high=np.concatenate([rows.high, bands.high[1:]]),
            rhythm=np.concatenate([rows.rhythm, bands.rhythm[1:]]),
            excused=bands.excused,
        )
