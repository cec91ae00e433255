"""The band of the row count."""

from dataclasses import replace

import numpy as np

from dq_dagster.monitoring.detectors.auto.emptiness import judge_emptiness
from dq_dagster.monitoring.detectors.auto.forecast import ABOVE, BELOW, Forecast
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.memory import RECENT
from dq_dagster.monitoring.detectors.auto.tolerances import (
    TOLERANCES,
    LearntBands,
    Tolerance,
    Widening,
    uncertainty,
)
from dq_dagster.monitoring.detectors.rolling import Array, Ranked, earlier, filled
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


def volume_bands(frame: Frame, forecast: Forecast, widening: Widening) -> LearntBands:
    whole, length = frame.timeline.whole_table, _lengths(frame)[frame.first :]
    if whole:
        forecast = _as_running_total(frame, forecast)
    fewer = widening.widen(_SHRINKS if whole else TOLERANCES["fewer rows"], forecast)
    more = widening.widen(_SWELLS if whole else TOLERANCES["more rows"], forecast)
    lowest, highest = forecast.anchor[..., BELOW], forecast.anchor[..., ABOVE]
    least, most = _rows(lowest), _rows(highest)
    slack = _FEW_ROWS * widening.threshold

    low = _rows(lowest - _reach(forecast, BELOW, fewer))
    low = np.minimum(low, least - np.maximum(least * fewer.effect, slack))
    biggest = np.maximum(_rows(forecast.extremes[..., ABOVE, 0]), most)
    high = _rows(highest + _reach(forecast, ABOVE, more))
    high = np.minimum(high, biggest + _CEILING * (biggest + 2 * slack) * widening.for_chance)
    high = np.maximum(high, most + np.maximum(most * more.effect, 2 * slack))

    dispersion = (forecast.spread[..., BELOW] / _by_chance(least)) ** 2
    empty = judge_emptiness(frame, (least * length)[0], dispersion[0], widening.threshold[0])
    bands = LearntBands(
        expected=np.where(empty.usual, 0, filled(_rows(forecast.expected) * length, empty.mean_rows)),
        low=np.where(empty.odd, np.fmax(low * length, 1), 0),
        high=np.where(forecast.evidence >= _FEWEST_ERRORS, high * length, np.nan),
        rhythm=np.where(empty.usual, empty.rhythm, forecast.rhythm),
    )
    return _on_holidays(frame, bands)


def _lengths(frame: Frame) -> Array:
    """[window] Each window's length over the average length, so that a short February is no anomaly."""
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


def _as_running_total(frame: Frame, forecast: Forecast) -> Forecast:
    """A whole table's count moves in small steps, so those bound its spread, even where the forecast has erred more."""
    steadied = frame.teaching(steadied_rows(frame)[None])
    steps = Ranked.of_earlier(np.diff(steadied, prepend=np.nan), frame.memory.level, frame.first)
    strides = np.maximum(np.stack([-steps.quantile(0.1), steps.quantile(0.9)], axis=-1), 0)
    recent = Ranked.of_earlier(steadied, RECENT, frame.first).median()
    anchor = np.stack([np.fmin(forecast.anchor[..., BELOW], recent), forecast.anchor[..., ABOVE]], axis=-1)
    return replace(forecast, anchor=anchor, spread=np.fmin(forecast.spread, strides))


def _by_chance(rows: Array) -> Array:
    """The standard deviation of a steadied count whose rows arrive independently."""
    deviation: Array = 1 / np.sqrt(1 + rows / _KNEE)
    return deviation


def _reach(forecast: Forecast, side: int, tolerance: Tolerance) -> Array:
    spread, chance = forecast.spread[..., side], _by_chance(_rows(forecast.anchor[..., side]))
    # Only the part of the spread that chance does not explain counts as the table's own. The tolerance for
    # more rows is large and would magnify a mistake in that split, so there chance is given more of the spread.
    explained = chance**2 * (uncertainty(forecast) if side == ABOVE else 1)
    unexplained = np.sqrt(np.maximum(spread**2 - explained, 0))
    # Rows arrive by chance, unless the table has shown itself far steadier than that.
    chance = np.minimum(chance, 2.5 * uncertainty(forecast) * spread)
    # A young forecast adds an error of its own.
    chance *= uncertainty(forecast) ** 0.3
    reach = np.hypot(tolerance.sampling * chance, tolerance.deviations * unexplained)
    return np.maximum(reach, tolerance.record * forecast.record[..., side])


def _on_holidays(frame: Frame, bands: LearntBands) -> LearntBands:
    """A holiday may have any number of rows up to that of earlier holidays. `judge_emptiness` lets it have none."""
    holiday = frame.holidays[frame.first :]
    if not holiday.any():
        return bands
    past = earlier(np.where(frame.holidays, frame.rows, np.nan), frame.look_back, frame.first)
    busiest = np.fmax.reduce(past, axis=-1) * (1 + TOLERANCES["more rows"].effect)
    return replace(
        bands,
        low=np.where(holiday, np.minimum(bands.low, 1), bands.low),
        high=np.where(holiday & (busiest > bands.high), busiest, bands.high),
        rhythm=np.where(holiday, np.int8(Rhythm.HOLIDAY), bands.rhythm),
    )
