"""The model: how far a question's shares may stray from their forecasts in one window.

An error is measured in standard deviations of the binomial distribution, and divided by the share's spread, which
is 1 if rows are independent and more if they come in clusters. It is odd if it is beyond what chance gives within
the table's budget, well beyond the question's own record, and large enough to matter.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dq_dagster.monitoring.detectors.shares.forecast import Past, forecast_shares
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS, Memory
from dq_dagster.monitoring.detectors.timeline import Flags, Floats

#: A band's edges are found to within this many halvings of the way from the forecast to 0 or 100%.
_HALVINGS = 16


class Demands(NamedTuple):
    """What it takes for a share to be reported."""

    #: The error that chance alone stays below.
    chance: float
    #: Multiplies every limit.
    strictness: float = 1.0
    least_effect: float = PARAMETERS.least_effect
    #: A move must concern this many rows, or this share of them.
    least_rows: float = PARAMETERS.least_rows
    least_share: float = 1.0
    #: The smallest change that matters, as a share of 1, if the settings give one.
    least_change: float | None = None

    def is_large_change(self, rows: Floats, totals: Floats | float, expected: Floats | float) -> Flags:
        """Whether a move from the expected share is large enough to be worth a person's time."""
        share = rows / totals
        change = abs(share - expected)
        if self.least_change is not None:
            return change >= self.least_change
        effect = 2 * abs(np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(expected)))
        odds_ratio = np.exp(abs(np.log(share / (1 - share) * (1 - expected) / expected)))
        is_large = (effect >= self.least_effect) | (odds_ratio >= PARAMETERS.least_odds_ratio)
        matters: Flags = is_large & (change >= np.minimum((self.least_rows - 0.5) / totals, self.least_share))
        return matters


@dataclass(frozen=True)
class Band:
    """[share] It never depends on the rows that it judges, only on how many there are."""

    total: float
    #: The lowest and the highest forecast.
    lowest: Floats
    highest: Floats
    #: The largest errors that are ordinary: for a share that has no rows at all, for a fall and for a rise.
    for_absence: Floats
    for_fall: Floats
    for_rise: Floats
    demands: Demands

    def expected(self, rows: Floats) -> Floats:
        """The forecast that is nearest to these rows."""
        return np.clip(rows / self.total, self.lowest, self.highest)

    def excess(self, rows: Floats) -> Floats:
        """Each share's error as a multiple of its limit, or 0 if it is inside the band. A fall is negative."""
        expected = self.expected(rows)
        error = deviance(rows, self.total, expected)
        limit = np.where(error > 0, self.for_rise, np.where(rows > 0, self.for_fall, self.for_absence))
        is_odd = (abs(error) > limit) & self.demands.is_large_change(rows, self.total, expected)
        return np.where(is_odd, error / np.maximum(limit, 1), 0)

    def edges(self) -> Floats:
        """[low or high, share] The smallest and the largest share that are not odd."""
        inside = np.stack([self.lowest, self.highest])
        ends = outside = np.zeros_like(inside) + np.array([[0.0], [1.0]])
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            is_odd = self.excess(middle * self.total) != 0
            inside, outside = np.where(is_odd, inside, middle), np.where(is_odd, middle, outside)
        # Where only an absence is odd, the least that is ordinary is one row.
        inside[0] = np.maximum(inside[0], np.minimum(1 / self.total, self.lowest))
        return np.where(self.excess(ends * self.total) != 0, inside, ends)


def deviance(rows: Floats | float, totals: Floats | float, expected: Floats | float) -> Floats:
    """How many standard deviations the rows lie from an expected share. It holds for small counts too."""
    others = totals - rows
    gains = rows * np.log(np.maximum(rows, 1e-9) / (totals * expected))
    losses = others * np.log(np.maximum(others, 1e-9) / (totals * (1 - expected)))
    signed: Floats = np.copysign(np.sqrt(2 * np.maximum(gains + losses, 0)), rows - totals * expected)
    return signed


