"""From the cells that a search blames to their part in the metric's deviation."""

from dataclasses import dataclass

import numpy as np

from dq_dagster.explaining.cells import Candidates, Mask, OneSet, Summand, Tally
from dq_dagster.explaining.contrast import Contrast
from dq_dagster.explaining.question import Quantity, Question
from dq_dagster.explaining.search import search
from dq_dagster.explaining.tallies import Key, Sums
from dq_dagster.model.cause import Deviation

#: Culprits are named only if they have this much of the metric's deviation between them.
_LEAST_SHARE = 1 / 3
#: A sum that differs by less than this fraction may only have been rounded differently.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Culprit:
    candidate: int
    share: float
    deviation: Deviation
    #: The metric within the candidate, and what was expected of it. None where a reader could not use them.
    value: float | None
    expected: float | None
    #: How well it describes the window, to compare a segment with a stretch of hours.
    gain: float


def find_culprits(question: Question, sums: Sums[Key], candidates: Candidates) -> list[Culprit]:
    """The candidates that account for the deviation, by the first view of the rows in which any stands out."""
    quantity = question.quantity
    for view in sums.views(quantity):
        if culprits := _find_in_view(question, sums, view, candidates):
            return culprits
    if question.breaks_limit and len(sums.rows) > 1 and _is_as_frequent_as_ever(sums.tally(quantity)):
        return find_culprits(question, sums.in_windows([-1]), candidates)
    return []


def _is_as_frequent_as_ever(tally: Tally) -> bool:
    """Whether some events have not clearly risen. If they break a limit, it is they that need placing, and no rise."""
    of_all = Contrast(tally, OneSet(np.zeros(tally.amounts.shape[1], dtype=bool)))
    return tally.summand is Summand.EVENTS and bool(
        of_all.is_outside_usual[0] or of_all.excess_outside[0] < 0
    )


def _find_in_view(question: Question, sums: Sums[Key], view: Tally, candidates: Candidates) -> list[Culprit]:
    quantity, direction, tally = question.quantity, question.direction, sums.tally(question.quantity)
    is_by_rows = view.summand is Summand.ROWS and tally.summand is not Summand.ROWS
    if is_by_rows and quantity.is_ratio and not direction:
        return []
    # Without a past nothing is known to be too much or too little, but for rows that should not be there at all.
    if len(sums.rows) < 2 and (view.summand is not Summand.EVENTS or direction < 0):
        return []
    if not (blamed := search(view, candidates, direction if view.summand is tally.summand else 0)):
        return []
    effects = _tally_effects(quantity, tally, is_by_rows=is_by_rows)
    excesses = np.array([Contrast(effects, OneSet(blame.cells)).excess[0] for blame in blamed])
    together = OneSet(np.any([blame.cells for blame in blamed], axis=0))
    sign = direction or float(np.sign(excesses[0]))
    of_all = Contrast(effects, together)
    explained, left = sign * excesses.sum(), sign * of_all.excess_outside[0]
    # Other rows that have moved the other way take nothing from a share.
    whole = explained + max(left, 0)
    in_the_metric = quantity.factor / ((tally.weights[-1].sum() or 1) if quantity.is_ratio else 1)
    doubts = (
        min(sign * excesses) <= _ROUNDING * np.abs(tally.amounts[-1]).sum(),
        # What stands out in a view may have had little to do with the metric's move.
        direction and quantity.summand is not Summand.ROWS and explained < _LEAST_SHARE * whole,
        # Rows that have only changed their values have left one segment for another, and the metric where it was.
        not direction and abs(explained + left) < explained / 10 and not of_all.is_outside_usual[0],
        is_by_rows and sign * Contrast(tally, together).excess[0] > explained / 2,
        # If the earlier windows have been rewritten since they were judged, little of a finding is left to place.
        question.overshoot and (explained + min(left, 0)) * in_the_metric < _LEAST_SHARE * question.overshoot,
    )
    if any(doubts):
        return []
    return [
        Culprit(
            blame.candidate,
            round(float(sign * excess / whole), 4),
            _name_deviation(quantity, excess, has_past=len(sums.rows) > 1),
            *compare(quantity, sums, candidates.cells_of(blame.candidate), is_by_rows=is_by_rows),
            gain=float(blame.contrast.gain[0]),
        )
        for blame, excess in zip(blamed, excesses, strict=True)
    ]


def _name_deviation(quantity: Quantity, excess: float, *, has_past: bool) -> Deviation:
    if quantity.summand is Summand.ROWS:
        return "extra_rows" if excess > 0 else "missing_rows"
    if not has_past:
        return quantity.deviation or "offending_rows"
    return quantity.deviation or ("rise" if excess > 0 else "fall")


def compare(
    quantity: Quantity, sums: Sums[Key], cells: Mask, *, is_by_rows: bool = False
) -> tuple[float | None, float | None]:
    """The metric within these cells, and what the earlier windows lead one to expect of it."""
    tally = sums.tally(quantity)
    if quantity.unit is None or (quantity.is_ratio and is_by_rows):
        return None, None
    contrast = Contrast(tally if quantity.is_ratio else Tally.of_rows(tally.amounts), OneSet(cells))
    weight = float(contrast.inside.weights[-1, 0])
    if not weight:
        return None, None
    value, expected = (
        quantity.factor * float(x) / weight for x in (contrast.inside.amounts[-1, 0], contrast.expected[0])
    )
    return value, expected if len(tally.amounts) > 1 else None


def _tally_effects(quantity: Quantity, tally: Tally, *, is_by_rows: bool) -> Tally:
    """A tally in which a cell's excess is its effect on the metric."""
    if not quantity.is_ratio:
        return Tally.of_rows(tally.amounts)
    if not is_by_rows:
        return tally
    # Rows that come or go move a ratio by as much as their own ratio differs from the usual one.
    usual = np.median(tally.amounts[:-1].sum(axis=1) / np.maximum(tally.weights[:-1].sum(axis=1), 1e-12))
    return Tally.of_rows(tally.amounts - usual * tally.weights)
