"""Where each series should be, and how far from there it has strayed before."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dq_dagster.monitoring.detectors.auto.candidates import choose_candidate, make_candidates
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.monthly import echoes, monthly_shift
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
)
from dq_dagster.monitoring.detectors.timeline import Flags, Rhythm

#: The two sides of a band, as indices into the axis that the arrays of a forecast have for them.
BELOW, ABOVE = 0, 1
#: The 90th and 75th percentiles of a normal distribution, in standard deviations.
NINETIETH, _UPPER_QUARTILE = 1.2816, 0.6745
#: Extremes kept on each side.
_RANKS = 4
#: Standard deviations from which another forecast differs by more than chance.
_DISTINCT = 2.0
#: Values sorted at once, which bounds the memory used.
_BATCH = 4_000_000


@dataclass(frozen=True)
class Forecast:
    """What each series' past says of it. Arrays are [series, judged window], and have further axes where noted."""

    expected: Array
    #: [side] The lowest and the highest level that is plausible. A band reaches outwards from these.
    anchor: Array
    #: [side] The standard deviation that this side's errors imply.
    spread: Array
    #: [side] An error so large that it is rare, yet has recurred too often to be an incident.
    record: Array
    #: [side, rank] The lowest and highest values, at most one from each stretch. Any that are lacking are infinite.
    extremes: Array
    #: The usual magnitude.
    size: Array
    #: How many errors the spreads rest on.
    evidence: NDArray[np.int64]
    rhythm: NDArray[np.int8]
    #: Whether that rhythm clearly explains the series, and has not just won by luck.
    rhythmic: Flags

    def of(self, series: Indices) -> "Forecast":
        return Forecast(*(part[series] for part in self._parts()))

    def _parts(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]


