"""Where each series should be, and how far from there it has strayed before."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.memory import RECENT
from dq_dagster.monitoring.detectors.auto.monthly import echoes, monthly_shift
from dq_dagster.monitoring.detectors.auto.scales import compressed, moved
from dq_dagster.monitoring.detectors.rolling import (
    Array,
    Indices,
    Ranked,
    carried,
    distinct,
    earlier,
    filled,
    peaks,
    total,
    with_blank,
)
from dq_dagster.monitoring.detectors.timeline import Flags, Rhythm

#: The two sides of a band, as indices into the first axis of the arrays that have one for them.
BELOW, ABOVE = 0, 1
#: The 90th percentile of a normal distribution, in standard deviations.
_NINETIETH = 1.2816
#: Extremes kept on each side.
_RANKS = 4
#: Values sorted at once, which bounds the memory used.
_BATCH = 4_000_000


class Forecast(NamedTuple):
    """What each series' past says of it. Arrays are [segment, series, judged window], after the axes noted."""

    expected: Array
    #: [side] The lowest and the highest level that is plausible. A band reaches outwards from these.
    anchor: Array
    #: [side] The standard deviation that this side's errors imply.
    spread: Array
    #: [side] An error so large that it is rare, yet has recurred too often to be an incident.
    record: Array
    #: For a series whose errors multiply, the knee of the scale that they are on; otherwise NaN.
    knee: Array
    #: [rank, side] The lowest and highest values, at most one from each stretch. Any that are lacking are infinite.
    extremes: Array
    #: The median of the longer past, and that of the last few windows.
    established: Array
    recent: Array
    #: How many errors the spreads rest on.
    evidence: NDArray[np.int64]
    rhythm: NDArray[np.int8]
    #: Whether a season's rhythm clearly explains the series, and has not just won by luck.
    is_rhythmic: Flags
    is_climbing: Flags


