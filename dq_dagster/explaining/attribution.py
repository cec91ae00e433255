"""From the cells that a search blames to their part in the metric's deviation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dq_dagster.explaining.cells import Candidates, Floats, Mask, OneSet, Summand, Tally
from dq_dagster.explaining.contrast import Contrast
from dq_dagster.explaining.question import Quantity, Question
from dq_dagster.explaining.search import LEAST_SHARE, search
from dq_dagster.explaining.tallies import Key, Sums
from dq_dagster.model.cause import Deviation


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
    quantity, direction = question.quantity, question.direction
    for view in sums.views(quantity):
        is_by_rows = view.summand is Summand.ROWS and quantity.summand is not Summand.ROWS
        is_indirect = is_by_rows or view.summand is Summand.LOGARITHMS
        if is_by_rows and quantity.is_ratio and not direction:
            continue
        blamed = search(view, candidates, 0 if is_indirect else direction)
        if not blamed:
            continue
        effects = _tally_effects(quantity, sums, is_by_rows=is_by_rows) if is_indirect else view
        excesses, shares = _share_out(effects, [blame.cells for blame in blamed])
        if is_indirect and (
            min(excesses * (direction or excesses[0])) <= 0 or (direction and shares.sum() < LEAST_SHARE)
        ):
            continue
        return [
            Culprit(
                blame.candidate,
                round(float(share), 4),
                name_deviation(quantity, excess),
                *compare(quantity, sums, candidates.cells_of(blame.candidate), is_by_rows=is_by_rows),
                gain=float(blame.contrast.gain[0]),
            )
            for blame, excess, share in zip(blamed, excesses, shares, strict=True)
        ]
    if question.breaks_limit and len(sums.rows) > 1 and sums.tally(quantity).summand is Summand.EVENTS:
        return find_culprits(question, sums.in_windows([-1]), candidates)
    return []


def name_deviation(quantity: Quantity, excess: float) -> Deviation:
    if quantity.summand is Summand.ROWS:
        return "extra_rows" if excess > 0 else "missing_rows"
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


def _tally_effects(quantity: Quantity, sums: Sums[Key], *, is_by_rows: bool) -> Tally:
    """A tally in which a cell's excess is its effect on the metric."""
    tally = sums.tally(quantity)
    if not is_by_rows:
        return tally
    if not quantity.is_ratio:
        return Tally.of_rows(tally.amounts)
    # Rows that come or go move a ratio by as much as their own ratio differs from the usual one.
    usual = np.median(tally.amounts[:-1].sum(axis=1) / np.maximum(tally.weights[:-1].sum(axis=1), 1e-12))
    return Tally.of_rows(tally.amounts - usual * tally.weights)


def _share_out(effects: Tally, parts: Sequence[Mask]) -> tuple[Floats, Floats]:
    """Each part's excess, and its share of the deviation. Other rows that moved the other way take nothing from it."""
    excesses = np.array([Contrast(effects, OneSet(cells)).excess[0] for cells in parts])
    left = Contrast(effects, OneSet(np.any(parts, axis=0))).excess_outside[0]
    total = np.abs(excesses).sum() + max(left * np.sign(excesses.sum()), 0)
    return excesses, np.abs(excesses) / (total or 1)
