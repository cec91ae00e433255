"""The one model behind every band: how far a series may go from its forecast, on each side.

A value is odd only if it is beyond the series' own errors, beyond what chance does with so many rows, and beyond the
smallest change worth reporting. The first two grow with one number, the surprise, which is minus the logarithm of the
series' share of the table's budget for false alerts. Arrays are [side, segment, series, judged window].
"""

import numpy as np

from dq_dagster.monitoring.detectors.auto.floors import find_least_change
from dq_dagster.monitoring.detectors.auto.forecast import ABOVE, BELOW
from dq_dagster.monitoring.detectors.auto.outlook import IS_ABOVE, SIGN, Outlook
from dq_dagster.monitoring.detectors.auto.roles import Family
from dq_dagster.monitoring.detectors.rolling import Array, filled, total
from dq_dagster.monitoring.detectors.timeline import Flags

#: The three series about the whole table share half of the budget. The columns' count as ten or more.
_TABLE_WIDE_SERIES, _FEWEST_SERIES = 3, 10


def find_bounds(outlook: Outlook, has_min_change: Flags) -> Array:
    """The lowest and highest usual quantity, which is infinite on a side that is not watched."""
    frame, cast = outlook.frame, outlook.cast
    sharers = np.where(cast.is_table_wide, _TABLE_WIDE_SERIES, max(frame.timeline.width, _FEWEST_SERIES))
    surprise = np.log(2 * sharers * frame.chances / outlook.parameters.budget)
    reach = np.fmax(_by_own_errors(outlook, surprise), _by_chance(outlook, surprise * outlook.threshold**2))
    reach = np.fmax(reach, np.where(has_min_change[:, None], 0, find_least_change(outlook)))
    # The mean of a row or two has not been averaged, and has the long tails of a single value.
    reach *= 1 + (cast.having("avg", "avg_length") & ~outlook.is_total) / outlook.sample
    return np.asarray(outlook.anchor + SIGN * np.where(cast.tail > 0, reach, np.inf))


def find_moved_by_few_rows(outlook: Outlook) -> Flags:
    """Whether a mean is no further out than a few wild rows explain, which the minimum or maximum reports.

    One such row adds as much to the mean's standard error as it does to the mean.
    """
    added_variance = outlook.cast.sibling(outlook.now, "stddev") ** 2 - outlook.deviation**2
    shift = (SIGN * (outlook.now - outlook.anchor)).max(axis=0)
    is_explained = shift**2 < outlook.parameters.wild_rows * added_variance / outlook.sample
    is_lost_total = outlook.is_total[BELOW] & (outlook.now < outlook.expected)
    return np.asarray(is_explained & outlook.cast.having("avg") & ~is_lost_total)


def _by_own_errors(outlook: Outlook, surprise: Array) -> Array:
    """Real errors have exponential tails, so the reach in standard deviations grows in step with the surprise."""
    cast, parameters, widening = outlook.cast, outlook.parameters, outlook.threshold * outlook.noise_factor
    # A lost total matters too much to wait for a long history.
    tail = np.where(outlook.is_total, parameters.total.tail / outlook.doubt, cast.tail)
    # As far as chance explains the spread of a row count, its tail is that of a normal distribution.
    explained = np.where(cast.family[Family.ROWS], np.fmin(outlook.anchor / outlook.spread**2, 1), 0)
    deviations = np.sqrt(explained * 2 * surprise + (1 - explained) * (tail * surprise) ** 2) * widening
    reach = outlook.find_distance(deviations * outlook.forecast.spread * outlook.doubt)
    reach = np.maximum(reach, deviations * parameters.record * outlook.record)

    order_of_size = parameters.order_of_size * outlook.threshold
    # However wild a series is, it is odd at another order of size than it has reached in separate weeks.
    reached = np.maximum(np.abs(outlook.extremes[1]).max(axis=0), np.abs(outlook.anchor))
    # A few bad windows make the spread of a rare event explode, far beyond anything that has happened.
    by_range = parameters.beyond_range * widening * outlook.furthest[0]
    ceiling = np.where(cast.family[Family.SHARES], by_range, order_of_size * reached)
    reach = np.minimum(reach, ceiling)
    # Where single rows have often stood far out, the next may stand much further. The mean is still watched.
    is_spiky = cast.having("max", "stddev") & IS_ABOVE
    return np.asarray(np.fmax(reach, order_of_size * outlook.furthest[2] * is_spiky))


def _by_chance(outlook: Outlook, surprise: Array) -> Array:
    """How far chance moves the counts and times of rows. For other series, their own errors show it."""
    frame, cast = outlook.frame, outlook.cast
    # A series that has shown itself steadier than chance is no sample: its rows come on a schedule.
    steadiest = (
        outlook.parameters.steadiness * outlook.doubt * outlook.spread.max(axis=0) * outlook.noise_factor
    )
    # The time after the last row is one gap between rows, and has an exponential tail.
    gap = np.minimum(frame.timeline.seconds[frame.first :] / outlook.sample, steadiest)
    reach = np.array([1.5 * surprise * gap * cast.family[Family.FRESHNESS]] * 2)
    variance = np.minimum(outlook.anchor[:, :, 0] / frame.lengths[frame.first :], steadiest[:, 0] ** 2)
    reach[BELOW, :, 0] = np.sqrt(2 * surprise[0] * variance[BELOW])
    reach[ABOVE, :, 0] = _bound_count(variance[ABOVE], surprise[0])
    shares = cast.family[Family.SHARES][:, 0]
    reach[:, :, shares] = _by_chance_in_shares(outlook, shares, surprise[shares])
    return reach


def _by_chance_in_shares(outlook: Outlook, shares: Flags, surprise: Array) -> Array:
    frame, is_of_copies = outlook.frame, outlook.cast.having("repeated_rows_percent")
    # A copy of a row adds nothing to the sample of any other share.
    copies = filled(outlook.now[:, is_of_copies[:, 0]], 0.0).sum(axis=1, keepdims=True)
    rows = np.maximum(frame.judged_rows * (1 - copies * ~is_of_copies[shares]), 1)
    # A median cannot see a rare event, so those are counted. More than two in a window are an incident.
    taught, usual = outlook.taught[:, shares], outlook.anchor[:, :, shares]
    seen = np.where(np.isnan(taught), 0, frame.rows)
    events = np.fmin(np.rint(np.minimum(taught, 1 - taught) * seen), 2 * (seen > 0))
    events, seen = total(np.array([events, seen]), frame.memory.span, frame.first)
    variance = rows * np.maximum(usual * (1 - usual), (events + 0.5) / (seen + 1)) * outlook.doubt[:, shares]
    return np.asarray(_bound_count(variance, surprise) / rows)


def _bound_count(variance: Array, surprise: Array) -> Array:
    """How far chance may raise a count, close to Bennett's bound. It holds even for events that are very rare."""
    return np.asarray(np.sqrt(2 * surprise * variance) + surprise / np.log(np.e**3 + surprise / variance))