def learn_band(past: Past, memory: Memory, demands: Demands) -> Band:
    """The band of the last window, from the others."""
    forecasts = forecast_shares(past, memory)
    teaches = (past.totals[:, 0] > 0) & ~np.isnan(forecasts.lowest[:, 0]) & ~past.is_new_level
    teaches[-1] = False
    # The first forecasts rest on too little to tell how far later ones will err.
    windows = np.flatnonzero(teaches)[PARAMETERS.least_windows // 2 :]
    rows, totals, total = past.rows[windows], past.totals[windows], past.totals[-1, 0]
    spreads, spreads_then = _measure_spreads(rows, totals, forecasts.each[:, windows])
    nearest = np.clip(rows / totals, forecasts.lowest[windows], forecasts.highest[windows])
    errors = deviance(rows, totals, nearest) / spreads_then
    absences = _add_up_absences(errors, rows == 0)
    # An absence counts towards the record once, when it is over.
    ended = absences[:-1] * (rows[1:] > 0)

    # What varies beyond chance does not shrink in a window with more rows.
    growth = max(total / totals.mean(), 1) if len(totals) else 1
    scale = demands.strictness * np.sqrt(1 + (spreads**2 - 1) * growth)
    if_absent = -deviance(0, total, forecasts.lowest[-1]) / scale
    for_absence = max(_share_out(demands.chance, if_absent), PARAMETERS.absence_margin * record_of(ended))
    least = demands.chance * (PARAMETERS.mix_margin if len(spreads) > 1 else 1)
    return Band(
        total,
        forecasts.lowest[-1],
        forecasts.highest[-1],
        for_absence=scale * np.sqrt(np.maximum(for_absence**2 - absences[-1:].sum(axis=0) ** 2, 0)),
        for_fall=scale * max(least, PARAMETERS.move_margin * record_of(-errors)),
        for_rise=scale * max(least, PARAMETERS.move_margin * record_of(errors)),
        demands=demands,
    )


def _measure_spreads(rows: Floats, totals: Floats, forecasts: Floats) -> tuple[Floats, Floats]:
    """[share] How many times further than chance each share strays from its best forecast.

    A window tells of that only if it had or expected a row. A share with few such windows takes after the others.
    The second result is [window, share]: the spread without that window, so that no error shrinks itself.
    """
    forecasts = np.where(np.isnan(forecasts), np.fmax.reduce(forecasts), forecasts)
    of_each = (rows > 0) | (totals * forecasts >= 1)
    squares_of_each = deviance(rows, totals, forecasts) ** 2 * of_each
    best = squares_of_each.sum(axis=1, keepdims=True).argmin(axis=0, keepdims=True)
    squares, tells = (np.take_along_axis(each, best, axis=0)[0] for each in (squares_of_each, of_each))
    pooled = (squares.sum() + 1) / (tells.sum() + 1)
    sums = squares.sum(axis=0) + PARAMETERS.prior_windows * pooled
    counts = tells.sum(axis=0) + PARAMETERS.prior_windows
    return np.sqrt(np.maximum(sums / counts, 1)), np.sqrt(np.maximum((sums - squares) / (counts - tells), 1))


def _share_out(chance: float, if_absent: Floats) -> float:
    """The limit of chance, once the budget is divided among the shares that it might leave without rows."""
    at_risk = int(np.count_nonzero(abs(if_absent - chance) < PARAMETERS.risk_margin))
    return math.sqrt(chance**2 + 2 * math.log(max(at_risk, 1)))


def _add_up_absences(errors: Floats, is_absent: Flags) -> Floats:
    """[window, share] The error of an absence so far. A small segment that has stopped shows only over time."""
    running = np.cumsum(errors**2 * is_absent, axis=0)
    lengths: Floats = np.sqrt(running - np.maximum.accumulate(running * ~is_absent, axis=0))
    return lengths


def record_of(errors: Floats) -> float:
    """The record among the windows, each of which counts with its largest error."""
    ranked = np.sort(errors.max(axis=1, initial=0))
    return float(ranked[-PARAMETERS.record_rank]) if len(ranked) >= PARAMETERS.record_rank else 0.0
