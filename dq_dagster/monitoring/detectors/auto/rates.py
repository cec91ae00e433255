"""Bands for shares of a window's rows, from 0 to 1."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.forecast import ABOVE, BELOW, NINETIETH, Forecast
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.memory import RECENT
from dq_dagster.monitoring.detectors.auto.tolerances import TOLERANCES, LearntBands, Tolerance, Widening
from dq_dagster.monitoring.detectors.rolling import Array, Ranked, filled, total

_RIGHT_ANGLE = np.pi / 2
_NEARLY_ALL = 1 - 1e-9
#: This many times the binomial variance is put down to sampling. Only the rest is the series' own noise.
_EXPLAINED = 1.5
#: A common event's usual rate is a median of few windows, and so inexact. Its band is wider by this share.
_COMMON = 0.22
#: A share may exceed what chance allows by at most this many times its largest earlier rise.
_BEYOND_WORST = 2.0
#: Two weeks in windows. A table with longer windows takes that long to accept a change anyway.
_TWO_WEEKS = {"hour": 336, "day": 14}
#: Rows in the broken windows, below which they may have been chance.
_PROOF_OF_BREAKAGE = 30


def angles(shares: Array) -> Array:
    """The scale on which shares are learnt, where sampling noise is the same for rare and common events."""
    return np.arcsin(np.sqrt(shares))


def rate_bands(
    frame: Frame, shares: Array, forecast: Forecast, rises: str, falls: str | None, widening: Widening
) -> LearntBands:
    """The bands of series that are shares of a window's rows.

    `shares` is [series, window]. `rises` and `falls` name the tolerances; None lets a share fall freely.
    """
    rows = frame.judged_rows if rises == "repeats" else frame.original_rows
    high = _ceiling(frame, shares, rows, forecast, ABOVE, widening.widen(TOLERANCES[rises], forecast))
    low = np.zeros_like(high)
    if falls:
        low = 1 - _ceiling(
            frame, 1 - shares, rows, forecast, BELOW, widening.widen(TOLERANCES[falls], forecast)
        )
    return LearntBands(_share(forecast.expected), low, high, forecast.rhythm)


def hold_total_breakage(
    frame: Frame, shares: Array, bands: LearntBands, broken: float, widening: Widening
) -> LearntBands:
    """Keeps a share that has reached `broken` odd for two weeks, as accepting it would read as a recovery."""
    first = frame.first
    series = np.flatnonzero((shares[:, first:] >= broken).any(axis=1))
    if not len(series) or frame.timeline.grain not in _TWO_WEEKS:
        return bands
    taught = frame.teaching(shares[series])
    span = min(2 * _TWO_WEEKS[frame.timeline.grain], frame.look_back)
    lately = Ranked.of_earlier(taught, min(RECENT, span), first).median()
    broken_rows = total(np.where(taught >= broken, frame.rows, 0), span, first)
    sound = Ranked.of_earlier(np.where(taught < broken, taught, np.nan), span, first)
    often = sound.quantile(0.9)
    ceiling = often + TOLERANCES["rate"].effect * widening.threshold[series]
    unmended = (
        (np.minimum(shares[series, first:], lately) >= broken)
        & (broken_rows >= _PROOF_OF_BREAKAGE)
        & (total(taught < broken, span, first) > total(taught >= broken, span, first))
        # A share that often came near `broken` before has not broken now.
        & (often < broken / 2)
    )
    expected, low, high = bands.expected.copy(), bands.low.copy(), bands.high.copy()
    expected[series] = np.where(unmended, sound.median(), expected[series])
    low[series] = np.where(unmended, 0, low[series])
    high[series] = np.where(unmended, np.fmin(high[series], ceiling), high[series])
    return LearntBands(expected, low, high, bands.rhythm)


def _ceiling(
    frame: Frame, shares: Array, rows: Array, forecast: Forecast, side: int, tolerance: Tolerance
) -> Array:
    """The highest normal share. For the side below, `shares` and the result are those of the other rows: 1 - share."""
    usual_rows, noise_factor = filled(frame.usual_rows[frame.first :], 1.0), frame.judged_noise_factor
    anchor, extremes = forecast.anchor[..., side].astype(np.float64), forecast.extremes[..., side, :]
    if side == BELOW:
        anchor, extremes = _RIGHT_ANGLE - anchor, _RIGHT_ANGLE - extremes
    level = _share(anchor)
    usual = np.clip(np.maximum(level, _rare_share(frame, shares)), 1e-12, _NEARLY_ALL)
    tail = np.maximum(_share(anchor + NINETIETH * forecast.spread[..., side]), usual)
    variance = 2 * _divergence(tail, usual) / NINETIETH**2
    unexplained = np.maximum(variance - _EXPLAINED / usual_rows, 0) * noise_factor**2
    sampling = tolerance.sampling * (1 + _COMMON * np.minimum(usual * usual_rows, 1))
    chance = sampling**2 / rows
    by_chance, by_spread = _share_at(
        np.stack([chance, chance + tolerance.deviations**2 * unexplained]) / 2, usual
    )
    # A few bad windows make the spread of a rare event explode, far beyond anything that has happened.
    by_range = by_chance + _BEYOND_WORST * np.maximum(_share(extremes[..., 0]) - level, 0)
    record = level + tolerance.record * (_share(anchor + forecast.record[..., side]) - level)
    familiar = np.where(forecast.rhythmic, 0, _share(extremes[..., -1])) + tolerance.effect / 2
    ceiling: Array = np.maximum(np.minimum(by_spread, by_range), usual + tolerance.effect)
    ceiling = np.maximum(ceiling, np.maximum(record, familiar))
    return np.minimum(ceiling, 1)


def _rare_share(frame: Frame, shares: Array) -> Array:
    """The rate of an event too rare for a median to see. A window adds two events at most: more is an incident."""
    rows = np.where(frame.teaches(shares), frame.rows, 0)
    events = np.fmin(np.rint(shares * rows), 2 * (rows > 0))
    span = frame.memory.span
    return (total(events, span, frame.first) + 0.5) / (total(rows, span, frame.first) + 1)


def _share(angle: Array) -> Array:
    return np.sin(np.clip(angle, 0, _RIGHT_ANGLE)) ** 2


def _divergence(share: Array, usual: Array) -> Array:
    """Kullback-Leibler: n rows reach `share` by chance with a probability below exp(-n * divergence)."""
    share = np.minimum(share, _NEARLY_ALL)
    divergence: Array = share * np.log(share / usual) + (1 - share) * np.log((1 - share) / (1 - usual))
    return divergence


def _share_at(divergence: Array, usual: Array) -> Array:
    """Inverts the divergence by Newton's method, from a share that is too high."""
    share = np.minimum(usual + np.sqrt(2 * divergence * usual * (1 - usual)) + divergence, _NEARLY_ALL)
    for _ in range(3):
        slope = np.log(share * (1 - usual) / (usual * (1 - share)))
        share = np.minimum(share - (_divergence(share, usual) - divergence) / slope, _NEARLY_ALL)
    return np.where(divergence >= -np.log(usual), 1.0, share)
