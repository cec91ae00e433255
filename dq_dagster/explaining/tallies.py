"""The rows that a breakdown returned, as arrays for one question."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from dq_dagster.explaining.cells import Floats, Summand, Tally
from dq_dagster.explaining.question import Quantity

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Sums(Generic[Key]):
    """What was added up in some cells."""

    cells: list[Key]
    #: Each is [window, cell], under its name in `queries.SUMS`.
    arrays: Mapping[str, Floats]

    @classmethod
    def gather(
        cls,
        found: Iterable[tuple[int, Key, Sequence[Any]]],
        windows: int,
        names: Sequence[str],
        cells: Sequence[Key],
    ) -> "Sums[Key]":
        """Add up each window's numbers for each of these cells."""
        places = {cell: at for at, cell in enumerate(cells)}
        entries = [entry for entry in found if entry[1] in places]
        numbers = np.array([entry[2] for entry in entries], dtype=float).reshape(len(entries), len(names))
        arrays = np.zeros((windows, len(cells), len(names)))
        at = np.array([(window, places[cell]) for window, cell, _ in entries], dtype=int).reshape(-1, 2)
        np.add.at(arrays, (at[:, 0], at[:, 1]), np.nan_to_num(numbers, posinf=0, neginf=0))
        return cls(list(cells), {name: arrays[:, :, place] for place, name in enumerate(names)})

    @property
    def rows(self) -> Floats:
        return self.arrays["rows"]

    def in_windows(self, windows: Sequence[int]) -> "Sums[Key]":
        return Sums(self.cells, {name: array[list(windows)] for name, array in self.arrays.items()})

    def tally(self, quantity: Quantity) -> Tally:
        if quantity.summand is Summand.ROWS:
            return Tally.of_rows(self.rows)
        amounts, weights, squares = (self.arrays[name] for name in ("amounts", "weights", "squares"))
        # A custom metric's SQL does not show whether it adds up ones and zeros, or numbers that can be negative.
        is_counted = (quantity.summand is Summand.EVENTS or (squares == amounts).all()) and amounts.min() >= 0
        return Tally(Summand.EVENTS if is_counted else Summand.VALUES, amounts, weights, squares)

    def views(self, quantity: Quantity) -> list[Tally]:
        """The ways in which a part of the rows can move the quantity, the most telling first.

        Its numbers can change their unit, its amounts can change in any other way, or it can gain or lose rows.
        """
        views = [self.tally(quantity)]
        if quantity.number:
            sizes = (self.arrays[name] for name in ("sizes", "size_weights", "size_squares"))
            views.insert(0, Tally(Summand.LOGARITHMS, *sizes))
        if quantity.summand is not Summand.ROWS:
            views.append(Tally.of_rows(self.rows))
        return views
