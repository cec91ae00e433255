"""Whether a window may be empty."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.rolling import Array, Indices, earlier, filled
from dq_dagster.monitoring.detectors.timeline import Flags, Rhythm

#: Gaps are counted against at most this many windows, as an hourly table has no more outages than a daily one.
_LONG = 180


class Emptiness(NamedTuple):
    """[segment, judged window] What it would mean if the window had no rows."""

    #: An empty window would be a finding.
    is_odd: Flags
    #: An empty window is the likeliest outcome.
    is_usual: Flags
    #: The rhythm that makes it usual, such as the weekday of a shop that closes on Sundays.
    rhythm: NDArray[np.int8]
    #: The mean row count of like windows. It stands in for the forecast, which a long outage leaves unknown.
    mean_rows: Array


class _Past:
    """[segment, judged window, windows back] The look-back, newest first, without the present run of empty windows.

    That run is left out so that an outage, however long, never teaches that the table is normally empty.
    """

    def __init__(self, frame: Frame) -> None:
        counts = np.where(frame.holidays, np.nan, frame.rows[:, 0])
        rows = earlier(counts, frame.look_back, frame.first)[..., ::-1]
        full, zero = rows > 0, rows == 0
        self.rows = np.where(full, rows, 0)
        self.empty = zero & np.logical_or.accumulate(full, axis=-1)
        self.seen = self.empty | full
        #: [segment, judged window] The length of the present run.
        self.silence = (zero & ~self.empty).sum(axis=-1)
        so_far = np.cumsum(self.empty, axis=-1)
        before = np.maximum.accumulate(np.where(full, so_far, 0), axis=-1)
        after = np.minimum.accumulate(np.where(full, so_far, so_far[..., -1:])[..., ::-1], axis=-1)[..., ::-1]
        #: For each earlier empty window, the length of the gap that it is part of.
        self.run = after - before


def judge_emptiness(frame: Frame, rows: Array, dispersion: Array, threshold: Array) -> Emptiness:
    """Judge whether each window may be empty.

    `rows` is the count expected if the window is not empty, and `dispersion` its variance over its mean.
    """
    past, parameters = _Past(frame), frame.parameters
    seen, empties = past.seen.sum(axis=-1), past.empty.sum(axis=-1)
    is_usual = 2 * empties > seen
    is_habit, rhythm = is_usual, np.zeros(seen.shape, dtype=np.int8)
    mean_rows, comparable = past.rows.sum(axis=-1) / np.maximum(seen, 1), past.seen

    for index, season in enumerate(frame.memory.seasons):
        phase = np.broadcast_to(_phases(frame, season.period), past.seen.shape)
        same = past.seen & (phase == 0)
        # A gap as long as the cycle was an outage, and says nothing about this point of it.
        if season.rhythm != Rhythm.HOUR:
            same &= past.run < season.period
        count, gaps = same.sum(axis=-1), (same & past.empty).sum(axis=-1)
        lately = (same & past.empty & (np.cumsum(same, axis=-1) <= 4)).sum(axis=-1)
        is_regular = (gaps >= np.minimum(count, 2)) & (gaps > parameters.habit * count)
        is_regular |= lately >= 2 + (season.rhythm == Rhythm.HOUR)
        # A longer rhythm overrules a shorter one once it has come round three times.
        trusted = count >= (3 if index else 2)
        is_habit = np.where(trusted, is_regular, is_habit | is_regular)
        is_usual = np.where(trusted, 2 * gaps > count, is_usual)
        rhythm[trusted] = season.rhythm
        means = _phase_means(past, phase, season.period)
        mean_rows = np.where(trusted, means[..., 0], mean_rows)
        as_busy = np.take_along_axis((means >= means[..., :1] / 2) & (means <= means[..., :1] * 3), phase, -1)
        comparable = np.where(trusted[..., None], past.seen & as_busy, comparable)

    gaps, alike = past.empty & comparable, comparable.sum(axis=-1)
    episodes = (gaps[..., 1:] & ~gaps[..., :-1]).sum(axis=-1) + gaps[..., 0]
    at_random = episodes - 1 > parameters.outages * np.minimum(alike, _LONG)
    # So is a table that has twice been silent for a week.
    week = 168 if frame.timeline.grain == "hour" else 7
    is_silent = past.empty & (past.run >= week)
    at_random |= (is_silent[..., 1:] & ~is_silent[..., :-1]).sum(axis=-1) >= 2
    if frame.timeline.whole_table:
        is_odd = ~is_usual & ~at_random
    else:
        limit = parameters.empty_surprise * threshold + np.log(frame.chances) / 2
        is_unlikely = _surprise(filled(rows, mean_rows), filled(dispersion, 1.0)) > limit
        # One more empty window may make the present run far longer than any before. But a table that has come
        # back from a week's silence may have seasons, so no silence proves it dead.
        longest = np.where(past.empty, past.run, 0).max(axis=-1)
        surprise = (past.silence + 1) * -np.log((empties + 1) / (seen + 2))
        has_died = (longest < week) & (past.silence > 3 * longest)
        has_died &= surprise > limit + parameters.silence_surprise - parameters.empty_surprise
        is_odd = has_died | (is_unlikely & ~is_habit & ~at_random & ~frame.holidays[frame.first :])
    return Emptiness(is_odd & (seen > 0), is_usual & ~is_odd, rhythm, mean_rows)


def _phases(frame: Frame, period: int) -> Indices:
    """[judged window, windows back] Each window's point in the cycle, where the judged window's is 0."""
    clock = np.arange(len(frame.holidays))
    if frame.timeline.grain == "hour":
        clock = frame.timeline.starts.astype("datetime64[h]").astype(np.int64)
    past = earlier(clock, frame.look_back, frame.first, fill=0)[:, ::-1]
    phases: Indices = (clock[frame.first :, None] - past) % period
    return phases


def _phase_means(past: _Past, phase: Indices, period: int) -> Array:
    """[segment, judged window, point in the cycle] The mean row count."""
    cells = past.silence.size
    bins = (phase + period * np.arange(cells).reshape(*past.silence.shape, 1)).ravel()
    rows, seen = (np.bincount(bins, weights.ravel(), cells * period) for weights in (past.rows, past.seen))
    means: Array = (rows / np.maximum(seen, 1)).reshape(*past.silence.shape, period)
    return means


def _surprise(rows: Array, dispersion: Array) -> Array:
    """Minus the logarithm of the chance of no rows, in a Poisson distribution or, if far steadier, a binomial."""
    steadiness = np.clip(1 - 2 * dispersion, 1e-9, 0.999)
    surprise: Array = -rows * np.log1p(-steadiness) / steadiness
    return surprise