def learn_forecast(frame: Frame, values: Array, noise_factor: Array, multiplies: Flags) -> Forecast:
    """Forecast each series from its earlier windows.

    `values` and `noise_factor` are [segment, series, window]. `multiplies` says whose errors grow with their size.
    """
    *shape, windows = values.shape
    values, noise_factor = values.reshape(-1, windows), noise_factor.reshape(-1, windows)
    multiplies = np.tile(multiplies, (shape[0], 1))
    # Many series are alike, such as the null rates of all the columns that are never null.
    originals, copies = distinct(np.concatenate([values, noise_factor, multiplies], axis=1))
    step = max(_BATCH // max(windows * frame.memory.level, (windows - frame.first) * frame.memory.errors), 1)
    batches = [originals[start : start + step] for start in range(0, len(originals), step)]
    learnt = (_learn(frame, values[b], noise_factor[b], multiplies[b, 0]) for b in batches)
    places = copies.reshape(shape)
    return Forecast._make(
        np.concatenate(part, axis=-2).take(places, -2) for part in zip(*learnt, strict=True)
    )


def _learn(frame: Frame, values: Array, noise_factor: Array, multiplies: Flags) -> Forecast:
    """As `learn_forecast`, for arrays of [series, window]."""
    span, first = frame.memory.errors, frame.first
    ranked = Ranked.of_earlier(values, frame.memory.level)
    lower, upper = ranked.quartiles()
    size = np.maximum(np.abs(lower), np.abs(upper))
    knee = np.where(multiplies[:, None], upper - lower + size / 10, np.nan)
    candidates, cycles = _make_candidates(frame, values, ranked.median())
    errors = _find_errors(values, candidates, knee, multiplies) / noise_factor
    choice, is_clear = _choose(frame, errors)
    errors[2:][np.repeat(cycles == 0, 2, axis=0)] = np.nan
    chosen = (choice, *np.indices(choice.shape, sparse=True))

    latest, knee = carried(candidates, span, first), carried(knee, span, first)
    evidence = total(~np.isnan(errors), span, first)[chosen]
    bias, spread = _bias_and_spread(Ranked(earlier(errors, span, first)[chosen], evidence))
    # A steady bias is growth that the forecast lags behind.
    expected = moved(latest[chosen], filled(bias, 0.0), knee)
    steps = np.diff(values, prepend=values[:, :1])
    is_proven = is_clear & (cycles[-1:, :, first:] > 2).all(axis=0)
    plausible = np.stack([expected, *_find_rivals(frame, steps, latest, choice, is_proven)])
    anchor = np.stack([np.fmin.reduce(plausible), np.fmax.reduce(plausible)])
    rhythm = np.array([Rhythm.NONE, *(season.rhythm for season in frame.memory.seasons)], np.int8)[
        choice >> 1
    ]

    is_monthly = np.zeros(values.shape, dtype=bool)
    if frame.month_lags is not None:
        noise = spread.mean(axis=0) * filled(knee + np.abs(expected), 1.0)
        shift, anchor_shift = monthly_shift(frame, frame.month_lags, values, candidates[-1], noise)
        expected, anchor = expected + shift, anchor + anchor_shift
        rhythm[shift != 0] = Rhythm.DAY_OF_MONTH
        is_monthly = echoes(frame.month_lags, values, candidates[0], upper - lower)
    rises, moves = total(np.stack([steps > 0, ~np.isnan(steps)]), span - 1, first)
    return Forecast(
        expected=expected,
        anchor=anchor,
        spread=spread,
        record=_record(frame, errors, is_monthly, chosen, evidence),
        knee=knee,
        extremes=_extremes(frame, np.where(is_monthly, np.nan, values)),
        established=latest[0],
        recent=latest[1],
        evidence=evidence,
        rhythm=rhythm,
        is_rhythmic=is_clear & (choice > 1),
        is_climbing=(rises >= RECENT) & (rises >= frame.parameters.climbing * (moves - 1)),
    )


def _make_candidates(frame: Frame, values: Array, level: Array) -> tuple[Array, NDArray[np.int64]]:
    """[candidate, series, window] Forecasts in pairs: one that knows no rhythm, then one for each rhythm.

    In each pair, the first is the established level and the second follows the last few windows. With them come
    the [rhythm, series, window] counts of earlier cycles. A pair that has none copies the pair before.
    """
    forecasts = [level, filled(Ranked.of_earlier(values, RECENT).median(), level)]
    cycles = np.zeros((len(frame.phases), *values.shape), dtype=np.int64)
    for count, phase in zip(cycles, frame.phases, strict=True):
        alike = with_blank(values).take(phase.T, axis=1)
        count += (~np.isnan(alike)).sum(axis=1)
        same = Ranked(alike.swapaxes(1, 2), count).median()
        departure = filled(Ranked.of_earlier(values - same, RECENT).median(), 0.0)
        forecasts += [filled(same, forecasts[-2]), filled(same + departure, forecasts[-1])]
    return np.stack(forecasts), cycles


def _find_errors(values: Array, candidates: Array, knee: Array, multiplies: Flags) -> Array:
    errors = values - candidates
    values, knee = values[multiplies], knee[multiplies]
    # A series that has been 0 has no size to go by, apart from that of the value itself.
    knee = np.where(knee > 0, knee, np.where(values != 0, np.abs(values), 1))
    errors[:, multiplies] = compressed(values, knee) - compressed(candidates[:, multiplies], knee)
    return errors


def _choose(frame: Frame, errors: Array) -> tuple[Indices, Flags]:
    """[series, judged window] The candidate that has erred least, and whether it clearly beats having no rhythm."""
    losses = earlier(np.fmax(np.abs(errors), 0), frame.memory.errors, frame.first, fill=0).sum(axis=-1)
    candidate = np.arange(len(errors))
    handicaps = frame.parameters.handicap ** ((candidate >> 1) + (candidate & 1))
    choice = np.argmin(losses * handicaps[:, None, None], axis=0)
    return choice, losses.min(axis=0) < frame.parameters.clear_win * losses[:2].min(axis=0)


def _bias_and_spread(errors: Ranked) -> tuple[Array, Array]:
    low, bias, high = errors.quantile(np.array([0.1, 0.5, 0.9])[:, None, None])
    tails = np.stack([bias - low, high - bias]) / _NINETIETH
    # The estimate from one side alone is noisy, so neither side may be below 80% of the mean of both.
    return bias, np.maximum(tails, 0.8 * tails.mean(axis=0))


def _find_rivals(frame: Frame, steps: Array, latest: Array, choice: Indices, is_proven: Flags) -> list[Array]:
    """[series, judged window] The other candidates that are still plausible, or NaN."""
    cell = np.indices(choice.shape, sparse=True)
    established, recent = latest[(choice & ~1, *cell)], latest[(choice | 1, *cell)]
    # A series may jump back to the level it jumped from, but does not go back to one it has outgrown.
    jumps = peaks(filled(np.abs(steps), np.inf), frame.memory.level - 1)
    jump = earlier(jumps, 1, frame.first, fill=np.inf)[..., 0]
    rivals = [recent, np.where(2 * jump >= np.abs(recent - established), established, np.nan)]
    if frame.phases:
        # A rhythm may matter for too few windows to win, or have won too narrowly to be relied on.
        rivals += [latest[-1], np.where(~is_proven & (choice >= len(latest) - 2), latest[-3], np.nan)]
    return rivals


def _record(
    frame: Frame, errors: Array, is_monthly: Flags, chosen: tuple[Indices, ...], evidence: NDArray[np.int64]
) -> Array:
    # An error that only continues the one before it, or that comes every month, sets no record.
    ignored = np.isnan(errors) | is_monthly
    ignored[..., 1:] |= errors[..., :-1] / errors[..., 1:] > 0.5
    onsets = np.where(ignored, 0, errors)
    stretches = _stretches(frame, np.maximum(np.stack([-onsets, onsets]), 0), fill=0)
    _, second, third, _ = _largest(stretches[:, chosen[0], chosen[1], chosen[2]])
    # The largest may have been an incident, and so may the second, the more likely the longer the history.
    record: Array = np.maximum(third, second * np.maximum(1 - evidence / frame.memory.errors, 0.3))
    return record


def _extremes(frame: Frame, values: Array) -> Array:
    largest = _largest(_stretches(frame, filled(np.stack([-values, values]), -np.inf), fill=-np.inf))
    return largest * np.array([-1, 1], dtype=np.float32)[:, None, None]


def _stretches(frame: Frame, values: Array, fill: float) -> Array:
    """[..., judged window, stretch] The largest value in each stretch of the past."""
    memory = frame.memory
    return earlier(peaks(values, memory.stretch), memory.errors, frame.first, fill)[..., :: -memory.stretch]


def _largest(samples: Array) -> Array:
    """[rank, ...] The largest few along the last axis."""
    return np.moveaxis(np.sort(samples)[..., : -_RANKS - 1 : -1], -1, 0)
