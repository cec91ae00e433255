"""Bands for series in a column's own units: means, extremes, deviations, lengths and custom metrics."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.columns import LENGTH_METRICS, SeriesBatch
from dq_dagster.monitoring.detectors.auto.outlook import ABOVE, BELOW
from dq_dagster.monitoring.detectors.auto.rolling import Array, filled
from dq_dagster.monitoring.detectors.auto.tolerances import (
    TOLERANCES,
    Allowance,
    Caution,
    LearntBands,
    Tolerance,
)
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
#: No level is odd within this share of itself, nor an extreme that moves away from zero within the second.
_LEAST_CHANGE, _LEAST_GROWTH = 0.1, 0.5
#: Steps that the extreme of whole numbers may always take, down and up.
_STEPS = (4, 9)
#: Errors from which a series' furthest values are taken for its range, and its sign for a rule.
_RANGE_KNOWN, _SIGN_KNOWN = 60, 28
#: However wild a series is, it is odd this many times beyond the size that it has repeatedly reached.
_CEILING = 10.0
#: A column whose values stop within this many standard deviations below their mean has a hard lower limit.
_HARD_LIMIT = 2.3
#: Standard deviations below its mean at which a column that is never negative is odd in any case.
_FAR_BELOW = 5.0
#: A column that never came within this many of its smallest steps of zero is never zero.
_CLEAR_OF_ZERO = 50
#: A minimum that keeps this many of its own standard deviations above zero does not reach it by chance.
_FAR_FROM_ZERO = 4.0
#: Texts are cut short if chance has less than 1 in e to this power of making them all so short...
_TRUNCATION_SURPRISE = 6.5
#: ...and the longest is below this share of the usual mean.
_TRUNCATED = 0.7


def measure_limits(columns: SeriesBatch, caution: Caution) -> LearntBands:
    outlook = columns.outlook
    floor = np.where(columns.having("min", "avg"), _natural_floor(columns, caution), np.nan)
    low = np.fmax(outlook.anchor[..., BELOW] - _reach(columns, BELOW, caution), floor)
    # A forecast can overshoot the floor, and must not take the whole band below it.
    high = np.fmax(outlook.anchor[..., ABOVE], floor) + _reach(columns, ABOVE, caution)

    # An extreme moves inwards whenever a window is small. If it matters, the mean moves too.
    has_mean = ~np.isnan(columns.of_mean(outlook.expected))
    low = np.where(columns.having("max") & has_mean, -np.inf, low)
    high = np.where(columns.having("min", "min_length") & has_mean, np.inf, high)
    low = np.where(columns.having("max_length"), np.fmax(low, _truncated(columns, caution)), low)

    # Ids leap ahead after a pause or when a new range is allotted, which also scatters them.
    high = np.where(columns.climbing, high + outlook.size * caution.threshold, high)
    scattered = columns.having("stddev", "variance") & (columns.of_mean(columns.climbing * 1.0) > 0)
    high = np.where(scattered | (columns.climbing & columns.paused), np.inf, high)
    return LearntBands(outlook.expected, low, high, outlook.rhythm)


def _reach(columns: SeriesBatch, side: int, caution: Caution) -> Array:
    """How far each series may go from its anchor on one side."""
    outlook, sign = columns.outlook, 1 if side == ABOVE else -1
    kinds = [TOLERANCES[_TOLERANCES.get(metric, ("other", "other"))[side]] for metric in columns.metrics]
    by_series = np.array([(kind.deviations, kind.record, kind.sampling, kind.effect) for kind in kinds])
    allowance = caution.applied(Tolerance(*by_series.T[..., None]), outlook)
    outwards = sign * outlook.anchor[..., side] > 0.3 * outlook.size
    furthest = sign * (outlook.extremes[..., side, :] - outlook.anchor[..., side, None])

    own = _by_own_past(columns, side, allowance, caution, outwards, furthest)
    errors = allowance.sampling / np.sqrt(columns.sample_size)
    sampling, wild = errors * filled(columns.deviation, 0.0), errors * columns.deviation_now
    # One wild row widens the window's own deviation as much as it moves the mean, and is left to min and max.
    # Where that is no excuse, the band stays the usual one.
    excused = sign * (columns.values - outlook.anchor[..., side]) <= wild
    sampling = np.where(excused, np.maximum(sampling, wild), sampling)
    effect = _least_effect(columns, side, allowance, caution, outwards)
    # What has happened in several separate stretches is normal, unless a rhythm says when it happens.
    familiar = np.where(outlook.rhythmic, 0, furthest[..., -1] + effect / 2)
    return np.maximum(np.maximum(own, sampling), np.maximum(effect, familiar))


def _by_own_past(
    columns: SeriesBatch, side: int, allowance: Allowance, caution: Caution, outwards: Flags, furthest: Array
) -> Array:
    outlook = columns.outlook
    spread, size = outlook.spread[..., side] * columns.thinness, outlook.size
    reach = allowance.deviations * spread
    # Amounts have a long tail away from zero, where errors multiply instead of adding up.
    multiplied = size * np.minimum(np.expm1(allowance.deviations * np.log1p(spread / size)), 3 * _CEILING)
    reach = np.where(outwards & ~columns.having(*LENGTH_METRICS), np.fmax(reach, multiplied), reach)
    reach = np.maximum(reach, allowance.record * outlook.record[..., side] * columns.thinness)

    # A spread overstates the tail of a series that is bounded or has two levels. Its range does not.
    known = outlook.evidence >= _RANGE_KNOWN
    by_range = 3 * caution.chance * np.maximum(furthest[..., 1], 2 * spread)
    reach = np.where(known & columns.having("avg", "avg_length"), np.minimum(reach, by_range), reach)
    reached = np.maximum(_magnitude(columns, rank=2), np.abs(outlook.anchor[..., side]))
    reach = np.where(known & (reached > 0), np.minimum(reach, _CEILING * caution.chance * reached), reach)

    # The mean of a row or two has not been averaged, and has the long tails of a single value.
    reach = np.where(columns.having("avg", "avg_length"), reach * (1 + 1 / columns.sample_size), reach)
    if side == BELOW:
        return reach
    # Where single rows have often stood far out, the next may stand much further. The mean is still watched.
    spiky = columns.having("max", "stddev") & ~np.isnan(columns.of_mean(outlook.expected))
    return np.where(spiky, np.maximum(reach, _CEILING * caution.threshold * furthest[..., 2]), reach)


def _least_effect(
    columns: SeriesBatch, side: int, allowance: Allowance, caution: Caution, outwards: Flags
) -> Array:
    outlook, threshold = columns.outlook, caution.threshold
    level = np.maximum(np.abs(outlook.anchor[..., side]), outlook.size / 4)
    deviation = filled(columns.deviation, 0.0)
    extreme = columns.having("min", "max")
    least = np.where(extreme & outwards, _LEAST_GROWTH, _LEAST_CHANGE) * threshold * level
    # Without the column's scatter for a scale, the series is held to the least change of any other metric.
    least = np.where(
        np.isnan(columns.deviation), np.maximum(least, TOLERANCES["other"].effect * threshold * level), least
    )
    by_deviation = np.maximum(allowance.effect * deviation, least)
    effect = np.where(extreme | columns.having("avg"), by_deviation, allowance.effect * level)

    # Small whole numbers hide their tails: the next ones along are rare, not odd.
    reached, steps = outlook.extremes[..., side, 0], _STEPS[side] * threshold
    varies = (deviation > 0) | (outlook.extremes[..., ABOVE, 0] > outlook.extremes[..., BELOW, 0])
    whole = (extreme | columns.having("min_length")) & varies & (reached == np.rint(reached))
    effect = np.where(whole, np.maximum(effect, steps), effect)
    if side == ABOVE:
        effect = np.where(columns.having("min_length", "max_length"), level * threshold + steps, effect)

    # A series that is nearly always 0 has only its rare values for a scale. A mean has its window's scatter.
    sampled = columns.having("avg", "sum") & ~np.isnan(columns.deviation_now)
    dormant = (outlook.size == 0) & (deviation == 0) & ~sampled & ~columns.having(*LENGTH_METRICS)
    # Which ids turn up in a window says nothing, unless they are of another order of size.
    dormant |= columns.labels & ~columns.climbing
    largest = _magnitude(columns, rank=0)
    scale = np.where(largest > 0, largest, np.where(extreme | columns.having("stddev", "variance"), 100, 0.3))
    return np.where(dormant, _CEILING * threshold * scale, effect)


def _magnitude(columns: SeriesBatch, rank: int) -> Array:
    extremes = np.abs(columns.outlook.extremes[..., rank])
    return np.maximum(extremes[..., BELOW], extremes[..., ABOVE])


def _natural_floor(columns: SeriesBatch, caution: Caution) -> Array:
    """The bound for the minimum and mean of a column that is never negative, or never zero; otherwise NaN."""
    outlook = columns.outlook
    smallest = outlook.extremes[..., BELOW, :]
    # The longer the history, the more of its lowest values may have been incidents.
    evidence = outlook.evidence
    limit = np.where(
        evidence < 50, smallest[..., 0], np.where(evidence < 100, smallest[..., 1], smallest[..., 2])
    )
    positive = (evidence >= _SIGN_KNOWN) & (limit >= 0) & (outlook.anchor[..., BELOW] >= 0)
    # A forecast of a skewed mean can overshoot to below zero, where the mean itself has never been.
    mean, deviation = np.abs(columns.of_mean(outlook.expected)), columns.deviation
    crossing = -0.5 * caution.threshold * mean
    floor = np.minimum(mean - _FAR_BELOW * caution.chance * deviation, crossing)

    whole = (smallest[..., :2] == np.rint(smallest[..., :2])).all(axis=-1)
    step = np.where(whole, 1, 0.01)
    nearest = np.where(smallest[..., 0] < 0, smallest[..., 1], smallest[..., 0])
    fixed = (limit >= outlook.anchor[..., ABOVE]) & (outlook.spread[..., ABOVE] == 0)
    never_zero = fixed | (nearest > _CLEAR_OF_ZERO * step)
    # A bell curve would have gone further than this.
    limited = (mean - limit) * caution.threshold < _HARD_LIMIT * deviation
    # Values that only come near zero, as temperatures do, may cross it a little. A flipped sign goes far.
    near_zero = np.where(outlook.anchor[..., BELOW] == 0, 0, crossing)
    floor = np.where(limited, np.where(never_zero, _above_zero(columns, limit, whole), near_zero), floor)
    # Even where values might cross zero, to land on it exactly from far above is the mark of a default.
    margin = _FAR_FROM_ZERO * outlook.spread[..., BELOW] + _STEPS[BELOW] * step
    far_above = outlook.anchor[..., BELOW] > margin * caution.threshold
    defaulted = (columns.values == 0) & far_above & (smallest[..., 1] > 0)
    floor = np.where(defaulted, _above_zero(columns, smallest[..., 1], whole), floor)
    of_mean = np.where(columns.of_min(positive * 1.0) > 0, 0.0, np.nan)
    return np.where(columns.having("avg"), of_mean, np.where(positive, floor, np.nan))


def _above_zero(columns: SeriesBatch, lowest: Array, whole: Flags) -> Array:
    """A bound that any positive value passes. Where it is broken it is round, since findings quote it."""
    power_of_ten = 10.0 ** np.floor(np.log10(lowest / _CLEAR_OF_ZERO, dtype=np.float64))
    bound = np.where(whole, np.minimum(lowest, 0.5), power_of_ten)
    return np.where(columns.values > 0, np.minimum(bound, columns.values), bound)


def _truncated(columns: SeriesBatch, caution: Caution) -> Array:
    """A length that the longest of so many texts cannot plausibly fall short of, by Cantelli's inequality."""
    outlook = columns.outlook
    mean = columns.of_mean(outlook.anchor[..., BELOW])
    wobble = columns.of_mean(outlook.spread[..., BELOW])
    deviation = np.hypot(columns.deviation, wobble)
    # Rows that come in clumps of like ones count for fewer, which shows in how much their mean wobbles.
    independent = np.fmin(columns.sample_size, (deviation / wobble) ** 2 * columns.fullness)
    shortfall = deviation * np.sqrt(np.expm1(_TRUNCATION_SURPRISE * caution.chance**2 / independent))
    bound: Array = np.minimum(mean - shortfall, mean * _TRUNCATED**caution.threshold)
    return bound
