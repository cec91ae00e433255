"""The band of freshness: the time from the newest row to the window's end."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.outlook import ABOVE, Outlook
from dq_dagster.monitoring.detectors.auto.rolling import Array, Ranked, earlier
from dq_dagster.monitoring.detectors.auto.tolerances import TOLERANCES, Caution, LearntBands

#: Loads that a whole table must have had before their pace is known.
_FEWEST_LOADS = 3


def freshness_thinness(frame: Frame) -> Array:
    """[window] The gap between rows is inversely proportional to their number."""
    return frame.thinness**2


def freshness_limits(frame: Frame, ages: Array, outlook: Outlook, caution: Caution) -> LearntBands:
    """`ages` is [series, window]. Only staleness is watched."""
    first = frame.first
    allowance = caution.applied(TOLERANCES["freshness"], outlook)
    spread, length = outlook.spread[..., ABOVE], frame.timeline.seconds[first:]
    own = np.maximum(allowance.deviations * spread, allowance.record * outlook.record[..., ABOVE])
    # Rows that come on a schedule leave no gap to chance.
    gap = np.minimum(length / np.maximum(frame.rows[first:], 1), 2 * spread)
    reach = np.maximum(
        own * freshness_thinness(frame)[first:],
        np.maximum(allowance.sampling * gap, allowance.effect * length),
    )
    # Whether a window may be empty is for the row count to say.
    unwatched = (frame.rows[first:] == 0) | frame.holidays[first:]
    high = np.where(unwatched, np.inf, outlook.anchor[..., ABOVE] + reach)
    if frame.timeline.whole_table:
        high = _until_loads_stop(frame, ages, high, caution)
    return LearntBands(np.maximum(outlook.expected, 0), np.full(high.shape, -np.inf), high, outlook.rhythm)


def _until_loads_stop(frame: Frame, ages: Array, high: Array, caution: Caution) -> Array:
    """Caps a whole table's age by what it was up to the last load, as a forecast would follow its rise."""
    length = frame.timeline.seconds[frame.first :]
    past = earlier(ages, frame.look_back, frame.first)
    loaded = np.diff(past, prepend=np.nan) < length[:, None] / 2
    until_last_load = np.logical_or.accumulate(loaded[..., ::-1], axis=-1)[..., ::-1] & ~np.isnan(past)
    usual = Ranked(np.where(until_last_load, past, np.nan), until_last_load.sum(axis=-1)).quantile(0.9)
    stopped = (2 * np.maximum(usual, 0) + 3 * length) * np.maximum(caution.threshold, 1)
    loads = loaded.sum(axis=-1)
    return np.select([loads == 0, loads < _FEWEST_LOADS], [np.inf, high], np.fmin(high, stopped))
