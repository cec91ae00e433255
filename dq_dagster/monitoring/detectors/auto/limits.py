"""Limits that a series is known never to cross, however wide its band is."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.cast import Cast
from dq_dagster.monitoring.detectors.auto.forecast import ABOVE, BELOW, Forecast
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.outlook import Outlook
from dq_dagster.monitoring.detectors.rolling import Array, Ranked, earlier

#: Loads that a whole table must have had before their pace is known.
_FEWEST_LOADS = 3
#: The angles of the shares at which every value is missing, or every row has a copy.
_ALL_MISSING, _ALL_COPIED = np.arcsin(np.sqrt([0.99, 0.49]))


def find_natural_floor(outlook: Outlook) -> Array:
    """The lower bound for the minimum of a column that is never negative, or never zero; otherwise NaN."""
    cast, parameters, threshold = outlook.cast, outlook.frame.parameters, outlook.threshold
    usual, evidence, smallest = outlook.anchor[BELOW], outlook.forecast.evidence, outlook.extremes[:, BELOW]
    # The very lowest value may have been an incident.
    lowest = smallest[1]
    is_positive = (evidence >= parameters.sign_known) & (lowest >= 0) & (usual >= 0)
    mean = np.abs(cast.sibling(outlook.expected, "avg"))
    # Normally distributed values would have gone lower by now, so something stops these.
    is_limited = (mean - lowest) * threshold < parameters.hard_limit * outlook.deviation
    is_whole = (smallest[:2] == np.rint(smallest[:2])).all(axis=0)
    step = np.where(is_whole, 1, 0.01)
    is_clear = (lowest >= outlook.anchor[ABOVE]) | (lowest > parameters.clear_of_zero * step)
    is_far = usual > parameters.steps * (outlook.spread[BELOW] + step) * threshold
    is_never_zero = (lowest > 0) & ((is_limited & is_clear) | is_far)
    # A round bound, far below the lowest value so far.
    above_zero = np.where(is_whole, 0.5, np.minimum(10 ** np.floor(np.log10(lowest / 100)), step))
    # Values that only come near zero, as temperatures do, may cross it a little. A flipped sign goes far.
    near_zero = np.where(usual == 0, 0, -threshold * mean / 2)
    bound = np.where(is_never_zero, above_zero, near_zero)
    return np.where(is_positive & cast.having("min"), bound, np.nan)


def hold_total_breakage(cast: Cast, forecast: Forecast) -> Forecast:
    """Keeps to the established level where a column has lately lost every value, or every row has a copy.

    A table's first run has no lasting change to go by, and must not take this for a new level.
    """
    broken = np.where(
        cast.is_gap, _ALL_MISSING, np.where(cast.having("repeated_rows_percent"), _ALL_COPIED, np.inf)
    )
    is_broken = (forecast.recent >= broken) & (forecast.established < broken / 4) & ~forecast.is_rhythmic
    return forecast._replace(
        expected=np.where(is_broken, forecast.established, forecast.expected),
        anchor=np.where(is_broken, forecast.established, forecast.anchor),
        spread=np.where(is_broken, 0, forecast.spread),
    )


def follow_running_total(frame: Frame, rows: Array, forecast: Forecast) -> Forecast:
    """A whole table's count moves in small steps, so those bound its spread, even where the forecast has erred more."""
    steps = Ranked.of_earlier(np.diff(rows, prepend=np.nan), frame.memory.level, frame.first)
    spread, strides = forecast.spread.copy(), np.stack([-steps.quantile(0.1), steps.quantile(0.9)])
    spread[:, :, 0] = np.fmin(spread[:, :, 0], np.maximum(strides, 0))
    return forecast._replace(spread=spread)


def cap_age_of_whole_table(frame: Frame, ages: Array, high: Array, threshold: Array) -> Array:
    """Caps a whole table's age by what was usual up to its last load. A forecast would follow the age as it rose."""
    length = frame.timeline.seconds[frame.first :]
    past = earlier(ages, frame.look_back, frame.first)
    loaded = np.diff(past, prepend=np.nan) < length[:, None] / 2
    until_last_load = np.logical_or.accumulate(loaded[..., ::-1], axis=-1)[..., ::-1] & ~np.isnan(past)
    usual = Ranked(np.where(until_last_load, past, np.nan), until_last_load.sum(axis=-1)).quantile(0.9)
    stopped = (2 * np.maximum(usual, 0) + 3 * length) * np.maximum(threshold, 1)
    loads = loaded.sum(axis=-1)
    return np.select([loads == 0, loads < _FEWEST_LOADS], [np.inf, high], np.fmin(high, stopped))
