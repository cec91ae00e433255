"""How far each candidate stands out from the other rows, given what the earlier windows lead one to expect."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from dq_dagster.explaining.cells import Candidates, Floats, Mask, Summand, Tally

#: A window this many standard deviations from the usual is not ordinary.
_UNUSUAL = 3.0
#: A move of this many would probably be noticed.
_VISIBLE = 1.5
_SIGMAS_IN_A_MAD = 1.4826
#: A candidate's family counts for as much as this many windows of its own.
_FAMILY_WINDOWS = 4
#: However alike its values are, one row is at most this much evidence.
_MOST_EVIDENCE_IN_A_ROW = 4.0
#: Rows are taken to be steadier than chance below the first dispersion, but never steadier than the second.
_STEADY, _LEAST_DISPERSION = 0.25, 0.01
#: As a part of the deviation.
_NEARLY_ALL = 0.8
#: A value on fewer rows says nothing of how alike two windows are.
_FEW_ROWS = 10
_TINY = 1e-12


@dataclass(frozen=True)
class Part:
    """The rows inside each candidate, or those outside it. Each array is [window, candidate]."""

    amounts: Floats
    #: For a count of rows it is 1, as they are counted by the window.
    weights: Floats
    #: How much the amount varies by chance, if its rows are independent.
    variances: Floats


class Contrast:
    """Compares the inside of each candidate with its outside. Evidence is on the scale of a chi-square."""

    def __init__(self, tally: Tally, candidates: Candidates) -> None:
        self._tally, self._families = tally, candidates.families
        arrays = (tally.amounts, tally.weights, tally.squares)
        inside = [candidates.add_up(array) for array in arrays]
        outside = [
            array.sum(axis=1, keepdims=True) - part for array, part in zip(arrays, inside, strict=True)
        ]
        self.inside, self.outside = self._part(*inside), self._part(*outside)
        #: [earlier window, candidate] The others had a fault of their own, and teach nothing.
        self._is_ordinary = self._find_ordinary(self.inside) & self._find_ordinary(self.outside)
        #: [window, candidate] An earlier window's is made from the other ones, as the last window's is.
        self._expected_inside, self._expected_outside = self._expect(self.inside), self._expect(self.outside)

    @property
    def expected(self) -> Floats:
        return np.asarray(self._expected_inside[-1])

    @property
    def excess(self) -> Floats:
        """How much more there is inside than was expected."""
        return np.asarray(self.inside.amounts[-1] - self._expected_inside[-1])

    @property
    def excess_outside(self) -> Floats:
        return np.asarray(self.outside.amounts[-1] - self._expected_outside[-1])

    @cached_property
    def noise_outside(self) -> Floats:
        """How far the outside is from its expectation in an ordinary window, as a standard deviation."""
        misses = (self.outside.amounts - self._expected_outside)[:-1]
        seen = _divide((misses**2 * self._is_ordinary).sum(axis=0), self._is_ordinary.sum(axis=0))
        by_chance = self._expected_outside[-1] if self._tally.is_counted else self.outside.variances[-1]
        return np.asarray(np.sqrt(np.maximum(seen, by_chance)))

    @property
    def is_outside_usual(self) -> Mask:
        return np.asarray(np.abs(self.excess_outside) <= _UNUSUAL * self.noise_outside)

    @property
    def has_vanished(self) -> Mask:
        return np.asarray((self._tally.summand is Summand.ROWS) & (self.inside.amounts[-1] == 0))

    @cached_property
    def gain(self) -> Floats:
        """How much better the window is described if the inside has moved by itself than if all has moved alike."""
        return np.asarray(self._misfit(*self._even_spreads[0])[-1])

    @property
    def lift(self) -> Floats:
        """How hard the inside is hit, beyond the outside: as a logarithm of a count, or in a value's own unit."""
        inside, outside = (
            np.log((part.amounts[-1] + 1) / (expected[-1] + 1))
            if self._tally.is_counted
            else _divide(part.amounts[-1] - expected[-1], part.weights[-1])
            for part, expected in (
                (self.inside, self._expected_inside),
                (self.outside, self._expected_outside),
            )
        )
        return np.asarray(inside - outside * (inside * outside > 0))

    @cached_property
    def dispersion(self) -> Floats:
        """How many times more the ordinary windows vary than independent rows would, as when rows come in batches."""
        return np.asarray(np.maximum(self._seen_dispersion, 1.0))

    @cached_property
    def typical_dispersion(self) -> float:
        """It is below 1 only where rows are far steadier than chance, as when each is a region's total."""
        seen = self._seen_dispersion[(self._is_ordinary.sum(axis=0) > 2) & (np.abs(self.expected) >= 1)]
        if self._tally.summand is Summand.EVENTS or not len(seen) or np.median(seen) > _STEADY:
            # One restless segment unsettles every candidate that overlaps it, so the calmer ones are asked.
            return float(np.quantile(self.dispersion, 0.25))
        return max(float(np.median(seen)) / _STEADY, _LEAST_DISPERSION)

    @cached_property
    def evidence(self) -> Floats:
        """The evidence against each way in which the deviation could be spread evenly."""
        least_gain = np.min([self._misfit(*spread)[-1] for spread in self._even_spreads], axis=0)
        # A segment that often misbehaves is still the place to look, if it holds nearly all of the deviation.
        holds_nearly_all = (
            np.abs(self.excess) * (1 - _NEARLY_ALL) >= np.abs(self.excess_outside) * _NEARLY_ALL
        )
        typical = np.where(holds_nearly_all, self.typical_dispersion, np.inf)
        evidence: Floats = least_gain / np.minimum(self.dispersion, typical)
        if self._tally.is_counted or self.typical_dispersion < 1:
            return evidence
        # One wild row must not convict its segment, so the segment's rows have to agree with each other.
        rows = self.inside.weights[-1]
        agreement = np.log1p(_divide(self.excess**2, rows * np.maximum(self.inside.variances[-1], _TINY)))
        return np.asarray(np.minimum(evidence, rows * np.minimum(agreement, _MOST_EVIDENCE_IN_A_ROW)))

    @cached_property
    def concentration(self) -> Floats:
        """How many times harder the inside is hit than the outside, for its size."""
        ratios = [
            np.abs(self.excess * outside[-1]) / np.maximum(np.abs(self.excess_outside * inside[-1]), _TINY)
            for inside, outside in self._even_spreads
        ]
        return np.asarray(np.min(ratios, axis=0))

    @cached_property
    def _seen_dispersion(self) -> Floats:
        misfits = (self._misfit(*self._even_spreads[0])[:-1] * self._is_ordinary).sum(axis=0)
        windows = (self._is_ordinary * (self._expected_inside[:-1] != 0)).sum(axis=0)
        in_family = _divide(np.bincount(self._families, misfits), np.bincount(self._families, windows))
        return np.asarray(
            (misfits + _FAMILY_WINDOWS * in_family[self._families]) / (windows + _FAMILY_WINDOWS)
        )

    @cached_property
    def _even_spreads(self) -> list[tuple[Floats, Floats]]:
        """The proportions in which a fault that hits all rows alike could fall inside and outside.

        It may multiply what was there, as a change of unit does, or add to every row, as lost values do.
        """
        scaled = self._expected_inside, self._expected_outside
        added = self.inside.weights, self.outside.weights
        if self._tally.summand is Summand.ROWS:
            return [scaled]
        if self._tally.summand is Summand.LOGARITHMS:
            return [added]
        if self._tally.marks_rows and (self.excess + self.excess_outside).max() > 0:
            # A row that is NULL already cannot lose its value.
            added = np.maximum(added[0] - scaled[0], 0), np.maximum(added[1] - scaled[1], 0)
        # Where the outside usually has next to nothing, it cannot show that it was multiplied too.
        factor = _divide(self.excess + self.excess_outside, scaled[0][-1] + scaled[1][-1])
        would_show = (np.abs(factor * scaled[1][-1]) > _VISIBLE * self.noise_outside) & (
            np.abs(scaled[1][-1]) >= 1
        )
        return [added, (np.where(would_show, scaled[0], added[0]), np.where(would_show, scaled[1], added[1]))]

    def _misfit(self, to_inside: Floats, to_outside: Floats) -> Floats:
        """[window, candidate] The deviance that is left if each window's excess is divided in these proportions."""
        inside, outside = self.inside, self.outside
        total, fraction = inside.amounts + outside.amounts, _divide(to_inside, to_inside + to_outside)
        fitted = self._expected_inside + fraction * (total - self._expected_inside - self._expected_outside)
        if self._tally.is_counted:
            return _deviance(inside.amounts, fitted) + _deviance(outside.amounts, total - fitted)
        weights = inside.weights + outside.weights
        of_a_row = _divide(inside.variances + outside.variances, weights) + _TINY
        variance = of_a_row * _divide(inside.weights * outside.weights, weights)
        return _divide((inside.amounts - fitted) ** 2, variance)

    def _part(self, amounts: Floats, weights: Floats, squares: Floats) -> Part:
        if self._tally.summand is Summand.ROWS:
            return Part(amounts, np.ones_like(amounts), amounts)
        if self._tally.is_counted:
            return Part(amounts, weights, amounts)
        return Part(amounts, weights, np.maximum(squares - _divide(amounts**2, weights), 0))

    def _find_ordinary(self, part: Part) -> Mask:
        amounts, weights = part.amounts[:-1], part.weights[:-1]
        has_weight = weights > 0
        rate = _median(_divide(amounts, weights), has_weight)
        misses = np.abs(_divide(amounts, weights) - rate)
        of_a_row = (
            rate if self._tally.is_counted else _median(_divide(part.variances[:-1], weights), has_weight)
        )
        by_chance = np.sqrt(_divide(np.abs(of_a_row) + _divide(self._tally.is_counted, weights), weights))
        spread = np.maximum(_SIGMAS_IN_A_MAD * _median(misses, has_weight), by_chance)
        return np.asarray(has_weight & (misses <= _UNUSUAL * spread + _TINY))

    def _expect(self, part: Part) -> Floats:
        def in_other_windows(array: Floats) -> Floats:
            ordinary = np.concatenate([array[:-1] * self._is_ordinary, np.zeros_like(array[-1:])])
            return np.asarray(ordinary.sum(axis=0) - ordinary)

        amounts, weights = in_other_windows(part.amounts), in_other_windows(part.weights)
        if self._tally.summand is Summand.ROWS:
            return _divide(amounts, weights)
        # A part with no past is expected to be like the whole table, and one with little past, nearly so.
        totals = self._tally.amounts[:-1].sum(axis=1), self._tally.weights[:-1].sum(axis=1)
        overall = _median(_divide(*totals), totals[1] > 0)
        return part.weights * (amounts + overall) / (weights + 1)


