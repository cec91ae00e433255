"""What each column shows by itself: which values may be named, which are suspect, and whether all are hit alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dq_dagster.explaining.attribution import compare
from dq_dagster.explaining.cells import Floats, Segments, Summand, Tally
from dq_dagster.explaining.contrast import Contrast, compare_with_median
from dq_dagster.explaining.queries import Kept
from dq_dagster.explaining.question import MonitoredRows, Question
from dq_dagster.explaining.tallies import Sums
from dq_dagster.model.why import SegmentMove
from dq_dagster.privacy.categories import find_categories
from dq_dagster.warehouse.types import Column

#: The most suspect columns are then searched together, with as many of their values as give this many cells.
_MOST_COLUMNS, _MOST_CELLS = 5, 4000
#: Among this many rows, any segment that matters shows in each of its columns alone.
_MANY_ROWS = 100_000
#: A view whose best value scores less than this has found nothing.
_TELLING_SCORE = 20.0
_MOST_LEADERS = 5
#: In a smaller group of earlier windows one faulty window could not be told from the sound ones.
FEWEST_PEERS = 3
#: Another group of earlier windows replaces the likeliest one if it is this many times more like the window.
_BETTER_LIKENESS = 2.0
#: In an even spread no value's share of the deviation is further than this above its share of the table.
_MOST_SURPLUS = 0.25
#: A deviation of fewer standard deviations is too small to show how it is spread.
_CLEAR_DEVIATION = 4.0


@dataclass(frozen=True)
class Split:
    """A question's rows by the values of one column."""

    column: Column
    sums: Sums[str | None]
    nameable: frozenset[str | None]

    def contrast(self, tally: Tally) -> Contrast:
        """Each value against the others."""
        return Contrast(tally, Segments([self.column.name], [(value,) for value in self.sums.cells]))


def split_by(rows: MonitoredRows, question: Question, column: Column, sums: Sums[str | None]) -> Split | None:
    """None if the column could not tell anything about this question."""
    if column in question.within or len(sums.cells) < 2:
        return None
    if column in rows.asked:
        return Split(column, sums, frozenset(sums.cells))
    if column.name in question.quantity.reads or _follows_the_calendar(sums.rows):
        return None
    counts = zip(sums.cells, sums.rows.sum(axis=0).astype(int).tolist(), strict=True)
    categories = find_categories(rows.policy, column.name, {v: n for v, n in counts if v is not None})
    return Split(column, sums, frozenset({*categories, None})) if categories else None


def choose_earlier(groups: Sequence[Sequence[int]], splits: Sequence[Split]) -> Sequence[int]:
    """The first group of enough earlier windows, unless the window's mix of values is much more like another's."""

    def unlikeness(group: Sequence[int]) -> float:
        misfits = [compare_with_median(split.sums.rows[[*group, -1]]) for split in splits]
        return 1 + float(np.median(np.concatenate([[0.0], *misfits])))

    groups = sorted(groups, key=lambda group: -min(len(group), FEWEST_PEERS))
    scores = [unlikeness(group) * (_BETTER_LIKENESS if at else 1) for at, group in enumerate(groups)]
    return groups[int(np.argmin(scores))] if groups else []


def choose_values(question: Question, splits: Sequence[Split]) -> Kept:
    """The columns and values that are worth searching together, with the columns in their own order."""
    suspects = _rank_values(question, splits) if splits else {}
    if splits and splits[0].sums.rows[-1].sum() >= _MANY_ROWS:
        suspects = {
            c: suspect for c, ranked in suspects.items() if (suspect := [p for p in ranked if p[0] > 0])
        }
    columns = sorted(suspects, key=lambda column: -suspects[column][0][0])[:_MOST_COLUMNS]
    kept = {column: [suspects[column][0][1]] for column in suspects if column in columns}
    others = [(score, column, value) for column in kept for score, value in suspects[column][1:]]
    for _, column, value in sorted(others, key=lambda each: -each[0]):
        if math.prod(len(values) + 1 + (other is column) for other, values in kept.items()) <= _MOST_CELLS:
            kept[column].append(value)
    return kept


def find_leaders(question: Question, splits: Sequence[Split]) -> list[SegmentMove]:
    """The single values that have moved the metric most, whether or not any stands out."""
    quantity, moves = question.quantity, []
    if quantity.unit is None:
        return []
    for split in splits:
        tally = split.sums.tally(question.quantity)
        excesses = split.contrast(
            tally if question.quantity.is_ratio else Tally.of_rows(tally.amounts)
        ).excess
        sizes = excesses * question.direction if question.direction else np.abs(excesses)
        moves += [
            (size, split, at) for at, size in enumerate(sizes) if split.sums.cells[at] in split.nameable
        ]
    return [
        SegmentMove(
            {split.column.name: split.sums.cells[at]},
            *compare(question.quantity, split.sums, np.arange(len(split.sums.cells)) == at),
            rows=int(split.sums.rows[-1, at]),
            unit=quantity.unit,
            counts=quantity.deviation,
        )
        for _, split, at in sorted(moves, key=lambda move: -move[0])[:_MOST_LEADERS]
    ]


def is_spread_evenly(question: Question, split: Split) -> bool:
    """Whether the deviation is clear, and each value has about the part of it that its size would give it."""
    tally = split.sums.tally(question.quantity)
    for view in (tally, *(() if question.quantity.is_ratio else [Tally.of_rows(tally.amounts)])):
        contrast = split.contrast(view)
        total = float(contrast.excess.sum())
        by_chance = np.sqrt(np.abs([contrast.expected.sum(), contrast.inside.variances[-1].sum()]).max())
        if total * question.direction <= _CLEAR_DEVIATION * by_chance:
            continue
        sizes = [contrast.expected] if view.summand is Summand.ROWS else [contrast.expected, view.weights[-1]]
        surpluses = [(contrast.excess / total - size / size.sum()).max() for size in sizes if size.sum()]
        return bool(min(surpluses, default=1) <= _MOST_SURPLUS)
    return False


def _rank_values(question: Question, splits: Sequence[Split]) -> dict[Column, list[tuple[float, str | None]]]:
    """For each column the values that may be named, each with a score, the most suspect first."""

    def score(split: Split, view: Tally) -> Floats:
        contrast = split.contrast(view)
        return np.asarray(contrast.gain / contrast.typical_dispersion - 2 * np.log(len(contrast.gain)))

    #: For each column, [view, value]
    scores = [np.array([score(s, view) for view in s.sums.views(question.quantity)]) for s in splits]
    # Each view is scaled to its own best, or a noisy one would crowd out what another has found.
    best = np.max([each.max(axis=1, keepdims=True, initial=_TELLING_SCORE) for each in scores], axis=0)
    ranked = {}
    for split, by_view in zip(splits, scores, strict=True):
        pairs = zip((by_view / best).max(axis=0).tolist(), split.sums.cells, strict=True)
        ranked[split.column] = sorted((p for p in pairs if p[1] in split.nameable), key=lambda p: -p[0])
    return ranked


def _follows_the_calendar(rows: Floats) -> bool:
    """Whether the values come and go with the windows, as a weekday's name or the number of a load does."""
    is_present, earlier = rows > 0, rows[:-1]
    in_one_window = earlier[:, is_present[:-1].sum(axis=0) == 1].sum()
    return bool(is_present.sum(axis=1).max() < 2 or (len(earlier) > 2 and in_one_window > earlier.sum() / 2))
