"""The band of the row count."""

from dataclasses import replace

import numpy as np

from dq_dagster.monitoring.detectors.auto.emptiness import emptiness
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.memory import RECENT
from dq_dagster.monitoring.detectors.auto.outlook import ABOVE, BELOW, Outlook
from dq_dagster.monitoring.detectors.auto.rolling import Array, Ranked, earlier, filled
from dq_dagster.monitoring.detectors.auto.tolerances import (
    TOLERANCES,
    Allowance,
    Caution,
    LearntBands,
    Tolerance,
    uncertainty,
)
from dq_dagster.monitoring.detectors.timeline import Rhythm

#: Below this many rows a count varies mostly by chance, and above it mostly in proportion.
_KNEE = 100.0
#: Rows that any table may gain or lose.
_FEW_ROWS = 2.0
#: A whole table is not a sample, and seldom shrinks.
_SHRINKS = Tolerance(deviations=5.0, record=1.5, sampling=0.0, effect=0.1)
_SWELLS = Tolerance(deviations=6.0, record=2.0, sampling=0.0, effect=0.4)
#: However bursty a table is, it is odd to exceed its biggest window by this many times that.
_CEILING = 4.0
_FEWEST_ERRORS = 4


def steadied_rows(frame: Frame) -> Array:
    """[window] The row count, on the scale on which it is learnt."""
    return _steadied(frame.rows / _lengths(frame))


def volume_limits(frame: Frame, outlook: Outlook, caution: Caution) -> LearntBands:
    whole, length = frame.timeline.whole_table, _lengths(frame)[frame.first :]
    if whole:
        outlook = _as_running_total(frame, outlook)
    fewer = caution.applied(_SHRINKS if whole else TOLERANCES["fewer rows"], outlook)
    more = caution.applied(_SWELLS if whole else TOLERANCES["more rows"], outlook)
    lowest, highest = outlook.anchor[..., BELOW], outlook.anchor[..., ABOVE]
    least, most = _rows(lowest), _rows(highest)
    slack = _FEW_ROWS * caution.threshold

    low = _rows(lowest - _reach(outlook, BELOW, fewer))
    low = np.minimum(low, least - np.maximum(least * fewer.effect, slack))
    biggest = np.maximum(_rows(outlook.extremes[..., ABOVE, 0]), most)
    high = _rows(highest + _reach(outlook, ABOVE, more))
    high = np.minimum(high, biggest + _CEILING * (biggest + 2 * slack) * caution.chance)
    high = np.maximum(high, most + np.maximum(most * more.effect, 2 * slack))

    dispersion = (outlook.spread[..., BELOW] / _by_chance(least)) ** 2
    empty = emptiness(frame, (least * length)[0], dispersion[0], caution.threshold[0])
    limits = LearntBands(
        expected=np.where(empty.usual, 0, filled(_rows(outlook.expected) * length, empty.mean_rows)),
        low=np.where(empty.odd, np.fmax(low * length, 1), 0),
        high=np.where(outlook.evidence >= _FEWEST_ERRORS, high * length, np.nan),
        rhythm=np.where(empty.usual, empty.rhythm, outlook.rhythm),
    )
    return _on_holidays(frame, limits)


def _lengths(frame: Frame) -> Array:
    """[window] Against an average window's, so that February is no anomaly."""
    if frame.memory.seconds is None or frame.timeline.whole_table:
        return np.ones(len(frame.rows))
    return frame.timeline.seconds / frame.memory.seconds


def _steadied(rows: Array) -> Array:
    """A square root for small counts and a logarithm for large ones, so quiet and busy windows err alike."""
    steadied: Array = 2 * _KNEE**0.5 * np.arcsinh(np.sqrt(rows / _KNEE))
    return steadied


def _rows(steadied: Array) -> Array:
    rows: Array = _KNEE * np.sinh(np.maximum(steadied, 0).astype(np.float64) / (2 * _KNEE**0.5)) ** 2
    return rows


def _as_running_total(frame: Frame, outlook: Outlook) -> Outlook:
    """A whole table strays no further than its steps allow, however badly its slowing growth was forecast."""
    steadied = frame.teaching(steadied_rows(frame)[None])
    steps = Ranked.of_earlier(np.diff(steadied, prepend=np.nan), frame.memory.level, frame.first)
    strides = np.maximum(np.stack([-steps.quantile(0.1), steps.quantile(0.9)], axis=-1), 0)
    recent = Ranked.of_earlier(steadied, RECENT, frame.first).median()
    anchor = np.stack([np.fmin(outlook.anchor[..., BELOW], recent), outlook.anchor[..., ABOVE]], axis=-1)
    return replace(outlook, anchor=anchor, spread=np.fmin(outlook.spread, strides))


def _by_chance(rows: Array) -> Array:
    """The standard deviation of a steadied count whose rows arrive independently."""
    deviation: Array = 1 / np.sqrt(1 + rows / _KNEE)
    return deviation


def _reach(outlook: Outlook, side: int, allowance: Allowance) -> Array:
    spread, chance = outlook.spread[..., side], _by_chance(_rows(outlook.anchor[..., side]))
    # The allowance above is large, and would multiply the error of a spread that is mere chance.
    explained = chance**2 * (uncertainty(outlook) if side == ABOVE else 1)
    unexplained = np.sqrt(np.maximum(spread**2 - explained, 0))
    # Rows arrive by chance, unless the table has shown itself far steadier than that.
    chance = np.minimum(chance, 2.5 * uncertainty(outlook) * spread)
    # A young forecast adds an error of its own.
    chance *= uncertainty(outlook) ** 0.3
    reach = np.hypot(allowance.sampling * chance, allowance.deviations * unexplained)
    return np.maximum(reach, allowance.record * outlook.record[..., side])


def _on_holidays(frame: Frame, limits: LearntBands) -> LearntBands:
    """A holiday may be as busy as earlier ones. That it may be empty is settled with the other windows."""
    holiday = frame.holidays[frame.first :]
    if not holiday.any():
        return limits
    past = earlier(np.where(frame.holidays, frame.rows, np.nan), frame.look_back, frame.first)
    busiest = np.fmax.reduce(past, axis=-1) * (1 + TOLERANCES["more rows"].effect)
    return replace(
        limits,
        low=np.where(holiday, np.minimum(limits.low, 1), limits.low),
        high=np.where(holiday & (busiest > limits.high), busiest, limits.high),
        rhythm=np.where(holiday, np.int8(Rhythm.HOLIDAY), limits.rhythm),
    )
