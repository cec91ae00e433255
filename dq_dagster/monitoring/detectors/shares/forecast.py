"""What each share of a question should be in each window, going by the windows before it."""

from typing import NamedTuple

import numpy as np

from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS, Memory
from dq_dagster.monitoring.detectors.timeline import Flags, Floats


class Past(NamedTuple):
    """One question's look-back. The window that is judged comes last, and only its total is known."""

    #: [window, share] and [window, 1]. Both are 0 in a window that teaches nothing.
    rows: Floats
    totals: Floats
    #: [window] Whether a new level begins in the window. Its errors then say nothing of what is ordinary.
    is_new_level: Flags

    @property
    def pooled_share(self) -> Floats:
        """[share] Over the whole look-back."""
        return keep_possible(self.rows.sum(axis=0) / self.totals[:-1].sum(), self.totals[:-1].sum())


class Forecasts(NamedTuple):
    """Shares of 1. They are NaN where no earlier window teaches."""

    #: [forecast, window, share] The recent level, and the level at the same point of each cycle.
    each: Floats
    #: [window, share] A share between these is no error at all.
    lowest: Floats
    highest: Floats


def forecast_shares(past: Past, memory: Memory) -> Forecasts:
    rows, totals = past.rows, past.totals
    reaches = [(1, memory.level), *((cycle, PARAMETERS.turns) for cycle in memory.cycles)]
    rows_seen = _sum_earlier(totals, 1, len(totals))
    pooled = [_sum_earlier(rows, *reach) / _sum_earlier(totals, *reach) for reach in reaches]
    each = keep_possible(np.stack(pooled), rows_seen)
    lowest, highest = np.fmin.reduce(each), np.fmax.reduce(each)

    # A fault that went unreported has pulled the sums its way. A median is not moved by it.
    step, count = reaches[-1]
    alike = (rows / totals)[-1::-step][1 : count + 1]
    if len(alike := alike[~np.isnan(alike[:, 0])]):
        median = keep_possible(np.median(alike, axis=0), rows_seen[-1])
        lowest[-1], highest[-1] = np.fmin(lowest[-1], median), np.fmax(highest[-1], median)

    if memory.cycles:
        # A holiday that nobody has configured has few rows, and the mix of a weekend.
        usual_total = _sum_earlier(totals, *reaches[-1]) / _sum_earlier(np.sign(totals), *reaches[-1])
        quiet = np.flatnonzero(totals < PARAMETERS.quiet_window * usual_total)
        for days_back in range(0, memory.cycles[-1], memory.windows_a_day):
            of_other_day = each[-1, np.maximum(quiet - days_back, 0)]
            lowest[quiet] = np.fmin(lowest[quiet], of_other_day)
            highest[quiet] = np.fmax(highest[quiet], of_other_day)

    if past.is_new_level.any():
        # The forecasts take a while to reach a new level, so until then that level is a forecast too.
        windows = np.arange(len(totals))
        latest = np.maximum.accumulate(np.where(past.is_new_level & (totals[:, 0] > 0), windows, -np.inf))
        soon = np.flatnonzero(windows - latest <= max(step * count for step, count in reaches))
        shares = rows / totals
        level = keep_possible(shares[latest[soon].astype(np.intp)], rows_seen[soon])
        lowest[soon], highest[soon] = np.fmin(lowest[soon], level), np.fmax(highest[soon], level)
        is_nearer = abs(level - shares[soon]) < abs(each[:, soon] - shares[soon])
        each[:, soon] = np.where(is_nearer, level, each[:, soon])
    return Forecasts(each, lowest, highest)


def keep_possible(shares: Floats | float, rows_seen: Floats | float) -> Floats:
    """What was never seen in so many rows is unlikely, but not impossible."""
    least = PARAMETERS.prior_rows / (rows_seen + 1)
    possible: Floats = np.minimum(np.maximum(shares, least), 1 - least)
    return possible


def _sum_earlier(values: Floats, step: int, count: int) -> Floats:
    """[window, share] The sum over the windows that lie 1, 2... `count` steps before each."""
    length, width = values.shape
    padded = np.zeros(((length // step + 2) * step, width))
    padded[step : step + length] = values
    sums = padded.reshape(-1, step, width).cumsum(axis=0)
    sums[count:] = sums[count:] - sums[:-count]
    return sums.reshape(-1, width)[:length]
