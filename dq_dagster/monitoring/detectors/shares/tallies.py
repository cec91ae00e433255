"""A table's profiles, laid out as one array of counts."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dq_dagster.model.profile import HOURS_IN_A_DAY, TRAITS, Profile
from dq_dagster.model.share import COMMONEST, FORMATS, HOURS, REPEATS, VALUE, Share, count_trait
from dq_dagster.monitoring.detectors.rolling import Indices
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS
from dq_dagster.monitoring.detectors.timeline import Floats

_TRAIT_METRICS = (REPEATS, COMMONEST, *FORMATS)
#: [start or end, stretch] The stretches of the day that are watched. One may run on past midnight.
_SPANS = np.transpose([(at, at + length) for length in PARAMETERS.hour_spans for at in range(HOURS_IN_A_DAY)])
_HOURS_OF_SPANS = [tuple(hour % HOURS_IN_A_DAY for hour in range(*span)) for span in _SPANS.T.tolist()]


class Question(NamedTuple):
    """Shares that are judged together and teach each other, such as all the values of one column."""

    #: The column's place in `Tallies.columns`.
    column: int
    metric: str
    #: The places of its shares.
    shares: slice


class Sightings(NamedTuple):
    """[sighting] Each time that a value of one column had rows in a window, oldest first."""

    windows: Indices
    #: The value's place in `codes`.
    values: Indices
    rows: Floats
    #: [value]
    codes: Indices
    #: [window] The rows that had any value. It is 0 where the column held no vocabulary.
    totals: Floats

    def between(self, start: int, stop: int) -> slice:
        """The sightings in the windows from `start` up to `stop`, which is left out."""
        return slice(*np.searchsorted(self.windows, (start, stop)))


def add_up(places: Indices, numbers: NDArray[Any], length: int) -> Floats:
    """[place] The sum of the numbers at each place."""
    return np.bincount(places, numbers, length).astype(float)


class Tallies:
    """Every share of a table in every window. `time_column` is the name under which its hours are judged."""

    def __init__(self, profiles: Sequence[Profile | None], time_column: str) -> None:
        measured = [(at, profile) for at, profile in enumerate(profiles) if profile]
        runs = [(names, list(run)) for names, run in groupby(measured, lambda each: each[1].columns)]
        self.columns = tuple(dict.fromkeys([time_column, *(name for names, _ in runs for name in names)]))
        self.place_of = {name: at for at, name in enumerate(self.columns)}
        # Most of a young table's look-back has no profile, so the work is done on the other windows alone.
        windows = np.array([at for at, _ in measured], np.intp)
        counts = np.full((len(measured), len(self.columns), len(TRAITS)), np.nan)
        values, done = [np.empty((4, 0), np.intp)], 0
        for names, run in runs:
            places = np.array([self.place_of[name] for name in names], np.intp)
            counts[done : done + len(run), places] = [profile.counts for _, profile in run]
            columns, codes, rows = np.hstack([profile.values for _, profile in run])
            sizes = [profile.values.shape[1] for _, profile in run]
            values.append(
                np.stack([places[columns], windows[done : done + len(run)].repeat(sizes), codes, rows])
            )
            done += len(run)

        #: [column]
        self.is_text: list[bool] = (~np.isnan(counts[:, :, TRAITS.index("has_upper")])).any(axis=0).tolist()
        #: By column. An order's id may have thousands of values, so only the regular ones are shares as well.
        self.sightings = dict(self._sort_sightings(np.hstack(values), len(profiles)))
        #: [window, hour]
        self.hours = np.zeros((len(profiles), HOURS_IN_A_DAY))
        for at, profile in measured:
            self.hours[at] = 0 if profile.hours is None else profile.hours

        self.questions: list[Question] = []
        self.codes: list[tuple[int, ...]] = []
        parts = [self._add_traits(counts), *self._add_values(windows), *self._add_hours(windows)]
        #: [window, share] The rows that have each share, and those that could. Both are 0 where it is not measured.
        self.rows, self.totals = np.zeros((2, len(profiles), len(self.codes)))
        self.rows[windows], self.totals[windows] = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
        sizes = [question.shares.stop - question.shares.start for question in self.questions]
        #: [share] The places of its question and of its column.
        self.question_of = np.repeat(np.arange(len(sizes)), sizes)
        self.column_of = np.array([question.column for question in self.questions], np.intp)[self.question_of]

    def share_at(self, place: int) -> Share:
        question = self.questions[self.question_of[place]]
        return Share(self.columns[question.column], question.metric, self.codes[place])

    def _sort_sightings(self, values: Indices, length: int) -> Iterator[tuple[int, Sightings]]:
        sizes = np.bincount(values[0])
        by_column = np.split(np.argsort(values[0], kind="stable"), sizes.cumsum())
        for column in np.flatnonzero(sizes).tolist():
            windows, codes, rows = values[1:].take(by_column[column], axis=1)
            known, places = np.unique(codes, return_inverse=True)
            totals = add_up(windows, rows, length)
            yield column, Sightings(windows, places, rows.astype(float), known, totals)

    def _add_question(self, column: int, metric: str, codes: Sequence[tuple[int, ...]]) -> None:
        self.questions.append(Question(column, metric, slice(len(self.codes), len(self.codes) + len(codes))))
        self.codes += codes

    def _add_traits(self, counts: Floats) -> tuple[Floats, Floats]:
        by_trait = dict(zip(TRAITS, np.moveaxis(counts, -1, 0), strict=True))
        rows = np.stack([count_trait(metric, by_trait) for metric in _TRAIT_METRICS], axis=-1)
        columns, metrics = np.nonzero(~np.isnan(rows).all(axis=0))
        for column, metric in zip(columns.tolist(), metrics.tolist(), strict=True):
            self._add_question(column, _TRAIT_METRICS[metric], [()])
        rows = rows[:, columns, metrics]
        return np.fmax(rows, 0), np.where(np.isnan(rows), 0, by_trait["filled"][:, columns])

    def _add_values(self, windows: Indices) -> Iterator[tuple[Floats, Floats]]:
        for column, seen in self.sightings.items():
            is_regular = np.bincount(seen.values) >= PARAMETERS.least_windows
            if width := int(is_regular.sum()):
                self._add_question(column, VALUE, [(code,) for code in seen.codes[is_regular].tolist()])
                cells = windows.searchsorted(seen.windows) * width + (np.cumsum(is_regular) - 1)[seen.values]
                kept = is_regular[seen.values]
                rows = add_up(cells[kept], seen.rows[kept], len(windows) * width).reshape(-1, width)
                yield rows, np.broadcast_to(seen.totals[windows, None], rows.shape)

    def _add_hours(self, windows: Indices) -> Iterator[tuple[Floats, Floats]]:
        if (hours := self.hours[windows]).any():
            self._add_question(0, HOURS, _HOURS_OF_SPANS)
            running = np.hstack([np.zeros((len(hours), 1)), hours, hours]).cumsum(axis=1)
            rows = running[:, _SPANS[1]] - running[:, _SPANS[0]]
            yield rows, np.broadcast_to(hours.sum(axis=1, keepdims=True), rows.shape)
