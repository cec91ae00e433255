"""Whether a window may be empty."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.rolling import Array, Indices, earlier, filled
from dq_dagster.monitoring.detectors.timeline import Flags, Rhythm

#: Surprise is minus the logarithm of a probability. An empty window is odd above this, a chance of 1 in 150.
_SURPRISE = 5.0
#: In a table that is sometimes empty, a run of empty windows is odd above this surprise.
_SURPRISING_RUN = 12.0
#: A table counts as empty at random if, apart from one gap, gaps begin in more than this share of its windows.
_OUTAGES = 0.03
#: That share is taken of at most this many windows, as an hourly table has no more outages than a daily one.
_LONG = 180
#: A table also counts as empty at random if it has three gaps or more that fill this share of its windows.
_INTERMITTENT = 0.25
#: A weekday or hour that was empty in more than this share of its windows may be empty again.
_HABIT = 0.4
#: Bursty counts make an empty window likelier. That stops counting once this many like windows have been seen.
_PROOF = 100.0


@dataclass(frozen=True)
class Emptiness:
    """[judged window] What it would mean if the window had no rows."""

    #: An empty window would be a finding.
    odd: Flags
    #: An empty window is the likeliest outcome.
    usual: Flags
    #: The rhythm that makes it usual, such as the weekday of a shop that closes on Sundays.
    rhythm: NDArray[np.int8]
    #: The mean row count of like windows. It stands in for the forecast, which a long outage leaves unknown.
    mean_rows: Array


@dataclass(frozen=True)
class _Past:
    """[judged window, windows back] The look-back, newest first, without the present run of empty windows.

    That run is left out so that an outage, however long, never teaches that the table is normally empty.
    """

    rows: Array
    empty: Flags
    seen: Flags
    #: [judged window] The length of that run.
    silence: NDArray[np.int64]
    #: For each earlier empty window, the length of the gap that it is part of.
    run: NDArray[np.int64]

    @classmethod
    def of(cls, frame: Frame) -> "_Past":
        rows = earlier(np.where(frame.holidays, np.nan, frame.rows), frame.look_back, frame.first)[:, ::-1]
        full, zero = rows > 0, rows == 0
        empty = zero & np.logical_or.accumulate(full, axis=1)
        so_far = np.cumsum(empty, axis=1)
        before = np.maximum.accumulate(np.where(full, so_far, 0), axis=1)
        after = np.minimum.accumulate(np.where(full, so_far, so_far[:, -1:])[:, ::-1], axis=1)[:, ::-1]
        return cls(np.where(full, rows, 0), empty, empty | full, (zero & ~empty).sum(axis=1), after - before)


def judge_emptiness(frame: Frame, rows: Array, dispersion: Array, threshold: Array) -> Emptiness:
    """Judge whether each window may be empty.

    `rows` is the count expected if the window is not empty, and `dispersion` its variance over its mean.
    """
    past = _Past.of(frame)
    seen, empties = past.seen.sum(axis=1), past.empty.sum(axis=1)
    usual = 2 * empties > seen
    habit, rhythm = usual.copy(), np.zeros(len(seen), dtype=np.int8)
    mean_rows = past.rows.sum(axis=1) / np.maximum(seen, 1)
    comparable = past.seen

    for index, season in enumerate(frame.memory.seasons):
        phase = _phases(frame, season.period)
        same = past.seen & (phase == 0)
        # A gap as long as the cycle was an outage, and says nothing about this point of it.
        if season.rhythm != Rhythm.HOUR:
            same &= past.run < season.period
        count, gaps = same.sum(axis=1), (same & past.empty).sum(axis=1)
        lately = (same & past.empty & (np.cumsum(same, axis=1) <= 4)).sum(axis=1)
        regular = ((gaps >= np.minimum(count, 2)) & (gaps > _HABIT * count)) | (
            lately >= 2 + (season.rhythm == Rhythm.HOUR)
        )
        # A longer rhythm overrules a shorter one once it has come round three times.
        trusted = count >= (3 if index else 2)
        habit = np.where(trusted, regular, habit | regular)
        usual = np.where(trusted, 2 * gaps > count, usual)
        rhythm[trusted] = season.rhythm
        means = _phase_means(past, phase, season.period)
        mean_rows = np.where(trusted, means[:, 0], mean_rows)
        as_busy = np.take_along_axis((means >= means[:, :1] / 2) & (means <= means[:, :1] * 3), phase, axis=1)
        comparable = np.where(trusted[:, None], past.seen & as_busy, comparable)

    gaps = past.empty & comparable
    episodes = (gaps[:, 1:] & ~gaps[:, :-1]).sum(axis=1) + gaps[:, 0]
    alike = comparable.sum(axis=1)
    at_random = episodes - 1 > _OUTAGES * np.minimum(alike, _LONG)
    at_random |= (episodes > 2) & (gaps.sum(axis=1) > _INTERMITTENT * alike)
    limit = _SURPRISE * threshold + 0.55 * np.log(frame.chances)
    # Hours are too short for rows that come in clumps to even out, so their burstiness always counts.
    proof = np.zeros_like(alike) if frame.timeline.grain == "hour" else alike
    unlikely = _surprise(filled(rows, mean_rows), filled(dispersion, 1.0), proof) > limit
    odd = (unlikely & ~habit & ~at_random & ~frame.holidays[frame.first :]) | _has_died(frame, past, limit)
    if frame.timeline.whole_table:
        odd = ~usual & ~at_random
    return Emptiness(odd & (seen > 0), usual & ~odd, rhythm, mean_rows)


def _phases(frame: Frame, period: int) -> Indices:
    """[judged window, windows back] Each window's point in the cycle, where the judged window's is 0."""
    clock = np.arange(len(frame.rows))
    if frame.timeline.grain == "hour":
        clock = frame.timeline.starts.astype("datetime64[h]").astype(np.int64)
    past = earlier(clock, frame.look_back, frame.first, fill=0)[:, ::-1]
    phases: Indices = (clock[frame.first :, None] - past) % period
    return phases


def _phase_means(past: _Past, phase: Indices, period: int) -> Array:
    """[judged window, point in the cycle] The mean row count."""
    bins = (phase + period * np.arange(len(phase))[:, None]).ravel()
    rows, seen = (np.bincount(bins, w.ravel(), len(phase) * period) for w in (past.rows, past.seen))
    means: Array = (rows / np.maximum(seen, 1)).reshape(-1, period)
    return means


def _surprise(rows: Array, dispersion: Array, proof: NDArray[np.int64]) -> Array:
    """Minus the logarithm of the chance of no rows, in a negative binomial or, if steadier, a binomial."""
    doubt = np.clip(1 - proof / _PROOF, 0, 1)
    # The dispersion is only roughly known, so any from 0.5 to 2 counts as 1, that of independent rows.
    bursty, steady = np.maximum(dispersion - 2, 0) * doubt, np.clip(2 * dispersion - 1, -0.999, 0)
    excess = bursty + steady + 1e-9
    surprise: Array = rows * np.log1p(excess) / excess
    return surprise


def _has_died(frame: Frame, past: _Past, limit: Array) -> Flags:
    """Whether one more empty window would make the present run far longer than any before."""
    seen, empties = past.seen.sum(axis=1), past.empty.sum(axis=1)
    longest = np.where(past.empty, past.run, 0).max(axis=1)
    surprise = (past.silence + 1) * -np.log((empties + 1) / (seen + 2))
    # A table that has come back from a week's silence may have seasons, so no silence proves it dead.
    week = 168 if frame.timeline.grain == "hour" else 7
    died: Flags = (
        (longest < week) & (past.silence > 3 * longest) & (surprise > limit + _SURPRISING_RUN - _SURPRISE)
    )
    return died
