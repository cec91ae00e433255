"""Competing forecasts of each series, and the choice between them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.memory import RECENT
from dq_dagster.monitoring.detectors.rolling import Array, Indices, Ranked, earlier, filled, with_blank
from dq_dagster.monitoring.detectors.timeline import Flags

#: A more complex forecast is chosen only if its errors are smaller by this factor.
_HANDICAP = 1.05
#: A rhythm wins clearly if its errors are below this share of those of the forecasts without a rhythm.
_CLEAR_WIN = 0.7


@dataclass(frozen=True)
class Candidates:
    """Forecasts in pairs: first a pair that knows no rhythm, then a pair for each rhythm.

    In each pair, the first (an even index) is the established level and the second follows the last few windows.
    """

    #: [candidate, series, window] Each from earlier windows alone.
    forecasts: Array
    #: [rhythm, series, window] The earlier cycles that a rhythm's pair rests on. With none, it copies the pair before.
    cycles: NDArray[np.int64]
    #: [series, window] The usual magnitude, and the distance between the quartiles.
    size: Array
    scatter: Array


def make_candidates(frame: Frame, values: Array) -> Candidates:
    ranked = Ranked.of_earlier(values, frame.memory.level)
    level = ranked.median()
    lower, upper = ranked.quartiles()
    forecasts = [level, filled(Ranked.of_earlier(values, RECENT).median(), level)]
    cycles = np.zeros((len(frame.phases), *values.shape), dtype=np.int64)
    padded = with_blank(values)
    known = ~np.isnan(padded)
    for count, (_, phase) in zip(cycles, frame.phases, strict=True):
        for cycle in phase.T:
            count += known.take(cycle, axis=1)
        same = Ranked(padded.take(phase, axis=1), count).median()
        departure = filled(Ranked.of_earlier(values - same, RECENT).median(), 0.0)
        forecasts += [filled(same, forecasts[-2]), filled(same + departure, forecasts[-1])]
    return Candidates(np.stack(forecasts), cycles, np.maximum(np.abs(lower), np.abs(upper)), upper - lower)


def choose_candidate(frame: Frame, errors: Array, *, relative: bool) -> tuple[Indices, Flags]:
    """[series, judged window] The candidate that has erred least, and whether it clearly beats having no rhythm."""
    misses = np.fmax(np.abs(errors), 0)
    if relative:
        # One hundredfold value must not decide the choice.
        misses = np.minimum(misses, 10)
    losses = earlier(misses, frame.memory.errors, frame.first, fill=0).sum(axis=-1)
    candidate = np.arange(len(errors))
    handicaps = _HANDICAP ** ((candidate >> 1) + (candidate & 1))
    choice = np.argmin(losses * handicaps[:, None, None], axis=0)
    return choice, losses.min(axis=0) < _CLEAR_WIN * losses[:2].min(axis=0)
