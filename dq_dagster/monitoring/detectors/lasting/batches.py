"""Learning bands window by window at the cost of a few calls of the detector.

A window's verdict can change what later windows learn from, yet a call for one window costs nearly as much as a
call for a hundred. So each call guesses what the next windows will be taught, and its bands are used for as long
as that guess holds. A wrong guess costs time, and never changes a band.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from dq_dagster.monitoring.detectors.timeline import Floats, Timeline
from dq_dagster.monitoring.detectors.tuning import Detector, WindowBands, learn_bands

#: By series, the values over all windows that are taught in place of the timeline's.
Taught = Mapping[int, Floats]
#: Gives a series' values as they will probably have been taught when a later window is reached.
Guess = Callable[[int, int], Floats]

#: Windows learnt at once after a wrong guess. Each right guess makes the next batch four times as long.
_FIRST_BATCH = 20


class _Batches:
    """The bands of the columns that are taught other values than were measured, asked for in the order of windows."""

    def __init__(self, timeline: Timeline, detectors: Sequence[Detector]) -> None:
        self._timeline, self._detectors = timeline, detectors
        self._look_back = max(detector.look_back for detector in detectors)
        self._first = 0
        self._bands: list[WindowBands] = []
        self._guessed: Taught = {}
        #: The series that the bands are for.
        self.places: list[int] = []

    def at(self, window: int, taught: Taught, guess: Guess) -> WindowBands:
        read = slice(max(window - self._look_back, 0), window)
        guessed_right = all(
            series in self._guessed and values[read].tobytes() == self._guessed[series][read].tobytes()
            for series, values in taught.items()
        ) and len(taught) == len(self._guessed)
        if not guessed_right or window >= self._first + len(self._bands):
            size = 4 * len(self._bands) if guessed_right else _FIRST_BATCH
            self._learn(window, min(window + size, len(self._timeline.values)), taught, guess)
        return self._bands[window - self._first]

    def _learn(self, first: int, stop: int, taught: Taught, guess: Guess) -> None:
        oldest, keys = max(first - self._look_back, 0), self._timeline.series
        # A series' band rests on the others of its column, and on those of the whole table.
        columns = {None, *(keys[series][0] for series in taught)}
        self.places = [at for at, (column, _) in enumerate(keys) if column in columns]
        self._first, self._guessed = first, {series: guess(series, stop) for series in taught}
        timeline = self._timeline.between(oldest, stop).only(self.places)
        for series, values in self._guessed.items():
            timeline.history[:, self.places.index(series)] = values[oldest:stop]
        [self._bands] = learn_bands([timeline], first - oldest, [self._detectors[at] for at in self.places])


class Learner:
    """Bands for a timeline in which some series are taught other values than were measured."""

    def __init__(
        self, timeline: Timeline, detectors: Sequence[Detector], as_measured: Mapping[int, WindowBands]
    ) -> None:
        self._timeline, self._detectors, self._as_measured = timeline, detectors, as_measured

    def at(self, window: int, taught: Taught, guess: Guess) -> WindowBands:
        bands = self._as_measured[window]
        if others := {series: values for series, values in taught.items() if series}:
            learnt = self._others.at(window, others, guess)
            bands = bands.overlaid(self._others.places, learnt)
        if 0 in taught:
            rows = self._rows.at(window, {0: taught[0]}, guess)
            bands = bands.overlaid([0], rows)._replace(fewest_rows=rows.fewest_rows)
        return bands

    @cached_property
    def _others(self) -> _Batches:
        return _Batches(self._timeline, self._detectors)

    @cached_property
    def _rows(self) -> _Batches:
        """The other series need the true row counts, as their sample sizes. So the row count is learnt apart."""
        return _Batches(self._timeline.only([0]), self._detectors[:1])
