"""Bands for series in a column's own units: means, extremes, deviations, lengths and custom metrics."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.columns import LENGTH_METRICS, SeriesBatch
from dq_dagster.monitoring.detectors.auto.forecast import ABOVE, BELOW
from dq_dagster.monitoring.detectors.auto.tolerances import (
    TOLERANCES,
    LearntBands,
    Tolerance,
    Widening,
)
from dq_dagster.monitoring.detectors.rolling import Array, filled
from dq_dagster.monitoring.detectors.timeline import Flags

#: The tolerances below and above. Any other metric has "other" on both sides.
_TOLERANCES = {
    "avg": ("mean", "mean"),
    "min": ("min", "min"),
    "max": ("max", "max"),
    "stddev": ("stddev", "stddev"),
    "variance": ("stddev", "stddev"),
    "avg_length": ("shorter", "longer"),
    "min_length": ("shortest", "length"),
    "max_length": ("length", "length"),
}
#: No change below the first share of a level is odd. An extreme that moves away from zero may move by the second.
_LEAST_CHANGE, _LEAST_GROWTH = 0.1, 0.5
#: How far the minimum or maximum of whole numbers may always move, down and up.
_STEPS = (4, 9)
#: How many windows it takes to trust that a series stays within its range, and that it is never negative.
_RANGE_KNOWN, _SIGN_KNOWN = 60, 28
#: However wild a series is, it is odd this many times beyond the size that it has repeatedly reached.
_CEILING = 10.0
#: A column has a hard lower limit, as prices do, if no value lay more than this many deviations below the mean.
_HARD_LIMIT = 2.3
#: In a column that is never negative, a negative value is odd this many standard deviations below the mean.
_FAR_BELOW = 5.0
#: A column is taken never to be zero if it has stayed this many steps above. A step is 1, or 0.01 for fractions.
_CLEAR_OF_ZERO = 50
#: A minimum that keeps this many of its own standard deviations above zero does not reach it by chance.
_FAR_FROM_ZERO = 4.0
#: Texts count as cut short if the chance that all are so short is below e to the minus this power,
#: and the longest is below the share `_TRUNCATED` of the usual mean length.
_TRUNCATION_SURPRISE = 6.5
_TRUNCATED = 0.7


def measure_bands(columns: SeriesBatch, widening: Widening) -> LearntBands:
    forecast = columns.forecast
    floor = np.where(columns.having("min", "avg"), _natural_floor(columns, widening), np.nan)
    low = np.fmax(forecast.anchor[..., BELOW] - _reach(columns, BELOW, widening), floor)
    # A forecast can overshoot the floor, and must not take the whole band below it.
    high = np.fmax(forecast.anchor[..., ABOVE], floor) + _reach(columns, ABOVE, widening)

    # An extreme moves inwards whenever a window is small. If it matters, the mean moves too.
    has_mean = ~np.isnan(columns.of_mean(forecast.expected))
    low = np.where(columns.having("max") & has_mean, -np.inf, low)
    high = np.where(columns.having("min", "min_length") & has_mean, np.inf, high)
    low = np.where(columns.having("max_length"), np.fmax(low, _truncated(columns, widening)), low)

    # Ids leap ahead after a pause or when a new range is allotted, which also scatters them.
    high = np.where(columns.climbing, high + forecast.size * widening.threshold, high)
    scattered = columns.having("stddev", "variance") & (columns.of_mean(columns.climbing * 1.0) > 0)
    high = np.where(scattered | (columns.climbing & columns.paused), np.inf, high)
    excused = _is_moved_by_one_row(columns, widening) & ~(columns.values < floor)
    return LearntBands(forecast.expected, low, high, forecast.rhythm, excused)


def _is_moved_by_one_row(columns: SeriesBatch, widening: Widening) -> Flags:
    """Whether a mean is no further out than the window's own scatter explains.

    One wild row widens that scatter as much as it moves the mean. It is for the minimum and maximum to report.
    """
    anchor = columns.forecast.anchor
    error = columns.deviation_now / np.sqrt(columns.sample_size)
    below, above = (_tolerance(columns, side, widening).sampling * error for side in (BELOW, ABOVE))
    is_within = (anchor[..., BELOW] - below <= columns.values) & (
        columns.values <= anchor[..., ABOVE] + above
    )
    return np.asarray(is_within & columns.having("avg", "avg_length"))


def _tolerance(columns: SeriesBatch, side: int, widening: Widening) -> Tolerance:
    kinds = [TOLERANCES[_TOLERANCES.get(metric, ("other", "other"))[side]] for metric in columns.metrics]
    by_series = np.array([(kind.deviations, kind.record, kind.sampling, kind.effect) for kind in kinds])
    return widening.widen(Tolerance(*by_series.T[..., None]), columns.forecast)


def _reach(columns: SeriesBatch, side: int, widening: Widening) -> Array:
    """How far each series may go from its anchor on one side."""
    forecast, sign = columns.forecast, 1 if side == ABOVE else -1
    tolerance = _tolerance(columns, side, widening)
    outwards = sign * forecast.anchor[..., side] > 0.3 * forecast.size
    furthest = sign * (forecast.extremes[..., side, :] - forecast.anchor[..., side, None])

    own = _by_own_past(columns, side, tolerance, widening, outwards, furthest)
    sampling = tolerance.sampling * filled(columns.deviation, 0.0) / np.sqrt(columns.sample_size)
    effect = _least_effect(columns, side, tolerance, widening, outwards)
    # What has happened in several separate stretches is normal, unless a rhythm says when it happens.
    familiar = np.where(forecast.rhythmic, 0, furthest[..., -1] + effect / 2)
    return np.maximum(np.maximum(own, sampling), np.maximum(effect, familiar))


def _by_own_past(
    columns: SeriesBatch,
    side: int,
    tolerance: Tolerance,
    widening: Widening,
    outwards: Flags,
    furthest: Array,
) -> Array:
    """How far a series may go, by its own earlier errors."""
    forecast = columns.forecast
    spread, size = forecast.spread[..., side] * columns.noise_factor, forecast.size
    reach = tolerance.deviations * spread
    # Amounts have a long tail away from zero, where errors multiply instead of adding up.
    multiplied = size * np.minimum(np.expm1(tolerance.deviations * np.log1p(spread / size)), 3 * _CEILING)
    reach = np.where(outwards & ~columns.having(*LENGTH_METRICS), np.fmax(reach, multiplied), reach)
    reach = np.maximum(reach, tolerance.record * forecast.record[..., side] * columns.noise_factor)

    # A spread overstates the tail of a series that is bounded or has two levels. Its range does not.
    known = forecast.evidence >= _RANGE_KNOWN
    by_range = 3 * widening.for_chance * np.maximum(furthest[..., 1], 2 * spread)
    reach = np.where(known & columns.having("avg", "avg_length"), np.minimum(reach, by_range), reach)
    reached = np.maximum(_magnitude(columns, rank=2), np.abs(forecast.anchor[..., side]))
    reach = np.where(
        known & (reached > 0), np.minimum(reach, _CEILING * widening.for_chance * reached), reach
    )

    # The mean of a row or two has not been averaged, and has the long tails of a single value.
    reach = np.where(columns.having("avg", "avg_length"), reach * (1 + 1 / columns.sample_size), reach)
    if side == BELOW:
        return reach
    # Where single rows have often stood far out, the next may stand much further. The mean is still watched.
    spiky = columns.having("max", "stddev") & ~np.isnan(columns.of_mean(forecast.expected))
    return np.where(spiky, np.maximum(reach, _CEILING * widening.threshold * furthest[..., 2]), reach)


def _least_effect(
    columns: SeriesBatch, side: int, tolerance: Tolerance, widening: Widening, outwards: Flags
) -> Array:
    """The smallest change that is worth reporting."""
    forecast, threshold = columns.forecast, widening.threshold
    level = np.maximum(np.abs(forecast.anchor[..., side]), forecast.size / 4)
    deviation = filled(columns.deviation, 0.0)
    extreme = columns.having("min", "max")
    least = np.where(extreme & outwards, _LEAST_GROWTH, _LEAST_CHANGE) * threshold * level
    # Without the column's scatter for a scale, the series is held to the least change of any other metric.
    least = np.where(
        np.isnan(columns.deviation), np.maximum(least, TOLERANCES["other"].effect * threshold * level), least
    )
    by_deviation = np.maximum(tolerance.effect * deviation, least)
    effect = np.where(extreme | columns.having("avg"), by_deviation, tolerance.effect * level)

    # If the maximum of small whole numbers has always been 5, a 7 is rare but not odd.
    reached, steps = forecast.extremes[..., side, 0], _STEPS[side] * threshold
    varies = (deviation > 0) | (forecast.extremes[..., ABOVE, 0] > forecast.extremes[..., BELOW, 0])
    whole = (extreme | columns.having("min_length")) & varies & (reached == np.rint(reached))
    effect = np.where(whole, np.maximum(effect, steps), effect)
    if side == ABOVE:
        effect = np.where(columns.having("min_length", "max_length"), level * threshold + steps, effect)

    # A series that is nearly always 0 has only its rare values for a scale. A mean has its window's scatter.
    sampled = columns.having("avg", "sum") & ~np.isnan(columns.deviation_now)
    dormant = (forecast.size == 0) & (deviation == 0) & ~sampled & ~columns.having(*LENGTH_METRICS)
    # Which ids turn up in a window says nothing, unless they are of another order of size.
    dormant |= columns.labels & ~columns.climbing
    largest = _magnitude(columns, rank=0)
    scale = np.where(largest > 0, largest, np.where(extreme | columns.having("stddev", "variance"), 100, 0.3))
    return np.where(dormant, _CEILING * threshold * scale, effect)


def _magnitude(columns: SeriesBatch, rank: int) -> Array:
    extremes = np.abs(columns.forecast.extremes[..., rank])
    return np.maximum(extremes[..., BELOW], extremes[..., ABOVE])


def _natural_floor(columns: SeriesBatch, widening: Widening) -> Array:
    """The bound for the minimum and mean of a column that is never negative, or never zero; otherwise NaN."""
    forecast = columns.forecast
    smallest = forecast.extremes[..., BELOW, :]
    # The longer the history, the more of its lowest values may have been incidents.
    evidence = forecast.evidence
    limit = np.where(
        evidence < 50, smallest[..., 0], np.where(evidence < 100, smallest[..., 1], smallest[..., 2])
    )
    positive = (evidence >= _SIGN_KNOWN) & (limit >= 0) & (forecast.anchor[..., BELOW] >= 0)
    # A forecast of a skewed mean can overshoot to below zero, where the mean itself has never been.
    mean, deviation = np.abs(columns.of_mean(forecast.expected)), columns.deviation
    crossing = -0.5 * widening.threshold * mean
    floor = np.minimum(mean - _FAR_BELOW * widening.for_chance * deviation, crossing)

    whole = (smallest[..., :2] == np.rint(smallest[..., :2])).all(axis=-1)
    step = np.where(whole, 1, 0.01)
    nearest = np.where(smallest[..., 0] < 0, smallest[..., 1], smallest[..., 0])
    fixed = (limit >= forecast.anchor[..., ABOVE]) & (forecast.spread[..., ABOVE] == 0)
    never_zero = fixed | (nearest > _CLEAR_OF_ZERO * step)
    # Normally distributed values would have gone lower by now, so something stops these.
    limited = (mean - limit) * widening.threshold < _HARD_LIMIT * deviation
    # Values that only come near zero, as temperatures do, may cross it a little. A flipped sign goes far.
    near_zero = np.where(forecast.anchor[..., BELOW] == 0, 0, crossing)
    floor = np.where(limited, np.where(never_zero, _above_zero(limit, whole), near_zero), floor)
    # A minimum that has kept far above zero does not reach it by chance, but by a default or a flipped sign.
    margin = _FAR_FROM_ZERO * forecast.spread[..., BELOW] + _STEPS[BELOW] * step
    far_above = (forecast.anchor[..., BELOW] > margin * widening.threshold) & (smallest[..., 1] > 0)
    floor = np.where(far_above, _above_zero(smallest[..., 1], whole), floor)
    of_mean = np.where(columns.of_min(positive * 1.0) > 0, 0.0, np.nan)
    return np.where(columns.having("avg"), of_mean, np.where(positive, floor, np.nan))


def _above_zero(lowest: Array, whole: Flags) -> Array:
    """A round bound just above zero, and far below the lowest value so far."""
    power_of_ten = 10.0 ** np.floor(np.log10(lowest / _CLEAR_OF_ZERO, dtype=np.float64))
    return np.where(whole, np.minimum(lowest, 0.5), power_of_ten)


def _truncated(columns: SeriesBatch, widening: Widening) -> Array:
    """A length that the longest of so many texts cannot plausibly fall short of, by Cantelli's inequality."""
    forecast = columns.forecast
    mean = columns.of_mean(forecast.anchor[..., BELOW])
    wobble = columns.of_mean(forecast.spread[..., BELOW])
    deviation = np.hypot(columns.deviation, wobble)
    # Rows that come in clumps of like ones count for fewer, which shows in how much their mean wobbles.
    independent = np.fmin(columns.sample_size, (deviation / wobble) ** 2 * columns.fullness)
    shortfall = deviation * np.sqrt(np.expm1(_TRUNCATION_SURPRISE * widening.for_chance**2 / independent))
    bound: Array = np.minimum(mean - shortfall, mean * _TRUNCATED**widening.threshold)
    return bound
