"""What each kind of diff finds in one table. Frozen values, with no presentation."""

import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

T = TypeVar("T", covariant=True)
U = TypeVar("U")

Cell = str | int | float | bool | None
#: Summing in another order moves a floating-point total by up to this share of its size.
NOISE_SHARE = 1e-9
#: In a large total that share would cover whole cents. So a gap above LARGEST_NOISE is noise only within
#: ROUNDING_SHARE, which is near the last digits that a double holds.
LARGEST_NOISE, ROUNDING_SHARE = 0.001, 1e-12
#: A double of this size or more holds no cents to be kept apart.
SIZE_WITHOUT_CENTS = 1e15
PRIVATE = "(private)"


@dataclass(frozen=True)
class Both(Generic[T]):
    base: T
    current: T

    def __iter__(self) -> Iterator[T]:
        return iter((self.base, self.current))

    @property
    def differ(self) -> bool:
        return self.base != self.current

    def map(self, function: Callable[[T], U]) -> "Both[U]":
        return Both(function(self.base), function(self.current))

    def map_at_once(self, function: Callable[[T], U]) -> "Both[U]":
        """Like `map`, but on two threads, so that the two sides' queries need not wait for each other."""
        pool = ThreadPoolExecutor(1, thread_name_prefix="dq-base")
        base = pool.submit(copy_context().run, function, self.base)
        # Not waiting here lets an interrupt through to whoever can cancel the query.
        pool.shutdown(wait=False)
        current = function(self.current)
        return Both(base.result(), current)


@dataclass(frozen=True)
class ColumnChange:
    kind: Literal["added", "removed", "renamed", "retyped"]
    column: str
    base_column: str | None = None
    type: str | None = None
    base_type: str | None = None
    #: What showed a rename.
    evidence: Literal["case", "sql", "values"] | None = None


@dataclass(frozen=True)
class ColumnMatch:
    """Counted over the rows that both sides have."""

    matched: int
    mismatched: int
    matched_percent: float | None = field(init=False)

    def __post_init__(self) -> None:
        common = self.matched + self.mismatched
        object.__setattr__(self, "matched_percent", 100 * self.matched / common if common else None)


@dataclass(frozen=True)
class SampleRow:
    """A changed row holds only the cells that differ. The side that lacks a row is None."""

    kind: Literal["added", "removed", "changed"]
    key: Mapping[str, Cell]
    base: Mapping[str, Cell] | None
    current: Mapping[str, Cell] | None
    #: How many such rows there are, where rows are compared whole.
    copies: int = 1


@dataclass(frozen=True)
class ValueDiff:
    key: tuple[str, ...]
    added: int
    removed: int
    changed: int
    unchanged: int
    null_keys: Both[int]
    duplicate_keys: Both[int]
    #: Without the key, and worst first.
    columns: Mapping[str, ColumnMatch]
    #: Where the key was declared.
    key_source: str | None = None
    #: Columns that took no part, each with the reason.
    left_out: Mapping[str, str] = field(default_factory=dict)
    samples: tuple[SampleRow, ...] = ()

    @property
    def differing(self) -> int:
        """How many rows differ.

        Without a key, a row that changed is both removed and added, and still counts once.
        """
        return self.added + self.removed + self.changed if self.key else max(self.added, self.removed)

    @property
    def differing_share(self) -> float:
        """The share that differs, of the rows that either side has."""
        return self.differing / (self.differing + self.unchanged) if self.differing else 0.0

    @property
    def breaks_key(self) -> bool:
        """Whether the key repeats on the branch, and either did not in the base or did far less."""
        return self.duplicate_keys.current > 2 * self.duplicate_keys.base

    @property
    def mismatched_columns(self) -> dict[str, ColumnMatch]:
        return {name: match for name, match in self.columns.items() if match.mismatched}


@dataclass(frozen=True)
class ColumnProfile:
    """One side's statistics of a column.

    A statistic is None where the type has none, the column is private or there are no values.
    """

    rows: int
    nulls: int
    distinct: int | None = None
    non_finite: int | None = None
    min: Cell = None
    max: Cell = None
    avg: float | None = None
    median: float | None = None
    #: The statistics that are the engine's estimates.
    approximate: tuple[str, ...] = ()
    null_percent: float | None = field(init=False)
    distinct_percent: float | None = field(init=False)
    is_unique: bool | None = field(init=False)

    def __post_init__(self) -> None:
        distinct_share = self.distinct / self.rows if self.rows and self.distinct is not None else None
        object.__setattr__(self, "null_percent", 100 * self.nulls / self.rows if self.rows else None)
        object.__setattr__(self, "distinct_percent", None if distinct_share is None else 100 * distinct_share)
        is_counted = distinct_share is not None and "distinct" not in self.approximate
        object.__setattr__(self, "is_unique", self.distinct == self.rows if is_counted else None)


@dataclass(frozen=True)
class ProfileDiff:
    base: ColumnProfile | None
    current: ColumnProfile | None
    #: The statistics that differ.
    changed: tuple[str, ...]

    @property
    def differs(self) -> bool:
        return bool(self.changed)


@dataclass(frozen=True)
class HistogramDiff:
    #: One more than there are bins; numbers, or ISO dates. A bin includes its left edge.
    edges: tuple[float | str, ...]
    counts: Both[tuple[int, ...]]
    nulls: Both[int]
    non_finite: Both[int]

    @property
    def differs(self) -> bool:
        return self.counts.differ or self.nulls.differ or self.non_finite.differ


@dataclass(frozen=True)
class FrequentValue:
    #: None if it is too rare to be named.
    value: str | None
    base: int
    current: int


@dataclass(frozen=True)
class TopKDiff:
    #: Ranked by the side that has more of each.
    values: tuple[FrequentValue, ...]
    nulls: Both[int]
    #: Rows with any other value.
    others: Both[int]

    @property
    def differs(self) -> bool:
        return (
            self.nulls.differ or self.others.differ or any(item.base != item.current for item in self.values)
        )


def is_noise(one: float, other: float) -> bool:
    may_be_cents = abs(one - other) > LARGEST_NOISE and abs(one) < SIZE_WITHOUT_CENTS
    return math.isclose(one, other, rel_tol=ROUNDING_SHARE if may_be_cents else NOISE_SHARE)


def as_cell(value: object) -> Cell:
    """A value as strict JSON can hold it."""
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
