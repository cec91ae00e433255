"""Statistics of the recent past, for arrays whose last axis is time. NaN is always skipped."""

from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Scalar = TypeVar("Scalar", bound=np.generic)

#: numpy sorts one cell at a time, which is slow for no more samples than this.
_FEW_SAMPLES = 7


def earlier(values: NDArray[Scalar], size: int, first: int = 0, fill: float = np.nan) -> NDArray[Scalar]:
    """[..., window from `first` on, size] A view of the values before each window, oldest first."""
    *leading, length = values.shape
    padded = np.empty((*leading, size + length - first), dtype=values.dtype)
    absent = max(size - first, 0)
    padded[..., :absent] = fill
    padded[..., absent:] = values[..., max(first - size, 0) :]
    return as_strided(
        padded, (*leading, length - first, size), (*padded.strides, padded.itemsize), writeable=False
    )


def total(counts: NDArray[Any], size: int, first: int = 0) -> NDArray[np.int64]:
    """The sum of the `size` counts before each window. Integers keep it exact wherever the array starts."""
    length = counts.shape[-1]
    running = np.zeros((*counts.shape[:-1], size + length + 1), dtype=np.int64)
    np.cumsum(counts, axis=-1, dtype=np.int64, out=running[..., size + 1 :])
    return running[..., size + first : size + length] - running[..., first:length]


class Ranked:
    """Quantiles along the last axis of `samples`, where `count` says how many of them are not NaN."""

    def __init__(self, samples: Array, count: NDArray[np.int64]) -> None:
        size, cells = samples.shape[-1], np.arange(count.size).reshape(count.shape)
        if size <= _FEW_SAMPLES:
            self._flat, self._origin, self._stride = _sort_few(samples).reshape(-1), cells, count.size
        else:
            ordered = np.array(samples, order="C")
            ordered.sort()
            self._flat, self._origin, self._stride = ordered.reshape(-1), cells * size, 1
        self._last = np.maximum(count - 1, 0)

    @classmethod
    def of_earlier(cls, values: Array, size: int, first: int = 0) -> "Ranked":
        return cls(earlier(values, size, first), total(~np.isnan(values), size, first))

    def median(self) -> Array:
        return (self._at(self._last >> 1) + self._at((self._last + 1) >> 1)) / 2

    def ends(self, trimmed: NDArray[np.int64] | NDArray[np.bool_] | int = 0) -> tuple[Array, Array]:
        """The smallest and the largest, once `trimmed` samples are left off each end."""
        return self._at(np.minimum(trimmed, self._last)), self._at(np.maximum(self._last - trimmed, 0))

    def quartiles(self) -> tuple[Array, Array]:
        """The samples nearest to the two quartiles, without interpolation."""
        inwards = self._last >> 2
        return self._at(inwards), self._at(self._last - inwards)

    def quantile(self, share: float | Array) -> Array:
        position = self._last * share
        below = position.astype(np.int64)
        lower, upper = self._at(below), self._at(np.minimum(below + 1, self._last))
        between: Array = lower + (upper - lower) * (position - below)
        return between

    def _at(self, rank: NDArray[np.int64]) -> Array:
        return self._flat.take(self._origin + rank * self._stride)


def _sort_few(samples: Array) -> Array:
    """[rank, ...] The last axis sorted, NaN last, by swapping neighbours in all cells at once."""
    ordered = np.moveaxis(samples, -1, 0).copy()
    for turn in range(len(ordered)):
        left, right = ordered[turn % 2 : -1 : 2], ordered[turn % 2 + 1 :: 2]
        smaller = np.fmin(left, right)
        np.maximum(left, right, out=right)
        left[...] = smaller
    return ordered


def filled(values: Array, fallback: Array | float) -> Array:
    """The values, with the fallback in place of each NaN."""
    return np.where(np.isnan(values), fallback, values)


def carried(values: Array, limit: int, first: int) -> Array:
    """[..., window from `first` on] Each value, or in place of a NaN the latest within `limit` windows before it."""
    if not np.isnan(values[..., first:]).any():
        return values[..., first:]
    position = np.arange(values.shape[-1])
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, position), axis=-1)[..., first:]
    return np.where(position[first:] - latest <= limit, np.take_along_axis(values, latest, axis=-1), np.nan)


def peaks(values: Array, stretch: int) -> Array:
    """The largest of each value and the `stretch` - 1 before it. NaN is not skipped here."""
    largest, covered = values.copy(), 1
    while covered < stretch:
        lag = min(covered, stretch - covered)
        largest[..., lag:] = np.maximum(largest[..., lag:], largest[..., :-lag])
        covered += lag
    return largest


def with_blank(values: Array, axis: int = -1) -> Array:
    """Appends NaN along an axis, where the index -1 then finds it."""
    shape = list(values.shape)
    shape[axis] = 1
    return np.concatenate([values, np.full(shape, np.nan, dtype=values.dtype)], axis=axis)


def distinct(rows: Array) -> tuple[Indices, Indices]:
    """Where each different row first occurs, and which of those each row equals."""
    numbers: dict[bytes, int] = {}
    copies = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows], dtype=np.intp)
    return np.unique(copies, return_index=True)[1], copies
