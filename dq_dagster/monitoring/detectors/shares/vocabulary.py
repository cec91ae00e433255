"""Values that a column has never had, or hardly ever.

Such a value is strong evidence in a closed vocabulary, and none in an open one. As in Good-Turing estimation, the
values that one window alone has had tell how often a new one comes.
"""

import numpy as np
from numpy.typing import NDArray

from dq_dagster.model.share import NEW_VALUES, RARE_VALUES
from dq_dagster.monitoring.detectors.rolling import Indices
from dq_dagster.monitoring.detectors.shares.band import deviance
from dq_dagster.monitoring.detectors.shares.look_back import LookBack, OddShare, Teaching
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS
from dq_dagster.monitoring.detectors.shares.tallies import add_up
from dq_dagster.monitoring.detectors.timeline import Flags

#: By `Teaching`, how many sightings one counts as. The values of a new level are regular at once.
_WEIGHTS = np.array([1, 0, PARAMETERS.least_windows])


def judge_vocabulary(look_back: LookBack, column: int) -> OddShare | None:
    """The share of the values that are new to the look-back, or else of those that are rare in it, if it is odd."""
    seen, start, window = look_back.tallies.sightings[column], look_back.span.start, look_back.window
    today, earlier = seen.between(window, window + 1), seen.between(start, window)
    windows, values = seen.windows[earlier] - start, seen.values[earlier]
    teachings = look_back.teachings[windows, column]
    times_seen = add_up(values, _WEIGHTS[teachings], len(seen.codes))
    times_seen_today = times_seen[seen.values[today]]
    if times_seen_today.min(initial=PARAMETERS.least_windows) >= PARAMETERS.least_windows:
        return None
    for metric, fewest in ((NEW_VALUES, 1), (RARE_VALUES, PARAMETERS.least_windows)):
        is_counted = times_seen_today < fewest
        if metric == RARE_VALUES and not times_seen_today[is_counted].any():
            break
        rows, demands = seen.rows[today][is_counted], look_back.demands(column, metric)
        if not (rows.any() and demands.is_large_change(rows.sum(), seen.totals[window], 0)):
            continue
        is_alike = times_seen[values] < max(fewest, 2)
        is_alike |= _find_arrivals(windows, values, teachings, window - start)
        before = add_up(windows, seen.rows[earlier] * is_alike, window - start + 1)
        past = look_back.past(column, before[:, None], seen.totals[look_back.span])
        usual = past.pooled_share
        error = deviance(rows.sum(), seen.totals[window], usual)
        if usual < PARAMETERS.exceptions and error > demands.chance * demands.strictness:
            codes = seen.codes[seen.values[today][is_counted]][np.argsort(-rows, kind="stable")]
            for odd in look_back.judge(
                column, metric, past, rows.sum(keepdims=True), [tuple(codes.tolist())]
            ):
                if odd.is_rise:
                    return odd
    return None


def _find_arrivals(windows: Indices, values: Indices, teachings: NDArray[np.int8], length: int) -> Flags:
    """[sighting] Whether it is the first of a value that came in the later half of the look-back.

    A value that has come to stay was new once, too. In the earlier half, even the usual values are still turning up.
    """
    first, teaches = np.full(values.max(initial=0) + 1, length), teachings != Teaching.NOTHING
    np.minimum.at(first, values[teaches], windows[teaches])
    is_late: Flags = (2 * windows > first.min() + length) & (teachings == Teaching.ORDINARY)
    return is_late & np.equal(windows, first[values])


def comes_and_goes(look_back: LookBack, column: int, codes: tuple[int, ...]) -> bool:
    """Whether these values are of a kind that has its time and then ends, as campaigns and app versions do."""
    seen, start = look_back.tallies.sightings[column], look_back.span.start
    is_taught = look_back.teaches[:, column] & (seen.totals[look_back.span] > 0)
    earlier = seen.between(start, look_back.window)
    kept = is_taught[seen.windows[earlier] - start]
    windows, values, rows = (each[earlier][kept] for each in (seen.windows, seen.values, seen.rows))
    # The windows that teach are numbered without gaps.
    numbers, length, width = (
        (np.cumsum(is_taught) - 1)[windows - start],
        int(is_taught.sum()),
        len(seen.codes),
    )
    first, last = np.full(width, length), np.full(width, -1)
    np.minimum.at(first, values, numbers)
    np.maximum.at(last, values, numbers)
    times_seen = np.bincount(values, minlength=width)
    sizes = add_up(values, rows / seen.totals[windows], width) / np.maximum(times_seen, 1)
    is_judged = np.isin(seen.codes, codes)
    own_sizes = sizes[is_judged & (times_seen >= PARAMETERS.least_windows)]
    is_alike = sizes >= np.min(own_sizes / 2, initial=PARAMETERS.turnover_share)
    is_alike &= 2 * times_seen >= PARAMETERS.least_windows
    # A value that skips windows has come or gone only if it was away for longer than it usually is.
    presence = times_seen / np.maximum(last + 1 - first, 1)
    shortest = np.where(presence < 1, PARAMETERS.least_windows / 2 / np.maximum(presence, 1 / length), 1)
    has_come, has_gone = is_alike & (first >= shortest), is_alike & (length - 1 - last >= shortest)
    # A value that takes the place of another comes as that one goes, which is one time.
    times = len({*first[has_come].tolist(), *(last[has_gone] + 1).tolist()})
    is_old = (2 * times_seen[is_judged] > look_back.memory.look_back).any()
    return times >= (PARAMETERS.turnover_times_for_old if is_old else PARAMETERS.turnover_times)
