"""The band of freshness: the time from the newest row to the window's end."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.forecast import ABOVE, Forecast
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.tolerances import TOLERANCES, LearntBands, Widening
from dq_dagster.monitoring.detectors.rolling import Array, Ranked, earlier

#: Loads that a whole table must have had before their pace is known.
_FEWEST_LOADS = 3


def freshness_noise_factor(noise_factor: Array) -> Array:
    """The gap between rows grows in proportion as they get fewer, and other noise only with the square root."""
    return noise_factor**2


def freshness_bands(frame: Frame, ages: Array, forecast: Forecast, widening: Widening) -> LearntBands:
    """The bands of the newest row's age, which can only be too great. `ages` is [series, window]."""
    first = frame.first
    tolerance = widening.widen(TOLERANCES["freshness"], forecast)
    spread, length = forecast.spread[..., ABOVE], frame.timeline.seconds[first:]
    own = np.maximum(tolerance.deviations * spread, tolerance.record * forecast.record[..., ABOVE])
    # Chance leaves about one gap between rows after the last. Rows that come on a schedule vary less than that.
    gap = np.minimum(length / np.maximum(frame.judged_rows, 1), 2 * spread)
    reach = np.maximum(
        own * freshness_noise_factor(frame.judged_noise_factor),
        np.maximum(tolerance.sampling * gap, tolerance.effect * length),
    )
    # Whether a window may be empty is for the row count to say.
    unwatched = (frame.judged_rows == 0) | frame.holidays[first:]
    high = np.where(unwatched, np.inf, forecast.anchor[..., ABOVE] + reach)
    if frame.timeline.whole_table:
        high = _until_loads_stop(frame, ages, high, widening)
    return LearntBands(np.maximum(forecast.expected, 0), np.full(high.shape, -np.inf), high, forecast.rhythm)


def _until_loads_stop(frame: Frame, ages: Array, high: Array, widening: Widening) -> Array:
    """Caps a whole table's age by what was usual up to its last load. A forecast would follow the age as it rose."""
    length = frame.timeline.seconds[frame.first :]
    past = earlier(ages, frame.look_back, frame.first)
    loaded = np.diff(past, prepend=np.nan) < length[:, None] / 2
    until_last_load = np.logical_or.accumulate(loaded[..., ::-1], axis=-1)[..., ::-1] & ~np.isnan(past)
    usual = Ranked(np.where(until_last_load, past, np.nan), until_last_load.sum(axis=-1)).quantile(0.9)
    stopped = (2 * np.maximum(usual, 0) + 3 * length) * np.maximum(widening.threshold, 1)
    loads = loaded.sum(axis=-1)
    return np.select([loads == 0, loads < _FEWEST_LOADS], [np.inf, high], np.fmin(high, stopped))