def compare_with_median(rows: Floats) -> Floats:
    """For each cell that has rows, how badly its share of the last window fits its median share of the others."""
    shares = _divide(rows, rows.sum(axis=1, keepdims=True))
    expected = np.median(shares[:-1], axis=0) * rows[-1].sum()
    return np.asarray(_deviance(rows[-1], expected)[rows[-1] + expected >= _FEW_ROWS])


def _divide(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """The quotient, and 0 where the denominator is 0."""
    quotient = np.zeros(np.broadcast(numerator, denominator).shape)
    return np.asarray(np.divide(numerator, denominator, out=quotient, where=np.not_equal(denominator, 0)))


def _median(values: Floats, is_known: Mask) -> Floats:
    """The median of the known values along the first axis, and 0 where there is none."""
    count = is_known.sum(axis=0, keepdims=True)
    ordered = np.sort(
        np.concatenate([np.where(is_known, values, np.inf), np.full(count.shape, np.inf)]), axis=0
    )
    middle = [
        np.take_along_axis(ordered, at, axis=0)[0] for at in (np.maximum(count - 1, 0) // 2, count // 2)
    ]
    return np.where(count[0] > 0, (middle[0] + middle[1]) / 2, 0.0)


def _deviance(observed: Floats, fitted: Floats) -> Floats:
    """Poisson's. A count that was expected to be 0 is given a little, as the past cannot prove that much."""
    observed, fitted = np.maximum(observed, 0), np.maximum(fitted, 0.1)
    return np.asarray(2 * (observed * np.log(np.maximum(observed, _TINY) / fitted) - observed + fitted))
