"""Judges all the series of a table together. Arrays are [segment, series, window]."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.cast import Cast
from dq_dagster.monitoring.detectors.auto.emptiness import judge_emptiness
from dq_dagster.monitoring.detectors.auto.forecast import BELOW, learn_forecast
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.limits import (
    cap_age_of_whole_table,
    find_natural_floor,
    follow_running_total,
    hold_total_breakage,
)
from dq_dagster.monitoring.detectors.auto.outlook import Outlook, find_noise_factor
from dq_dagster.monitoring.detectors.auto.parameters import DEFAULT_THRESHOLD
from dq_dagster.monitoring.detectors.auto.reach import find_bounds, find_moved_by_few_rows
from dq_dagster.monitoring.detectors.auto.roles import Family, Scale
from dq_dagster.monitoring.detectors.auto.scales import as_measured, as_quantities, steadied
from dq_dagster.monitoring.detectors.rolling import Array, earlier, filled, total
from dq_dagster.monitoring.detectors.timeline import Bands, Flags, Floats, Rhythm

#: A series is judged once it has this many earlier values. A new column lacks them.
_FEWEST_VALUES = 9
#: A row count has no upper bound until it has this many errors.
_FEWEST_ERRORS = 4


def learn_table(frame: Frame, cast: Cast, thresholds: Floats, has_min_change: Flags) -> Bands:
    """The bands of the frame's judged windows, as arrays of [segment, series, judged window]."""
    first, lengths = frame.first, frame.lengths
    past, now = (
        as_quantities(cast, frame.history, lengths),
        as_quantities(cast, frame.values, lengths[first:]),
    )
    taught = frame.teaching(past)
    noise_factor = find_noise_factor(cast, frame.rows, frame.usual_rows).astype(np.float32)
    steady = steadied(cast, taught)
    forecast = learn_forecast(frame, steady, noise_factor, cast.family[Family.MEASURES])
    if frame.timeline.grain == "day":
        forecast = hold_total_breakage(cast, forecast)
    if frame.timeline.whole_table:
        forecast = follow_running_total(frame, steady[:, 0], forecast)
    room = np.where(frame.holidays[first:] & ~cast.is_table_wide, frame.parameters.holiday_room, 1)
    threshold = thresholds[:, None] / DEFAULT_THRESHOLD * room
    outlook = Outlook(frame, cast, forecast, taught, now, threshold)

    quantities = _limit(outlook, find_bounds(outlook, has_min_change), past)
    bands = as_measured(cast, quantities, frame.judged_rows, lengths[first:])
    rhythm = forecast.rhythm
    bands[:, :, 0], rhythm[:, 0] = _allow_for_empty_windows(outlook, *bands[:, :, 0])
    expected, low, high = _stretch_with_rows(frame, cast, bands)

    ready = frame.find_ready()
    values_needed = min(_FEWEST_VALUES, frame.windows_needed - 1)
    is_known = total(~np.isnan(taught), frame.memory.errors, first) >= values_needed
    has_value = np.isfinite(now) | (frame.judged_rows > 0)
    judged = ready & ~np.isnan(expected) & (cast.family[Family.ROWS] | (is_known & has_value))
    expected, low, high = np.where(judged, [np.clip(expected, low, high), low, high], np.nan)
    excused = find_moved_by_few_rows(outlook)
    return Bands(expected, low, high, rhythm * judged, excused & judged, ready[:, 0])


def _limit(outlook: Outlook, bounds: Array, past: Array) -> Array:
    """[expected or low or high] The model's bands, within what each kind of quantity can be and can say."""
    frame, cast = outlook.frame, outlook.cast
    (low, high), natural_floor = bounds, find_natural_floor(outlook)
    # An extreme moves inwards whenever a window is small. If it matters, the mean moves too.
    has_mean = ~np.isnan(cast.sibling(outlook.expected, "avg", "avg_length"))
    low = np.fmax(np.where(cast.having("max") & has_mean, -np.inf, filled(low, -np.inf)), natural_floor)
    # Whether a window may be empty, or end early on a holiday, is for the row count to say.
    is_unwatched = cast.family[Family.FRESHNESS] & ((frame.judged_rows == 0) | frame.holidays[frame.first :])
    is_unwatched |= cast.having("min", "min_length") & has_mean
    high = np.where(is_unwatched, np.inf, np.fmax(filled(high, np.inf), natural_floor))
    if frame.timeline.whole_table:
        ages = cast.family[Family.FRESHNESS][:, 0]
        high[:, ages] = cap_age_of_whole_table(frame, past[:, ages], high[:, ages], outlook.threshold[ages])
    smallest, largest = np.where(cast.is_signed, -np.inf, 0), np.where(cast.family[Family.SHARES], 1, np.inf)
    return np.asarray(np.clip([outlook.expected, low, high], smallest, largest))


def _allow_for_empty_windows(
    outlook: Outlook, expected: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """[expected or low or high, segment, judged window] The band of the row count, and its rhythm."""
    frame, forecast = outlook.frame, outlook.forecast
    # A rival forecast that is lower only by chance does not make an empty window likelier.
    least = np.minimum(outlook.expected, outlook.anchor[BELOW] + outlook.spread[BELOW])[:, 0]
    least *= frame.lengths[frame.first :]
    empty = judge_emptiness(frame, least, outlook.spread[BELOW, :, 0] ** 2 / least, outlook.threshold[0])
    expected = np.where(empty.is_usual, 0, filled(expected, empty.mean_rows))
    low = np.where(empty.is_odd, np.fmax(low, 1), 0)
    high = np.where(forecast.evidence[:, 0] >= _FEWEST_ERRORS, high, np.inf)
    rhythm = np.where(empty.is_usual, empty.rhythm, forecast.rhythm[:, 0])
    if (holiday := frame.holidays[frame.first :]).any():
        # A holiday may have any number of rows up to that of earlier holidays.
        past = earlier(np.where(frame.holidays, frame.rows[:, 0], np.nan), frame.look_back, frame.first)
        busiest = np.fmax.reduce(past, axis=-1) * (1 + frame.parameters.more_rows.floor)
        low, high = (
            np.where(holiday, np.minimum(low, 1), low),
            np.where(holiday, np.fmax(high, busiest), high),
        )
        rhythm = np.where(holiday, Rhythm.HOLIDAY, rhythm)
    return np.stack([expected, low, high]), rhythm


def _stretch_with_rows(frame: Frame, cast: Cast, bands: Array) -> Array:
    """Widens the bands of metrics that may follow the number of rows.

    A custom metric's band stretches only while that number is normal, as it may be the user's own measure of volume.
    """
    (expected, low, high), rows, is_elastic = bands, frame.judged_rows, cast.scale[Scale.ELASTIC]
    excused = np.where(cast.is_signed, np.clip(rows, low[:, :1], high[:, :1]), rows)
    wobble = np.where(is_elastic & (expected[:, :1] > 0), excused / expected[:, :1], 1)
    return np.stack([expected, np.fmin(low, low * wobble), np.fmax(high, high * wobble)])