def learn_forecast(frame: Frame, values: Array, noise_factor: Array, *, relative: bool = False) -> Forecast:
    """Forecast each series from its earlier windows.

    `values` and `noise_factor` are [series, window]. With `relative`, errors scale with a series' magnitude.
    """
    values = frame.teaching(values)
    # Many series are alike, such as the null rates of all the columns that are never null.
    originals, copies = distinct(np.concatenate([values, noise_factor], axis=1))
    windows, memory = values.shape[1], frame.memory
    step = max(_BATCH // max(windows * memory.level, (windows - frame.first) * memory.errors), 1)
    batches = [originals[start : start + step] for start in range(0, len(originals), step)]
    parts = zip(*(_learn(frame, values[b], noise_factor[b], relative)._parts() for b in batches), strict=True)
    return Forecast(*(np.concatenate(part) for part in parts)).of(copies)


def _learn(frame: Frame, values: Array, noise_factor: Array, relative: bool) -> Forecast:
    memory, first = frame.memory, frame.first
    offered = make_candidates(frame, values)
    errors = (values - offered.forecasts) / noise_factor
    if relative:
        units = np.fmax(offered.size, np.abs(offered.forecasts))
        errors /= np.where(units > 0, units, np.maximum(np.abs(values), np.finfo(np.float32).tiny))
    choice, clear = choose_candidate(frame, errors, relative=relative)
    errors[2:][np.repeat(offered.cycles == 0, 2, axis=0)] = np.nan
    chosen = (choice, *np.indices(choice.shape, sparse=True))

    latest = carried(offered.forecasts, memory.errors, first)
    size = np.fmax(carried(offered.size, memory.errors, first), np.abs(latest[chosen]))
    unit = size if relative else np.ones_like(size)
    evidence = total(~np.isnan(errors), memory.errors, first)[chosen]
    bias, spread = _bias_and_spread(Ranked(earlier(errors, memory.errors, first)[chosen], evidence))
    # A steady bias is growth that the forecast lags behind.
    expected = latest[chosen] + filled(bias, 0.0) * unit
    spread *= unit[..., None]
    noise = (spread[..., BELOW] + spread[..., ABOVE]) / 2
    proven = clear & (offered.cycles[-1:, :, first:] > 2).all(axis=0)
    lowest, highest = _anchors(frame, values, latest, choice, proven, expected, noise)
    rhythm = np.array([Rhythm.NONE, *(rhythm for rhythm, _ in frame.phases)], dtype=np.int8)[choice >> 1]

    explained = np.zeros(values.shape, dtype=bool)
    if frame.month_lags is not None:
        shift = monthly_shift(frame, frame.month_lags, values, offered.forecasts[-1], noise)
        expected, lowest, highest = expected + shift.expected, lowest + shift.lowest, highest + shift.highest
        rhythm[shift.expected != 0] = Rhythm.DAY_OF_MONTH
        explained = echoes(frame.month_lags, values, offered.forecasts[0], offered.scatter)
    return Forecast(
        expected=expected,
        anchor=np.stack([lowest, highest], axis=-1),
        spread=spread,
        record=_record(frame, errors, explained, chosen, evidence) * unit[..., None],
        extremes=_extremes(frame, np.where(explained, np.nan, values)),
        size=size,
        evidence=evidence,
        rhythm=rhythm,
        rhythmic=(rhythm == Rhythm.DAY_OF_MONTH) | (clear & (rhythm != Rhythm.NONE)),
    )


def _bias_and_spread(errors: Ranked) -> tuple[Array, Array]:
    bias = errors.median()
    tails = np.stack([bias - errors.quantile(0.1), errors.quantile(0.9) - bias], axis=-1) / NINETIETH
    # In a short history one incident can fill a tail, but not the middle half.
    middle = (errors.quantile(0.75) - errors.quantile(0.25)) / (2 * _UPPER_QUARTILE)
    tails = np.minimum(tails, 3 * middle[..., None])
    # The estimate from one side alone is noisy, so neither side may be below 80% of the mean of both.
    return bias, np.maximum(tails, 0.4 * (tails + tails[..., ::-1]))


def _anchors(
    frame: Frame,
    values: Array,
    latest: Array,
    choice: Indices,
    proven: Flags,
    expected: Array,
    noise: Array,
) -> tuple[Array, Array]:
    """The lowest and highest of the chosen forecast and those other candidates that are still plausible."""
    cell = np.indices(choice.shape, sparse=True)
    established, recent = latest[(choice & ~1, *cell)], latest[(choice | 1, *cell)]
    # A series may jump back to the level it jumped from, but does not go back to one it has outgrown.
    steps = filled(np.abs(np.diff(values, prepend=values[:, :1])), np.inf)
    jump = earlier(peaks(steps, frame.memory.level - 1), 1, frame.first, fill=np.inf)[..., 0]
    others = [recent, np.where(2 * jump >= np.abs(recent - established), established, np.nan)]
    if frame.phases:
        # A rhythm may matter for too few windows to win, or have won too narrowly to be relied on.
        others += [latest[-1], np.where(~proven & (choice >= len(latest) - 2), latest[-3], np.nan)]
    lowest = highest = expected
    for other in others:
        level = np.where(np.abs(other - expected) > _DISTINCT * noise, other, expected)
        lowest, highest = np.minimum(lowest, level), np.maximum(highest, level)
    return lowest, highest


def _record(
    frame: Frame, errors: Array, explained: Flags, chosen: tuple[Indices, ...], evidence: NDArray[np.int64]
) -> Array:
    # An error that only continues the one before it, or that comes every month, sets no record.
    ignored = np.isnan(errors) | explained
    ignored[..., 1:] |= errors[..., :-1] / errors[..., 1:] > 0.5
    onsets = np.where(ignored, 0, errors)
    sides = [_stretches(frame, np.maximum(signed, 0), fill=0)[chosen] for signed in (-onsets, onsets)]
    largest = _largest(np.stack(sides, axis=-2))
    # The largest may have been an incident, and so may the second, the more likely the longer the history.
    trust = np.maximum(1 - evidence / frame.memory.errors, 0.3)
    record: Array = np.maximum(largest[..., 2], largest[..., 1] * trust[..., None])
    return record


def _extremes(frame: Frame, values: Array) -> Array:
    sides = [_stretches(frame, filled(signed, -np.inf), fill=-np.inf) for signed in (-values, values)]
    return _largest(np.stack(sides, axis=-2)) * np.array([[-1], [1]], dtype=np.float32)


def _stretches(frame: Frame, values: Array, fill: float) -> Array:
    """[..., judged window, stretch] The largest value in each stretch of the past."""
    memory = frame.memory
    return earlier(peaks(values, memory.stretch), memory.errors, frame.first, fill)[..., :: -memory.stretch]


def _largest(samples: Array) -> Array:
    return np.sort(samples)[..., : -_RANKS - 1 : -1]
