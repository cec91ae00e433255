"""Rows that are grouped into cells, what was added up in each, and the sets of cells that could be blamed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import combinations
from typing import Final, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

#: A segment is named by at most this many columns.
MOST_CONDITIONS = 3


class Unnamed(Enum):
    OTHER = auto()


#: The label of the values that were lumped together, or may not be named. It is never blamed.
OTHER: Final = Unnamed.OTHER
Label = str | None | Unnamed


class Summand(Enum):
    """What a tally adds up. That decides how much it varies by chance."""

    ROWS = auto()
    #: Things that happen to some of the weight, such as NULLs among rows, or stalls among viewers.
    EVENTS = auto()
    VALUES = auto()
    #: The logarithm of each value's size. A change of unit moves them all by the same step.
    LOGARITHMS = auto()


@dataclass(frozen=True)
class Tally:
    """Each array is [window, cell]. The window to explain is the last."""

    summand: Summand
    amounts: Floats
    #: What the amounts are a rate or an average of.
    weights: Floats
    #: The sum of each row's amount squared.
    squares: Floats

    @staticmethod
    def of_rows(rows: Floats) -> "Tally":
        return Tally(Summand.ROWS, rows, rows, rows)

    @property
    def is_counted(self) -> bool:
        return self.summand in (Summand.ROWS, Summand.EVENTS)

    @property
    def marks_rows(self) -> bool:
        """Whether each row's amount is 0 or 1."""
        return bool((self.squares == self.amounts).all())

    def without(self, cells: Mask) -> "Tally":
        kept = ~cells
        return Tally(self.summand, self.amounts * kept, self.weights * kept, self.squares * kept)


class Candidates(Protocol):
    """The sets of cells among which a search chooses."""

    #: [candidate] Twice the logarithm of how many rivals it has: about what the best of them scores by chance.
    costs: Floats
    #: [candidate] Those with the same number are alike, and teach each other how much is ordinary.
    families: NDArray[np.intp]
    #: The families that consist of the values of one column.
    plain_families: Sequence[int]

    def add_up(self, by_cell: Floats) -> Floats:
        """From [window, cell] to [window, candidate]."""

    def cells_of(self, candidate: int) -> Mask: ...

    def wider_than(self, candidate: int) -> list[int]:
        """The candidates that hold this one, and take fewer words to name."""


class Segments:
    """Every combination of values, in up to three columns, that some cell has."""

    def __init__(
        self,
        columns: Sequence[str],
        labels: Sequence[Sequence[Label]],
        *,
        vocabularies: Mapping[str, int] | None = None,
    ) -> None:
        """`vocabularies` has the number of values in each column that could have been chosen, if `labels` has fewer."""
        self._columns, self._labels = columns, labels
        codes = [_encode([cell[at] for cell in labels]) for at in range(len(columns))]
        sizes = vocabularies or {name: int(code.max()) + 1 for name, code in zip(columns, codes, strict=True)}
        cost_of = [2 * np.log(len(sizes) * max(sizes[name], 2)) for name in columns]
        self._subsets = [
            subset
            for size in range(1, MOST_CONDITIONS + 1)
            for subset in combinations(range(len(columns)), size)
        ]
        #: For each subset of the columns, the number of each cell's candidate within it, or -1.
        self._members = [_number_groups([codes[at] for at in subset]) for subset in self._subsets]
        counts = [int(members.max()) + 1 for members in self._members]
        self._starts = np.cumsum([0, *counts])
        self.families = np.repeat(np.arange(len(counts)), counts)
        self.plain_families: Sequence[int] = range(len(columns))
        self.costs = np.repeat([sum(cost_of[at] for at in subset) for subset in self._subsets], counts)

    def add_up(self, by_cell: Floats) -> Floats:
        sums = [[np.bincount(members + 1, window)[1:] for members in self._members] for window in by_cell]
        return np.array([np.concatenate(window) for window in sums])

    def cells_of(self, candidate: int) -> Mask:
        family = self.families[candidate]
        return np.asarray(self._members[family] == candidate - self._starts[family])

    def wider_than(self, candidate: int) -> list[int]:
        cell, subset = self.cells_of(candidate).argmax(), self._subsets[self.families[candidate]]
        families = [self._subsets.index(fewer) for fewer in combinations(subset, len(subset) - 1) if fewer]
        return [int(self._starts[family] + self._members[family][cell]) for family in families]

    def where(self, candidate: int) -> dict[str, str | None]:
        cell = self._labels[int(self.cells_of(candidate).argmax())]
        values = {self._columns[at]: cell[at] for at in self._subsets[self.families[candidate]]}
        return {name: value for name, value in values.items() if value is not OTHER}


class Stretches:
    """Every run of neighbouring cells, the shortest first."""

    plain_families: Sequence[int] = ()

    def __init__(self, cells: int) -> None:
        self._cells = cells
        spans = [(start, start + length) for length in range(1, cells) for start in range(cells - length + 1)]
        self.starts, self.ends = np.array(spans).T
        self.families = self.ends - self.starts
        # Stretches overlap so much that they are worth only about two separate tries for each cell.
        self.costs = np.full(len(spans), 2 * np.log(2 * cells))

    def add_up(self, by_cell: Floats) -> Floats:
        running = np.hstack([np.zeros((len(by_cell), 1)), by_cell.cumsum(axis=1)])
        return np.asarray(running[:, self.ends] - running[:, self.starts])

    def cells_of(self, candidate: int) -> Mask:
        cells = np.arange(self._cells)
        return np.asarray((self.starts[candidate] <= cells) & (cells < self.ends[candidate]))

    def wider_than(self, candidate: int) -> list[int]:
        return []


class OneSet:
    """A single candidate."""

    plain_families: Sequence[int] = ()

    def __init__(self, cells: Mask) -> None:
        self._cells = cells
        self.costs, self.families = np.zeros(1), np.zeros(1, dtype=np.intp)

    def add_up(self, by_cell: Floats) -> Floats:
        return np.asarray(by_cell[:, self._cells].sum(axis=1, keepdims=True))

    def cells_of(self, candidate: int) -> Mask:
        return self._cells

    def wider_than(self, candidate: int) -> list[int]:
        return []


def _encode(labels: Sequence[Label]) -> NDArray[np.intp]:
    numbers: dict[Label, int] = {OTHER: -1}
    return np.array([numbers.setdefault(label, len(numbers) - 1) for label in labels])


def _number_groups(codes: Sequence[NDArray[np.intp]]) -> NDArray[np.intp]:
    """One number for each combination of codes, and -1 where any of them is -1."""
    is_named = np.min(codes, axis=0) >= 0
    keys = np.ravel_multi_index(
        [code[is_named] for code in codes], [max(code.max(), 0) + 1 for code in codes]
    )
    numbers = np.full(len(is_named), -1)
    numbers[is_named] = np.unique(keys, return_inverse=True)[1]
    return numbers
