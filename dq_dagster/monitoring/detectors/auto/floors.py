"""The smallest change that is worth reporting. Arrays are [side, segment, series, judged window]."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.memory import RECENT
from dq_dagster.monitoring.detectors.auto.outlook import IS_ABOVE, IS_BELOW, Outlook
from dq_dagster.monitoring.detectors.auto.roles import Family
from dq_dagster.monitoring.detectors.rolling import Array, total

#: A series that has only ever been 0 is taken to be of this size, or of the second if single rows decide it.
_UNKNOWN_SIZE, _UNKNOWN_EXTREME = 0.3, 100.0


def find_least_change(outlook: Outlook) -> Array:
    """How far each series may always go from its anchor, unless the user has set a `min_change`."""
    frame, family = outlook.frame, outlook.cast.family
    of_freshness = outlook.cast.floor * frame.timeline.seconds[frame.first :]
    least = np.where(family[Family.FRESHNESS], of_freshness, _of_measures(outlook))
    least = np.where(family[Family.SHARES], _of_shares(outlook), least)
    least[:, :, 0] = _of_rows(outlook)
    return np.asarray(least * outlook.threshold)


def _of_rows(outlook: Outlook) -> Array:
    """[side, segment, judged window] The steadier a row count has been, and the longer, the less it may move."""
    parameters, usual = outlook.parameters, outlook.anchor[:, :, 0]
    least = outlook.cast.floor[:, :, 0] * usual
    if outlook.frame.timeline.whole_table:
        # A small lookup table may gain or lose a few rows.
        return np.asarray(np.maximum(least, parameters.steps * np.array([0.5, 1])[:, None, None]))
    least *= outlook.doubt[:, 0]
    # Any day may be a little like the quietest of the week, as a holiday is.
    swing = np.minimum(outlook.furthest[-1, :, :, 0] + least / 2, parameters.swing * usual)
    return np.asarray(np.fmax(np.fmax(least, swing), parameters.steps * IS_ABOVE[:, 0]))


def _of_shares(outlook: Outlook) -> Array:
    """On the scale of angles, a rare event needs a far smaller change than a common one."""
    cast, parameters = outlook.cast, outlook.parameters
    burst = np.minimum(parameters.burst / outlook.sample, parameters.burst_share)
    least = np.maximum(outlook.find_distance(cast.floor), burst)
    return np.asarray(np.where(IS_BELOW & cast.is_gap, cast.floor, least))


def _of_measures(outlook: Outlook) -> Array:
    cast, forecast, parameters = outlook.cast, outlook.forecast, outlook.parameters
    level = np.abs(outlook.anchor)
    by_scatter = cast.floor_in_deviations * outlook.deviation
    # However scattered the rows are, a large shift of their mean is worth reporting.
    by_scatter = np.where(
        cast.having("avg"), np.minimum(by_scatter, parameters.mean_shift * level), by_scatter
    )
    least = np.fmax(cast.floor * level, by_scatter)
    # A total is held no more loosely than the mean of as many rows would be.
    of_total = np.minimum(parameters.total.floor * level, least * (1 + 1 / outlook.sample))
    least = np.where(outlook.is_total, of_total, least)
    # If the maximum of small whole numbers has always been 5, a 7 is rare but not odd.
    reached = outlook.extremes[0]
    is_whole = cast.having("min", "max", "min_length", "max_length") & (reached == np.rint(reached))
    least = np.maximum(least, is_whole * parameters.steps)
    # Codes that have always had one length are in another format once a good share of them differ by a character.
    shortest, longest = (
        cast.sibling(ends, metric)
        for ends, metric in zip(outlook.extremes[1], ("min_length", "max_length"), strict=True)
    )
    least = np.where(cast.having("avg_length") & (shortest == longest), parameters.mean_shift, least)

    # Ids and clocks may leap ahead, which scatters them. After a pause they may be anywhere.
    is_climbing = forecast.is_climbing | (cast.sibling(forecast.is_climbing * 1.0, "avg") > 0)
    is_paused = 2 * total(~np.isnan(outlook.taught), RECENT, outlook.frame.first) < RECENT
    leap = np.where(is_paused | cast.having("stddev", "variance"), np.inf, level)
    least = np.where(IS_ABOVE & is_climbing, np.fmax(least, leap), least)

    # Only another order of size says something about the ids in a window, or about a series that is mostly 0.
    is_dormant = (
        (forecast.established == 0) & ~forecast.is_rhythmic & ~(cast.having("min") & (outlook.deviation > 0))
    )
    # The largest value of a series that is mostly 0 may have been an incident.
    largest = np.abs(np.where(is_dormant, outlook.extremes[1], reached)).max(axis=0)
    unknown = np.where(cast.having("min", "max", "stddev", "variance"), _UNKNOWN_EXTREME, _UNKNOWN_SIZE)
    another_size = parameters.order_of_size * np.where(largest > 0, largest, unknown)
    return np.where(
        is_dormant | (cast.is_label & (IS_ABOVE | ~is_climbing)), np.fmax(least, another_size), least
    )
